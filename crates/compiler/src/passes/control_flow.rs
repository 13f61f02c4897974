//! Skips empty blocks, joins consecutive ones, and turns short branches into selects.

use super::edit::Substitution;
use crate::analysis::Dominators;
use crate::ir::{BinaryOp, Block, Edge, Function, Op, Terminator, Type, UnaryOp, Value};

/// The most instructions on one side of a branch that are computed whichever side is taken.
const MAX_SPECULATED: usize = 8;

/// Simplifies reducible control flow, and keeps it reducible. It leaves unreachable blocks behind.
pub fn simplify_control_flow(function: &mut Function) {
    let dominators = Dominators::new(function);
    let edges_to = function.block_ids().map(|block| dominators.predecessors(block).len()).collect();
    let mut graph = Graph {
        function,
        dominators: &dominators,
        edges_to,
        substitution: Substitution::default(),
    };
    // Inner branches are converted before those around them. Long blocks are joined in a second, forward sweep,
    // which copies each instruction once.
    for &block in dominators.order().iter().rev() {
        graph.skip_empty_blocks(block);
        while graph.convert_branch(block) || graph.join(block, MAX_SPECULATED) {}
    }
    for &block in dominators.order() {
        while graph.join(block, usize::MAX) {}
    }
    graph.substitution.apply(graph.function);
}

struct Graph<'a> {
    function: &'a mut Function,
    /// Of the function as it was at the start.
    dominators: &'a Dominators,
    /// The number of edges that lead to each block.
    edges_to: Vec<usize>,
    substitution: Substitution,
}

impl Graph<'_> {
    fn skip_empty_blocks(&mut self, block: Block) {
        for index in 0..self.function[block].terminator.edges().len() {
            let edge = &self.function[block].terminator.edges()[index];
            let empty = edge.target;
            let data = &self.function[empty];
            let Terminator::Jump(next) = &data.terminator else { continue };
            // The parameters of a block that dominates others may be in use there.
            let has_used_parameters =
                !data.parameters.is_empty() && !self.dominators.is_leaf(empty);
            if !data.instructions.is_empty() || has_used_parameters || next.target == empty {
                continue;
            }
            let mut next = next.clone();
            for argument in &mut next.arguments {
                // Parameters are numbered in order.
                if let Ok(position) = data.parameters.binary_search(argument) {
                    *argument = edge.arguments[position];
                }
            }
            self.edges_to[empty.index()] -= 1;
            if self.edges_to[empty.index()] == 0 {
                self.function[empty].terminator = Terminator::Return;
            } else {
                self.edges_to[next.target.index()] += 1;
            }
            self.function[block].terminator.edges_mut()[index] = next;
        }
    }

    /// Appends the block that `block` jumps to, if nothing else leads there and it has at most `limit` instructions.
    fn join(&mut self, block: Block, limit: usize) -> bool {
        let Terminator::Jump(edge) = &self.function[block].terminator else { return false };
        let target = edge.target;
        if target == block
            || self.edges_to[target.index()] != 1
            || self.function[target].instructions.len() > limit
        {
            return false;
        }
        let edge = edge.clone();
        let terminator = self.absorb(block, &edge);
        self.function[block].terminator = terminator;
        true
    }

    /// Moves the instructions of an edge's target to the end of `block`, and gives the target's terminator.
    fn absorb(&mut self, block: Block, edge: &Edge) -> Terminator {
        let data = std::mem::take(&mut self.function[edge.target]);
        for (&parameter, &argument) in data.parameters.iter().zip(&edge.arguments) {
            self.substitution.insert(parameter, argument);
        }
        self.function[block].instructions.extend(data.instructions);
        if !matches!(data.terminator, Terminator::Jump(_)) {
            self.function[block].location = data.location;
        }
        data.terminator
    }

    /// The edges out of a block that only one edge leads to, if running it needlessly is harmless and cheap.
    fn speculative_edges(&self, block: Block) -> &[Edge] {
        use BinaryOp::*;
        let data = &self.function[block];
        let is_cheap = |&value: &Value| match self.function[value].op {
            Op::Binary(UDiv | SDiv | URem | SRem | FDiv, ..) | Op::Unary(UnaryOp::Sqrt, _) => false,
            op => op.is_pure(),
        };
        let is_speculative = self.edges_to[block.index()] == 1
            && !matches!(data.terminator, Terminator::Barrier { .. })
            && data.instructions.len() <= MAX_SPECULATED
            && data.instructions.iter().all(is_cheap);
        if is_speculative { data.terminator.edges() } else { &[] }
    }

    fn convert_branch(&mut self, block: Block) -> bool {
        let Terminator::Branch { condition, edges } = &self.function[block].terminator else {
            return false;
        };
        let (condition, mut edges) = (*condition, edges.clone());
        if edges[0].target == edges[1].target {
            let edge = self.select_edge(block, condition, &edges);
            self.function[block].terminator = Terminator::Jump(edge);
            return true;
        }
        for side in 0..2 {
            let other = edges[1 - side].target;
            let meets_other = match self.speculative_edges(edges[side].target) {
                [next] => {
                    next.target == other
                        || matches!(self.speculative_edges(other), [last] if last.target == next.target)
                }
                [first, second] => (first.target == other) != (second.target == other),
                _ => false,
            };
            if !meets_other || edges[side].target == block {
                continue;
            }
            let mut condition = condition;
            match self.absorb(block, &edges[side]) {
                Terminator::Branch { condition: inner, edges: inner_edges } => {
                    // This is `a && b` or `a || b`: both tests share one destination.
                    let shared = usize::from(inner_edges[1].target == other);
                    edges[side] = inner_edges[shared].clone();
                    let shared_edge = self.select_edge(block, condition, &edges);
                    let skips_inner = self.push(block, Op::Const(u64::from(shared == 0)), Type::I1);
                    let [if_true, if_false] =
                        if side == 0 { [inner, skips_inner] } else { [skips_inner, inner] };
                    condition =
                        self.push(block, Op::Select(condition, if_true, if_false), Type::I1);
                    edges = inner_edges;
                    edges[shared] = shared_edge;
                }
                jump => edges[side] = jump.edges()[0].clone(),
            }
            self.function[block].terminator = Terminator::Branch { condition, edges };
            return true;
        }
        false
    }

    /// Makes one edge of two that have the same target.
    fn select_edge(&mut self, block: Block, condition: Value, edges: &[Edge; 2]) -> Edge {
        let mut edge = Edge::to(edges[0].target);
        self.edges_to[edge.target.index()] -= 1;
        for (&a, &b) in edges[0].arguments.iter().zip(&edges[1].arguments) {
            edge.arguments.push(if a == b {
                a
            } else {
                self.push(block, Op::Select(condition, a, b), self.function[a].ty)
            });
        }
        edge
    }

    fn push(&mut self, block: Block, op: Op, ty: Type) -> Value {
        let value = self.function.add_value(op, ty, self.function[block].location);
        self.function[block].instructions.push(value);
        value
    }
}

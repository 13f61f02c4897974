//! Gives each cycle a single entry, which `goto` and `switch` do not guarantee.
//!
//! All edges to the entries of such a cycle are led to a new header, with a number that says where they were going.
//! That changes which blocks dominate which, so values first move to private variables, which `promote` undoes.

use super::edit::{keep, take_instructions, with_builder};
use crate::analysis::{Dominators, post_order};
use crate::ir::{
    Access, Block, Builder, CastOp, CompareOp, Edge, Kernel, ObjectKind, Terminator, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Makes the control flow of a kernel without unreachable blocks reducible.
pub fn make_reducible(kernel: &mut Kernel) {
    if Dominators::new(&kernel.function).is_reducible() {
        return;
    }
    with_builder(kernel, |builder| {
        demote_values(builder);
        let mut predecessors = builder.kernel.function.predecessors();
        let mut regions: Vec<Vec<Block>> = vec![builder.kernel.function.block_ids().collect()];
        while let Some(region) = regions.pop() {
            for cycle in cycles(builder, &predecessors, &region) {
                let members: FxHashSet<Block> = cycle.iter().copied().collect();
                let is_entry = |block: &Block| {
                    predecessors[block.index()].iter().any(|from| !members.contains(from))
                };
                let (entries, inner): (Vec<Block>, Vec<Block>) =
                    cycle.into_iter().partition(is_entry);
                if entries.len() > 1 {
                    add_dispatcher(builder, &mut predecessors, &entries);
                }
                if !entries.is_empty() {
                    regions.push(inner);
                }
            }
        }
    });
}

/// The strongly connected components of a set of blocks that have more than one block, by Kosaraju's algorithm.
fn cycles(builder: &Builder, predecessors: &[Vec<Block>], region: &[Block]) -> Vec<Vec<Block>> {
    let mut unvisited: FxHashSet<Block> = region.iter().copied().collect();
    let mut unassigned = unvisited.clone();
    let mut components = Vec::new();
    for root in post_order(&builder.kernel.function, region, |block| unvisited.remove(&block))
        .into_iter()
        .rev()
    {
        let mut component = Vec::new();
        let mut pending = vec![root];
        while let Some(block) = pending.pop() {
            if unassigned.remove(&block) {
                component.push(block);
                pending.extend(&predecessors[block.index()]);
            }
        }
        if component.len() > 1 {
            components.push(component);
        }
    }
    components
}

fn add_dispatcher(builder: &mut Builder, predecessors: &mut [Vec<Block>], entries: &[Block]) {
    let (header, parameters) = builder.add_block(&[Type::I32]);
    builder.switch_to(header);
    for (index, &entry) in entries.iter().enumerate() {
        let number = builder.constant(Type::I32, index as u64);
        // No later region holds an entry, so its list of predecessors is not needed again.
        for from in std::mem::take(&mut predecessors[entry.index()]) {
            for edge in builder.kernel.function[from]
                .terminator
                .edges_mut()
                .iter_mut()
                .filter(|edge| edge.target == entry)
            {
                *edge = Edge { target: header, arguments: vec![number] };
            }
        }
        if index + 1 == entries.len() {
            builder.jump(entry, &[]);
        } else {
            let condition = builder.compare(CompareOp::Eq, parameters[0], number);
            let (next, _) = builder.add_block(&[]);
            builder.terminate(Terminator::Branch {
                condition,
                edges: [Edge::to(entry), Edge::to(next)],
            });
            builder.switch_to(next);
        }
    }
}

/// Private variables that hold values between blocks.
#[derive(Default)]
struct Variables(FxHashMap<Value, Access>);

impl Variables {
    fn place(&mut self, builder: &mut Builder, value: Value) -> Access {
        *self.0.entry(value).or_insert_with(|| {
            let object = builder.kernel.add_object("", ObjectKind::Private { size: 8 });
            Access::new(object, builder.constant(Type::I64, 0))
        })
    }

    fn store(&mut self, builder: &mut Builder, name: Value, value: Value) {
        let place = self.place(builder, name);
        let value = if builder.ty(value) == Type::I1 {
            builder.cast(CastOp::ZExt, value, Type::I8)
        } else {
            value
        };
        builder.store(place, value);
    }

    fn load(&mut self, builder: &mut Builder, name: Value) -> Value {
        let place = self.place(builder, name);
        let ty = builder.ty(name);
        let value = builder.load(place, if ty == Type::I1 { Type::I8 } else { ty });
        builder.cast(CastOp::Trunc, value, ty)
    }
}

/// Removes all block parameters, and all uses of a value outside its block, except for those of the entry block.
fn demote_values(builder: &mut Builder) {
    let defining_blocks = builder.kernel.function.defining_blocks();
    let mut variables = Variables::default();
    let blocks: Vec<Block> = builder.kernel.function.block_ids().collect();
    for &block in &blocks {
        // A parameter is loaded once, at the start of its block, before an edge can store its next value.
        let instructions = take_instructions(builder, block);
        let mut local = FxHashMap::default();
        for parameter in builder.kernel.function[block].parameters.clone() {
            local.insert(parameter, variables.load(builder, parameter));
        }
        let fetch = |builder: &mut Builder, variables: &mut Variables, value: Value| {
            let defined_in = defining_blocks[value.index()];
            if defined_in == block || defined_in == Block::ENTRY {
                local.get(&value).copied().unwrap_or(value)
            } else {
                variables.load(builder, value)
            }
        };
        for value in instructions {
            let mut op = builder.kernel.function[value].op;
            op.map_operands(|operand| fetch(builder, &mut variables, operand));
            builder.kernel.function[value].op = op;
            keep(builder, value);
            if op.has_result() && block != Block::ENTRY {
                variables.store(builder, value, value);
            }
        }
        let mut terminator = std::mem::take(&mut builder.kernel.function[block].terminator);
        terminator.map_operands(|operand| fetch(builder, &mut variables, operand));
        for edge in terminator.edges_mut().iter_mut().filter(|edge| !edge.arguments.is_empty()) {
            let (on_edge, _) = builder.add_block(&[]);
            builder.switch_to(on_edge);
            for (parameter, &argument) in builder.kernel.function[edge.target]
                .parameters
                .clone()
                .into_iter()
                .zip(&edge.arguments)
            {
                variables.store(builder, parameter, argument);
            }
            builder.jump(edge.target, &[]);
            *edge = Edge::to(on_edge);
        }
        builder.kernel.function[block].terminator = terminator;
    }
    for block in blocks {
        builder.kernel.function[block].parameters.clear();
    }
}

//! The values that go round a loop, and those that leave it.
//!
//! A loop repeats a token until all of its lanes have left, and those that leave early keep their results meanwhile. So
//! a token never splits.
//!
//! Whether a loop's variables differ between lanes is known only after its body. They are first assumed to keep the
//! form that they enter with, and the kernel is lowered again with wider assumptions until all of them hold.

use super::access::{any_item, barrier};
use super::affine::{Affine, AffineBuilder, Wrap};
use super::graph::{Graph, Node, Operation, Scope, Variance};
use crate::ir::{Block, Function, Value};
use rustc_hash::FxHashMap;

/// After this many attempts, every variable of a loop is assumed to differ between lanes.
const MAX_ATTEMPTS: usize = 16;

/// The form of a loop's variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Shape {
    variance: Variance,
    stride: u64,
    wrap_distance: u64,
}

impl Shape {
    const PER_LANE: Shape = Shape { variance: Variance::LANE, stride: 0, wrap_distance: 0 };

    fn of(graph: &Graph, value: Affine) -> Shape {
        let variance = graph[value.base].variance.join(Variance::GROUP);
        if variance.per_lane {
            return Shape::PER_LANE;
        }
        Shape { variance, stride: value.stride, wrap_distance: value.wrap_distance() }
    }

    fn join(self, other: Shape) -> Shape {
        let variance = self.variance.join(other.variance);
        let distances = [self.wrap_distance, other.wrap_distance];
        let wraps_agree = distances[0] == distances[1] || distances.contains(&0);
        if variance.per_lane || self.stride != other.stride || !wraps_agree {
            return Shape::PER_LANE;
        }
        Shape { variance, stride: self.stride, wrap_distance: distances[0].max(distances[1]) }
    }
}

/// What the attempts to lower a kernel have found out about its loops.
#[derive(Default)]
pub struct Assumptions {
    /// The shape of each parameter of a loop's header.
    shapes: FxHashMap<Value, Shape>,
    /// The headers of the loops that a token may go on repeating after some of its work-items have left.
    divergent: Vec<Block>,
    attempts: usize,
    were_wrong: bool,
}

impl Assumptions {
    pub fn start_attempt(&mut self) {
        self.attempts += 1;
        self.were_wrong = false;
    }

    /// Whether the latest attempt can be used.
    pub fn have_held(&self) -> bool {
        !self.were_wrong
    }

    fn are_pessimistic(&self) -> bool {
        self.attempts > MAX_ATTEMPTS
    }

    fn shape(&self, parameter: Value, entering: Shape) -> Shape {
        if self.are_pessimistic() {
            return Shape::PER_LANE;
        }
        self.shapes.get(&parameter).map_or(entering, |&found| entering.join(found))
    }
}

/// Where a loop is, and how it is entered.
pub struct LoopEntry<'a> {
    pub index: usize,
    pub header: Block,
    /// The work-items that enter, and their arguments for the header.
    pub predicate: Node,
    pub arguments: &'a [Affine],
}

struct Variable {
    parameter: Value,
    shape: Shape,
    value: Affine,
}

/// The variables of a loop that is being lowered.
pub struct LoopVariables {
    index: usize,
    header: Block,
    /// The index of the first node that was made for the loop.
    first_node: usize,
    variables: Vec<Variable>,
    is_divergent: bool,
    /// The work-items that take part in an iteration.
    active: Node,
    /// For each node that is used after a divergent loop, its value in each work-item's last iteration.
    kept: FxHashMap<Node, Node>,
}

impl LoopVariables {
    /// Starts the loop's first segment, with a phi for each variable.
    pub fn open(
        builder: &mut AffineBuilder,
        function: &Function,
        assumptions: &Assumptions,
        entry: LoopEntry,
    ) -> LoopVariables {
        let LoopEntry { index, header, predicate, arguments } = entry;
        let mut variables = Vec::new();
        for (&parameter, &argument) in function[header].parameters.iter().zip(arguments) {
            let shape = assumptions.shape(parameter, Shape::of(builder.graph, argument));
            variables.push(Variable { parameter, shape, value: conform(builder, argument, shape) });
        }

        let graph = &mut *builder.graph;
        let first_node = graph.len();
        graph.segment += 1;
        graph.location = function[header].location;
        for Variable { shape, value, .. } in &mut variables {
            value.base = phi(graph, index, value.base, shape.variance);
            if let Some(wrap) = &mut value.wrap {
                wrap.lanes = phi(graph, index, wrap.lanes, Variance::LANE);
            }
        }
        let is_divergent = assumptions.are_pessimistic() || assumptions.divergent.contains(&header);
        let active =
            if is_divergent { phi(graph, index, predicate, Variance::LANE) } else { predicate };
        let kept = FxHashMap::default();
        LoopVariables { index, header, first_node, variables, is_divergent, active, kept }
    }

    /// Each parameter of the header, with its value at the start of an iteration.
    pub fn values(&self) -> impl Iterator<Item = (Value, Affine)> {
        self.variables.iter().map(|variable| (variable.parameter, variable.value))
    }

    pub fn active(&self) -> Node {
        self.active
    }

    /// Connects the back edge, which the work-items of `predicate` take. It gives whether a token needs another iteration.
    pub fn close(
        &self,
        builder: &mut AffineBuilder,
        assumptions: &mut Assumptions,
        predicate: Node,
        arguments: &[Affine],
        has_barriers: bool,
    ) -> Node {
        for (variable, &next) in self.variables.iter().zip(arguments) {
            variable.close(builder, assumptions, next);
        }

        let graph = &mut *builder.graph;
        let staying = graph.and(self.active, predicate);
        let any_active = any_item(graph, self.active);
        let diverges = graph[predicate].variance.per_lane;
        let mut repeats =
            if diverges { any_item(graph, staying) } else { graph.and(any_active, predicate) };
        // All tokens of a work-group must reach a barrier equally often, so they agree on each iteration.
        let must_agree = has_barriers && graph[repeats].variance.scope == Scope::Token;
        if must_agree {
            repeats = barrier(graph, repeats);
        }
        if self.is_divergent {
            graph.close_phi(self.active, staying);
        } else if diverges || must_agree {
            assumptions.divergent.push(self.header);
            assumptions.were_wrong = true;
        }
        repeats
    }

    /// What `value` was, for each work-item, in its last iteration. `repeats` is what [`Self::close`] gave.
    pub fn last_value(
        &mut self,
        builder: &mut AffineBuilder,
        repeats: Node,
        value: Affine,
    ) -> Affine {
        let is_invariant = |node: Node| {
            node.index() < self.first_node || builder.graph[node].variance.scope == Scope::Launch
        };
        if is_invariant(value.base) && value.wrap.is_none_or(|wrap| is_invariant(wrap.lanes)) {
            return value;
        }
        if !self.is_divergent {
            // Tokens that repeat a different number of times leave with different values.
            let variance = builder.graph[repeats].variance;
            return Affine { base: builder.graph.vary(value.base, variance), ..value };
        }
        let node = builder.expand(value);
        let graph = &mut *builder.graph;
        let last = *self.kept.entry(node).or_insert_with(|| {
            let zero = graph.constant(graph[node].width, 0);
            let earlier = phi(graph, self.index, zero, Variance::LANE);
            let last = graph.select(self.active, node, earlier);
            graph.close_phi(earlier, last);
            last
        });
        last.into()
    }
}

impl Variable {
    fn close(&self, builder: &mut AffineBuilder, assumptions: &mut Assumptions, next: Affine) {
        let needed = self.shape.join(Shape::of(builder.graph, next));
        if needed != self.shape {
            assumptions.shapes.insert(self.parameter, needed);
            assumptions.were_wrong = true;
            return;
        }
        let next = conform(builder, next, self.shape);
        builder.graph.close_phi(self.value.base, next.base);
        if let (Some(wrap), Some(next)) = (self.value.wrap, next.wrap) {
            builder.graph.close_phi(wrap.lanes, next.lanes);
        }
    }
}

pub fn phi(graph: &mut Graph, loop_index: usize, initial: Node, variance: Variance) -> Node {
    let width = graph[initial].width;
    graph.push(Operation::Phi { loop_index }, &[initial], width, variance)
}

/// Gives `value` exactly the form of `shape`, which includes its own.
fn conform(builder: &mut AffineBuilder, mut value: Affine, shape: Shape) -> Affine {
    if shape.variance.per_lane {
        return builder.expand(value).into();
    }
    if value.wrap.is_none() && shape.wrap_distance != 0 {
        let lanes = builder.graph.truth(false);
        value.wrap = Some(Wrap { lanes, distance: shape.wrap_distance });
    }
    value
}

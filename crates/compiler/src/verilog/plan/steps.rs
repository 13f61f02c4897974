//! Cuts the graph into steps. A step is a pipeline that ends in memory accesses and a queue, in which tokens wait for
//! the answers. A new step begins where an operation needs an answer, where two accesses must stay in order, and at
//! each end of a loop.

use crate::ir::{Kernel, ObjectKind};
use crate::verilog::dataflow::Dataflow;
use crate::verilog::dataflow::access::{Role, Site};
use crate::verilog::dataflow::costs;
use crate::verilog::dataflow::graph::{Node, Operation, Scope};
use crate::verilog::dataflow::widths::Widths;
use std::ops::RangeInclusive;

/// The step whose outputs are those of `almaif_work_items`. It has no pipeline.
pub const SOURCE: usize = 0;

#[derive(Clone, Debug, Default)]
pub struct Step {
    /// What its pipeline computes, in order, and the accesses or the barrier at its end.
    pub nodes: Vec<Node>,
    pub effects: Vec<Node>,
    /// The loops that it is in, the outermost first.
    pub loops: Vec<usize>,
}

/// A place where a value is needed.
#[derive(Clone, Copy, Debug)]
pub struct Use {
    pub node: Node,
    pub step: usize,
    /// It is needed at the step's output, rather than within the step.
    pub is_at_output: bool,
}

#[derive(Clone, Debug)]
pub struct Steps {
    pub steps: Vec<Step>,
    /// The steps of each loop.
    pub loops: Vec<RangeInclusive<usize>>,
    /// What is computed once for the launch, in order.
    pub launch_nodes: Vec<Node>,
    pub uses: Vec<Use>,
    /// The step that computes each node.
    homes: Vec<Option<usize>>,
}

impl Steps {
    pub fn new(kernel: &Kernel, flow: &Dataflow, widths: &Widths) -> Steps {
        let mut steps = Steps {
            steps: vec![Step::default()],
            loops: Vec::new(),
            launch_nodes: Vec::new(),
            uses: Vec::new(),
            homes: vec![None; flow.graph.len()],
        };
        let segments = steps.place_effects(kernel, flow, widths);
        for (index, data) in flow.loops.iter().enumerate() {
            let range =
                *segments[*data.segments.start()].start()..=*segments[*data.segments.end()].end();
            for step in range.clone() {
                steps.steps[step].loops.push(index);
            }
            steps.loops.push(range);
        }
        steps.place_values(flow, widths, &segments);
        steps
    }

    pub fn last(&self) -> usize {
        self.steps.len() - 1
    }

    /// The step that computes a node, unless it is unused or belongs to the launch.
    pub fn home(&self, node: Node) -> Option<usize> {
        self.homes[node.index()]
    }

    /// The loop whose first step this is.
    pub fn loop_starting_at(&self, step: usize) -> Option<usize> {
        self.steps[step].loops.last().copied().filter(|&index| *self.loops[index].start() == step)
    }

    /// Puts each effect in the earliest step that it can have, and gives the steps of each segment.
    fn place_effects(
        &mut self,
        kernel: &Kernel,
        flow: &Dataflow,
        widths: &Widths,
    ) -> Vec<RangeInclusive<usize>> {
        let graph = &flow.graph;
        // The first step in which each value can be used.
        let mut usable = vec![0; graph.len()];
        let mut segments = Vec::new();
        let mut nodes = graph.nodes().peekable();
        for segment in 0..=graph.segment {
            let first = self.steps.len();
            let (mut last, mut floor) = (first, first);
            let mut earlier: Vec<(&Site, usize)> = Vec::new();
            // The first step after all effects so far.
            let mut after_effects = first;
            while let Some(node) = nodes.next_if(|&node| graph[node].segment == segment) {
                let data = &graph[node];
                let is_used = widths[node] > 0 || data.operation.is_effect();
                if !is_used || matches!(data.operation, Operation::Phi { .. }) {
                    continue;
                }
                let operands = data.operands.iter().map(|operand| usable[operand.index()]);
                let mut step = operands.fold(first, usize::max);
                match data.operation {
                    Operation::Fence => {
                        floor = after_effects;
                        continue;
                    }
                    Operation::Barrier => {
                        step = step.max(after_effects);
                        floor = step + 1;
                    }
                    Operation::Access(index) => {
                        let site = &flow.sites[index];
                        step = step.max(floor);
                        // The copies of an access can share a port only within one step.
                        if let Role::Copy(original) = site.role {
                            step = step.max(self.home(flow.sites[original].node).unwrap_or(step));
                        }
                        for &(other, other_step) in &earlier {
                            if other_step >= step && must_keep_order(kernel, other, site) {
                                step = other_step + 1;
                            }
                        }
                        earlier.push((site, step));
                    }
                    _ => {}
                }
                usable[node.index()] = step;
                last = last.max(step);
                if data.operation.is_effect() {
                    self.homes[node.index()] = Some(step);
                    usable[node.index()] = step + 1;
                    after_effects = after_effects.max(step + 1);
                }
            }
            self.steps.resize(last + 1, Step::default());
            segments.push(first..=last);
        }
        segments
    }

    /// Puts each other node in the first step that uses it, so that tokens carry little, but never into a loop that it
    /// was outside, unless it costs nothing.
    fn place_values(
        &mut self,
        flow: &Dataflow,
        widths: &Widths,
        segments: &[RangeInclusive<usize>],
    ) {
        let graph = &flow.graph;
        let at_output = |node: Node, step: usize| Use { node, step, is_at_output: true };
        if let Some(groups) = flow.groups {
            self.uses.push(at_output(groups.number, self.last()));
        }
        for (data, range) in flow.loops.iter().zip(&self.loops) {
            self.uses.push(at_output(data.repeats, *range.end()));
        }
        for node in graph.nodes().filter(|&node| widths[node] > 0) {
            if let Operation::Phi { loop_index } = graph[node].operation {
                let range = &self.loops[loop_index];
                self.homes[node.index()] = Some(*range.start());
                self.uses.push(at_output(graph[node].operands[0], range.start() - 1));
                self.uses.push(at_output(graph[node].operands[1], *range.end()));
            }
        }
        let mut first_uses = vec![usize::MAX; graph.len()];
        for &Use { node, step, .. } in &self.uses {
            first_uses[node.index()] = first_uses[node.index()].min(step);
        }

        for node in graph.nodes().rev() {
            let data = &graph[node];
            let is_used = widths[node] > 0 || self.home(node).is_some();
            if !is_used || matches!(data.operation, Operation::Phi { .. }) {
                continue;
            }
            let step = match (self.home(node), data.operation) {
                (Some(step), _) => step,
                _ if data.variance.scope == Scope::Launch => continue,
                (None, Operation::Input { .. }) => SOURCE,
                (None, _) => {
                    let step = first_uses[node.index()];
                    let is_free = costs::cost(graph, widths, node, 2).delay == 0
                        && !matches!(data.operation, Operation::Operator { .. });
                    match self.outermost_loop_without(step, *segments[data.segment].start()) {
                        Some(range) if !is_free => range.start() - 1,
                        _ => step,
                    }
                }
            };
            self.homes[node.index()] = Some(step);
            for &operand in &data.operands {
                first_uses[operand.index()] = first_uses[operand.index()].min(step);
                self.uses.push(Use { node: operand, step, is_at_output: false });
            }
        }

        for node in graph.nodes() {
            match self.home(node) {
                Some(step) if graph[node].operation.is_effect() => {
                    self.steps[step].effects.push(node);
                }
                Some(step) => self.steps[step].nodes.push(node),
                None if widths[node] > 0 => self.launch_nodes.push(node),
                None => {}
            }
        }
    }

    /// The outermost loop that holds `step` and not `other`.
    fn outermost_loop_without(&self, step: usize, other: usize) -> Option<RangeInclusive<usize>> {
        let mut ranges = self.steps[step].loops.iter().map(|&index| &self.loops[index]);
        ranges.find(|range| !range.contains(&other)).cloned()
    }
}

/// Whether a work-item could tell if it made these accesses in the other order.
fn must_keep_order(kernel: &Kernel, first: &Site, second: &Site) -> bool {
    if first.is_volatile && second.is_volatile {
        return true;
    }
    if !first.kind.writes() && !second.kind.writes() {
        return false;
    }
    if second.role == Role::WriteBack {
        return first.object == second.object && first.kind.reads();
    }
    if first.object != second.object {
        let may_overlap = |site: &Site| {
            matches!(kernel[site.object].kind, ObjectKind::Buffer { .. })
                && !matches!(site.role, Role::Copy(_))
        };
        return may_overlap(first) && may_overlap(second);
    }
    first.form.distance_to(&second.form).is_none_or(|distance| {
        distance < i64::from(first.bytes) && -distance < i64::from(second.bytes)
    })
}

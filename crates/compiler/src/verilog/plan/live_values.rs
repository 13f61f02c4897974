//! Decides how each value gets from the step that computes it to the steps that use it.
//!
//! The plain way is through the queue of every step in between, and round every loop that it enters. In a nest of loops
//! that stores most values many times over. So a nest can give each token a number, its ticket, and a value can then
//! bypass steps: it is written to a memory at the ticket, and read back just before the next step that uses it.

use super::steps::{Steps, Use};
use crate::verilog::dataflow::graph::Node;
use std::collections::{BTreeMap, BTreeSet};

/// A narrower value shares a word of each queue with others, which costs less than a memory of its own.
const MIN_BYPASS_BITS: u32 = 16;
/// The control logic of a step's queue of tickets, with that queue, costs about as much as a value of this width.
const TICKET_COST_BITS: u32 = 24;

/// A value at the output of a step.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    pub node: Node,
    /// The earlier step from whose output it comes, if it bypasses this step's queue.
    pub bypass_from: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct LiveValues {
    /// For each step.
    pub outputs: Vec<Vec<Output>>,
    /// For each loop, the values from before it that its last step hands back to its first.
    pub circulating: Vec<Vec<Node>>,
    /// The outermost loops whose tokens have tickets.
    pub ticketed_loops: BTreeSet<usize>,
}

pub struct Planner<'a> {
    pub steps: &'a Steps,
    /// How many tokens each step holds, and how many each loop admits.
    pub depths: &'a [u32],
    pub capacities: &'a [u32],
    /// The width of a value in all its lanes.
    pub bits: &'a dyn Fn(Node) -> u32,
}

/// The relative cost of one bit of a memory's width. A shallow memory is made of LUTs, and a deep one takes a block
/// RAM whatever its depth.
fn bit_cost(depth: u32) -> u32 {
    depth.clamp(32, 128)
}

impl Planner<'_> {
    /// Gives tickets to the nests in which they save more than they cost.
    pub fn plan(&self) -> LiveValues {
        let nests = self.steps.steps.iter().filter_map(|step| step.loops.first().copied());
        let without = self.route(BTreeSet::new());
        let with = self.route(nests.collect());
        let mut ticketed_loops = with.ticketed_loops.clone();
        ticketed_loops.retain(|&nest| self.cost(&with, nest) < self.cost(&without, nest));
        self.route(ticketed_loops)
    }

    /// What the memories for the values in a nest cost.
    fn cost(&self, values: &LiveValues, nest: usize) -> u64 {
        let mut total = 0;
        let mut add = |bits: u32, depth: u32| total += u64::from(bits * bit_cost(depth));
        let has_tickets = values.ticketed_loops.contains(&nest);
        if has_tickets {
            add(TICKET_COST_BITS, self.capacities[nest]);
        }
        for step in self.steps.loops[nest].clone() {
            if has_tickets {
                add(TICKET_COST_BITS, self.depths[step]);
            }
            for output in &values.outputs[step] {
                let is_bypass = output.bypass_from.is_some();
                let depth = if is_bypass { self.capacities[nest] } else { self.depths[step] };
                add((self.bits)(output.node), depth);
            }
        }
        total
    }

    fn route(&self, ticketed_loops: BTreeSet<usize>) -> LiveValues {
        let mut values = LiveValues {
            outputs: vec![Vec::new(); self.steps.steps.len()],
            circulating: vec![Vec::new(); self.steps.loops.len()],
            ticketed_loops,
        };
        let mut uses: BTreeMap<Node, Vec<Use>> = BTreeMap::new();
        for &one_use in &self.steps.uses {
            uses.entry(one_use.node).or_default().push(one_use);
        }
        for (node, uses) in uses {
            if let Some(home) = self.steps.home(node) {
                self.route_value(&mut values, node, home, &uses);
            }
        }
        values
    }

    fn route_value(&self, values: &mut LiveValues, node: Node, home: usize, uses: &[Use]) {
        // The steps at whose outputs the value must be.
        let mut needs = BTreeSet::new();
        for &Use { step, is_at_output, .. } in uses {
            if is_at_output {
                needs.insert(step);
            } else if step != home {
                needs.insert(step - 1);
                needs.extend(self.enter(values, node, step));
            }
        }
        if needs.is_empty() {
            return;
        }

        let mut step = home;
        values.outputs[home].push(Output { node, bypass_from: None });
        while let Some(&next_need) = needs.range(step + 1..).next() {
            if let Some(end) = self.bypass(values, node, step, next_need) {
                values.outputs[end].push(Output { node, bypass_from: Some(step) });
                step = end;
            } else {
                step += 1;
                values.outputs[step].push(Output { node, bypass_from: None });
                needs.extend(self.enter(values, node, step));
            }
        }
    }

    /// Notes that a value enters a step. If a loop starts there, the value must also come back from that loop's last
    /// step, which this gives.
    fn enter(&self, values: &mut LiveValues, node: Node, step: usize) -> Option<usize> {
        let index = self.steps.loop_starting_at(step)?;
        if values.circulating[index].last() != Some(&node) {
            values.circulating[index].push(node);
        }
        Some(*self.steps.loops[index].end())
    }

    /// The step at which a bypass from the output of `from` ends, if it costs less than the queues on the way.
    fn bypass(
        &self,
        values: &LiveValues,
        node: Node,
        from: usize,
        next_need: usize,
    ) -> Option<usize> {
        let nest = *self.steps.steps[from + 1].loops.first()?;
        if !values.ticketed_loops.contains(&nest) || (self.bits)(node) < MIN_BYPASS_BITS {
            return None;
        }
        let end = next_need.min(*self.steps.loops[nest].end());
        let mut queues_cost = 0;
        for step in from + 1..=end {
            queues_cost += bit_cost(self.depths[step]);
            let goes_round = self.steps.loop_starting_at(step).is_some_and(|index| {
                *self.steps.loops[index].end() > end
                    && values.circulating[index].last() != Some(&node)
            });
            if goes_round || queues_cost > bit_cost(self.capacities[nest]) {
                return Some(end);
            }
        }
        None
    }
}

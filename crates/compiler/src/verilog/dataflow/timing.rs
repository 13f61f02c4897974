//! Places the registers of a pipeline, so that the logic between two of them fits in a clock period.

use super::costs::{self, REGISTER_DELAY};
use super::graph::{Graph, Node, Operation, Scope};
use super::widths::Widths;
use rustc_hash::FxHashMap;

/// The stages of one node. Stage `n` is the logic after `n` registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stages {
    /// Where it takes its operands.
    pub start: u32,
    /// Where its value can be used. An operation that takes more than a period is followed by registers, which
    /// synthesis moves into it.
    pub ready: u32,
    /// When the value settles in that stage, in picoseconds.
    arrival: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Timing {
    stages: FxHashMap<Node, Stages>,
}

/// The clock, and what else the delays depend on.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub megahertz: u32,
    pub lanes: u32,
}

impl Timing {
    /// Schedules `nodes`, which are in order, as early as possible. Values that a token brings along settle after
    /// `entry_delay`.
    pub fn new(
        graph: &Graph,
        widths: &Widths,
        nodes: &[Node],
        clock: Clock,
        entry_delay: u32,
    ) -> Timing {
        let budget = 1_000_000 / clock.megahertz - REGISTER_DELAY;
        let mut timing = Timing::default();
        for &node in nodes {
            let data = &graph[node];
            let (mut start, mut arrival) = (0, 0);
            if matches!(data.operation, Operation::Phi { .. }) {
                timing.stages.insert(node, Stages { start, ready: 0, arrival: entry_delay });
                continue;
            }
            for operand in &data.operands {
                let is_carried = graph[*operand].variance.scope != Scope::Launch;
                let settled = match timing.stages.get(operand) {
                    Some(stages) => (stages.ready, stages.arrival),
                    None => (0, if is_carried { entry_delay } else { 0 }),
                };
                (start, arrival) = (start, arrival).max(settled);
            }
            let (delay, latency) = match data.operation {
                // An operator's first stage has the whole period.
                Operation::Operator { latency, .. } => (budget, latency),
                _ => {
                    let delay = costs::cost(graph, widths, node, clock.lanes).delay;
                    (delay, if delay > budget { delay.div_ceil(budget) } else { 0 })
                }
            };
            if arrival > 0 && delay > 0 && arrival + delay > budget {
                start += 1;
                arrival = 0;
            }
            let arrival = if latency > 0 { 0 } else { arrival + delay };
            timing.stages.insert(node, Stages { start, ready: start + latency, arrival });
        }
        timing
    }

    /// The stages of a node that is computed in this pipeline.
    pub fn get(&self, node: Node) -> Option<Stages> {
        self.stages.get(&node).copied()
    }

    /// The first stage in which a value comes straight from a register.
    pub fn registered(&self, node: Node) -> u32 {
        match self.get(node) {
            Some(stages) if stages.ready > 0 && stages.arrival == 0 => stages.ready,
            Some(stages) => stages.ready + 1,
            None => 1,
        }
    }
}

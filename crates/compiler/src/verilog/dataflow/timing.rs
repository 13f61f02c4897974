//! Places the registers of a pipeline, so that the logic between two of them fits in a clock period.

use super::costs::{self, LAUNCH_VALUE_DELAY, MEMORY_INPUT_DELAY, REGISTER_DELAY};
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
    /// The longest delay between two registers.
    budget: u32,
}

/// The clock, and what else the delays depend on.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// On the part for which `costs` gives the delays.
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
        let mut timing = Timing { stages: FxHashMap::default(), budget };
        for &node in nodes {
            let data = &graph[node];
            let (mut start, mut arrival) = (0, 0);
            if matches!(data.operation, Operation::Phi { .. }) {
                timing.stages.insert(node, Stages { start, ready: 0, arrival: entry_delay });
                continue;
            }
            // A launch's value is not delayed with the others, so it is this late in any stage.
            let mut earliest = 0;
            for operand in &data.operands {
                let is_carried = graph[*operand].variance.scope != Scope::Launch;
                let settled = match timing.stages.get(operand) {
                    Some(stages) => (stages.ready, stages.arrival),
                    None if is_carried => (0, entry_delay),
                    None => {
                        if graph.as_constant(*operand).is_none() {
                            earliest = LAUNCH_VALUE_DELAY;
                        }
                        (0, 0)
                    }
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
            let arrival = if latency > 0 { 0 } else { arrival.max(earliest) + delay };
            timing.stages.insert(node, Stages { start, ready: start + latency, arrival });
        }
        timing
    }

    /// The stages of a node that is computed in this pipeline.
    pub fn get(&self, node: Node) -> Option<Stages> {
        self.stages.get(&node).copied()
    }

    /// The first stage in which a value can be written to a memory. That is the stage that makes it, if it settles
    /// early enough.
    pub fn stored(&self, node: Node) -> u32 {
        self.get(node).map_or(0, |stages| {
            let is_late = stages.arrival > 0 && stages.arrival + MEMORY_INPUT_DELAY > self.budget;
            stages.ready + u32::from(is_late)
        })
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

//! All that is decided about a kernel's hardware, for one number of lanes.

use super::live_values::{self, LiveValues, Output};
use super::memories::{self, Attachment, Memories, Memory};
use super::ports::{self, Port};
use super::steps::{SOURCE, Steps, Use};
use crate::ir::Kernel;
use crate::verilog::dataflow::Dataflow;
use crate::verilog::dataflow::costs::{ENTRY_DELAY, ENTRY_LOGIC_DELAY};
use crate::verilog::dataflow::graph::{Node, Operation};
use crate::verilog::dataflow::timing::{Clock, Timing};
use crate::verilog::dataflow::widths::Widths;
use crate::verilog::refusal::Refusal;

/// The most tokens in flight in a kernel with barriers. It is enough for the largest work-group, at one item a token.
pub const BARRIER_TOKENS: u32 = 256;
/// The depth of a queue that covers the latency of board memory, with the time to gather a burst.
const FETCH_DEPTH: u32 = 256;
/// It is limited by `SlotBits` in `almaif_memory_pkg`.
const MAX_DEPTH: u32 = 512;
/// The cycles from a step's last register to its output: without accesses, with a scratchpad, and with a cache hit.
const QUEUE_LATENCY: u32 = 4;
const SCRATCHPAD_LATENCY: u32 = 14;
const CACHE_LATENCY: u32 = 24;
/// The widest word of the smallest block RAM.
const QUEUE_WORD_BITS: u32 = 36;

/// From where a value is written to a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// It is there when a token enters the step, so it needs no pipeline registers.
    Entry,
    LastStage,
    /// The output of this earlier step. The queue is then addressed by the token's ticket.
    Bypass(usize),
}

/// A memory that holds some of the values of each token in a step.
#[derive(Clone, Debug)]
pub struct Queue {
    pub nodes: Vec<Node>,
    pub bits: u32,
    pub source: Source,
}

/// The pipeline and the queue of a step.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub timing: Timing,
    pub stages: u32,
    /// How many tokens the step holds.
    pub depth: u32,
    /// They hold its outputs, apart from the results of the step's own accesses or barrier.
    pub queues: Vec<Queue>,
}

pub struct Circuit {
    pub clock: Clock,
    pub bus_bytes: u32,
    pub flow: Dataflow,
    pub widths: Widths,
    pub steps: Steps,
    /// For each step.
    pub pipelines: Vec<Pipeline>,
    pub launch_timing: Timing,
    /// For each loop, how many tokens it admits.
    pub capacities: Vec<u32>,
    pub live_values: LiveValues,
    pub ports: Vec<Port>,
    pub memories: Vec<Memory>,
    /// For each port.
    pub attachments: Vec<Attachment>,
}

impl Circuit {
    pub fn new(
        kernel: &Kernel,
        clock: Clock,
        unroll: u32,
        bus_bytes: u32,
    ) -> Result<Circuit, Refusal> {
        let flow = Dataflow::new(kernel, clock, unroll)?;
        let widths = Widths::new(&flow.graph, &flow.outputs());
        let steps = Steps::new(kernel, &flow, &widths);
        let ports = ports::assign(&flow, &steps, clock.lanes);
        let Memories { memories, attachments } =
            memories::assign(kernel, &flow, &steps, &ports, bus_bytes);
        let mut circuit = Circuit {
            clock,
            bus_bytes,
            launch_timing: Timing::new(&flow.graph, &widths, &steps.launch_nodes, clock, 0),
            pipelines: vec![Pipeline::default(); steps.steps.len()],
            capacities: Vec::new(),
            live_values: LiveValues::default(),
            flow,
            widths,
            steps,
            ports,
            memories,
            attachments,
        };
        circuit.schedule_pipelines();
        circuit.size_queues();
        circuit.route_values();
        circuit.pack_queues();
        Ok(circuit)
    }

    /// The most copies that any loop has of its body.
    pub fn unroll(&self) -> u32 {
        self.flow.loops.iter().map(|data| data.copies).max().unwrap_or(1)
    }

    pub fn memory_of(&self, port: usize) -> &Memory {
        &self.memories[self.attachments[port].memory]
    }

    /// The indices of a step's ports.
    pub fn ports_of(&self, step: usize) -> std::ops::Range<usize> {
        self.ports.partition_point(|port| port.step < step)
            ..self.ports.partition_point(|port| port.step <= step)
    }

    /// The barrier at the end of a step.
    pub fn barrier_of(&self, step: usize) -> Option<Node> {
        let first = self.steps.steps[step].effects.first().copied();
        first.filter(|&node| self.flow.graph[node].operation == Operation::Barrier)
    }

    /// The values at the output of a step.
    pub fn outputs(&self, step: usize) -> impl Iterator<Item = Node> + '_ {
        self.live_values.outputs[step].iter().map(|output| output.node)
    }

    /// How many tickets there are, if the tokens in a step have them.
    pub fn tickets(&self, step: usize) -> Option<u32> {
        let nest = self.steps.steps[step].loops.first()?;
        self.live_values.ticketed_loops.contains(nest).then(|| self.capacities[*nest])
    }

    /// The number of entries in one of a step's queues.
    pub fn queue_depth(&self, step: usize, source: Source) -> u32 {
        match (source, self.tickets(step)) {
            (Source::Bypass(_), Some(tickets)) => tickets,
            _ => self.pipelines[step].depth,
        }
    }

    /// The cycles after which the values that belong to the launch have settled.
    pub fn settle_cycles(&self) -> u32 {
        let cycles =
            self.steps.launch_nodes.iter().map(|&node| self.launch_timing.registered(node));
        cycles.max().unwrap_or(0)
    }

    /// The width of a node in all the lanes that have their own.
    pub fn vector_bits(&self, node: Node) -> u32 {
        let lanes = if self.flow.graph[node].variance.per_lane { self.clock.lanes } else { 1 };
        lanes * self.widths[node]
    }

    fn schedule_pipelines(&mut self) {
        let graph = &self.flow.graph;
        for (index, pipeline) in self.pipelines.iter_mut().enumerate().skip(SOURCE + 1) {
            let step = &self.steps.steps[index];
            let follows_logic = index == SOURCE + 1 || self.steps.loop_starting_at(index).is_some();
            let entry_delay = if follows_logic { ENTRY_LOGIC_DELAY } else { ENTRY_DELAY };
            let timing = Timing::new(graph, &self.widths, &step.nodes, self.clock, entry_delay);
            pipeline.stages = 1;
            for &effect in &step.effects {
                for &operand in &graph[effect].operands {
                    pipeline.stages = pipeline.stages.max(timing.registered(operand));
                }
            }
            pipeline.timing = timing;
        }
        // A value that leaves its step must be ready by the last stage.
        for &Use { node, step, is_at_output } in &self.steps.uses {
            let home = self.steps.home(node).filter(|&home| is_at_output || home != step);
            if let Some(home) = home {
                let pipeline = &mut self.pipelines[home];
                pipeline.stages = pipeline.stages.max(pipeline.timing.stored(node));
            }
        }
    }

    fn route_values(&mut self) {
        let depths: Vec<u32> = self.pipelines.iter().map(|pipeline| pipeline.depth).collect();
        let planner = live_values::Planner {
            steps: &self.steps,
            depths: &depths,
            capacities: &self.capacities,
            bits: &|node| self.vector_bits(node),
        };
        self.live_values = planner.plan();
    }

    /// Narrow values share a memory. On its own, each would take a whole block RAM, or many slow LUTs.
    fn pack_queues(&mut self) {
        for step in SOURCE + 1..self.pipelines.len() {
            let pipeline = &self.pipelines[step];
            let mut queues: Vec<Queue> = Vec::new();
            for &Output { node, bypass_from } in &self.live_values.outputs[step] {
                if self.steps.steps[step].effects.contains(&node) {
                    continue;
                }
                let bits = self.vector_bits(node);
                let source = match bypass_from {
                    Some(from) => Source::Bypass(from),
                    None if pipeline.timing.stored(node) == 0 => Source::Entry,
                    None => Source::LastStage,
                };
                let with_room = queues
                    .iter_mut()
                    .find(|queue| queue.source == source && queue.bits + bits <= QUEUE_WORD_BITS);
                if let Some(queue) = with_room {
                    queue.nodes.push(node);
                    queue.bits += bits;
                } else {
                    queues.push(Queue { nodes: vec![node], bits, source });
                }
            }
            self.pipelines[step].queues = queues;
        }
    }

    fn size_queues(&mut self) {
        let mut latencies = vec![0; self.pipelines.len()];
        for (step, total) in latencies.iter_mut().enumerate().skip(SOURCE + 1) {
            let (mut latency, mut least) = (QUEUE_LATENCY, 0);
            for port in self.ports_of(step) {
                let memory = self.memory_of(port);
                let wait = if memory.is_cache() { CACHE_LATENCY } else { SCRATCHPAD_LATENCY };
                latency = latency.max(wait);
                if memory.is_cache() && memory.reads() {
                    least = FETCH_DEPTH;
                }
            }
            if self.barrier_of(step).is_some() {
                least = BARRIER_TOKENS;
            }
            let pipeline = &mut self.pipelines[step];
            *total = pipeline.stages + latency;
            pipeline.depth = total.next_power_of_two().clamp(least, MAX_DEPTH);
        }

        // Inner loops come later in the list, and their capacity counts for the outer ones.
        self.capacities = vec![0; self.steps.loops.len()];
        for (index, range) in self.steps.loops.iter().enumerate().rev() {
            let round_trip: u32 = latencies[range.clone()].iter().sum();
            let mut capacity = round_trip.next_power_of_two().min(MAX_DEPTH);
            let mut deepest_own = 0;
            for step in range.clone() {
                let depth = self.pipelines[step].depth;
                capacity = capacity.max(depth);
                if self.steps.steps[step].loops.last() == Some(&index) {
                    deepest_own = deepest_own.max(depth);
                }
            }
            if deepest_own < capacity {
                self.pipelines[*range.end()].depth = capacity;
            }
            self.capacities[index] = capacity;
        }
    }
}

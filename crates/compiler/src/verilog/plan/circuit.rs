//! All that is decided about a kernel's hardware, for one number of lanes.

use super::memories::{self, Attachment, Memories, Memory};
use super::ports::{self, Port};
use super::steps::{SOURCE, Steps};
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

/// A memory that holds some of the values of each token in a step.
#[derive(Clone, Debug)]
pub struct Queue {
    pub nodes: Vec<Node>,
    pub bits: u32,
    /// The values are there when a token enters the step, so they need no pipeline registers.
    pub is_written_on_entry: bool,
}

/// The pipeline and the queue of a step.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub timing: Timing,
    pub stages: u32,
    /// How many tokens the step holds.
    pub depth: u32,
    /// The values at its output.
    pub outputs: Vec<Node>,
    /// They hold the outputs, apart from the results of the step's own accesses or barrier.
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
            flow,
            widths,
            steps,
            ports,
            memories,
            attachments,
        };
        circuit.schedule_pipelines();
        circuit.pack_queues();
        circuit.size_queues();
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
        for node in graph.nodes() {
            for step in self.steps.carriers(node) {
                self.pipelines[step].outputs.push(node);
            }
        }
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
            for &node in &pipeline.outputs {
                pipeline.stages = pipeline.stages.max(timing.stored(node));
            }
            pipeline.timing = timing;
        }
    }

    /// Narrow values share a memory. On its own, each would take a whole block RAM, or many slow LUTs.
    fn pack_queues(&mut self) {
        for step in SOURCE + 1..self.pipelines.len() {
            let pipeline = &self.pipelines[step];
            let mut queues: Vec<Queue> = Vec::new();
            for &node in &pipeline.outputs {
                if self.steps.steps[step].effects.contains(&node) {
                    continue;
                }
                let bits = self.vector_bits(node);
                let is_written_on_entry = pipeline.timing.stored(node) == 0;
                let with_room = queues.iter_mut().find(|queue| {
                    queue.is_written_on_entry == is_written_on_entry
                        && queue.bits + bits <= QUEUE_WORD_BITS
                });
                if let Some(queue) = with_room {
                    queue.nodes.push(node);
                    queue.bits += bits;
                } else {
                    queues.push(Queue { nodes: vec![node], bits, is_written_on_entry });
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

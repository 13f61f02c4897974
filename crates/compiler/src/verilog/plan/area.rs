//! Estimates a kernel's LUTs, multipliers and block RAM. The factors are fitted to Yosys's `synth_xilinx`.

use super::circuit::Circuit;
use super::memories::{Memory, MemoryKind};
use super::steps::SOURCE;
use crate::ir::Location;
use crate::verilog::dataflow::access::{AccessKind, Pattern};
use crate::verilog::dataflow::costs;
use crate::verilog::dataflow::graph::{Node, Operation};
use std::collections::BTreeMap;

/// The memory map, the ring and the dispatcher, which the kernels of an image share.
pub const ACCELERATOR_LUTS: u64 = 900;
pub const ACCELERATOR_BLOCK_RAMS: u64 = 8;
const WORK_ITEMS_LUTS: f64 = 450.0;
const GROUPS_LUTS: f64 = 250.0;
const STEP_LUTS: f64 = 50.0;
const TICKET_QUEUE_LUTS: f64 = 30.0;
const BARRIER_LUTS: f64 = 190.0;
/// For one bit of a small queue or a delay line, in LUT RAM.
const LUT_RAM_LUTS: f64 = 0.7;
/// The depth of a LUT RAM.
const LUT_RAM_DEPTH: u32 = 32;
/// The depth of each of a cache's queues.
const CACHE_QUEUE_DEPTH: u32 = 256;
const MAX_LUT_RAM_BITS: u64 = 2048;
const MAX_LUT_RAM_QUEUE_BITS: u32 = 3072;
/// The width of a request without its data, as in `almaif_memory_pkg`.
const REQUEST_BITS: u32 = 170;
/// A burst's address and length.
const BURST_BITS: u32 = 48;
/// The shape of half a block RAM, which is the least that a memory takes.
const HALF_BLOCK_WIDTH: u64 = 36;
const HALF_BLOCK_DEPTH: u64 = 512;

#[derive(Clone, Copy, Debug)]
pub struct Area {
    /// Without [`ACCELERATOR_LUTS`].
    pub luts: u64,
    pub dsps: u64,
    pub ram_bytes: u64,
    /// Blocks of 36 Kb, without [`ACCELERATOR_BLOCK_RAMS`]. Most are not full.
    pub block_rams: u64,
    /// The source line with the most LUTs.
    pub largest: Location,
}

#[derive(Default)]
struct Tally {
    luts: BTreeMap<Location, f64>,
    dsps: u64,
    ram_bits: u64,
    half_blocks: u64,
}

impl Tally {
    fn add(&mut self, location: Location, luts: f64) {
        *self.luts.entry(location).or_default() += luts;
    }

    /// A queue in between the two sizes may become either kind of memory, so it counts as both.
    fn add_queue(&mut self, location: Location, width: u32, depth: u32) {
        if depth > LUT_RAM_DEPTH {
            self.add_ram(width, depth);
        }
        if depth <= 2 * LUT_RAM_DEPTH || width * depth <= MAX_LUT_RAM_QUEUE_BITS {
            let luts_per_bit = f64::from(depth.div_ceil(LUT_RAM_DEPTH)) * LUT_RAM_LUTS;
            self.add(location, f64::from(width.next_multiple_of(3)) * luts_per_bit);
        }
    }

    fn add_ram(&mut self, width: u32, depth: u32) {
        let (width, depth) = (u64::from(width), u64::from(depth));
        self.ram_bits += width * depth;
        // A narrow memory can be deeper, and a very small one is made of LUTs.
        if width * depth > MAX_LUT_RAM_BITS {
            let rows = depth.next_multiple_of(HALF_BLOCK_DEPTH);
            self.half_blocks += (width * rows).div_ceil(HALF_BLOCK_WIDTH * HALF_BLOCK_DEPTH);
        }
    }
}

pub fn estimate(circuit: &Circuit) -> Area {
    let mut tally = Tally::default();
    let group_luts = if circuit.flow.groups.is_some() { GROUPS_LUTS } else { 0.0 };
    tally.add(Location::default(), WORK_ITEMS_LUTS + group_luts);
    count_logic(circuit, &circuit.steps.launch_nodes, &mut tally);
    for step in SOURCE + 1..=circuit.steps.last() {
        count_step(circuit, step, &mut tally);
    }
    for port in 0..circuit.ports.len() {
        count_port(circuit, port, &mut tally);
    }
    for memory in &circuit.memories {
        count_memory(memory, &mut tally);
    }
    count_bus(circuit, &mut tally);
    let named = tally.luts.iter().filter(|(location, _)| location.line != 0);
    let largest = named.max_by(|a, b| a.1.total_cmp(b.1)).map(|(location, _)| *location);
    Area {
        luts: tally.luts.values().sum::<f64>() as u64,
        dsps: tally.dsps,
        ram_bytes: tally.ram_bits / 8,
        block_rams: tally.half_blocks.div_ceil(2),
        largest: largest.unwrap_or_default(),
    }
}

fn copies(circuit: &Circuit, node: Node) -> u32 {
    if circuit.flow.graph[node].variance.per_lane { circuit.clock.lanes } else { 1 }
}

fn count_logic(circuit: &Circuit, nodes: &[Node], tally: &mut Tally) {
    let graph = &circuit.flow.graph;
    for &node in nodes {
        let cost = costs::cost(graph, &circuit.widths, node, circuit.clock.lanes);
        tally.add(graph[node].location, cost.luts * f64::from(copies(circuit, node)));
        tally.dsps += multipliers(circuit, node) * u64::from(copies(circuit, node));
    }
}

fn multipliers(circuit: &Circuit, node: Node) -> u64 {
    match circuit.flow.graph[node].operation {
        Operation::Mul => 1,
        Operation::Operator { index, .. } => {
            let operator = &circuit.flow.operators.list[index];
            let is_product = |node: &&Node| operator.graph[**node].operation == Operation::Mul;
            operator.nodes.iter().filter(is_product).count() as u64
        }
        _ => 0,
    }
}

fn count_step(circuit: &Circuit, step: usize, tally: &mut Tally) {
    let (graph, pipeline) = (&circuit.flow.graph, &circuit.pipelines[step]);
    let nodes = &circuit.steps.steps[step].nodes;
    count_logic(circuit, nodes, tally);
    let barrier_luts = if circuit.barrier_of(step).is_some() { BARRIER_LUTS } else { 0.0 };
    tally.add(Location::default(), STEP_LUTS + barrier_luts);

    // An operand that waits for the other one needs a delay line.
    for &node in nodes {
        let start = pipeline.timing.get(node).map_or(0, |stages| stages.start);
        for &operand in &graph[node].operands {
            let ready = pipeline.timing.get(operand).map_or(0, |stages| stages.ready);
            if circuit.steps.home(operand).is_some() && start >= ready + 4 {
                let lines = (start - ready).div_ceil(LUT_RAM_DEPTH).min(4);
                let bits = circuit.vector_bits(operand) * lines;
                tally.add(graph[node].location, f64::from(bits) * LUT_RAM_LUTS);
            }
        }
    }
    for queue in &pipeline.queues {
        let depth = circuit.queue_depth(step, queue.source);
        tally.add_queue(graph[queue.nodes[0]].location, queue.bits, depth);
    }
    if let Some(tickets) = circuit.tickets(step) {
        tally.add(Location::default(), TICKET_QUEUE_LUTS);
        tally.add_queue(Location::default(), tickets.ilog2(), pipeline.depth);
    }
    if let Some(index) = circuit.steps.loop_starting_at(step) {
        for &node in &circuit.live_values.circulating[index] {
            tally.add(graph[node].location, f64::from(circuit.vector_bits(node)));
        }
        if circuit.live_values.ticketed_loops.contains(&index) {
            let tickets = circuit.capacities[index];
            tally.add(Location::default(), TICKET_QUEUE_LUTS);
            tally.add_queue(Location::default(), tickets.ilog2(), tickets);
        }
    }
}

fn count_port(circuit: &Circuit, index: usize, tally: &mut Tally) {
    let port = &circuit.ports[index];
    let site = port.leader(&circuit.flow);
    let depth = circuit.pipelines[port.step].depth;
    let data_bits = port.extent() * 8 * site.bytes;
    let mut luts = 200.0 + 16.0 * f64::from(port.elements());
    if site.kind.writes() {
        luts += f64::from(data_bits) * LUT_RAM_LUTS;
    }
    if site.pattern == Pattern::Scattered {
        luts += 45.0 * f64::from(port.lanes);
    }
    if site.kind.is_atomic() {
        luts += 0.4 * f64::from(data_bits);
    }
    if site.kind == AccessKind::Load && port.has_overlap() {
        luts += 0.5 * f64::from(port.members.len() as u32 * port.lanes * 8 * site.bytes);
    }
    if site.kind.reads() {
        for _ in 0..port.extent() {
            tally.add_queue(site.location, 8 * site.bytes, depth);
        }
    }
    // The queue of its masks.
    tally.add_queue(site.location, if site.kind.reads() { port.elements() + 1 } else { 1 }, depth);
    let memory = circuit.memory_of(index);
    if memory.ports.len() > 1 {
        luts += 0.45 * f64::from(REQUEST_BITS + memory.data_bits);
    }
    tally.add(site.location, luts);
}

/// The multiplexers between the caches and the bus, with their registers.
fn count_bus(circuit: &Circuit, tally: &mut Tally) {
    let caches = || circuit.memories.iter().filter(|memory| memory.is_cache());
    let readers = caches().filter(|memory| memory.reads()).count();
    let writers = caches().filter(|memory| memory.writes()).count();
    for (managers, bits) in [(readers, BURST_BITS), (writers, BURST_BITS + 9 * circuit.bus_bytes)] {
        if managers > 1 {
            tally.add(Location::default(), f64::from(bits) * (1.0 + managers as f64 / 3.0));
        }
    }
}

fn count_memory(memory: &Memory, tally: &mut Tally) {
    let line_bits = 8 * memory.line_bytes;
    let window_bits = memory.data_bits.min(line_bits);
    let rotation_levels = |bits: u32| f64::from((bits / (8 * memory.granule)).ilog2().div_ceil(2));
    let mut luts = 0.0;
    if memory.reads() {
        luts += rotation_levels(line_bits) * f64::from(window_bits) + f64::from(line_bits) / 4.0;
    }
    if memory.has_stores {
        luts += rotation_levels(window_bits) * f64::from(window_bits);
    }
    if memory.has_atomics {
        luts += 400.0 + f64::from(line_bits);
    }
    match memory.kind {
        MemoryKind::Cache { sets } => {
            luts += 550.0;
            // The lines and their tags, and the queues of requests and commands.
            tally.add_ram(line_bits, sets);
            let bits = if memory.writes() { 72 } else { 36 };
            for depth in [sets, CACHE_QUEUE_DEPTH, CACHE_QUEUE_DEPTH] {
                tally.add_ram(bits, depth);
            }
            if memory.reads() {
                tally.add_ram(line_bits, CACHE_QUEUE_DEPTH);
            }
            if memory.writes() {
                luts += 250.0 + if memory.reads() { f64::from(line_bits) } else { 0.0 };
                // The data of stores, the evicted lines with their strobes, and their addresses.
                for width in [memory.data_bits, line_bits + memory.line_bytes, BURST_BITS] {
                    tally.add_ram(width, CACHE_QUEUE_DEPTH);
                }
            }
        }
        MemoryKind::Scratchpad { array, .. } => {
            luts += 80.0;
            tally.add_ram(line_bits, array.lines() as u32);
        }
    }
    tally.add(Location::default(), luts);
}

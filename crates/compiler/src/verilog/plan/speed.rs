//! Estimates the cycles that a token takes, as the load on the busiest resource.

use super::circuit::Circuit;
use super::ports::Port;
use crate::ir::Location;
use crate::verilog::dataflow::access::{AccessKind, Pattern, Site};
use crate::verilog::dataflow::graph::Operation;

/// A loop's count is not known, so each is taken to have this many iterations.
const ITERATIONS: f64 = 32.0;
/// The cycles that a store waits for the atomic operations before it to write their results.
const ATOMIC_LATENCY: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// A step takes one token a cycle.
    Lanes,
    /// A cache or a scratchpad takes one request a cycle.
    Requests,
    /// The bus carries one line a cycle in each direction.
    BusReads,
    BusWrites,
}

#[derive(Clone, Copy, Debug)]
pub struct Speed {
    /// The cycles for a work-item, with the assumed number of iterations.
    pub total_cycles: f64,
    /// The same for one iteration of the loop in which most of them are spent, or for all if that is in no loop.
    pub cycles: f64,
    pub in_loop: Option<Location>,
    pub resource: Resource,
    /// The access or the loop that takes the most of the resource.
    pub location: Location,
}

struct Load {
    resource: Resource,
    cycles: f64,
    /// The largest share so far, and where it comes from.
    largest: f64,
    step: usize,
    location: Location,
}

impl Load {
    fn new(resource: Resource) -> Load {
        Load { resource, cycles: 0.0, largest: 0.0, step: 0, location: Location::default() }
    }

    fn add(&mut self, circuit: &Circuit, step: usize, location: Location, cycles: f64) {
        let cycles = cycles * weight(circuit, step);
        self.cycles += cycles;
        if cycles > self.largest {
            self.largest = cycles;
            self.step = step;
            self.location = location;
        }
    }
}

/// The assumed iterations of the loops around a step.
fn iterations(circuit: &Circuit, step: usize) -> f64 {
    ITERATIONS.powi(circuit.steps.steps[step].loops.len() as i32)
}

/// How often a token passes through a step. Only an innermost loop can be unrolled.
fn weight(circuit: &Circuit, step: usize) -> f64 {
    let innermost = circuit.steps.steps[step].loops.last();
    let copies = innermost.map_or(1, |&index| circuit.flow.loops[index].copies);
    iterations(circuit, step) / f64::from(copies)
}

/// The share of the passes through its step in which a port is used.
fn frequency(circuit: &Circuit, port: &Port) -> f64 {
    if port.leader(&circuit.flow).role.is_for_accumulator() {
        f64::from(circuit.unroll()) / ITERATIONS
    } else {
        1.0
    }
}

fn innermost_loop(circuit: &Circuit, step: usize) -> Option<Location> {
    circuit.steps.steps[step].loops.last().map(|&index| circuit.flow.loops[index].location)
}

pub fn estimate(circuit: &Circuit) -> Speed {
    let steps = 0..circuit.steps.steps.len();
    let deepest =
        steps.max_by(|&a, &b| weight(circuit, a).total_cmp(&weight(circuit, b))).unwrap_or(0);
    let mut busiest = Load::new(Resource::Lanes);
    busiest.add(circuit, deepest, innermost_loop(circuit, deepest).unwrap_or_default(), 1.0);

    let (mut reads, mut writes) = (Load::new(Resource::BusReads), Load::new(Resource::BusWrites));
    let mut loads = Vec::new();
    for memory in &circuit.memories {
        let mut load = Load::new(Resource::Requests);
        for port in memory.ports.iter().map(|&index| &circuit.ports[index]) {
            let site = port.leader(&circuit.flow);
            let waits = memory.has_atomics && site.kind == AccessKind::Store;
            let share = frequency(circuit, port);
            let cycles = share * requests(circuit, port, memory.line_bytes)
                + if waits { ATOMIC_LATENCY } else { 0.0 };
            load.add(circuit, port.step, site.location, cycles);
            let lines = if memory.is_cache() { share * new_lines(circuit, port) } else { 0.0 };
            if site.kind.reads() {
                reads.add(circuit, port.step, site.location, lines);
            }
            if site.kind.writes() {
                writes.add(circuit, port.step, site.location, lines);
            }
        }
        loads.push(load);
    }
    for load in loads.into_iter().chain([writes, reads]) {
        // At a tie the bus is named, since more lanes or caches would not help.
        let wins_tie = load.resource != Resource::Requests && load.cycles == busiest.cycles;
        if load.cycles > busiest.cycles || wins_tie {
            busiest = load;
        }
    }
    let total_cycles = busiest.cycles / f64::from(circuit.clock.lanes);
    Speed {
        total_cycles,
        cycles: total_cycles / iterations(circuit, busiest.step),
        in_loop: innermost_loop(circuit, busiest.step),
        resource: busiest.resource,
        location: busiest.location,
    }
}

/// The mean number of requests that a port makes for a token.
pub fn requests(circuit: &Circuit, port: &Port, line_bytes: u32) -> f64 {
    let site = port.leader(&circuit.flow);
    if !port.is_contiguous(&circuit.flow) && !port.seems_consecutive {
        return f64::from(port.lanes);
    }
    let span = port.extent() * site.bytes;
    let alignment = span.next_power_of_two().min(line_bytes);
    if site.pattern != Pattern::Scattered && is_probably_aligned(circuit, site, alignment) {
        f64::from(span.div_ceil(line_bytes))
    } else {
        1.0 + f64::from(span - site.bytes) / f64::from(line_bytes)
    }
}

/// Sizes and offsets from the host are usually round numbers, but a loop's counter is not.
fn is_probably_aligned(circuit: &Circuit, site: &Site, alignment: u32) -> bool {
    let moves_off = site.form.terms.iter().any(|(&node, &factor)| {
        let is_counter = matches!(circuit.flow.graph[node].operation, Operation::Phi { .. });
        is_counter && !factor.is_multiple_of(alignment) && site.form.terms.len() > 1
    });
    site.form.constant.is_multiple_of(alignment) && !moves_off
}

/// The lines that a token moves over the bus if no earlier token has left them in the cache.
fn new_lines(circuit: &Circuit, port: &Port) -> f64 {
    let site = port.leader(&circuit.flow);
    let bytes = match site.pattern {
        Pattern::Uniform => 0,
        Pattern::Strided(spacing) => port.lanes * spacing * site.bytes,
        Pattern::Scattered if port.seems_consecutive => port.lanes * site.bytes,
        Pattern::Scattered => port.lanes * circuit.bus_bytes,
    };
    f64::from(bytes) / f64::from(circuit.bus_bytes)
}

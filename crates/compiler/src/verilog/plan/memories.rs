//! Connects each port to a memory: the scratchpad of its array, or a cache.
//!
//! A cache serves one request a cycle, so there are several. They stay coherent by these rules:
//!
//! 1. All stores to a buffer go through one cache, as do the loads that can come after one of them.
//! 2. Other loads can use any cache, since a work-item cannot expect to see what others store meanwhile. That does not
//!    hold in a kernel with atomic operations or volatile accesses, so there all loads of a written buffer follow rule 1.
//! 3. All buffers with atomic operations or volatile accesses share one cache.
//! 4. Buffers in different caches may turn out to overlap. For such a launch, a store is written through if another
//!    cache may be used after it, and a load fetches afresh if another cache may have been written before it.

use super::ports::Port;
use super::steps::Steps;
use crate::ir::{Kernel, Object, ObjectKind};
use crate::verilog::dataflow::Dataflow;
use crate::verilog::dataflow::access::{AccessKind, Pattern};
use crate::verilog::dataflow::arrays::Array;
use std::collections::{BTreeMap, BTreeSet};

/// Beyond these numbers, ports share caches.
const MAX_READ_CACHES: usize = 6;
const MAX_WRITE_CACHES: usize = 3;
/// A cache is swept at the end of each launch, so one that only streams is kept small. With still fewer sets, synthesis
/// would build it from LUTs.
const STREAM_SETS: u32 = 256;
const REUSE_SETS: u32 = 512;

#[derive(Clone, Copy, Debug)]
pub enum MemoryKind {
    Cache { sets: u32 },
    Scratchpad { object: Object, array: Array },
}

#[derive(Clone, Debug)]
pub struct Memory {
    pub kind: MemoryKind,
    /// Indices of ports.
    pub ports: Vec<usize>,
    /// The most elements that one of those ports has.
    pub most_elements: u32,
    pub line_bytes: u32,
    /// The smallest element, and the width of the data of requests and responses.
    pub granule: u32,
    pub data_bits: u32,
    pub has_loads: bool,
    pub has_stores: bool,
    pub has_atomics: bool,
}

impl Memory {
    pub fn is_cache(&self) -> bool {
        matches!(self.kind, MemoryKind::Cache { .. })
    }

    pub fn reads(&self) -> bool {
        self.has_loads || self.has_atomics
    }

    pub fn writes(&self) -> bool {
        self.has_stores || self.has_atomics
    }
}

/// How a port is attached.
#[derive(Clone, Debug, Default)]
pub struct Attachment {
    /// An index of a memory, and the port's number there.
    pub memory: usize,
    pub number: usize,
    /// The buffers that other caches may write before it.
    pub written_before: BTreeSet<Object>,
    /// The buffers that other caches may access after it, if it writes.
    pub accessed_after: BTreeSet<Object>,
}

/// Ports with equal keys share a memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Array(Object),
    /// The loads outside the innermost loops.
    RareLoads,
    Loads(usize),
    Written(usize),
    Synchronised,
}

pub struct Memories {
    pub memories: Vec<Memory>,
    /// For each port.
    pub attachments: Vec<Attachment>,
}

struct Planner<'a> {
    flow: &'a Dataflow,
    steps: &'a Steps,
    ports: &'a [Port],
    /// The buffers with atomic operations or volatile accesses.
    synchronised: BTreeSet<Object>,
    /// Work-items may pass data to each other through buffers without a barrier.
    communicates: bool,
}

pub fn assign(
    kernel: &Kernel,
    flow: &Dataflow,
    steps: &Steps,
    ports: &[Port],
    bus_bytes: u32,
) -> Memories {
    let mut planner =
        Planner { flow, steps, ports, synchronised: BTreeSet::new(), communicates: false };
    for site in &flow.sites {
        if site.kind.is_atomic() || site.is_volatile {
            planner.synchronised.insert(site.object);
            planner.communicates |= kernel[site.object].kind != ObjectKind::Print;
        }
    }
    let mut memories = Vec::new();
    let mut attachments = vec![Attachment::default(); ports.len()];
    for (key, members) in planner.group() {
        for (number, &port) in members.iter().enumerate() {
            attachments[port].memory = memories.len();
            attachments[port].number = number;
        }
        memories.push(planner.memory(key, members, bus_bytes));
    }

    let is_buffer =
        |port: &Port| matches!(kernel[port.leader(flow).object].kind, ObjectKind::Buffer { .. });
    for (index, writer) in ports.iter().enumerate() {
        let written = writer.leader(flow);
        if !is_buffer(writer) || !written.kind.writes() {
            continue;
        }
        for (other_index, other) in ports.iter().enumerate() {
            let is_elsewhere = attachments[index].memory != attachments[other_index].memory;
            if is_buffer(other) && is_elsewhere && planner.can_follow(writer, other) {
                attachments[index].accessed_after.insert(other.leader(flow).object);
                if other.leader(flow).kind.reads() {
                    attachments[other_index].written_before.insert(written.object);
                }
            }
        }
    }
    Memories { memories, attachments }
}

impl Planner<'_> {
    /// Whether an access of `second` may have to see one of `first`.
    fn can_follow(&self, first: &Port, second: &Port) -> bool {
        let outermost = |port: &Port| self.steps.steps[port.step].loops.first().copied();
        let share_a_loop = outermost(first).is_some() && outermost(first) == outermost(second);
        first.step < second.step || share_a_loop || self.communicates
    }

    fn depth(&self, port: &Port) -> usize {
        self.steps.steps[port.step].loops.len()
    }

    fn group(&self) -> BTreeMap<Key, Vec<usize>> {
        let is_global =
            |port: &&Port| !self.flow.arrays.contains_key(&port.leader(self.flow).object);
        let deepest = self.ports.iter().filter(is_global).map(|port| self.depth(port)).max();
        let mut written: Vec<Object> = Vec::new();
        let mut frequent_loads = 0;
        let mut groups: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
        for (index, port) in self.ports.iter().enumerate() {
            let site = port.leader(self.flow);
            let follows_a_store = self.ports.iter().any(|other| {
                let store = other.leader(self.flow);
                store.object == site.object && store.kind.writes() && self.can_follow(other, port)
            });
            let key = if !is_global(&port) {
                Key::Array(site.object)
            } else if self.synchronised.contains(&site.object) {
                Key::Synchronised
            } else if site.kind.writes() || follows_a_store {
                if !written.contains(&site.object) {
                    written.push(site.object);
                }
                let position = written.iter().position(|&object| object == site.object);
                Key::Written(position.unwrap_or(0) % MAX_WRITE_CACHES)
            } else if Some(self.depth(port)) == deepest {
                frequent_loads += 1;
                Key::Loads((frequent_loads - 1) % MAX_READ_CACHES)
            } else {
                Key::RareLoads
            };
            groups.entry(key).or_default().push(index);
        }
        groups
    }

    fn memory(&self, key: Key, ports: Vec<usize>, bus_bytes: u32) -> Memory {
        let mut memory = Memory {
            kind: MemoryKind::Cache { sets: STREAM_SETS },
            ports: Vec::new(),
            most_elements: 1,
            line_bytes: bus_bytes,
            granule: 8,
            data_bits: 8,
            has_loads: false,
            has_stores: false,
            has_atomics: false,
        };
        if let Key::Array(object) = key {
            let array = self.flow.arrays[&object];
            memory.kind = MemoryKind::Scratchpad { object, array };
            memory.line_bytes = array.line_bytes as u32;
            // Clearing is done by stores.
            memory.has_stores = array.group_lines.is_some();
        }
        for port in ports.iter().map(|&index| &self.ports[index]) {
            let site = port.leader(self.flow);
            memory.most_elements = memory.most_elements.max(port.elements());
            memory.granule = memory.granule.min(site.bytes);
            let window = (port.elements() * site.bytes).min(memory.line_bytes);
            // An atomic request carries two operands of 64 bits.
            let bits = if site.kind.is_atomic() { 128 } else { 8 * window };
            memory.data_bits = memory.data_bits.max(bits);
            memory.has_loads |= site.kind == AccessKind::Load;
            memory.has_stores |= site.kind == AccessKind::Store;
            memory.has_atomics |= site.kind.is_atomic();
            let may_reuse = self.depth(port) > 0 || site.pattern == Pattern::Scattered;
            if may_reuse && memory.is_cache() {
                memory.kind = MemoryKind::Cache { sets: REUSE_SETS };
            }
        }
        memory.ports = ports;
        memory
    }
}

//! Lays out the local, private and constant arrays in on-chip memories, one for each.
//!
//! A local array has a part for each work-group in flight. So has a private array, in which the same element of all the
//! work-items of a group is consecutive, so that the lanes of a token reach it in one request.

use super::graph::{Graph, Node};
use super::inputs::{self, ADDRESS_BITS, GROUPS};
use crate::abi::{Layout, MAX_LOCAL_ARGUMENT, MAX_WORK_GROUP_SIZE};
use crate::ir::{Kernel, Object, ObjectKind};

/// The size up to which a memory grows so that it has room for more than one work-group.
const SHARED_CAPACITY: u64 = 32 << 10;
const MAX_LINE_BYTES: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Array {
    pub line_bytes: u64,
    /// The size of the memory. It is a power of two, and at least two lines.
    pub capacity: u64,
    /// The size of the widest access, which is the element by which a private array is interleaved.
    pub element_bytes: u64,
    /// The lines of one work-group's part. A constant array has no parts.
    pub group_lines: Option<Node>,
}

impl Array {
    pub fn new(
        graph: &mut Graph,
        kernel: &Kernel,
        layout: &Layout,
        object: Object,
        lanes: u32,
    ) -> Array {
        let mut element_bytes = 1;
        for instruction in &kernel.function.values {
            if instruction.op.access().is_some_and(|access| access.object == object) {
                element_bytes = element_bytes.max(u64::from(instruction.ty.bytes()));
            }
        }
        let line_bytes = (u64::from(lanes) * element_bytes).clamp(8, MAX_LINE_BYTES);
        let kind = &kernel[object].kind;
        // An array that is this large is refused later, when all are added up.
        let size = kind.size().unwrap_or(MAX_LOCAL_ARGUMENT).clamp(1, 1 << 30);
        let largest_part = match kind {
            ObjectKind::Private { .. } => {
                size.next_multiple_of(element_bytes) * MAX_WORK_GROUP_SIZE
            }
            _ => size,
        };
        let largest_part = largest_part.next_multiple_of(line_bytes);
        let group_lines = match kind {
            ObjectKind::Constant { .. } => None,
            ObjectKind::LocalArgument { .. } => {
                let size = inputs::size(graph, kind, layout);
                let rounded_up = graph.add_constant(size, line_bytes - 1);
                Some(graph.field(rounded_up, line_bytes.ilog2(), 32))
            }
            _ => Some(graph.constant(32, largest_part / line_bytes)),
        };
        let parts = if group_lines.is_some() { GROUPS.into() } else { 1 };
        let capacity = (parts * largest_part).min(SHARED_CAPACITY).max(largest_part);
        let capacity = capacity.max(2 * line_bytes).next_power_of_two();
        Array { line_bytes, capacity, element_bytes, group_lines }
    }

    pub fn lines(&self) -> u64 {
        self.capacity / self.line_bytes
    }

    /// The bits of an offset within the memory. A port needs at least those of the longest line.
    pub fn offset_bits(&self) -> u32 {
        self.capacity.max(MAX_LINE_BYTES).ilog2()
    }

    /// The address of the part of a token's work-group.
    pub fn base(&self, graph: &mut Graph) -> Node {
        let Some(lines) = self.group_lines else { return graph.constant(ADDRESS_BITS, 0) };
        let group = inputs::group_number(graph);
        let bits = self.lines().ilog2();
        let (group, lines) = (graph.resize(group, bits), graph.resize(lines, bits));
        let line = graph.mul(group, lines);
        let line = graph.resize(line, ADDRESS_BITS);
        graph.shift_left(line, self.line_bytes.ilog2())
    }

    /// A bit for each work-group number, set if its part fits in the memory.
    pub fn usable_groups(&self, graph: &mut Graph) -> Node {
        let Some(lines) = self.group_lines else { return graph.constant(GROUPS, u64::MAX) };
        let mut usable = graph.constant(GROUPS, 1);
        for group in 1..GROUPS {
            let too_many = graph.constant(32, self.lines() / u64::from(group + 1) + 1);
            let fits = graph.below(lines, too_many);
            let fits = graph.resize(fits, GROUPS);
            let bit = graph.shift_left(fits, group);
            usable = graph.or(usable, bit);
        }
        usable
    }
}

//! The values that a kernel gets from the dispatcher and from `almaif_work_items`, as nodes.

use super::affine::Affine;
use super::graph::{Graph, Node, Variance};
use crate::abi::{self, Layout};
use crate::ir::{ADDRESS_SHIFT, Kernel, Object, ObjectKind, Query, static_address};

/// The bits of an address on the bus.
pub const ADDRESS_BITS: u32 = 40;
/// How many work-groups can be in flight in a kernel with barriers or on-chip arrays.
pub const GROUPS: u32 = 8;

/// `width` bits from byte `offset` of the argument block.
pub fn argument(graph: &mut Graph, offset: usize, width: u32) -> Node {
    graph.input("launch_arguments", 8 * offset as u32, width, Variance::LAUNCH)
}

/// The lanes of a token that hold a work-item. There is always at least one.
pub fn item_mask(graph: &mut Graph) -> Node {
    graph.input("item_mask", 0, 1, Variance::LANE)
}

/// The number that a token's work-group has while it is in flight.
pub fn group_number(graph: &mut Graph) -> Node {
    graph.input("item_group", 0, GROUPS.ilog2(), Variance::GROUP)
}

fn local_size(graph: &mut Graph, side: u32, width: u32) -> Node {
    let size = graph.input("launch_local_size", 9 * side, 9, Variance::LAUNCH);
    graph.resize(size, width)
}

/// In dimension 0 this is the id of lane 0.
fn local_id(graph: &mut Graph, side: u32, width: u32, lanes: u32) -> Node {
    let id = graph.input("item_local_id", 8 * side, 8, Variance::TOKEN);
    // A token starts at a multiple of the number of lanes.
    let id = if side == 0 { graph.and_constant(id, !u64::from(lanes - 1)) } else { id };
    graph.resize(id, width)
}

/// The index of a work-item in its work-group, in `width` bits.
pub fn linear_local_id(graph: &mut Graph, width: u32, lanes: u32) -> Affine {
    let mut id = local_id(graph, 2, 8, lanes);
    for side in [1, 0] {
        let (size, within) = (local_size(graph, side, 8), local_id(graph, side, 8, lanes));
        let before = graph.mul(id, size);
        id = graph.add(before, within);
    }
    Affine { base: graph.resize(id, width), stride: 1, wrap: None }
}

pub fn query(graph: &mut Graph, query: Query, side: u32, lanes: u32) -> Affine {
    let group_id = |graph: &mut Graph| graph.input("item_group_id", 32 * side, 32, Variance::GROUP);
    let global_offset =
        |graph: &mut Graph| argument(graph, abi::GLOBAL_OFFSETS_OFFSET + 8 * side as usize, 64);
    let value = match query {
        Query::GlobalId => {
            // The grid has fewer than 2^32 items in each dimension.
            let (group, size) = (group_id(graph), local_size(graph, side, 32));
            let (before, within) = (graph.mul(group, size), local_id(graph, side, 32, lanes));
            let id = graph.add(before, within);
            let (id, offset) = (graph.resize(id, 64), global_offset(graph));
            graph.add(id, offset)
        }
        Query::LocalId => local_id(graph, side, 64, lanes),
        Query::GroupId => group_id(graph),
        Query::GlobalSize => graph.input("launch_grid", 32 * side, 32, Variance::LAUNCH),
        Query::LocalSize => local_size(graph, side, 64),
        Query::GroupCount => argument(graph, abi::GROUP_COUNTS_OFFSET + 4 * side as usize, 32),
        Query::GlobalOffset => global_offset(graph),
        Query::WorkDim => graph.input("launch_dimensions", 0, 16, Variance::LAUNCH),
    };
    let follows_lanes = side == 0 && matches!(query, Query::GlobalId | Query::LocalId);
    Affine { base: graph.resize(value, 64), stride: u64::from(follows_lanes), wrap: None }
}

/// The value of `Op::Address`.
pub fn pointer(graph: &mut Graph, kernel: &Kernel, layout: &Layout, object: Object) -> Node {
    let kind = &kernel[object].kind;
    match layout.object(kind) {
        Some(entry) if matches!(kind, ObjectKind::Buffer { .. }) => {
            let top = argument(graph, entry + abi::BUFFER_POINTER_OFFSET, 16);
            let top = graph.resize(top, 64);
            graph.shift_left(top, ADDRESS_SHIFT)
        }
        _ => graph.constant(64, static_address(object)),
    }
}

/// Whether a buffer overlaps another in this launch.
pub fn overlaps(graph: &mut Graph, kind: &ObjectKind, layout: &Layout) -> Node {
    argument(graph, layout.object(kind).unwrap_or(0) + abi::BUFFER_FLAGS_OFFSET, 1)
}

/// The size of an object in bytes, in 64 bits.
pub fn size(graph: &mut Graph, kind: &ObjectKind, layout: &Layout) -> Node {
    let size = match (kind, layout.object(kind)) {
        (ObjectKind::LocalArgument { .. }, Some(entry)) => argument(graph, entry, 16),
        (_, Some(entry)) => argument(graph, entry + abi::BUFFER_SIZE_OFFSET, 32),
        (_, None) => graph.constant(64, kind.size().unwrap_or(0)),
    };
    graph.resize(size, 64)
}

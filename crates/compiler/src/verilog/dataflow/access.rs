//! Turns a load, a store or an atomic operation into the inputs of a port: a bounds check and the addresses of the lanes.

use super::affine::{Affine, AffineBuilder};
use super::arrays::Array;
use super::graph::{Graph, Node, Operation, Variance, low_bits};
use super::inputs::{self, ADDRESS_BITS};
use crate::abi::{Layout, MAX_WORK_GROUP_SIZE};
use crate::ir::{AtomicOp, Location, Object, ObjectKind};
use std::collections::BTreeMap;
use std::fmt;

/// The most elements that one port serves for a token. It is `MaxLanes` in `almaif_memory_pkg`.
pub const MAX_PORT_ELEMENTS: u32 = 32;
/// The widest stride, in bytes, at which neighbouring lanes can still share a line.
const MAX_STRIDE: u64 = 64;
/// The bits of an offset into a buffer, once it has passed its bounds check.
const BUFFER_OFFSET_BITS: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Load,
    Store,
    Atomic(AtomicOp),
    CompareExchange,
}

impl AccessKind {
    pub fn reads(self) -> bool {
        self != AccessKind::Store
    }

    pub fn writes(self) -> bool {
        self != AccessKind::Load
    }

    pub fn is_atomic(self) -> bool {
        self.reads() && self.writes()
    }
}

/// How the addresses of neighbouring work-items relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// They are the same, so a token makes one access.
    Uniform,
    /// They are this many elements apart, so a token makes one request for each line that it touches.
    Strided(u32),
    /// Nothing is known. A token makes one request for each run of lanes that turn out to be consecutive.
    Scattered,
}

/// What an access is in a loop that is unrolled or has accumulators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is in the first copy of the body, or in no such loop.
    Plain,
    /// It repeats the site with this index, and is made only if no written buffer overlaps another.
    Copy(usize),
    /// It accesses an accumulator. Unless buffers overlap, a load is made once for the whole loop, and a store never.
    Accumulator,
    /// It stores an accumulator when a work-item leaves the loop, unless buffers overlap.
    WriteBack,
}

impl Role {
    pub fn is_for_accumulator(self) -> bool {
        matches!(self, Role::Accumulator | Role::WriteBack)
    }
}

impl fmt::Display for AccessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AccessKind::Load => f.write_str("load"),
            AccessKind::Store => f.write_str("store"),
            AccessKind::Atomic(op) => write!(f, "atomic {}", op.name()),
            AccessKind::CompareExchange => f.write_str("compare-and-exchange"),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pattern::Uniform => f.write_str("uniform"),
            Pattern::Strided(1) => f.write_str("consecutive"),
            Pattern::Strided(spacing) => write!(f, "stride {spacing}"),
            Pattern::Scattered => f.write_str("scattered"),
        }
    }
}

/// An offset as a constant plus multiples of nodes, modulo 2^32. Offsets within an object are equal only if these are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LinearForm {
    pub terms: BTreeMap<Node, u32>,
    pub stride: u32,
    pub constant: u32,
}

impl LinearForm {
    fn of(graph: &Graph, offset: Affine) -> LinearForm {
        let mut form = LinearForm { stride: offset.stride as u32, ..LinearForm::default() };
        if let Some(wrap) = offset.wrap {
            form.terms.insert(wrap.lanes, (wrap.distance as u32).wrapping_neg());
        }
        let mut pending = vec![(offset.base, 1u32)];
        // The limit keeps the work small where an expression uses a node many times.
        let mut budget = 64;
        while let Some((node, factor)) = pending.pop() {
            let data = &graph[node];
            let operands = &data.operands;
            budget -= 1;
            if let Some(value) = graph.as_constant(node) {
                form.constant = form.constant.wrapping_add(factor.wrapping_mul(value as u32));
                continue;
            }
            let factors = graph.factors(node);
            let multiple = match factors {
                Some((inner, other)) => graph.as_constant(other).map(|multiple| (inner, multiple)),
                None => graph
                    .with_constant(node, Operation::Shl)
                    .map(|(inner, count)| (inner, 1 << count)),
            };
            // The partial products of two variables say nothing, and would use the budget up.
            let can_split =
                budget > 0 && data.width >= 32 && (factors.is_none() || multiple.is_some());
            if can_split && let Some((inner, multiple)) = multiple {
                pending.push((inner, factor.wrapping_mul(multiple as u32)));
            } else if can_split
                && (data.operation == Operation::Add || graph.is_concatenation(node))
            {
                pending.extend([(operands[0], factor), (operands[1], factor)]);
            } else if can_split && data.operation == Operation::Sub {
                pending.extend([(operands[0], factor), (operands[1], factor.wrapping_neg())]);
            } else if can_split
                && matches!(data.operation, Operation::Resize | Operation::SignExtend)
                && graph[operands[0]].width >= 32
            {
                pending.push((operands[0], factor));
            } else {
                let term = form.terms.entry(node).or_default();
                *term = term.wrapping_add(factor);
            }
        }
        form.terms.retain(|_, factor| *factor != 0);
        form
    }

    /// How many bytes `other` lies after this offset, if that is the same for every work-item.
    pub fn distance_to(&self, other: &LinearForm) -> Option<i64> {
        (self.stride == other.stride && self.terms == other.terms)
            .then(|| i64::from(other.constant.wrapping_sub(self.constant) as i32))
    }
}

/// An access as the kernel makes it.
pub struct Request<'a> {
    pub object: Object,
    pub object_kind: &'a ObjectKind,
    /// Set if the object is on the chip.
    pub array: Option<Array>,
    pub kind: AccessKind,
    pub bytes: u32,
    pub is_volatile: bool,
    pub role: Role,
    pub offset: Affine,
    /// The work-items that reach the access, and the condition under which they make it.
    pub predicate: Node,
    pub condition: Node,
    pub data: Option<Node>,
    pub expected: Option<Node>,
}

/// An access as its port sees it.
#[derive(Clone, Debug)]
pub struct Site {
    /// The node that stands for the access and gives its result.
    pub node: Node,
    pub object: Object,
    pub kind: AccessKind,
    pub bytes: u32,
    pub is_volatile: bool,
    pub role: Role,
    pub location: Location,
    pub pattern: Pattern,
    /// The address within the object's memory.
    pub form: LinearForm,
    /// The lanes that access memory.
    pub mask: Node,
    pub base: Node,
    /// The offset of lane 0. In a scattered access each lane has its own: its offset less its number of elements.
    pub origin: Node,
    pub data: Option<Node>,
    pub expected: Option<Node>,
    /// Some lane's access is bad, and the offset of the first such.
    pub is_bad: Node,
    pub bad_offset: Node,
}

/// Whether any work-item of a token satisfies `predicate`.
pub fn any_item(graph: &mut Graph, predicate: Node) -> Node {
    if !graph[predicate].variance.per_lane {
        return predicate;
    }
    let items = inputs::item_mask(graph);
    let lanes = graph.and(items, predicate);
    graph.any(lanes)
}

/// Builds a barrier, which gives whether any token of the work-group has `vote`. Every token takes part, even one whose
/// work-items have all returned.
pub fn barrier(graph: &mut Graph, vote: Node) -> Node {
    let group = inputs::group_number(graph);
    graph.push(Operation::Barrier, &[group, vote], 1, Variance::GROUP)
}

/// Builds the access that will be number `index` of its kernel.
pub fn lower(builder: &mut AffineBuilder, layout: &Layout, request: Request, index: usize) -> Site {
    let is_inside = check_bounds(builder, layout, &request);
    let (base, offset) = locate(builder, layout, &request);
    let pattern = classify(builder, &request, offset);

    let graph = &mut *builder.graph;
    let made = graph.and(request.predicate, request.condition);
    let items = inputs::item_mask(graph);
    let lanes = graph.and(items, made);
    let active = if pattern == Pattern::Uniform { any_item(graph, made) } else { lanes };
    let mask = graph.and(active, is_inside);
    let is_outside = graph.not(is_inside);
    let bad_lanes = graph.and(active, is_outside);
    let is_bad = graph.any(bad_lanes);
    let mut data = request.data;
    if let Some(data) = &mut data
        && pattern == Pattern::Uniform
    {
        // Work-items that store to one place race, and any of them may win.
        *data = graph.first(lanes, *data);
    }
    let bad_offset = builder.first(bad_lanes, request.offset);

    let offset_bits = request.array.map_or(BUFFER_OFFSET_BITS, |array| array.offset_bits());
    let mut origin = builder.truncate(offset, offset_bits);
    if pattern == Pattern::Scattered {
        let back = u64::from(request.bytes).wrapping_neg();
        let zero = builder.graph.constant(offset_bits, 0);
        let origins = builder.add(origin, Affine { base: zero, stride: back, wrap: None });
        origin = builder.expand(origins).into();
    }

    let graph = &mut *builder.graph;
    let mut operands = vec![mask, base, origin.base, is_bad, bad_offset];
    operands.extend(data.into_iter().chain(request.expected));
    let variance = if pattern == Pattern::Uniform { Variance::TOKEN } else { Variance::LANE };
    Site {
        node: graph.push(Operation::Access(index), &operands, 8 * request.bytes, variance),
        object: request.object,
        kind: request.kind,
        bytes: request.bytes,
        is_volatile: request.is_volatile,
        role: request.role,
        location: graph.location,
        pattern,
        form: LinearForm::of(graph, offset),
        mask,
        base,
        origin: origin.base,
        data,
        expected: request.expected,
        is_bad,
        bad_offset,
    }
}

/// The lanes whose offset is aligned and within the object.
fn check_bounds(builder: &mut AffineBuilder, layout: &Layout, request: &Request) -> Node {
    let (offset, misalignment) = (request.offset, u64::from(request.bytes - 1));
    let size = inputs::size(builder.graph, request.object_kind, layout);
    let limit = builder.graph.and_constant(size, !misalignment);
    let is_below = builder.below(offset, limit, false);
    let lanes_agree = (offset.stride | offset.wrap_distance()) & misalignment == 0;
    let checked = if lanes_agree { offset.base } else { builder.expand(offset) };
    let low = builder.graph.and_constant(checked, misalignment);
    let is_aligned = builder.graph.equals_constant(low, 0);
    builder.graph.and(is_below, is_aligned)
}

/// The address of the object in its memory, and the offset from there.
fn locate(builder: &mut AffineBuilder, layout: &Layout, request: &Request) -> (Node, Affine) {
    let Some(array) = request.array else {
        let entry = layout.object(request.object_kind).unwrap_or(0);
        return (inputs::argument(builder.graph, entry, ADDRESS_BITS), request.offset);
    };
    let base = array.base(builder.graph);
    if !matches!(request.object_kind, ObjectKind::Private { .. }) {
        return (base, request.offset);
    }
    let offset = builder.truncate(request.offset, 32);
    let offset = builder.expand(offset);
    let graph = &mut *builder.graph;
    let element = graph.and_constant(offset, !(array.element_bytes - 1));
    let element = graph.mul_constant(element, MAX_WORK_GROUP_SIZE);
    let byte = graph.and_constant(offset, array.element_bytes - 1);
    let within = graph.or(element, byte);
    let item = inputs::linear_local_id(graph, 32, builder.lanes);
    let item = builder.scale(item, array.element_bytes);
    (base, builder.add(item, within.into()))
}

fn classify(builder: &AffineBuilder, request: &Request, offset: Affine) -> Pattern {
    if request.kind.is_atomic() || !builder.is_affine(offset) {
        return Pattern::Scattered;
    }
    if builder.is_uniform(offset) {
        return Pattern::Uniform;
    }
    // A wrap by a multiple of 2^32 puts lanes out of bounds, and leaves the low bits of all offsets in step.
    let is_in_step = offset.wrap_distance() & low_bits(BUFFER_OFFSET_BITS) == 0;
    let bytes = u64::from(request.bytes);
    if is_in_step
        && (1..=MAX_STRIDE).contains(&offset.stride)
        && offset.stride.is_multiple_of(bytes)
    {
        let spacing = (offset.stride / bytes) as u32;
        if spacing * builder.lanes <= MAX_PORT_ELEMENTS {
            return Pattern::Strided(spacing);
        }
    }
    Pattern::Scattered
}

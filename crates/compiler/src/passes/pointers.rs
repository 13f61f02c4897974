//! Finds the object that each access through a pointer goes to.
//!
//! The SPIR-V reader gives such an access a placeholder as its object, and the pointer as its offset. `trace` follows
//! pointers back to the address of an object. `expand` deals with the rest, such as pointers that were loaded from
//! memory: it makes one conditional access for each object that they could point into. In an SVM form, the
//! heap is one more of those.

use super::cleanup::incoming_arguments;
use super::edit::{Substitution, keep, take_instructions, with_builder};
use super::svm::Heap;
use crate::ir::{
    ADDRESS_SHIFT, Access, BinaryOp, Builder, CompareOp, Function, Instruction, Kernel, Object,
    ObjectKind, Op, ParameterKind, Space, Type, Value,
};

/// The offset that a null or wild pointer gets. No object reaches it, whatever index is added.
const INVALID_OFFSET: u64 = 1 << 63;

/// What the passes need to know about a kernel's pointers.
#[derive(Default)]
pub struct Pointers {
    /// Each placeholder, with the address space of its pointers. `None` is the generic space.
    placeholders: Vec<(Object, Option<Space>)>,
    /// How many objects, from the first on, must keep their numbers because constant data may point to them.
    pub fixed_objects: usize,
}

impl Pointers {
    /// For a kernel that has no placeholder, and all of whose objects keep their numbers.
    pub fn of_finished(kernel: &Kernel) -> Pointers {
        Pointers { placeholders: Vec::new(), fixed_objects: kernel.objects.len() }
    }

    /// Whether `trace` has left an access that could go to shared virtual memory.
    pub fn may_reach_heap(&self, kernel: &Kernel) -> bool {
        let mut untraced = kernel.function.values.iter().filter_map(|it| self.untraced(&it.op));
        untraced.any(|(_, space)| may_be_shared(space))
    }

    /// The object for accesses through pointers of an address space.
    pub fn placeholder(&mut self, kernel: &mut Kernel, space: Option<Space>) -> Object {
        if let Some(&(object, _)) = self.placeholders.iter().find(|(_, known)| *known == space) {
            return object;
        }
        let object = kernel.add_object("invalid pointer", ObjectKind::Local { size: 8 });
        self.placeholders.push((object, space));
        object
    }

    /// The access of an operation, and its address space, if its object is a placeholder.
    fn untraced(&self, op: &Op) -> Option<(Access, Option<Space>)> {
        let access = op.access()?;
        self.placeholders
            .iter()
            .find(|(object, _)| *object == access.object)
            .map(|&(_, space)| (*access, space))
    }
}

fn may_be_shared(space: Option<Space>) -> bool {
    !matches!(space, Some(Space::Local | Space::Private))
}

/// What a value is known to derive from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    NotVisited,
    /// The constant zero, which is also the null pointer and the value of an uninitialised variable.
    Null,
    /// Anything that is not computed from an address.
    Number,
    Object {
        object: Object,
        may_be_null: bool,
    },
    Unknown,
}

impl Origin {
    fn join(self, other: Origin) -> Origin {
        use Origin::*;
        match (self, other) {
            (NotVisited, one) | (one, NotVisited) => one,
            (Null, Number) | (Number, Null) => Number,
            (Null, Object { object, .. }) | (Object { object, .. }, Null) => {
                Object { object, may_be_null: true }
            }
            (Object { object, may_be_null: a }, Object { object: second, may_be_null: b })
                if object == second =>
            {
                Object { object, may_be_null: a || b }
            }
            _ if self == other => self,
            _ => Unknown,
        }
    }

    fn object(self) -> Option<Object> {
        if let Origin::Object { object, .. } = self { Some(object) } else { None }
    }

    fn is_number(self) -> bool {
        matches!(self, Origin::Null | Origin::Number)
    }
}

fn origins(function: &Function) -> Vec<Origin> {
    let incoming = incoming_arguments(function);
    let mut origins = vec![Origin::NotVisited; function.values.len()];
    let mut changed = true;
    while changed {
        changed = false;
        for value in function.value_ids() {
            let of = |value: Value| origins[value.index()];
            let origin = match function[value].op {
                _ if function[value].ty != Type::I64 => Origin::Number,
                Op::Const(0) => Origin::Null,
                Op::Address(object) => Origin::Object { object, may_be_null: false },
                Op::Parameter => incoming[value.index()]
                    .iter()
                    .map(|&value| of(value))
                    .fold(Origin::NotVisited, Origin::join),
                Op::Select(_, a, b) => of(a).join(of(b)),
                Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => match (of(a), of(b)) {
                    (a, b) if a.is_number() && b.is_number() => Origin::Number,
                    (a, b) if b.is_number() => a,
                    (a, b) if op == BinaryOp::Add && a.is_number() => b,
                    (a, b)
                        if op == BinaryOp::Sub
                            && a.object().is_some()
                            && a.object() == b.object() =>
                    {
                        Origin::Number
                    }
                    _ => Origin::Unknown,
                },
                _ => Origin::Number,
            };
            let origin = origin.join(of(value));
            changed |= origin != of(value);
            origins[value.index()] = origin;
        }
    }
    origins
}

/// Whether an operation is allowed on an object.
fn permits(kernel: &Kernel, op: &Op, object: Object) -> bool {
    match kernel[object].kind.space() {
        Space::Constant => !op.writes_memory(),
        Space::Private => !op.is_atomic(),
        Space::Global | Space::Local => true,
    }
}

/// Gives each access whose pointer derives from one object that object and an offset. The kernel must have no dead
/// code, and gets some.
pub fn trace(kernel: &mut Kernel, pointers: &Pointers) {
    let origins = origins(&kernel.function);
    let function = &mut kernel.function;
    // Each pointer gets a twin that holds its offset. The twins start as zero, which is right for an address.
    let mut offsets = vec![None; origins.len()];
    for value in function.value_ids().filter(|value| origins[value.index()].object().is_some()) {
        offsets[value.index()] =
            Some(function.add_value(Op::Const(0), Type::I64, function[value].location));
    }
    let invalid = function.add_value(Op::Const(INVALID_OFFSET), Type::I64, Default::default());
    let offset_of = |pointer: Value| offsets[pointer.index()].unwrap_or(invalid);
    let same_object = |a: Value, b: Value| {
        origins[a.index()] == origins[b.index()]
            && matches!(origins[a.index()], Origin::Object { may_be_null: false, .. })
    };

    for value in (0..origins.len()).map(Value::new) {
        let mut op = kernel.function[value].op;
        if let Some(twin) = offsets[value.index()] {
            match op {
                Op::Address(_) => op = Op::Const(0),
                Op::Select(condition, a, b) => {
                    op = Op::Select(condition, offset_of(a), offset_of(b))
                }
                _ => op.map_operands(|operand| offsets[operand.index()].unwrap_or(operand)),
            }
            kernel.function[twin].op = op;
            continue;
        }
        if let Some((access, _)) = pointers.untraced(&op)
            && let Some(object) = origins[access.offset.index()].object()
            && permits(kernel, &op, object)
        {
            op = with_access(op, Access { object, offset: offset_of(access.offset), ..access });
        }
        kernel.function[value].op = match op {
            Op::Binary(BinaryOp::Sub, a, b) if same_object(a, b) => {
                Op::Binary(BinaryOp::Sub, offset_of(a), offset_of(b))
            }
            Op::Compare(compare, a, b) if same_object(a, b) => {
                let signed = match compare {
                    CompareOp::ULt => CompareOp::SLt,
                    CompareOp::ULe => CompareOp::SLe,
                    other => other,
                };
                Op::Compare(signed, offset_of(a), offset_of(b))
            }
            other => other,
        };
    }

    let function = &mut kernel.function;
    for block in function.block_ids() {
        let mut terminator = std::mem::take(&mut function[block].terminator);
        for edge in terminator.edges_mut() {
            for (index, parameter) in function[edge.target].parameters.iter().enumerate() {
                if offsets[parameter.index()].is_some() {
                    edge.arguments.push(offset_of(edge.arguments[index]));
                }
            }
        }
        function[block].terminator = terminator;
    }
    for block in &mut function.blocks {
        let twins: Vec<Value> =
            block.parameters.iter().filter_map(|value| offsets[value.index()]).collect();
        block.parameters.extend(twins);
        let with_twins =
            block.instructions.iter().flat_map(|&value| [Some(value), offsets[value.index()]]);
        block.instructions = with_twins.flatten().collect();
    }
    function.blocks[0].instructions.insert(0, invalid);
}

fn with_access(mut op: Op, new: Access) -> Op {
    if let Some(access) = op.access_mut() {
        *access = new;
    }
    op
}

/// Replaces each access that `trace` left. The kernel must have no dead code. Once the kernel has more than `limit`
/// instructions, it stops early, and the caller must refuse the kernel.
pub fn expand(kernel: &mut Kernel, pointers: &Pointers, heap: Option<Heap>, limit: usize) {
    let addresses = kernel
        .function
        .values
        .iter()
        .filter(|instruction| matches!(instruction.op, Op::Address(_)));
    let mut escaped: Vec<Object> =
        addresses.filter_map(|instruction| instruction.op.object()).collect();
    escaped.extend(
        (0..pointers.fixed_objects)
            .map(Object::new)
            .filter(|&object| kernel[object].kind.parameter().is_none()),
    );
    escaped.sort_unstable();
    escaped.dedup();
    with_builder(kernel, |builder| {
        let mut substitution = Substitution::default();
        for block in builder.kernel.function.block_ids() {
            for value in take_instructions(builder, block) {
                let Instruction { op, ty, location } = builder.kernel.function[value];
                let Some((access, space)) = pointers
                    .untraced(&op)
                    .filter(|_| builder.kernel.function.values.len() <= limit)
                else {
                    keep(builder, value);
                    continue;
                };
                let kernel = &builder.kernel;
                let is_candidate = |&object: &Object| {
                    space.is_none_or(|space| space == declared_space(kernel, object))
                        && permits(kernel, &op, object)
                };
                let candidates: Vec<Object> =
                    escaped.iter().copied().filter(is_candidate).collect();
                builder.location = location;
                let result = match heap.filter(|_| may_be_shared(space)) {
                    Some(heap) => expand_with_heap(builder, op, ty, access, &candidates, heap),
                    None => expand_access(builder, op, ty, access, &candidates),
                };
                substitution.insert(value, result);
            }
        }
        substitution.apply(&mut builder.kernel.function);
    });
}

/// The address space that the source gives an object.
fn declared_space(kernel: &Kernel, object: Object) -> Space {
    match kernel[object].kind.parameter() {
        Some(index) if kernel.parameters[index as usize].kind == ParameterKind::Constant => {
            Space::Constant
        }
        _ => kernel[object].kind.space(),
    }
}

fn expand_access(
    builder: &mut Builder,
    op: Op,
    ty: Type,
    access: Access,
    candidates: &[Object],
) -> Value {
    let mut result = builder.constant(ty, 0);
    if candidates.is_empty() {
        let offset = builder.constant(Type::I64, INVALID_OFFSET);
        return builder.push(with_access(op, Access { offset, ..access }), ty);
    }
    let mut unmatched = access.condition.unwrap_or_else(|| builder.constant(Type::I1, 1));
    for (index, &object) in candidates.iter().enumerate() {
        let address = builder.push(Op::Address(object), Type::I64);
        let offset = builder.binary(BinaryOp::Sub, access.offset, address);
        // The last candidate also takes the pointers that match none, for which it is out of bounds.
        let mut condition = unmatched;
        if index + 1 < candidates.len() {
            let matches = is_near(builder, offset);
            condition = builder.binary(BinaryOp::And, unmatched, matches);
            unmatched = builder.binary(BinaryOp::Xor, unmatched, condition);
        }
        let value = builder.push(
            with_access(op, Access { object, offset, condition: Some(condition), ..access }),
            ty,
        );
        if op.has_result() {
            result = if index == 0 { value } else { builder.select(condition, value, result) };
        }
    }
    result
}

/// Like `expand_access`, but the heap takes the pointers that match no candidate.
fn expand_with_heap(
    builder: &mut Builder,
    op: Op,
    ty: Type,
    access: Access,
    candidates: &[Object],
    heap: Heap,
) -> Value {
    let mut unmatched = access.condition.unwrap_or_else(|| builder.constant(Type::I1, 1));
    // On a host with 48-bit addresses, a pointer into the heap can be near the first object.
    let is_in_heap = heap.spans(builder, access.offset);
    let is_outside = builder.not(is_in_heap);
    let mut results = Vec::new();
    for &object in candidates {
        let address = builder.push(Op::Address(object), Type::I64);
        let offset = builder.binary(BinaryOp::Sub, access.offset, address);
        let matches = is_near(builder, offset);
        let matches = builder.binary(BinaryOp::And, matches, is_outside);
        let condition = builder.binary(BinaryOp::And, unmatched, matches);
        unmatched = builder.binary(BinaryOp::Xor, unmatched, condition);
        let place = Access { object, offset, condition: Some(condition), ..access };
        results.push((condition, builder.push(with_access(op, place), ty)));
    }
    let rest = Access { condition: Some(unmatched), ..access };
    let place = heap.place_of(builder, rest, ty, op.writes_memory());
    let mut result = builder.push(with_access(op, place), ty);
    if op.has_result() {
        for (condition, value) in results {
            result = builder.select(condition, value, result);
        }
    }
    result
}

/// Whether a pointer at this offset from an object belongs to it. One that is just before it does, so that the message
/// names the object.
fn is_near(builder: &mut Builder, offset: Value) -> Value {
    let centred = builder.binary_constant(BinaryOp::Add, offset, 1 << (ADDRESS_SHIFT - 1));
    builder.compare_constant(CompareOp::ULt, centred, 1 << ADDRESS_SHIFT)
}

//! Gives a kernel the parameters and the pointers of its SVM form, which [`crate::svm`] describes.

use super::edit::{Substitution, keep, take_instructions, with_builder};
use crate::ir::{
    Access, BinaryOp, Builder, CastOp, CompareOp, Instruction, Kernel, Object, ObjectKind, Op,
    ParameterKind, Type, Value,
};
use crate::svm::{
    self, GRANULE, HEAP_ADDRESS, HEAP_NAME, HEAP_SIZE, POINTER_ADDRESS, POINTER_OFFSET, READ_ONLY,
};

/// The objects through which a form follows the host's pointers.
#[derive(Clone, Copy)]
pub struct Heap {
    bytes: Object,
    reach_table: Object,
    /// The index of the parameter with the addresses.
    addresses: u32,
}

/// Adds the form's parameters, and makes each buffer's pointer the host's if the launch says that it is shared. The
/// caller then leads the untraced accesses to the heap, if it has asked for one.
pub fn add_parameters(kernel: &mut Kernel, has_heap: bool) -> Option<Heap> {
    let size = svm::addresses_size(kernel);
    let entry_of = |object: Object| match kernel[object].kind {
        ObjectKind::Buffer { parameter } => Some(svm::entry_of(kernel, parameter as usize)),
        _ => None,
    };
    let entries: Vec<Option<u32>> = kernel.object_ids().map(entry_of).collect();
    with_builder(kernel, |builder| {
        let buffers =
            has_heap.then(|| [HEAP_NAME, "reach table"].map(|name| builder.buffer_parameter(name)));
        let addresses = builder.parameter("addresses", ParameterKind::Value { size });
        let mut substitution = Substitution::default();
        for block in builder.kernel.function.block_ids() {
            for value in take_instructions(builder, block) {
                let Instruction { mut op, ty, location } = builder.kernel.function[value];
                let Some(entry) = op.object().and_then(|object| entries[object.index()]) else {
                    keep(builder, value);
                    continue;
                };
                builder.location = location;
                let new = if let Some(access) = op.access_mut() {
                    let start = field(builder, addresses, entry + POINTER_OFFSET);
                    access.offset = builder.binary(BinaryOp::Add, access.offset, start);
                    builder.push(op, ty)
                } else {
                    let shared = field(builder, addresses, entry + POINTER_ADDRESS);
                    let is_shared = builder.compare_constant(CompareOp::Ne, shared, 0);
                    let ordinary = builder.push(op, ty);
                    builder.select(is_shared, shared, ordinary)
                };
                substitution.insert(value, new);
            }
        }
        substitution.apply(&mut builder.kernel.function);
        buffers.map(|[bytes, reach_table]| Heap { bytes, reach_table, addresses })
    })
}

fn field(builder: &mut Builder, addresses: u32, offset: u32) -> Value {
    builder.push(Op::Argument { index: addresses, offset }, Type::I64)
}

impl Heap {
    /// Whether a pointer lies between the heap's ends.
    pub fn spans(&self, builder: &mut Builder, pointer: Value) -> Value {
        let offset = self.offset_of(builder, pointer);
        let size = field(builder, self.addresses, HEAP_SIZE);
        builder.compare(CompareOp::ULt, offset, size)
    }

    /// The place in the heap for an access of the type `ty`, whose offset is a pointer. If the reach table forbids the
    /// access, the place is the pointer with its top bit set, which is out of bounds and lets a message name it.
    pub fn place_of(
        &self,
        builder: &mut Builder,
        access: Access,
        ty: Type,
        writes: bool,
    ) -> Access {
        let (pointer, size) = (access.offset, u64::from(ty.bytes()));
        let offset = self.offset_of(builder, pointer);
        let mut has_entry = self.spans(builder, pointer);
        if let Some(condition) = access.condition {
            has_entry = builder.binary(BinaryOp::And, has_entry, condition);
        }
        let granule = builder.binary_constant(BinaryOp::UDiv, offset, GRANULE);
        let lookup =
            Access { condition: Some(has_entry), ..Access::new(self.reach_table, granule) };
        let mut entry = builder.load(lookup, Type::I8);
        // A write compares with the whole entry, which is negative if it is read-only.
        if !writes {
            entry = builder.binary_constant(BinaryOp::And, entry, u64::from(!READ_ONLY));
        }
        let low_bits = builder.cast(CastOp::Trunc, offset, Type::I8);
        let within = builder.binary_constant(BinaryOp::And, low_bits, GRANULE - 1);
        let end = builder.binary_constant(BinaryOp::Add, within, size);
        let fits = builder.compare(CompareOp::SLe, end, entry);
        let misalignment = builder.binary_constant(BinaryOp::And, low_bits, size - 1);
        let is_aligned = builder.compare_constant(CompareOp::Eq, misalignment, 0);
        let is_allowed = builder.binary(BinaryOp::And, fits, is_aligned);
        let refused = builder.binary_constant(BinaryOp::Or, pointer, Type::I64.sign_bit());
        Access { object: self.bytes, offset: builder.select(is_allowed, offset, refused), ..access }
    }

    fn offset_of(&self, builder: &mut Builder, pointer: Value) -> Value {
        let start = field(builder, self.addresses, HEAP_ADDRESS);
        builder.binary(BinaryOp::Sub, pointer, start)
    }
}

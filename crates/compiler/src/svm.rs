//! The *SVM form* of a kernel, which runs in its place when a launch has shared virtual memory.
//!
//! It is an ordinary kernel with more parameters, so no back end knows of shared memory. They follow the kernel's own:
//!
//! 1. The *heap*, a buffer that spans all the shared memory which the launch can reach.
//! 2. The *reach table*, a buffer that says which bytes of the heap the launch may read and write.
//! 3. A value, [`Addresses`], with the host's addresses.
//!
//! The first two are there only if the kernel follows a global pointer that cannot be traced to one argument.

use crate::ir::{Kernel, ObjectKind, Op, ParameterKind, Value};
use std::ops::Range;

/// The name of the heap's parameter and object.
pub(crate) const HEAP_NAME: &str = "shared virtual memory";

/// The reach table has a byte for each granule of the heap. It counts the granule's leading bytes that can be reached.
pub(crate) const GRANULE: u64 = 64;
/// The bit in an entry of the reach table that forbids writes.
pub(crate) const READ_ONLY: u8 = 0x80;

/// Where the fields of [`Addresses`] are. Each has 8 bytes.
pub(crate) const HEAP_ADDRESS: u32 = 0;
pub(crate) const HEAP_SIZE: u32 = 8;
pub(crate) const POINTER_ADDRESS: u32 = 0;
pub(crate) const POINTER_OFFSET: u32 = 8;
const ENTRY_SIZE: u32 = 16;

/// The last argument of an SVM form: an entry for the heap, and then one for each buffer parameter.
pub struct Addresses<'a> {
    kernel: &'a Kernel,
    bytes: Vec<u8>,
}

impl<'a> Addresses<'a> {
    /// `kernel` is the kernel itself, and not its form. At first no argument is shared.
    pub fn new(kernel: &'a Kernel, heap: Range<u64>) -> Self {
        let mut addresses = Addresses { kernel, bytes: vec![0; addresses_size(kernel) as usize] };
        addresses.put(HEAP_ADDRESS, heap.start);
        addresses.put(HEAP_SIZE, heap.end - heap.start);
        addresses
    }

    /// Says that a buffer parameter is the host's pointer `address`, which is `offset` bytes into its buffer.
    pub fn set_pointer(&mut self, parameter: usize, address: u64, offset: u64) {
        let entry = entry_of(self.kernel, parameter);
        self.put(entry + POINTER_ADDRESS, address);
        self.put(entry + POINTER_OFFSET, offset);
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    fn put(&mut self, at: u32, number: u64) {
        self.bytes[at as usize..][..8].copy_from_slice(&number.to_le_bytes());
    }
}

/// The offset of a buffer parameter's entry in [`Addresses`].
pub(crate) fn entry_of(kernel: &Kernel, parameter: usize) -> u32 {
    let is_buffer = |kind| matches!(kind, ParameterKind::Global | ParameterKind::Constant);
    let earlier = kernel.parameters[..parameter].iter().filter(|it| is_buffer(it.kind)).count();
    (1 + earlier as u32) * ENTRY_SIZE
}

pub(crate) fn addresses_size(kernel: &Kernel) -> u32 {
    entry_of(kernel, kernel.parameters.len())
}

/// The reach table for some parts of the heap, each with whether it is read-only. The parts rise, and start at
/// multiples of 64 bytes.
pub fn reach_table(parts: impl IntoIterator<Item = (Range<u64>, bool)>) -> Vec<u8> {
    let mut table = Vec::new();
    for (part, is_read_only) in parts {
        let flag = if is_read_only { READ_ONLY } else { 0 };
        table.resize((part.start / GRANULE) as usize, 0);
        table.resize((part.end / GRANULE) as usize, GRANULE as u8 | flag);
        if !part.end.is_multiple_of(GRANULE) {
            table.push((part.end % GRANULE) as u8 | flag);
        }
    }
    table
}

/// Whether a finished kernel can tell the value of a buffer's pointer, apart from whether it is null.
pub fn sees_addresses(kernel: &Kernel) -> bool {
    let function = &kernel.function;
    let is_address = |value: Value| match function[value].op {
        Op::Address(object) => matches!(kernel[object].kind, ObjectKind::Buffer { .. }),
        _ => false,
    };
    let tests_for_null = |op: &Op| match *op {
        Op::Compare(compare, _, b) => compare.is_equality() && function.constant(b) == Some(0),
        _ => false,
    };
    let others = function.values.iter().filter(|instruction| !tests_for_null(&instruction.op));
    others
        .flat_map(|instruction| instruction.op.operands())
        .chain(function.blocks.iter().flat_map(|block| block.terminator.operands()))
        .any(is_address)
}

/// Whether `form` has the parameters of an SVM form of `kernel` that has a heap.
pub(crate) fn is_form_with_heap(form: &Kernel, kernel: &Kernel) -> bool {
    let addresses = ParameterKind::Value { size: addresses_size(kernel) };
    let own = kernel.parameters.iter().map(|parameter| parameter.kind);
    let expected = own.chain([ParameterKind::Global, ParameterKind::Global, addresses]);
    form.parameters.iter().map(|parameter| parameter.kind).eq(expected)
}

//! Shared virtual memory (SVM), as a device sees it.

use std::ops::Range;

use almacl_host::HostSpan;

/// How a device's kernels follow the host's pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SvmSupport {
    /// They work on a copy of a range of the host's memory, and turn each pointer into an offset there.
    Translated,
    /// They work on the host's bytes, which must have come from [`crate::Device::allocate_shared`].
    InPlace,
}

/// The shared memory of one launch.
#[derive(Clone, Default)]
pub struct SvmArguments {
    pub pointers: Vec<SvmPointer>,
    /// All that the kernel may reach through those arguments or through pointers that it loads. The parts
    /// rise, do not overlap, and start at multiples of [`crate::ALIGNMENT`].
    pub reach: Vec<SvmPart>,
    /// The allocations that `clSetKernelExecInfo` has named.
    pub listed: Vec<HostSpan>,
}

/// An argument that points into shared memory.
#[derive(Clone, Copy, Debug)]
pub struct SvmPointer {
    pub argument: usize,
    pub address: u64,
    /// How far the pointer is into its allocation, or 0 for a buffer that was made over one.
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SvmPart {
    pub addresses: Range<u64>,
    pub is_read_only: bool,
}

impl SvmArguments {
    /// The addresses from the first byte that can be reached to the last.
    pub fn span(&self) -> Range<u64> {
        match (self.reach.first(), self.reach.last()) {
            (Some(first), Some(last)) => first.addresses.start..last.addresses.end,
            _ => 0..0,
        }
    }
}

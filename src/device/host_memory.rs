//! Host memory of the driver's own.

#![expect(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use super::{Fault, FaultKind};
use crate::cpu::HostSpan;

/// The alignment of every buffer and sub-buffer, on the host and on a board, in bytes.
pub const ALIGNMENT: u64 = 128;

/// Zeroed, aligned memory of the driver's own, whose pages cost nothing until they are touched.
pub struct HostMemory {
    allocation: NonNull<u8>,
    layout: Layout,
    span: HostSpan,
}

// SAFETY: it owns its allocation, and its bytes are reached only through `span`.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub fn zeroed(size: u64) -> Result<Self, Fault> {
        let too_large =
            || Fault::new(FaultKind::HostMemory, format!("the host has no room for {size} bytes"));
        // Asking the allocator for the alignment would make it clear every page at once.
        let layout = (size.checked_add(ALIGNMENT).and_then(|padded| usize::try_from(padded).ok()))
            .and_then(|padded| Layout::array::<u8>(padded).ok())
            .ok_or_else(too_large)?;
        // SAFETY: the layout's size is not zero.
        let allocation =
            NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(too_large)?;
        let start =
            allocation.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT as usize));
        // SAFETY: the bytes are within the allocation, and `span` states the rest.
        Ok(Self { allocation, layout, span: unsafe { HostSpan::new(start, size as usize) } })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.span.bytes(0..self.span.size())
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        self.span.bytes_mut(0..self.span.size())
    }

    /// The owner keeps `self` for as long as the span is in use, and orders the commands that use it.
    pub(crate) fn span(&self) -> HostSpan {
        self.span
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: this is the allocation that `zeroed` made, with its layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) };
    }
}

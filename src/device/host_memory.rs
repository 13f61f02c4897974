//! Host memory that the application and the driver's threads both reach.

#![expect(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use memmap2::MmapRaw;

use super::{Fault, FaultKind};

/// The alignment of every buffer and sub-buffer, on the host and on a board, in bytes.
pub const ALIGNMENT: u64 = 128;

/// Bytes that a command has the use of until it ends.
#[derive(Clone, Copy, Debug)]
pub struct HostSpan {
    start: *mut u8,
    length: usize,
}

// SAFETY: whoever makes a span vouches for its bytes on every thread.
unsafe impl Send for HostSpan {}
// SAFETY: as above.
unsafe impl Sync for HostSpan {}

impl HostSpan {
    /// # Safety
    /// Until the last command that is given the span has ended, each byte that such a command reads
    /// must be readable and unchanging, and each that it writes must be writable and otherwise unused.
    pub unsafe fn new(start: *mut u8, length: usize) -> Self {
        Self { start, length }
    }

    /// Part of a board's memory. The fabric keeps the board, and keeps other buffers out of the range.
    pub(crate) fn within(mapping: &MmapRaw, range: Range<u64>) -> Self {
        let whole = Self { start: mapping.as_mut_ptr(), length: mapping.len() };
        Self { start: whole.address(range.start), length: whole.length_of(range) }
    }

    pub fn address(&self, offset: u64) -> *mut u8 {
        self.start.wrapping_add(offset as usize)
    }

    pub fn read<T>(&self, range: Range<u64>, read: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: the range is within the span, whose maker vouches for it.
        read(unsafe { slice::from_raw_parts(self.address(range.start), self.length_of(range)) })
    }

    pub fn write<T>(&self, range: Range<u64>, write: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: the range is within the span, whose maker vouches for it.
        write(unsafe {
            slice::from_raw_parts_mut(self.address(range.start), self.length_of(range))
        })
    }

    fn length_of(&self, range: Range<u64>) -> usize {
        assert!(
            range.start <= range.end && range.end <= self.length as u64,
            "{range:?} is outside a span"
        );
        (range.end - range.start) as usize
    }
}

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
        Ok(Self { allocation, layout, span: HostSpan { start, length: size as usize } })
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

//! Memory that several threads reach, by the rule that a command has its bytes to itself.

#![expect(unsafe_code)]

use std::ops::Range;
use std::slice;

use memmap2::MmapRaw;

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

    /// Part of a mapping, which the caller keeps, and in which it keeps other uses out of the range.
    pub(crate) fn within(mapping: &MmapRaw, range: Range<u64>) -> Self {
        Self { start: mapping.as_mut_ptr(), length: mapping.len() }.part(range)
    }

    pub fn part(&self, range: Range<u64>) -> Self {
        Self { start: self.address(range.start), length: self.length_of(range) }
    }

    pub fn size(&self) -> u64 {
        self.length as u64
    }

    pub fn address(&self, offset: u64) -> *mut u8 {
        self.start.wrapping_add(offset as usize)
    }

    pub fn bytes(&self, range: Range<u64>) -> &[u8] {
        // SAFETY: the range is within the span, whose maker vouches for it.
        unsafe { slice::from_raw_parts(self.address(range.start), self.length_of(range)) }
    }

    #[expect(clippy::mut_from_ref, reason = "the span's maker says whose the bytes are")]
    pub fn bytes_mut(&self, range: Range<u64>) -> &mut [u8] {
        // SAFETY: the range is within the span, whose maker vouches for it.
        unsafe { slice::from_raw_parts_mut(self.address(range.start), self.length_of(range)) }
    }

    fn length_of(&self, range: Range<u64>) -> usize {
        assert!(
            range.start <= range.end && range.end <= self.length as u64,
            "{range:?} is outside a span"
        );
        (range.end - range.start) as usize
    }
}

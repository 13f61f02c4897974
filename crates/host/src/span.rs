//! Host memory that commands share between threads.

#![expect(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::volatile::{VolatileSlice, VolatileSliceMut};

/// The alignment of every buffer and sub-buffer, on the host and on a board, in bytes.
pub const ALIGNMENT: u64 = 128;

/// Memory of this size or more is mapped in large pages. glibc never reuses such a block, and faulting in its
/// small pages takes several times as long as filling them.
const LARGE_SIZE: u64 = 32 << 20;

/// A mapping that may stay mostly unused starts with this much in small pages. Clearing a large one would be a
/// quarter of the time of a program that uses only a few bytes.
pub(crate) const SMALL_PAGES_SIZE: usize = 2 << 20;

/// A range of host memory, which keeps that memory alive. Clones share the bytes, so they are reached
/// only as volatile memory.
#[derive(Clone)]
pub struct HostSpan {
    start: *mut u8,
    length: usize,
    /// What frees the memory. The application's own memory has none.
    backing: Option<Arc<dyn Send + Sync>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the host has no room for {0} bytes")]
pub struct OutOfHostMemory(pub u64);

// SAFETY: the bytes are reached only as volatile memory, and the backing is `Send` and `Sync`.
unsafe impl Send for HostSpan {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostSpan {}

impl HostSpan {
    /// New memory that is zeroed and aligned. Its pages cost nothing until they are touched.
    pub fn zeroed(size: u64) -> Result<Self, OutOfHostMemory> {
        Self::allocate(size, alloc::alloc_zeroed, SMALL_PAGES_SIZE)
    }

    /// New, aligned memory with the same bytes.
    pub fn try_copy(&self) -> Result<Self, OutOfHostMemory> {
        let all = 0..self.size();
        let copy = Self::allocate(self.size(), alloc::alloc, 0)?;
        copy.view_mut(all.clone()).copy_from(self.view(all));
        Ok(copy)
    }

    /// Unless `allocator` clears the memory, the caller writes all of it.
    fn allocate(
        size: u64,
        allocator: Allocator,
        large_pages_start: usize,
    ) -> Result<Self, OutOfHostMemory> {
        if size >= LARGE_SIZE {
            let length = usize::try_from(size).map_err(|_| OutOfHostMemory(size))?;
            let map =
                MmapOptions::new().len(length).map_anon().map_err(|_| OutOfHostMemory(size))?;
            let map = MmapRaw::from(map);
            use_large_pages(&map, large_pages_start);
            return Ok(Self::of_mapping(Arc::new(map)));
        }
        // Asking the allocator for the alignment would make it clear every page at once.
        let padded = size.checked_add(ALIGNMENT).ok_or(OutOfHostMemory(size))?;
        let allocation = Allocation::new(padded, allocator).ok_or(OutOfHostMemory(size))?;
        let start = allocation.start.as_ptr();
        Ok(Self {
            start: start.map_addr(|address| address.next_multiple_of(ALIGNMENT as usize)),
            length: size as usize,
            backing: Some(Arc::new(allocation)),
        })
    }

    /// Memory that the application lends to the driver.
    ///
    /// # Safety
    /// `start` is not null. Whenever the span or a clone is read or written, the bytes in question must
    /// be valid for that access. OpenCL asks as much of the application until its command has ended.
    pub unsafe fn borrowed(start: *mut u8, length: usize) -> Self {
        Self { start, length, backing: None }
    }

    /// Memory that `owner` frees when it is dropped.
    ///
    /// # Safety
    /// The `length` bytes at `start` are valid for reads and writes on any thread while `owner` lives.
    pub unsafe fn owned(start: *mut u8, length: usize, owner: Arc<dyn Send + Sync>) -> Self {
        Self { start, length, backing: Some(owner) }
    }

    /// All of a mapping, which must be writable.
    pub(crate) fn of_mapping(mapping: Arc<MmapRaw>) -> Self {
        Self { start: mapping.as_mut_ptr(), length: mapping.len(), backing: Some(mapping) }
    }

    /// A part of the span. Like indexing a slice, it panics if the range is outside it.
    pub fn part(&self, range: Range<u64>) -> Self {
        let part = self.view_mut(range);
        Self { start: part.as_mut_ptr(), length: part.len(), backing: self.backing.clone() }
    }

    pub fn size(&self) -> u64 {
        self.length as u64
    }

    pub fn address(&self, offset: u64) -> *mut u8 {
        self.start.wrapping_add(offset as usize)
    }

    /// Borrows a range for reading. It panics if the range is outside the span.
    pub fn view(&self, range: Range<u64>) -> VolatileSlice<'_> {
        self.view_mut(range).read_only()
    }

    /// Borrows a range for writing. It panics if the range is outside the span.
    pub fn view_mut(&self, range: Range<u64>) -> VolatileSliceMut<'_> {
        // SAFETY: `self` keeps the bytes alive, or `borrowed`'s caller does.
        unsafe { VolatileSliceMut::new(self.start, self.length) }.part(range)
    }
}

/// Asks for large pages from an offset on. A kernel that lacks them returns an error, which does no harm.
pub(crate) fn use_large_pages(map: &MmapRaw, start: usize) {
    if let Some(rest) = map.len().checked_sub(start) {
        let _ = map.advise_range(Advice::HugePage, start, rest);
    }
}

/// [`alloc::alloc`] or [`alloc::alloc_zeroed`].
type Allocator = unsafe fn(Layout) -> *mut u8;

/// A block from the global allocator, which is freed when this is dropped.
struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it only frees its block, which any thread may do.
unsafe impl Send for Allocation {}
// SAFETY: it has no method that takes `&self`.
unsafe impl Sync for Allocation {}

impl Allocation {
    /// `size` is not zero.
    fn new(size: u64, allocator: Allocator) -> Option<Self> {
        let layout = Layout::array::<u8>(usize::try_from(size).ok()?).ok()?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { allocator(layout) })?;
        Some(Self { start, layout })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this is the block that `new` allocated, with its layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_outlives_the_span_that_it_came_from() {
        let whole = HostSpan::zeroed(1 << 20).unwrap();
        assert!(whole.address(0).addr().is_multiple_of(ALIGNMENT as usize));
        whole.view_mut(1000..1003).copy_from(&[7, 8, 9][..]);
        let part = whole.part(999..1004);
        drop(whole);
        assert_eq!(part.view(0..5).to_vec(), [0, 7, 8, 9, 0]);
    }

    #[test]
    fn a_copy_has_the_same_bytes_on_both_sides_of_the_size_that_is_mapped() {
        for size in [LARGE_SIZE - 1, LARGE_SIZE, LARGE_SIZE + 1] {
            let original = HostSpan::zeroed(size).unwrap();
            original.view_mut(size - 1..size).copy_from(&[9][..]);
            let copy = original.try_copy().unwrap();
            assert_eq!((copy.size(), copy.view(size - 2..size).to_vec()), (size, vec![0, 9]));
        }
    }

    #[test]
    fn a_size_past_the_address_space_is_an_error() {
        assert!(HostSpan::zeroed(u64::MAX).is_err());
        assert!(HostSpan::zeroed(1 << 62).is_err());
    }
}

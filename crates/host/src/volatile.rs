//! Borrowed memory that another thread, another process or a device may write at any moment.
//!
//! Rust's references promise that nothing else changes their bytes, so none is ever formed over such
//! memory. These views only copy, through a call that the compiler cannot look into. A race then gives
//! a mixture of old and new bytes, and nothing worse.

#![expect(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::Range;
use std::slice;

/// Bytes that may be read for as long as `'a` lasts. A `&[u8]` converts to one.
#[derive(Clone, Copy)]
pub struct VolatileSlice<'a> {
    start: *const u8,
    length: usize,
    lifetime: PhantomData<&'a [u8]>,
}

/// Bytes that may be read and written for as long as `'a` lasts. A `&mut [u8]` converts to one.
#[derive(Clone, Copy)]
pub struct VolatileSliceMut<'a> {
    start: *mut u8,
    length: usize,
    lifetime: PhantomData<&'a mut [u8]>,
}

// SAFETY: a view only copies bytes, and those copies tolerate other threads' accesses.
unsafe impl Send for VolatileSlice<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for VolatileSlice<'_> {}
// SAFETY: as for `VolatileSlice`.
unsafe impl Send for VolatileSliceMut<'_> {}
// SAFETY: as for `VolatileSlice`.
unsafe impl Sync for VolatileSliceMut<'_> {}

impl<'a> VolatileSlice<'a> {
    pub fn len(self) -> usize {
        self.length
    }

    pub fn is_empty(self) -> bool {
        self.length == 0
    }

    pub fn as_ptr(self) -> *const u8 {
        self.start
    }

    /// A part of the view. Like indexing a slice, it panics if the range is outside it.
    #[inline]
    pub fn part(self, range: Range<u64>) -> Self {
        let Range { start, end } = checked(range, self.length);
        Self { start: self.start.wrapping_add(start), length: end - start, ..self }
    }

    /// Copies the view into `target`, which must have the same length.
    pub fn copy_to(self, target: &mut [u8]) {
        VolatileSliceMut::from(target).copy_from(self);
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = vec![0; self.length];
        self.copy_to(&mut bytes);
        bytes
    }

    /// The bytes as an ordinary slice, for code that computes on them.
    ///
    /// # Safety
    /// Nothing may write the bytes while the slice lives.
    pub unsafe fn as_slice(self) -> &'a [u8] {
        // SAFETY: the bytes are readable for `'a`, and the caller promises that they do not change.
        unsafe { slice::from_raw_parts(self.start, self.length) }
    }
}

impl<'a> VolatileSliceMut<'a> {
    /// # Safety
    /// `start` is not null. For as long as `'a` lasts, the `length` bytes there stay readable and
    /// writable, and no reference to them is in use.
    pub unsafe fn new(start: *mut u8, length: usize) -> Self {
        Self { start, length, lifetime: PhantomData }
    }

    pub fn len(self) -> usize {
        self.length
    }

    pub fn is_empty(self) -> bool {
        self.length == 0
    }

    pub fn as_mut_ptr(self) -> *mut u8 {
        self.start
    }

    pub fn read_only(self) -> VolatileSlice<'a> {
        VolatileSlice { start: self.start, length: self.length, lifetime: PhantomData }
    }

    /// A part of the view. Like indexing a slice, it panics if the range is outside it.
    #[inline]
    pub fn part(self, range: Range<u64>) -> Self {
        let Range { start, end } = checked(range, self.length);
        Self { start: self.start.wrapping_add(start), length: end - start, ..self }
    }

    /// Copies `source`, which must have the same length and may overlap the view.
    pub fn copy_from<'b>(self, source: impl Into<VolatileSlice<'b>>) {
        type Memmove = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;
        static MEMMOVE: Memmove = libc::memmove;

        let source = source.into();
        assert_eq!(source.length, self.length, "a copy's two ends differ in length");
        // SAFETY: both views have that length. Reading the function's address as volatile hides which
        // function it is, so the compiler cannot assume that the bytes hold still around the call.
        unsafe {
            let memmove = (&raw const MEMMOVE).read_volatile();
            memmove(self.start.cast(), source.start.cast(), self.length);
        }
    }

    pub fn fill(self, byte: u8) {
        type Memset = unsafe extern "C" fn(*mut c_void, libc::c_int, usize) -> *mut c_void;
        static MEMSET: Memset = libc::memset;

        // SAFETY: the view has that length, and the call is hidden as in `copy_from`.
        unsafe {
            let memset = (&raw const MEMSET).read_volatile();
            memset(self.start.cast(), byte.into(), self.length);
        }
    }

    /// The bytes as an ordinary slice, for code that computes on them.
    ///
    /// # Safety
    /// Nothing else may read or write the bytes while the slice lives.
    pub unsafe fn as_mut_slice(self) -> &'a mut [u8] {
        // SAFETY: the bytes are writable for `'a`, and the caller promises that it alone uses them.
        unsafe { slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl<'a> From<&'a [u8]> for VolatileSlice<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), length: bytes.len(), lifetime: PhantomData }
    }
}

impl<'a> From<&'a mut [u8]> for VolatileSliceMut<'a> {
    fn from(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), length: bytes.len(), lifetime: PhantomData }
    }
}

impl<'a> From<VolatileSliceMut<'a>> for VolatileSlice<'a> {
    fn from(view: VolatileSliceMut<'a>) -> Self {
        view.read_only()
    }
}

#[inline]
fn checked(range: Range<u64>, length: usize) -> Range<usize> {
    assert!(
        range.start <= range.end && range.end <= length as u64,
        "{range:?} is outside a view of {length} bytes"
    );
    range.start as usize..range.end as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_parts_are_copied_as_if_through_a_buffer() {
        let mut bytes = [1, 2, 3, 4, 5, 6];
        let view = VolatileSliceMut::from(&mut bytes[..]);
        view.part(1..5).copy_from(view.part(0..4));
        view.part(5..6).fill(9);
        assert_eq!(bytes, [1, 1, 2, 3, 4, 9]);
    }

    #[test]
    #[should_panic(expected = "outside a view of 4 bytes")]
    fn a_part_cannot_pass_the_end() {
        VolatileSlice::from(&[0; 4][..]).part(2..5);
    }
}

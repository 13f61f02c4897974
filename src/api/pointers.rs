//! The application's pointers as safe values. Whoever calls a constructor promises that its pointer is valid.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use opencl_sys as cl;

use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Error, Result, ensure};

/// Somewhere to put a result, or null.
pub(super) struct Out<T>(*mut T);

impl<T> Out<T> {
    /// # Safety
    /// `pointer` is null, or writable for as many values as are set, while the result lives.
    pub(super) unsafe fn new(pointer: *mut T) -> Self {
        Self(pointer)
    }

    pub(super) fn is_wanted(&self) -> bool {
        !self.0.is_null()
    }

    pub(super) fn set(&self, value: T) {
        self.set_all([value]);
    }

    /// Writes the values in order. If the pointer is null, `values` is not evaluated.
    pub(super) fn set_all(&self, values: impl IntoIterator<Item = T>) {
        if self.is_wanted() {
            for (index, value) in values.into_iter().enumerate() {
                // SAFETY: the promise made to `new`.
                unsafe { self.0.add(index).write_unaligned(value) };
            }
        }
    }
}

/// The last argument of a callback, which means something only to the application.
#[derive(Clone, Copy)]
pub(super) struct UserData(usize);

impl UserData {
    pub(super) fn new(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    pub(super) fn get(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

/// # Safety
/// `pointer` is null, or points at `count` values that outlive `'a`.
pub(super) unsafe fn array<'a, T>(pointer: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// # Safety
/// `pointer` is null, or a C string that outlives `'a`.
pub(super) unsafe fn text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// An origin or a region, which may not be null.
///
/// # Safety
/// `pointer` is null, or points at three values.
pub(super) unsafe fn triple(pointer: *const usize, name: &str) -> Result<[u64; 3]> {
    // SAFETY: the caller's promise.
    let values = required(unsafe { pointer.cast::<[usize; 3]>().as_ref() }, name)?;
    Ok(values.map(|value| value as u64))
}

/// A list of names and values with its terminating zero, or nothing for a null pointer.
///
/// # Safety
/// `pointer` is null, or points at such a list.
pub(super) unsafe fn properties<T: Copy + Default + PartialEq>(pointer: *const T) -> Vec<T> {
    if pointer.is_null() {
        return Vec::new();
    }
    let mut length = 0;
    // SAFETY: the caller's promise; nothing past the zero is read.
    unsafe {
        while *pointer.add(length) != T::default() {
            length += 2;
        }
        std::slice::from_raw_parts(pointer, length + 1).to_vec()
    }
}

/// The objects of a list that may not be empty.
pub(super) fn objects<T: Object>(list: Option<&[Raw]>) -> Result<Vec<Arc<T>>> {
    let list = list.unwrap_or_default();
    ensure!(
        !list.is_empty(),
        cl::CL_INVALID_VALUE,
        "the list of {}s is empty or null",
        T::kind().0
    );
    list.iter().map(|&raw| handle::find(raw)).collect()
}

pub(super) fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Error::new(cl::CL_INVALID_VALUE, format!("{name} is null")))
}

pub(super) fn check_user_data(has_callback: bool, user_data: *mut c_void) -> Result<()> {
    ensure!(
        has_callback || user_data.is_null(),
        cl::CL_INVALID_VALUE,
        "there is user data but no callback"
    );
    Ok(())
}

/// Answers a call that lists handles: as many as there is room for, and how many there are.
pub(super) fn list_handles(
    room: cl::cl_uint,
    list: &Out<Raw>,
    count: &Out<cl::cl_uint>,
    find: impl FnOnce() -> Result<Vec<Raw>>,
) -> Result<()> {
    ensure!(
        list.is_wanted() || count.is_wanted(),
        cl::CL_INVALID_VALUE,
        "both the list and its count are null"
    );
    ensure!(!list.is_wanted() || room > 0, cl::CL_INVALID_VALUE, "the list has room for no entry");
    let handles = find().inspect_err(|_| count.set(0))?;
    count.set(handles.len() as cl::cl_uint);
    list.set_all(handles.into_iter().take(room as usize));
    Ok(())
}

//! Entry points for the features that no board has.

use opencl_sys as cl;

use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Error, Result};

/// A missing feature, and the error that the specification gives for using it.
pub(super) struct Absent(pub &'static str, pub cl::cl_int);

impl Absent {
    /// Returns the feature's error, unless `subject` is a bad handle, which is reported first.
    pub(super) fn refuse<T: Object, R>(&self, subject: Raw) -> Result<R> {
        handle::find::<T>(subject)?;
        Err(self.error())
    }

    pub(super) fn error(&self) -> Error {
        Error::new(self.1, format!("almacl does not support {}", self.0))
    }
}

/// Defines an entry point that refuses with a status. Its first argument is a `$kind`. A letter stands for
/// each of the others, whose types the dispatch table supplies.
macro_rules! refuse {
    ($name:ident($kind:ty $(, $other:ident)*), $absent:expr) => {{
        extern "C" fn entry<$($other),*>(subject: Raw, $(_: $other),*) -> cl::cl_int {
            $crate::api::entry::status(stringify!($name), subject, || $absent.refuse::<$kind, _>(subject))
        }
        Some(entry)
    }};
}
pub(super) use refuse;

/// Like `refuse`, for an entry point that returns a pointer and ends in `errcode_ret`.
macro_rules! refuse_to_create {
    ($name:ident($kind:ty $(, $other:ident)*), $absent:expr) => {{
        unsafe extern "C" fn entry<$($other),*>(subject: Raw, $(_: $other,)* errcode_ret: *mut cl::cl_int) -> Raw {
            // SAFETY: the contract.
            unsafe { $crate::api::entry::create(stringify!($name), subject, errcode_ret, || $absent.refuse::<$kind, _>(subject)) }
        }
        Some(entry)
    }};
}
pub(super) use refuse_to_create;

/// Like `refuse`, for an entry point whose first argument is a kind of object that almacl never makes.
macro_rules! refuse_outright {
    ($name:ident($($argument:ident),*), $absent:expr) => {{
        extern "C" fn entry<$($argument),*>($(_: $argument),*) -> cl::cl_int {
            $crate::api::entry::status(stringify!($name), Raw::default(), || Err($absent.error()))
        }
        Some(entry)
    }};
}
pub(super) use refuse_outright;

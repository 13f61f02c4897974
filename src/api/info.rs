//! Info queries. A query is a `match` whose arms say which C type they answer with.

use std::ffi::c_void;
use std::sync::Arc;

use opencl_sys as cl;

use super::pointers::Out;
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Error, Result, ensure};

/// A value as the bytes that the application gets.
pub(super) struct Answer(pub Vec<u8>);

pub(super) fn uint(value: u32) -> Answer {
    Answer(value.to_ne_bytes().into())
}

pub(super) fn int(value: i32) -> Answer {
    Answer(value.to_ne_bytes().into())
}

pub(super) fn boolean(value: bool) -> Answer {
    uint(value.into())
}

/// A `cl_ulong` or a bit field.
pub(super) fn ulong(value: u64) -> Answer {
    Answer(value.to_ne_bytes().into())
}

pub(super) fn size(value: usize) -> Answer {
    Answer(value.to_ne_bytes().into())
}

pub(super) fn pointer(value: Raw) -> Answer {
    size(value.expose_provenance())
}

pub(super) fn object<T: Object>(value: &Arc<T>) -> Answer {
    pointer(handle::of(value))
}

pub(super) fn string(value: impl AsRef<[u8]>) -> Answer {
    Answer([value.as_ref(), b"\0"].concat())
}

pub(super) fn list(items: impl IntoIterator<Item = Answer>) -> Answer {
    Answer(items.into_iter().flat_map(|item| item.0).collect())
}

pub(super) const fn version(major: u32, minor: u32) -> u32 {
    major << 22 | minor << 12
}

/// A `cl_name_version`.
pub(super) fn named_version(name: &str, version: u32) -> Answer {
    let mut name = name.as_bytes().to_vec();
    name.truncate(cl::CL_NAME_VERSION_MAX_NAME_SIZE - 1);
    name.resize(cl::CL_NAME_VERSION_MAX_NAME_SIZE, 0);
    list([uint(version), Answer(name)])
}

/// The error for an unknown query. It is not logged, since programs probe for queries that a driver may lack.
pub(super) fn unknown(query: u32) -> Error {
    Error::quiet(cl::CL_INVALID_VALUE, format!("{query:#x} is not a known query"))
}

/// The last three arguments of every query.
pub(super) struct Reply {
    room: usize,
    value: Out<u8>,
    size: Out<usize>,
}

impl Reply {
    /// # Safety
    /// `value` is null or has room for `room` bytes, and `size` is null or writable.
    pub(super) unsafe fn new(room: usize, value: *mut c_void, size: *mut usize) -> Self {
        // SAFETY: the caller's promise; `send` writes no more than `room` bytes.
        unsafe { Self { room, value: Out::new(value.cast()), size: Out::new(size) } }
    }

    pub(super) fn send(self, Answer(bytes): Answer) -> Result<()> {
        self.send_size(bytes.len())?;
        self.value.set_all(bytes);
        Ok(())
    }

    /// Checks that the caller has room for `needed` bytes and reports that size, but writes no value.
    pub(super) fn send_size(&self, needed: usize) -> Result<()> {
        let room = self.room;
        ensure!(
            !self.value.is_wanted() || room >= needed,
            cl::CL_INVALID_VALUE,
            "the answer has {needed} bytes but there is room for {room}"
        );
        self.size.set(needed);
        Ok(())
    }
}

/// Defines the entry point of a query about one object. `$answer` takes the object and the query.
macro_rules! query {
    ($function:ident, $name:literal, $answer:expr) => {
        pub(super) unsafe extern "C" fn $function(
            subject: *mut std::ffi::c_void,
            query: u32,
            room: usize,
            value: *mut std::ffi::c_void,
            size: *mut usize,
        ) -> i32 {
            // SAFETY: the contract.
            let reply = unsafe { $crate::api::info::Reply::new(room, value, size) };
            $crate::api::entry::status($name, subject, || reply.send($answer(subject, query)?))
        }
    };
}
pub(super) use query;

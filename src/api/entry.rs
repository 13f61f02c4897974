//! What every entry point is wrapped in: no panic gets out, and each error is reported and made a code.

use std::ptr;

use almacl_host::guest;
use opencl_sys as cl;

use super::pointers::Out;
use super::process;
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Error, Result};

/// Runs an entry point that returns a status. An error is reported to the context of the handle `subject`.
pub(super) fn status(name: &str, subject: Raw, body: impl FnOnce() -> Result<()>) -> cl::cl_int {
    call(name, subject, body).err().unwrap_or(cl::CL_SUCCESS)
}

/// Runs an entry point that returns a pointer, and gives its status through `errcode_ret`.
///
/// # Safety
/// `errcode_ret` is null or writable.
pub(super) unsafe fn create(
    name: &str,
    subject: Raw,
    errcode_ret: *mut cl::cl_int,
    body: impl FnOnce() -> Result<Raw>,
) -> Raw {
    let outcome = call(name, subject, body);
    // SAFETY: the caller's promise.
    unsafe { Out::new(errcode_ret) }.set(outcome.err().unwrap_or(cl::CL_SUCCESS));
    outcome.unwrap_or(ptr::null_mut())
}

pub(super) fn retain<T: Object>(name: &str, raw: Raw) -> cl::cl_int {
    count(name, raw, || handle::find::<T>(raw).map(handle::give).map(drop))
}

pub(super) fn release<T: Object>(name: &str, raw: Raw) -> cl::cl_int {
    count(name, raw, || handle::find::<T>(raw).and_then(handle::release))
}

/// Runs a retain or a release. In a forked child it just succeeds, because the child runs its parent's
/// destructors.
pub(super) fn count(name: &str, raw: Raw, body: impl FnOnce() -> Result<()>) -> cl::cl_int {
    if guest::is_orphan() { cl::CL_SUCCESS } else { status(name, raw, body) }
}

fn call<T>(
    name: &str,
    subject: Raw,
    body: impl FnOnce() -> Result<T>,
) -> std::result::Result<T, cl::cl_int> {
    if guest::is_orphan() {
        process::explain_fork();
        return Err(cl::CL_OUT_OF_RESOURCES);
    }
    let outcome =
        guest::contain(body).unwrap_or_else(|bug| Err(Error::new(cl::CL_OUT_OF_RESOURCES, bug)));
    outcome.map_err(|error| {
        let _ = guest::contain(|| report(name, subject, &error));
        error.code
    })
}

fn report(name: &str, subject: Raw, error: &Error) {
    if error.is_quiet {
        return log::debug!("{name}: {}", error.message);
    }
    let object = handle::find_any(subject);
    match object.as_ref().and_then(|object| object.notifier()) {
        Some(notifier) => notifier.report_call_error(&format!("{name}: {}", error.message)),
        None => log::warn!("{name}: {}", error.message),
    }
}

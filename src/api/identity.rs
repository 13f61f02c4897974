//! The answers that the platform and its devices share.

use opencl_sys as cl;

use super::info::{self, Answer, string};
use crate::runtime::Device;

pub(super) const VENDOR: &str = "almacl";
pub(super) const VERSION: &str = concat!("OpenCL 3.0 almacl ", env!("CARGO_PKG_VERSION"));
pub(super) const NUMERIC_VERSION: u32 = info::version(3, 0);
pub(super) const QUEUE_PROPERTIES: u64 =
    cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | cl::CL_QUEUE_PROFILING_ENABLE;

/// A device without a compiler has to be of the embedded profile.
pub(super) fn profile_of(device: &Device) -> Answer {
    match (
        device.backend.answer_query(cl::CL_DEVICE_PROFILE),
        &device.backend.capabilities().language,
    ) {
        (Some(own), _) => Answer(own),
        (None, Some(language)) if language.is_full_profile => string("FULL_PROFILE"),
        (None, _) => string("EMBEDDED_PROFILE"),
    }
}

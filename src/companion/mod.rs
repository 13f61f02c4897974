//! Another installed OpenCL driver's devices, shown as ours.
//!
//! Each has one context of the other driver's for the whole process. Its buffers are made over the host's
//! copy of ours, so a device that can use host memory copies nothing.

#![expect(unsafe_code)]

mod device;
mod driver;
mod engine;
mod info;
mod kernel;
mod launch;
mod memories;
mod program;
mod raw_device;
mod transfers;

pub use device::{Companion, VENDORS};
pub use driver::MARK;

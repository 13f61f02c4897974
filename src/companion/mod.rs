//! Another installed OpenCL driver's devices, shown as ours.
//!
//! Each has one context of the other driver's for the whole process, whatever contexts the application
//! has.

#![expect(unsafe_code)]

mod backlog;
mod device;
mod driver;
mod engine;
mod engine_launch;
mod image_pieces;
mod images;
mod info;
mod kernel;
mod launch;
mod memories;
mod program;
mod raw_device;
mod svm;
mod transfers;

pub use device::{Companion, VENDORS};
pub use driver::MARK;

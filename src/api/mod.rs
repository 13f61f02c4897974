//! The C entry points: they check arguments, call the runtime and turn errors into codes.
//!
//! Every `unsafe extern "C"` function here has one safety contract, the one that the OpenCL
//! specification gives its caller: a pointer that is not null points at as much as the call says,
//! and stays valid for as long as the specification asks. Handles are exempt: they are looked up,
//! never followed. A `SAFETY` comment that cites "the contract" means this.

#![expect(unsafe_code)]

mod buffer;
mod command_buffer;
mod context;
mod defined_kernels;
mod device;
mod dispatch;
mod enqueue;
mod entry;
mod event;
mod extensions;
mod identity;
mod image;
mod image_transfer;
mod info;
mod kernel;
mod kernel_info;
mod language;
mod launch;
mod platform;
mod pointers;
mod process;
mod program;
mod program_info;
mod queue;
mod sampler;
mod svm;
mod tensor;
mod transfer;
mod unsupported;

pub use dispatch::dispatch_table;

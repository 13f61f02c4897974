//! OpenCL's objects, the order in which commands run, and where each buffer's bytes are.
//!
//! The files at this level are the objects that the application holds. Below them, `commands` orders a
//! context's commands and gives them to devices, and `memory` knows which copy of a buffer is current.
//!
//! Locks are taken in this order:
//! 1. a kernel's arguments, or a command buffer's steps;
//! 2. a context's command graph;
//! 3. a buffer's residency, and then its list of device copies; or a command's status; or one of the
//!    tables of shared virtual memory;
//! 4. a device's inbox, or the handle table.
//!
//! No lock is held while the application's code runs, or while the last reference to a buffer or a
//! context may be dropped.

mod buffer;
mod built_in;
mod callbacks;
mod command_buffer;
mod commands;
mod context;
mod defined;
mod event;
pub mod handle;
mod image;
#[cfg(test)]
#[cfg(feature = "shuttle")]
mod interleavings;
mod kernel;
mod maps;
mod memory;
pub mod operation;
mod platform;
mod program;
mod queue;
mod sampler;
mod svm_allocations;
mod svm_heap;
mod svm_launch;
mod tasks;
pub mod tensor;

pub(crate) use almacl_device::ensure;
pub use almacl_device::{Error, Result};
pub use buffer::Buffer;
pub use callbacks::ErrorCallback;
pub use command_buffer::CommandBuffer;
pub use commands::{CommandStatus, Scope, Task};
pub use context::Context;
pub use defined::Definition;
pub use event::Event;
pub use image::{HostPitches, ImageRequest, image_formats};
pub use kernel::Kernel;
pub use platform::{Device, Platform};
pub use program::{Origin, Program};
pub use queue::Queue;
pub use sampler::Sampler;
pub use tasks::{Block, TaskBuilder};

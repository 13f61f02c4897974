//! OpenCL's objects, and the order in which commands run.
//!
//! Locks are taken in this order: a context's graph; then one of a queue's order, a buffer's
//! residency or an event's state; then a device's mailbox or the handle table. None is held while the application is
//! called, or while the last reference to a buffer or a context may be dropped.

mod buffer;
mod callbacks;
mod context;
mod error;
mod event;
mod graph;
pub mod handle;
#[cfg(test)]
#[cfg(feature = "shuttle")]
mod interleavings;
mod kernel;
mod platform;
mod program;
mod queue;
mod recording;
mod residency;
mod task;

pub use buffer::{Buffer, HostUse};
pub use context::{Context, Notify};
pub(crate) use error::ensure;
pub use error::{Error, Result};
pub use event::Event;
pub use kernel::{Body, Kernel, Setting};
pub use platform::{Device, Platform};
pub use program::{NO_COMPILER, Origin, Program};
pub use queue::{Queue, Scope};
pub use recording::Recording;
pub use task::{Block, Task};

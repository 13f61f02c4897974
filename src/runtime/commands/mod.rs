//! A context's commands, from when they are enqueued until they end.
//!
//! 1. A [`Task`] says what a command does, and which bytes it needs and changes.
//! 2. `graph` holds the command until its wait list has completed, and passes failures on. `queue_order`
//!    says which commands of its queue it comes after. In a long run of short launches, `series` gathers
//!    many into one command.
//! 3. The [`Scheduler`] has `moves` bring the command's bytes to its device, and submits it. It need not
//!    wait for the command's leader, because the device is told to keep that order.
//! 4. When the device reports the end to the command's `sink`, the scheduler records which copies are
//!    current or lost, and then sets the [`CommandStatus`].
//!    If the device has lost a buffer's memory, the command goes back to 3.

mod graph;
mod headroom;
mod kernel_output;
mod moves;
mod queue_order;
mod scheduler;
mod series;
mod sink;
mod status;
mod task;
#[cfg(test)]
#[cfg(not(feature = "shuttle"))]
mod tests;

pub use graph::QueueId;
pub use headroom::Headroom;
pub use queue_order::Scope;
pub use scheduler::{Request, Scheduler};
pub use series::SeriesBuilder;
pub use status::{CommandStatus, Interest};
pub use task::{KernelCall, StorageOwner, Task, Use, Work};

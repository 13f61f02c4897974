//! Threads, locks and memory for a driver that runs in someone else's process.

pub mod guest;
pub mod pool;
mod shared_memory;
mod span;
pub mod sync;
mod volatile;
mod write_signals;

pub use shared_memory::SharedMemory;
pub use span::{ALIGNMENT, HostSpan, OutOfHostMemory};
pub use volatile::{VolatileSlice, VolatileSliceMut};
pub use write_signals::without_write_signals;

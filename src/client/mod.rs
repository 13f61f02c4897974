//! A daemon's board as a device.
//!
//! 1. `device` is what the runtime sees. It turns each call into a message for the `link`, as `programs`
//!    does for compiled kernels.
//! 2. The `link` decides which thread handles those messages, and has the thread that listens to the
//!    daemon and connects to it again.
//! 3. The `tracker` handles them. It owns the pending `commands`, the table of `buffers`, and the current
//!    `session`, which turns commands into requests.
//!
//! Commands and buffers belong to the tracker and not to a session, so they outlive a daemon's restart.

mod address;
mod buffers;
mod clock;
mod commands;
mod device;
mod encoding;
mod link;
mod offers;
mod pieces;
mod programs;
mod session;
mod tracker;
mod work;

pub use address::system_socket;
pub use device::Client;

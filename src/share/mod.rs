//! Sharing boards between processes and users: the daemon, its client, and what passes between them.
//! `docs/sharing.md` describes the protocol.

mod channel;
mod client;
mod daemon;
mod greeting;
pub mod protocol;
mod relay;
pub mod status;

use std::path::PathBuf;

pub use client::Client;
pub use daemon::{Daemon, FuzzHarness, UserLimits};
pub use greeting::{Purpose, ask};

/// Where the system's daemon listens.
pub fn system_socket() -> PathBuf {
    crate::boards::machine_path("/run/almacl.sock")
}

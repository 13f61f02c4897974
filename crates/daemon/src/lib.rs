//! The server that shares boards between processes and users. `docs/sharing.md` is its manual.
//!
//! 1. The [`Server`] owns the sockets and the signals, and takes the daemon from its start to its stop.
//! 2. A `listener` gives each connection a thread, finds out who is there, and answers the greeting.
//! 3. The `daemon` has the boards, each user's `account` on each board, and the list of sessions.
//! 4. A `session` serves one client. The `validator` checks each request against the client's own
//!    buffers and `programs`, and the session submits it to the `board`, whose scheduler shares the time
//!    fairly. Replies leave through the session's `outbox`.
//! 5. `reload` keeps the boards' images and the credentials up to date.
//! 6. Containers get the driver and a socket through `cdi`, or through `kubernetes` and its `grants`.

mod account;
mod board;
mod cdi;
mod container;
mod credentials;
mod daemon;
pub mod fuzzing;
mod grants;
mod handshakes;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
mod listener;
mod metrics;
mod outbox;
mod peer;
mod programs;
mod reload;
mod server;
mod session;
mod socket_file;
mod validator;
mod web;

pub use account::{PerUser, UserLimits, WEIGHTS};
pub use board::summarize_board;
pub use cdi::generate_cdi_spec;
pub use credentials::CredentialFiles;
pub use server::{Server, Settings};
pub use socket_file::system_operator_socket;

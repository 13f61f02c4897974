//! AlmaIF version 3, the protocol between a host and an accelerator.
//!
//! [`wire`] has the registers and packets as plain data, for both ends. [`Accelerator`] is the host's
//! end, which reaches an accelerator through any [`RegisterBus`].

mod accelerator;
mod bus;
mod error;
mod guard;
mod layout;
mod port;
pub mod wire;

pub use accelerator::{Accelerator, Argument, Arguments, BURST, Completion, IndexSpace, Launch};
pub use bus::{BoardError, RegisterBus, Window, retry_transient};
pub use error::AlmaifError;
pub use layout::ARGUMENTS_SIZE;
pub use port::Port;

//! What passes between almacl's daemon and its clients. `docs/sharing.md` describes the protocol.
//!
//! 1. A connection begins with a [`greeting`] each way, which says what the client wants.
//! 2. For a session, the two sides then share a [`Channel`]: a ring of frames each way, and an arena
//!    through which the bytes of transfers pass.
//! 3. The client sends [`Request`]s, and the daemon sends [`Reply`]s.
//! 4. Over a network, each side has a channel of its own, and a [`Relay`] joins the two through TLS.

#![warn(clippy::print_stdout, clippy::print_stderr, clippy::exit, clippy::unwrap_used)]

mod channel;
mod deadline_socket;
mod frame;
pub mod grant;
pub mod greeting;
mod messages;
mod relay;
pub mod status;
pub mod unix;

pub use channel::{Channel, Frame, Side, Wakeup};
pub use deadline_socket::DeadlineSocket;
pub use frame::{ChannelError, Header, decode, encode, shorten, split};
pub use messages::{
    ARENA_SIZE, Action, Argument, Block, Buffer, CompiledArgument, IndexSpace, KernelHandle,
    MAX_ACTION_SIZE, MAX_BODY, MAX_KERNEL_SIZE, MAX_PART, MAX_PIECE, MAX_ROWS, OUTPUT_BATCH, Reply,
    Request, Serial, WINDOW,
};
pub use relay::Relay;

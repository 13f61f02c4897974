//! The requests and replies of a session, and their limits.
//!
//! The encoding depends on the order of variants and fields. Any change here, or to a type that is used
//! here, needs a new version in `greeting.rs`.

use almacl_device::{Extent, Fault, Notice, Placement, Priority};
use serde::{Deserialize, Serialize};

/// The most requests that may be unanswered.
pub const WINDOW: usize = 256;
/// The size of the shared memory through which reads and writes pass.
pub const ARENA_SIZE: u64 = 8 << 20;
/// The most bytes in an encoded request or reply.
pub const MAX_BODY: usize = 1024;
/// The most bytes in one transfer. A client cuts a larger one into pieces, so that other clients'
/// transfers can go in between.
pub const MAX_PIECE: u64 = 2 << 20;
/// The most rows in one transfer.
pub const MAX_ROWS: u64 = 4096;

/// A request's number. Each request of a session has a higher one than the last.
pub type Serial = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub serial: Serial,
    /// An earlier request. This one takes effect after it, and fails if it does.
    pub after: Option<Serial>,
    pub priority: Priority,
    pub is_timed: bool,
    pub action: Action,
}

/// A buffer, under a handle that the client has chosen. The daemon makes it, filled with zeros, when a
/// session first names it. So a client that begins a new session must write its old bytes back first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    pub handle: u64,
    pub size: u64,
}

/// Where a rectangular block of bytes lies in a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub buffer: Buffer,
    pub placement: Placement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// The block's rows lie end to end in the arena, starting at the offset `at`.
    Write {
        at: u64,
        to: Block,
        extent: Extent,
    },
    /// The block's rows are put in the arena as for a write.
    Read {
        from: Block,
        at: u64,
        extent: Extent,
    },
    Copy {
        from: Block,
        to: Block,
        extent: Extent,
    },
    Fill {
        buffer: Buffer,
        offset: u64,
        size: u64,
        pattern: Vec<u8>,
    },
    /// `kernel` is an index into the kernels of the daemon's welcome, and `first` is the global offset.
    Launch {
        kernel: u32,
        grid: [u32; 2],
        first: u64,
        arguments: Vec<Argument>,
    },
    /// A hint that the kernel will be launched. A session may give it once for each kernel.
    Prefetch {
        kernel: u32,
    },
    Free {
        handle: u64,
    },
    /// Does nothing but get an answer, which shows that the daemon is alive.
    Ping,
    /// The answer to [`Reply::Restarting`]: the client has copied its buffers, and the daemon may stop.
    BuffersSaved,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Argument {
    /// A buffer, or the sub-buffer that starts at `origin`.
    Buffer {
        buffer: Buffer,
        origin: u64,
    },
    Scalar(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// The request has begun to run. It is sent for every launch that does, and for a transfer that
    /// then fails.
    Started(Serial),
    Notice(Serial, Notice),
    /// Each request gets exactly one. For a timed request, a success says how many nanoseconds into the
    /// session it began and ended. A fault that names a memory has the buffer's handle for its id.
    Ended(Serial, Result<Option<[u64; 2]>, Fault>),
    /// The daemon has ended the session for this reason, and the client must not begin another.
    Dismissed(String),
    /// The session has ended for this reason, and the client may begin another.
    Disconnected(String),
    /// The daemon is about to stop. The client lets its requests finish, reads its buffers, and answers
    /// with [`Action::BuffersSaved`].
    Restarting,
}

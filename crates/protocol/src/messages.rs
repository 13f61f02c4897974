//! The requests and replies of a session, and their limits.
//!
//! The encoding depends on the order of variants and fields. Any change here, or to a type that is used
//! here, needs a new version in `greeting.rs`.

use std::ops::Range;

use almacl_device::{Extent, Fault, Notice, Placement, Priority};
use bitstream_db::Digest;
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

/// The most bytes in the program binary of one compiled kernel.
pub const MAX_KERNEL_SIZE: usize = 4 << 20;
/// The most bytes in an encoded action that is sent in parts.
pub const MAX_ACTION_SIZE: usize = MAX_KERNEL_SIZE + (64 << 10);
/// The most bytes in an [`Action::Part`], or in one notice with a kernel's output.
pub const MAX_PART: usize = MAX_BODY - 64;
/// A client sends [`Action::OutputTaken`] after each this many notices with a kernel's output. The daemon
/// is never more than twice as many ahead of that.
pub const OUTPUT_BATCH: usize = 64;

/// A request's number. Each request of a session has a higher one than the last.
pub type Serial = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub serial: Serial,
    /// An earlier request. This one takes effect after it, and fails if it does.
    pub after: Option<Serial>,
    /// Whether it must not even start before that one has succeeded.
    pub is_strict: bool,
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
        grid: [u32; 3],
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
    /// Makes a compiled kernel known. `binary` is an executable program binary with that kernel alone.
    /// With `pins`, it uses no other image from a database, and unless they are empty it needs one.
    DefineKernel {
        kernel: KernelHandle,
        binary: Vec<u8>,
        pins: Option<Vec<Digest>>,
    },
    LaunchCompiled {
        kernel: KernelHandle,
        range: Box<IndexSpace>,
        arguments: Vec<CompiledArgument>,
    },
    /// Frees all the kernels that have been defined for a program.
    FreeProgram {
        program: u64,
    },
    /// Some of the encoding of an action that is too long for a frame.
    Part(Vec<u8>),
    /// Stands for the action whose parts have come since the last of these.
    Assembled,
    /// Lets the daemon send more of the kernels' output. It alone gets no answer, so it needs no room in
    /// the window.
    OutputTaken,
    /// Makes a small buffer with the bytes at this offset of the arena. It takes effect at once, so the
    /// next request can use the buffer. If it fails, so does each that names the buffer before a `Free`.
    Make {
        buffer: Buffer,
        at: u64,
    },
}

/// The numbers that a client has chosen for a compiled kernel and its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelHandle {
    pub program: u64,
    pub kernel: u64,
}

/// The ND-range of a compiled kernel's launch. Unused dimensions have the size 1 and the offset 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexSpace {
    pub dimensions: u32,
    pub offset: [u64; 3],
    pub global: [u64; 3],
    pub local: [u64; 3],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CompiledArgument {
    /// A buffer, or the sub-buffer that has these bytes of it.
    Buffer {
        buffer: Buffer,
        window: Range<u64>,
    },
    NullBuffer,
    /// This many bytes of local memory.
    Local(u32),
    Value(Vec<u8>),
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

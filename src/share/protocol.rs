//! The requests and replies of a session, and the frames that carry them.

use std::ops::Range;

use almacl_device::{Extent, Fault, Notice, Placement, Priority};
use serde::{Deserialize, Serialize};

/// The most requests that may be unanswered.
pub const WINDOW: usize = 256;
/// The memory through which transfers pass.
pub const ARENA_SIZE: u64 = 8 << 20;
pub const MAX_BODY: usize = 1024;
/// The most bytes and rows in one transfer, so that none holds the others up for long.
pub const MAX_PIECE: u64 = 2 << 20;
pub const MAX_ROWS: u64 = 4096;

/// A client numbers its requests upwards.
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

/// A client names its buffers as it likes. Each is made when it is first named, and reads as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    pub handle: u64,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// In these two the block's rows lie end to end in the arena, from `at`.
    Write {
        at: u64,
        to: (Buffer, Placement),
        extent: Extent,
    },
    Read {
        from: (Buffer, Placement),
        at: u64,
        extent: Extent,
    },
    Copy {
        from: (Buffer, Placement),
        to: (Buffer, Placement),
        extent: Extent,
    },
    Fill {
        buffer: Buffer,
        offset: u64,
        size: u64,
        pattern: Vec<u8>,
    },
    /// `kernel` is an index into the list that the daemon has sent, and `first` the global offset.
    Launch {
        kernel: u32,
        grid: [u32; 2],
        first: u64,
        arguments: Vec<Argument>,
    },
    Expect {
        kernel: u32,
    },
    Free {
        handle: u64,
    },
    Ping,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Argument {
    /// A buffer, or a sub-buffer from this origin.
    Buffer(Buffer, u64),
    Scalar(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Started(Serial),
    Notice(Serial, Notice),
    /// Each request gets one. If it was timed: how many nanoseconds into the session it began and ended.
    Ended(Serial, Result<Option<[u64; 2]>, Fault>),
    /// Why the daemon is ending the session.
    Farewell(String),
}

/// What precedes a frame's body. Its cargo is the part of the arena that goes with it over a network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub body_size: usize,
    pub cargo: Range<u64>,
}

impl Header {
    pub const SIZE: usize = 12;

    pub fn encode(&self) -> [u8; Self::SIZE] {
        let words = [self.body_size as u64, self.cargo.start, self.cargo.end - self.cargo.start];
        std::array::from_fn(|byte| (words[byte / 4] >> (8 * (byte % 4))) as u8)
    }

    pub fn decode(bytes: &[u8; Self::SIZE]) -> Result<Self, String> {
        let [body_size, start, size] =
            [0, 1, 2].map(|word| u64::from(u32::from_le_bytes(bytes.as_chunks().0[word])));
        match body_size <= MAX_BODY as u64 && size <= MAX_PIECE && start + size <= ARENA_SIZE {
            true => Ok(Self { body_size: body_size as usize, cargo: start..start + size }),
            false => Err(format!(
                "a frame of {body_size} bytes, with {size} more at {start}, is past the limits"
            )),
        }
    }
}

/// `None` if it is too long.
pub fn encode<'a>(message: &impl Serialize, room: &'a mut [u8; MAX_BODY]) -> Option<&'a [u8]> {
    postcard::to_slice(message, room).ok().map(|body| &*body)
}

pub fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, String> {
    match postcard::take_from_bytes(body) {
        Ok((message, [])) => Ok(message),
        Ok(_) => Err("a message has bytes after its end".to_owned()),
        Err(error) => Err(format!("a message cannot be read: {error}")),
    }
}

/// Shortens a sentence so that any reply has room for it.
pub fn clip(mut sentence: String) -> String {
    sentence.truncate(sentence.floor_char_boundary(MAX_BODY - 64));
    sentence
}

//! How a request or a reply is turned into bytes: a header, and a body in postcard's encoding.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::messages::{ARENA_SIZE, Action, MAX_BODY, MAX_PART, MAX_PIECE};

/// Why a session cannot go on. The messages speak of the other side as "it".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChannelError {
    #[error("it has gone")]
    Closed,
    /// The other side has broken the protocol, or the connection has failed.
    #[error("{0}")]
    Broken(String),
}

impl ChannelError {
    pub fn broken(why: impl ToString) -> Self {
        Self::Broken(why.to_string())
    }
}

/// What precedes a frame's body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub body_size: usize,
    /// The part of the arena that belongs to the frame. Over a network, those bytes follow the body.
    pub payload: Range<u64>,
}

impl Header {
    pub const SIZE: usize = 12;

    pub fn payload_size(&self) -> usize {
        (self.payload.end - self.payload.start) as usize
    }

    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[0..4].copy_from_slice(&(self.body_size as u32).to_le_bytes());
        bytes[4..8].copy_from_slice(&(self.payload.start as u32).to_le_bytes());
        bytes[8..12].copy_from_slice(&(self.payload_size() as u32).to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8; Self::SIZE]) -> Result<Self, ChannelError> {
        let (words, _) = bytes.as_chunks();
        let word = |index: usize| u64::from(u32::from_le_bytes(words[index]));
        let (body_size, start, size) = (word(0), word(1), word(2));
        if body_size > MAX_BODY as u64 || size > MAX_PIECE || start + size > ARENA_SIZE {
            return Err(ChannelError::Broken(format!(
                "a frame of {body_size} bytes, with {size} more at {start}, is past the limits"
            )));
        }
        Ok(Self { body_size: body_size as usize, payload: start..start + size })
    }
}

/// Encodes a message in `room`, and returns the part that it has used.
pub fn encode<'a>(
    message: &impl Serialize,
    room: &'a mut [u8; MAX_BODY],
) -> Result<&'a [u8], ChannelError> {
    match postcard::to_slice(message, room) {
        Ok(body) => Ok(body),
        Err(_) => Err(ChannelError::broken("a message is too long")),
    }
}

/// Returns the parts to send first, and then what to send in the action's place. An action that fits in a
/// frame has no parts.
pub fn split(action: Action) -> (Vec<Action>, Action) {
    match postcard::to_allocvec(&action) {
        Ok(bytes) if bytes.len() > MAX_PART => {
            let parts = bytes.chunks(MAX_PART).map(|part| Action::Part(part.to_vec()));
            (parts.collect(), Action::Assembled)
        }
        _ => (Vec::new(), action),
    }
}

pub fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, ChannelError> {
    match postcard::take_from_bytes(body) {
        Ok((message, [])) => Ok(message),
        Ok(_) => Err(ChannelError::broken("a message has bytes after its end")),
        Err(error) => Err(ChannelError::Broken(format!("a message cannot be read: {error}"))),
    }
}

/// Shortens a sentence so that any reply has room for it.
pub fn shorten(mut sentence: String) -> String {
    sentence.truncate(sentence.floor_char_boundary(MAX_BODY - 64));
    sentence
}

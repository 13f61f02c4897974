use almacl_host::OutOfHostMemory;
use almaif::{AlmaifError, BoardError};
use serde::{Deserialize, Serialize};

use crate::memory_id::MemoryId;

/// Why a device could not do something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    /// One sentence that names the cause.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultKind {
    /// No verified image for the kernel can be had.
    NoBitstream,
    /// No image takes a launch of this size.
    SizeLimit,
    /// No image takes one of the launch's scalars.
    ArgumentLimit,
    DeviceMemory,
    HostMemory,
    /// The board is gone, or no longer holds what was put on it.
    BoardLost,
    /// The command names this memory, whose contents the device has lost. It will take no command on
    /// that memory again. Once the memory has been replaced and filled as it was before the command, the
    /// command may be submitted again.
    MemoryLost(MemoryId),
    /// A load, a launch or a transfer went wrong.
    Failed,
    /// Like `Failed`, but trying again would not help.
    Refused,
    /// Another driver has refused it, with this code of its own.
    Foreign(i32),
    /// The command that this one followed has failed.
    Cancelled,
}

impl From<OutOfHostMemory> for Fault {
    fn from(error: OutOfHostMemory) -> Self {
        Self::new(FaultKind::HostMemory, error)
    }
}

impl Fault {
    /// The memory whose loss is the cause, if that is so.
    pub fn lost_memory(&self) -> Option<MemoryId> {
        match self.kind {
            FaultKind::MemoryLost(memory) => Some(memory),
            _ => None,
        }
    }

    pub fn new(kind: FaultKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn no_thread(error: std::io::Error) -> Self {
        Self::new(FaultKind::HostMemory, format!("cannot start a thread: {error}"))
    }

    pub fn cancelled() -> Self {
        Self::new(FaultKind::Cancelled, "the command before it failed")
    }

    pub fn bug(sentence: String) -> Self {
        Self::new(FaultKind::Failed, sentence)
    }

    /// Puts the action that failed in front of the message.
    pub fn during(self, what: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{what}: {}", self.message))
    }
}

impl From<BoardError> for Fault {
    fn from(error: BoardError) -> Self {
        let kind = match error {
            BoardError::Lost => FaultKind::BoardLost,
            BoardError::Failed(_) => FaultKind::Failed,
            BoardError::Refused(_) => FaultKind::Refused,
        };
        Self::new(kind, error)
    }
}

impl From<AlmaifError> for Fault {
    fn from(error: AlmaifError) -> Self {
        match error {
            AlmaifError::Board(error) => error.into(),
            AlmaifError::Stopped(_) => Self::new(FaultKind::Failed, error),
            _ => Self::new(FaultKind::Refused, error),
        }
    }
}

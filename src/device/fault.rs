use serde::{Deserialize, Serialize};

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
    NoImage,
    /// No image takes a launch of this size.
    SizeLimit,
    /// No image takes one of the launch's scalars.
    ArgumentLimit,
    DeviceMemory,
    HostMemory,
    /// The board is gone, or no longer holds what was put on it.
    BoardLost,
    /// A load, a launch or a transfer went wrong.
    Failed,
    /// The same, for a reason that another try would not mend.
    Refused,
    /// Another driver has refused it, with this code of its own.
    Foreign(i32),
    /// The command that this one followed has failed.
    Cancelled,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn no_thread(error: std::io::Error) -> Self {
        Self::new(FaultKind::HostMemory, format!("cannot start a thread: {error}"))
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(FaultKind::Cancelled, "the command before it failed")
    }

    pub(crate) fn bug(sentence: String) -> Self {
        Self::new(FaultKind::Failed, sentence)
    }

    /// The same fault, with what it got in the way of said first.
    pub fn during(self, what: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{what}: {}", self.message))
    }
}

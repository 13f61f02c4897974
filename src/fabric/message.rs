//! What other threads leave for whichever thread next holds the engine's lock.

use almacl_device::{Command, CommandId, FailureReported, Fault, MemoryId};

use super::exec::background::FinishedTask;
use super::sched::job::Work;

pub enum Message {
    Allocate {
        memory: MemoryId,
        size: u64,
    },
    Free(MemoryId),
    /// A view of this memory has been dropped.
    EndView(MemoryId),
    Submit(Command<Work>),
    Cancel(CommandId, Box<Fault>),
    /// The bitstreams of some kernels have changed.
    CatalogChanged,
    TaskFinished(Box<FinishedTask>),
    /// The sink of this failed command has returned, so no further follower of it can arrive.
    FailureReported(CommandId),
}

impl From<FailureReported> for Message {
    fn from(FailureReported(id): FailureReported) -> Self {
        Self::FailureReported(id)
    }
}

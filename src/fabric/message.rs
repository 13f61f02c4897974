//! What other threads leave for whichever thread next holds the engine's lock.

use std::sync::Arc;

use almacl_device::{Command, CommandId, FailureReported, Fault, HostSpan, MemoryId};

use super::exec::background::FinishedTask;
use super::kernel::board_kernel::{BoardKernel, Candidate};
use super::manager_queue::ViewRequest;
use super::sched::job::Work;

pub enum Message {
    Allocate {
        memory: MemoryId,
        size: u64,
        /// Its first bytes, if they are not zeros. Nothing else uses the span.
        contents: Option<HostSpan>,
    },
    Free(MemoryId),
    View(ViewRequest),
    /// A view of this memory has been dropped.
    EndView(MemoryId),
    Submit(Command<Work>),
    Cancel(CommandId, Box<Fault>),
    /// The bitstreams of some kernels have changed.
    CatalogChanged,
    /// The build of a kernel's bitstream has ended. The kernel learns of that under the lock, so that
    /// its pending launches never see it with neither a bitstream nor a build.
    Synthesized(Arc<BoardKernel>, Box<Result<Vec<Candidate>, Fault>>),
    TaskFinished(Box<FinishedTask>),
    /// The sink of this failed command has returned, so no further follower of it can arrive.
    FailureReported(CommandId),
}

impl From<FailureReported> for Message {
    fn from(FailureReported(id): FailureReported) -> Self {
        Self::FailureReported(id)
    }
}

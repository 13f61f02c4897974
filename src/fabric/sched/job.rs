//! A command that a board has accepted and not yet ended.

use std::sync::Arc;

use almacl_device::{CompletionSink, Fault, MemoryId, Transfer};
use almacl_kernels::Few;

use super::split::SplitState;
use crate::fabric::exec::record::RingId;
use crate::fabric::kernel::plan::LaunchPlan;

pub enum Work {
    Transfer(Arc<Transfer>),
    Launch(Arc<LaunchPlan>),
}

/// Names a run queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QueueId(pub u32);

pub struct Job {
    pub work: Work,
    pub state: JobState,
    /// The run queue of a launch. Transfers have a queue of their own.
    pub queue: Option<QueueId>,
    pub sink: Box<dyn CompletionSink>,
    /// Whether it waits for its leader's end, and never goes behind it in a ring.
    pub is_strict: bool,
    pub is_timed: bool,
    /// Whether the sink has been told that the job has started.
    pub has_started: bool,
    /// How often the job has been suspected of a failure.
    pub failures: u8,
    /// What last interrupted it, or sent it to the CPU.
    pub last_error: Option<Box<Fault>>,
}

/// docs/architecture.md has a diagram of these states.
pub enum JobState {
    /// It waits for its leader, the command that it follows.
    Blocked,
    /// It can start. A launch whose leader is in a ring can start behind it in that ring.
    Queued,
    /// A transfer that is moving its bytes.
    Transferring,
    /// A launch that is in a ring as a whole.
    InRing(RingId),
    /// A launch that runs in slices. It has no leader any more.
    Split(Box<SplitState>),
    /// It has an error, and ends with it once its leader has ended and nothing of it is in flight.
    Failing(Box<SplitState>),
}

/// What a job's state means for the counters of its queue.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct JobActivity {
    /// Some of its work has yet to start.
    pub is_pending: bool,
    /// Some of its work could start now.
    pub is_runnable: bool,
    /// Some of its work is in flight.
    pub is_running: bool,
}

impl Work {
    /// The memories that it names. One may come several times.
    pub fn memories(&self) -> Few<MemoryId> {
        match self {
            Self::Launch(launch) => launch.shape.buffers.iter().map(|it| it.memory).collect(),
            Self::Transfer(transfer) => match **transfer {
                Transfer::Copy { from, to, .. } => Few::from_slice(&[from.0, to.0]),
                Transfer::Write { to: (memory, _), .. }
                | Transfer::Read { from: (memory, _), .. }
                | Transfer::Fill { memory, .. }
                | Transfer::Map { memory, .. }
                | Transfer::Unmap { memory, .. } => Few::from_slice(&[memory]),
            },
        }
    }
}

impl Job {
    pub fn launch(&self) -> &Arc<LaunchPlan> {
        match &self.work {
            Work::Launch(launch) => launch,
            Work::Transfer(_) => unreachable!("only launches are in run queues and rings"),
        }
    }
}

impl JobState {
    pub fn activity(&self) -> JobActivity {
        let idle = JobActivity::default();
        match self {
            Self::Blocked => JobActivity { is_pending: true, ..idle },
            Self::Queued => JobActivity { is_pending: true, is_runnable: true, ..idle },
            Self::Transferring | Self::InRing(_) => JobActivity { is_running: true, ..idle },
            Self::Split(split) => JobActivity {
                is_pending: split.has_remaining(),
                is_runnable: split.can_start_slice(),
                is_running: split.has_slices_in_flight(),
            },
            Self::Failing(split) => {
                JobActivity { is_running: split.has_slices_in_flight(), ..idle }
            }
        }
    }

    pub fn ring(&self) -> Option<RingId> {
        match self {
            Self::InRing(ring) => Some(*ring),
            _ => None,
        }
    }

    pub fn split(&self) -> Option<&SplitState> {
        match self {
            Self::Split(split) | Self::Failing(split) => Some(split),
            _ => None,
        }
    }

    pub fn split_mut(&mut self) -> Option<&mut SplitState> {
        match self {
            Self::Split(split) | Self::Failing(split) => Some(split),
            _ => None,
        }
    }

    /// The state that follows this one when the job gets an error.
    pub fn into_failing(self) -> Self {
        let split = match self {
            Self::Blocked | Self::Queued => Box::new(SplitState::with_in_flight(0)),
            Self::Transferring | Self::InRing(_) => Box::new(SplitState::with_in_flight(1)),
            Self::Split(split) | Self::Failing(split) => split,
        };
        split.stop();
        Self::Failing(split)
    }
}

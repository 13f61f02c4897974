//! What every executor reports when a piece of work has left it.

use std::ops::Range;
use std::time::Instant;

use almacl_device::{CommandId, Fault, Notice};

use super::checkpoint::Checkpoint;
use super::damage::Damage;
use super::record::ExecutionRecord;
use crate::fabric::incidents::Incident;

pub struct Completion {
    pub job: CommandId,
    /// The slice's units. A transfer has none.
    pub units: Range<u32>,
    pub outcome: WorkOutcome,
    /// What a compiled kernel has printed or warned of. A slice that will run again has nothing here.
    pub notices: Vec<Notice>,
}

pub enum WorkOutcome {
    /// A transfer has moved its bytes, during this time.
    Transferred(Range<Instant>),
    /// A slice's results are in its buffers. It has a record if it was timed.
    Computed(Option<Box<ExecutionRecord>>),
    /// A slice has run on the board, but counts only once this checkpoint has been taken.
    NeedsCheckpoint(Box<Checkpoint>),
    /// A slice has run, but counts only if another run agrees.
    NeedsSecondRun,
    /// A slice was cut short. The retry policy decides whether it runs again.
    Interrupted(Box<Interruption>),
    /// The command has failed, and trying again would not help.
    Failed(Fault),
}

pub struct Interruption {
    pub fault: Fault,
    /// Whether the slice may have changed the only copy of its outputs.
    pub may_have_written: bool,
    pub damage: Damage,
    /// Whether the slice may be the cause, unlike one that merely shared the region.
    pub is_suspect: bool,
    /// What to report the interruption as, unless the cause has been reported already.
    pub incident: Option<Incident>,
}

//! Which earlier commands of its queue a new command comes after, and which of their failures stop it.

use std::collections::BTreeSet;
use std::sync::Arc;

use almacl_device::CommandId;
use smallvec::SmallVec;

use super::status::Failure;

/// How a command is ordered against the others of an out-of-order queue.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    /// It comes after every earlier command, as a marker without a wait list does.
    pub follows_all: bool,
    /// Every later command comes after it. In an in-order queue, each command is a barrier.
    pub is_barrier: bool,
}

#[derive(Default)]
pub(super) struct QueueOrder {
    pending: BTreeSet<CommandId>,
    last_barrier: Option<CommandId>,
    /// The newest command that comes after all earlier ones, so that waiting for it is waiting for them.
    covers_earlier: CommandId,
    /// The failures of the queue's commands, and of its barriers, that may not have been reported.
    failures: Vec<Arc<Failure>>,
    barrier_failures: Vec<Arc<Failure>>,
    /// The application has been told that the last barrier fails, and has chosen to go on.
    is_barrier_failure_reported: bool,
}

/// What a new command comes after.
pub(super) struct Position {
    pub after: SmallVec<[CommandId; 1]>,
    /// Whether the command runs even if one of those fails, once the application has been told of that.
    pub ignores_reported_failures: bool,
    /// An earlier failure that has not been reported. Without this, whether a read returned old bytes or
    /// an error would depend on how quickly the kernel before it had failed.
    pub inherits: Option<Arc<Failure>>,
}

impl QueueOrder {
    pub(super) fn append(&mut self, id: CommandId, scope: Scope) -> Position {
        self.is_barrier_failure_reported |=
            self.barrier_failures.last().is_some_and(|failure| failure.is_reported());
        let mut position = Position {
            after: self.last_barrier.into_iter().filter(|id| self.pending.contains(id)).collect(),
            ignores_reported_failures: self.is_barrier_failure_reported,
            inherits: last_unreported(&mut self.barrier_failures),
        };
        if scope.follows_all {
            position.after = self.pending.range(self.covers_earlier..).copied().collect();
            position.inherits = last_unreported(&mut self.failures).or(position.inherits);
            self.covers_earlier = id;
        }
        if scope.is_barrier {
            self.last_barrier = Some(id);
            self.is_barrier_failure_reported = false;
        }
        self.pending.insert(id);
        position
    }

    /// Notes that a command of this queue fails, or is sure to.
    pub(super) fn add_failure(&mut self, failure: &Arc<Failure>, is_barrier: bool) {
        last_unreported(&mut self.failures);
        self.failures.push(failure.clone());
        if is_barrier {
            self.barrier_failures.push(failure.clone());
        }
    }

    /// Whether a barrier has failed, or is sure to, that a new command would have to reckon with.
    pub(super) fn has_barrier_failure(&self) -> bool {
        self.is_barrier_failure_reported || !self.barrier_failures.is_empty()
    }

    /// Marks every failure as reported, and returns the first that had not been.
    pub(super) fn report_failures(&mut self) -> Option<Arc<Failure>> {
        let first = self.failures.iter().find(|failure| !failure.is_reported()).cloned();
        for failure in self.failures.drain(..) {
            failure.mark_reported();
        }
        first
    }

    pub(super) fn remove(&mut self, id: CommandId) {
        // Commands mostly end in order, and taking the first needs no search.
        if self.pending.first() == Some(&id) {
            self.pending.pop_first();
        } else {
            self.pending.remove(&id);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// The newest pending command, or the newest that is older than `before`.
    pub(super) fn newest(&self, before: Option<CommandId>) -> Option<CommandId> {
        match before {
            Some(id) => self.pending.range(..id).next_back().copied(),
            None => self.pending.last().copied(),
        }
    }
}

/// Forgets the latest failures as far as they have been reported, and returns the latest that is left.
fn last_unreported(failures: &mut Vec<Arc<Failure>>) -> Option<Arc<Failure>> {
    while failures.pop_if(|failure| failure.is_reported()).is_some() {}
    failures.last().cloned()
}

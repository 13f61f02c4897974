//! The commands that wait for the moves of a storage, which has one round of moves under way at a time.

use std::collections::VecDeque;

use almacl_device::{CommandId, Fault};
use rustc_hash::FxHashMap;

use crate::runtime::memory::Storage;

/// Names a storage by its address. A waiting command keeps its storage alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StorageKey(usize);

impl StorageKey {
    pub(super) fn of(storage: &Storage) -> Self {
        Self(std::ptr::from_ref(storage).addr())
    }
}

#[derive(Default)]
pub(super) struct MoveWaiters(FxHashMap<StorageKey, Waiters>);

#[derive(Default)]
struct Waiters {
    /// The round of moves that is under way, if there is one.
    round: Option<Round>,
    /// The commands that did not begin that round, oldest first.
    others: VecDeque<CommandId>,
}

/// The moves that one command has begun.
pub(super) struct Round {
    pub command: CommandId,
    /// The first fault of any of them.
    pub fault: Option<Fault>,
}

impl MoveWaiters {
    /// Adds a command that waits for a storage. The first after a round has ended is the one that has
    /// begun the next.
    pub(super) fn add(&mut self, storage: StorageKey, command: CommandId) {
        let waiters = self.0.entry(storage).or_default();
        if waiters.round.is_none() {
            waiters.round = Some(Round { command, fault: None });
        } else {
            waiters.others.push_back(command);
        }
    }

    pub(super) fn add_fault(&mut self, storage: StorageKey, fault: Fault) {
        if let Some(round) = self.0.get_mut(&storage).and_then(|waiters| waiters.round.as_mut()) {
            round.fault.get_or_insert(fault);
        }
    }

    pub(super) fn end_round(&mut self, storage: StorageKey) -> Option<Round> {
        self.0.get_mut(&storage)?.round.take()
    }

    /// The next command that should try again. There is none once another round has begun: each would
    /// only find the storage moving, and trying them all after every round would take quadratic time.
    pub(super) fn take_next(&mut self, storage: StorageKey) -> Option<CommandId> {
        let waiters = self.0.get_mut(&storage).filter(|waiters| waiters.round.is_none())?;
        let next = waiters.others.pop_front();
        if next.is_none() {
            self.0.remove(&storage);
        }
        next
    }
}

//! Brings bytes to where commands need them. A storage has one round of moves under way at a time, and
//! the commands that need it wait for that round's end.

use std::collections::VecDeque;
use std::sync::Arc;

use almacl_device::{
    Command, CommandId, CompletionSink, Fault, Notice, Outcome, Priority, Transfer,
};
use rustc_hash::FxHashMap;

use super::task::{StorageOwner, Task, Use};
use crate::runtime::memory::{Move, Residency, Storage};

/// Hears from the devices about moves.
pub(super) trait MoveListener: Send + Sync + 'static {
    fn report_incident(&self, sentence: String);

    /// It must pass this on to [`Moves::end`].
    fn move_ended(self: &Arc<Self>, buffer: Arc<dyn StorageOwner>, step: &Move, outcome: Outcome);
}

/// Names a storage by its address. A waiting command keeps its storage alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StorageKey(usize);

impl StorageKey {
    pub(super) fn of(storage: &Storage) -> Self {
        Self(std::ptr::from_ref(storage).addr())
    }
}

#[derive(Default)]
pub(super) struct Moves(FxHashMap<StorageKey, Waiters>);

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

impl Moves {
    /// Starts to bring a task's bytes to where it needs them. Returns whether its command must wait for
    /// moves, which the devices have yet to be told to look at.
    pub(super) fn gather(
        &mut self,
        command: CommandId,
        task: &Task,
        listener: &Arc<impl MoveListener>,
    ) -> Result<bool, Fault> {
        for usage in task.uses.iter().filter(|usage| !usage.is_ready()) {
            let storage = usage.buffer.storage();
            let is_moving = storage.update_residency(|residency| {
                if residency.is_moving() {
                    return Ok(true);
                }
                // One round serves all uses of the storage, since a launch may have thousands in one heap.
                let outcome = (task.uses.iter())
                    .filter(|other| std::ptr::eq(other.buffer.storage(), storage))
                    .try_for_each(|other| begin_moves(other, residency, listener));
                // After the moves that did begin, the next round meets the error again.
                if residency.is_moving() { Ok(true) } else { outcome.map(|()| false) }
            })?;
            if is_moving {
                self.add_waiter(StorageKey::of(storage), command);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Records the end of a move. Returns its round, if it was that round's last.
    pub(super) fn end(
        &mut self,
        storage: &Storage,
        step: &Move,
        outcome: Outcome,
    ) -> Option<Round> {
        let is_last = storage.update_residency(|residency| {
            residency.end_move(step, outcome.is_ok());
            !residency.is_moving()
        });
        let round = &mut self.0.get_mut(&StorageKey::of(storage))?.round;
        if let Err(fault) = outcome {
            if let Some(memory) = fault.lost_memory() {
                storage.replace_copy(step.device, memory, &fault.message);
            }
            round.as_mut()?.fault.get_or_insert(fault);
        }
        round.take_if(|_| is_last)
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

    /// The first waiter after a round has ended is the one that has begun the next.
    fn add_waiter(&mut self, storage: StorageKey, command: CommandId) {
        let waiters = self.0.entry(storage).or_default();
        if waiters.round.is_none() {
            waiters.round = Some(Round { command, fault: None });
        } else {
            waiters.others.push_back(command);
        }
    }
}

/// Begins the moves that one use needs, unless some of its bytes are moving for another.
fn begin_moves(
    usage: &Use,
    residency: &mut Residency,
    listener: &Arc<impl MoveListener>,
) -> Result<(), Fault> {
    let Some(region) = usage.needed().filter(|it| !residency.is_moving_any_of(it)) else {
        return Ok(());
    };
    let storage = usage.buffer.storage();
    for step in residency.moves_towards(usage.holder, region)? {
        let transfer = transfer_for(storage, &step)?;
        residency.begin_move(&step);
        storage.device_of(step.device).transfer(Command {
            id: CommandId::issue(),
            after: None,
            work: Arc::new(transfer),
            is_strict: false,
            is_timed: false,
            priority: Priority::default(),
            share: None,
            sink: Box::new(MoveSink {
                listener: listener.clone(),
                buffer: usage.buffer.clone(),
                step,
            }),
        });
    }
    Ok(())
}

fn transfer_for(storage: &Storage, step: &Move) -> Result<Transfer, Fault> {
    let (placement, extent) = (step.region.placement, step.region.extent);
    let host = (storage.on_host()?, placement);
    let device = (storage.on_device(step.device), placement);
    Ok(if step.is_upload {
        Transfer::Write { from: host, to: device, extent }
    } else {
        Transfer::Read { from: device, to: host, extent }
    })
}

struct MoveSink<L> {
    listener: Arc<L>,
    buffer: Arc<dyn StorageOwner>,
    step: Move,
}

impl<L: MoveListener> CompletionSink for MoveSink<L> {
    fn notice(&self, notice: Notice) {
        if let Notice::Incident(sentence) = notice {
            self.listener.report_incident(sentence);
        }
    }

    fn ended(self: Box<Self>, outcome: Outcome) {
        self.listener.move_ended(self.buffer, &self.step, outcome);
    }
}

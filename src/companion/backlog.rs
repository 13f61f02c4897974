//! The pending commands of one of the other driver's queues, and what shows that they have ended.
//!
//! An event can cost a third as much as a launch, so a launch gets none unless the application has asked
//! for one. The queue is in order, so a later command's event, a marker or `clFinish` shows its end.

use std::collections::VecDeque;
use std::sync::Arc;

use almacl_device::{CommandId, Fault};
use opencl_sys as cl;

use super::driver::{OwnEvent, OwnQueue, status};

/// Counts the commands that a queue has been given.
pub(super) type Position = u64;

/// A success has the command's own event, if it had one.
pub(super) type Ending = Result<Option<Arc<OwnEvent>>, Fault>;

#[derive(Default)]
pub(super) struct Backlog {
    /// Oldest first.
    commands: VecDeque<CommandId>,
    /// The position of the oldest.
    first: Position,
    /// Each signal shows the end of the command at its position, and of those since the previous signal.
    signals: VecDeque<(Position, Signal)>,
    /// The commands before this position have ended. One that has a signal of its own may have failed.
    finished: Position,
    needs_flush: bool,
}

/// A completion signal: what tells the backlog that a command has ended, and how.
#[derive(Clone)]
pub(super) enum Signal {
    Event(Arc<OwnEvent>),
    /// The other driver has refused the command or the marker.
    Refusal(Fault),
}

/// How to wait for one command.
pub(super) enum Wait {
    Event(Arc<OwnEvent>),
    /// The command is the newest and has no event, so `clFinish` costs least. The caller then calls
    /// `note_finished`.
    Finish,
    Nothing,
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.commands.len()
    }

    pub(super) fn oldest(&self) -> Option<CommandId> {
        self.commands.front().copied()
    }

    /// Adds a command that the queue has been given, or has refused. Returns its position.
    pub(super) fn push(&mut self, id: CommandId, signal: Option<Signal>) -> Position {
        let position = self.end();
        self.commands.push_back(id);
        self.signals.extend(signal.map(|signal| (position, signal)));
        self.needs_flush = true;
        position
    }

    /// Enqueues a marker if nothing would show the end of the newest command.
    pub(super) fn mark_end(&mut self, queue: &OwnQueue) {
        if self.is_end_unmarked() {
            let signal = match queue.marker() {
                Ok(event) => Signal::Event(Arc::new(event)),
                Err(error) => Signal::Refusal(error.into()),
            };
            self.signals.push_back((self.end() - 1, signal));
            self.needs_flush = true;
        }
    }

    pub(super) fn flush(&mut self, queue: &OwnQueue) {
        if std::mem::take(&mut self.needs_flush) {
            queue.flush();
        }
    }

    pub(super) fn wait_for(&self, position: Position) -> Wait {
        match self.signals.get(self.signals.partition_point(|&(at, _)| at < position)) {
            Some((_, Signal::Event(event))) => Wait::Event(event.clone()),
            None if position + 1 == self.end() => Wait::Finish,
            _ => Wait::Nothing,
        }
    }

    /// Whether the oldest command has reached the other driver.
    pub(super) fn is_oldest_enqueued(&self) -> bool {
        !matches!(self.signals.front(), Some((at, Signal::Refusal(_))) if *at == self.first)
    }

    pub(super) fn wait_for_oldest(&self) -> Wait {
        self.wait_for(self.first)
    }

    pub(super) fn note_finished(&mut self, position: Position) {
        self.finished = self.finished.max(position + 1);
    }

    /// Takes out the oldest command if it has ended.
    pub(super) fn pop_ended(&mut self) -> Option<(CommandId, Ending)> {
        let id = self.oldest()?;
        let has_own_signal = self.signals.front().is_some_and(|&(at, _)| at == self.first);
        let mut outcome = Ok(None);
        if has_own_signal || self.first >= self.finished {
            let (at, signal) = self.signals.front()?;
            outcome = signal.outcome()?.map(|event| has_own_signal.then_some(event));
            if outcome.is_ok() {
                self.finished = self.finished.max(at + 1);
            }
        }
        if has_own_signal {
            self.signals.pop_front();
        }
        self.commands.pop_front();
        self.first += 1;
        Some((id, outcome))
    }

    fn end(&self) -> Position {
        self.first + self.commands.len() as u64
    }

    fn is_end_unmarked(&self) -> bool {
        let marked = self.signals.back().map_or(self.first, |&(at, _)| at + 1);
        marked.max(self.finished) < self.end()
    }
}

impl Signal {
    /// `None` while the other driver is still at work.
    fn outcome(&self) -> Option<Result<Arc<OwnEvent>, Fault>> {
        let event = match self {
            Self::Event(event) => event,
            Self::Refusal(fault) => return Some(Err(fault.clone())),
        };
        match event.status() {
            Ok(state) if state > cl::CL_COMPLETE => None,
            Ok(state) => {
                Some(status("command", state).map(|()| event.clone()).map_err(Fault::from))
            }
            Err(error) => Some(Err(error.into())),
        }
    }
}

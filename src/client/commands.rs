//! The client's commands, from when they are submitted until the daemon has answered all their requests.
//!
//! A command is sent as soon as its leader has been sent, and the daemon keeps the two in order. So a
//! chain of commands costs one round trip, however long it is.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};
use std::time::Instant;

use almacl_device::{
    CommandId, CompletionSink, Fault, MemoryId, Outcome, Pending, PendingCommands, Priority, RanOn,
};
use almacl_protocol::{ARENA_SIZE, Serial};
use smallvec::{SmallVec, smallvec};

use super::work::Work;

#[derive(Default)]
pub(super) struct CommandTable {
    pending: PendingCommands<Entry>,
    /// The commands that may be sent, by `Queue`.
    ready: [VecDeque<CommandId>; Queue::ALL.len()],
    /// The sum of every entry's `early_bytes`.
    early_bytes: u64,
    /// The reads that have been sent, and the host addresses that they have yet to fill.
    reads: VecDeque<(CommandId, Range<usize>)>,
}

/// Commands that are held up for one reason must not hold up the others, so they wait apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Queue {
    /// Saves and restores of buffers, which go on while all other commands wait.
    Internal,
    /// Launches, copies and fills.
    WithoutPayload,
    /// Reads and writes, which need room in the arena.
    WithPayload,
}

impl Queue {
    pub(super) const ALL: [Self; 3] = [Self::Internal, Self::WithoutPayload, Self::WithPayload];
}

/// Who is waiting for a command.
pub(super) enum Origin {
    Runtime(Box<dyn CompletionSink>),
    Save(MemoryId),
    Restore(MemoryId),
}

pub(super) struct Entry {
    pub work: Work,
    pub origin: Origin,
    pub priority: Priority,
    pub is_timed: bool,
    pub is_strict: bool,
    pub progress: Progress,
    stage: Stage,
    /// The size of a read or a write that was let go behind a command that may take long. It holds its
    /// room in the arena while it waits, so all such commands together get only half of the arena.
    early_bytes: u64,
}

/// What has become of a command's requests. A launch is one request, and a transfer has one for each piece.
#[derive(Default)]
pub(super) struct Progress {
    /// The request that the command's next one follows.
    pub last_request: Option<Serial>,
    pub sent_bytes: u64,
    pub unanswered: usize,
    /// The first fault of any of its requests.
    pub fault: Option<Fault>,
    /// Whether any of its requests has succeeded, or was cut off by the end of a session.
    pub may_have_written: bool,
    /// For a timed command: when it was first sent, or when its leader ended if that was later.
    pub earliest_start: Option<Instant>,
    pub ran: Option<Range<Instant>>,
    pub ran_on: RanOn,
}

pub(super) struct EndedCommand {
    pub id: CommandId,
    pub entry: Entry,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It waits for its leader to be sent, or to end.
    Held,
    /// It is in a queue. Some of its requests may have been sent.
    Ready,
    /// All its requests have been sent.
    Sent,
}

impl Entry {
    pub(super) fn new(work: Work, origin: Origin, priority: Priority, is_timed: bool) -> Self {
        let progress = Progress::default();
        let (stage, is_strict) = (Stage::Held, false);
        Self { work, origin, priority, is_timed, is_strict, progress, stage, early_bytes: 0 }
    }

    fn queue(&self) -> Queue {
        match self.origin {
            Origin::Save(_) | Origin::Restore(_) => Queue::Internal,
            Origin::Runtime(_) if self.work.arena_bytes().is_some() => Queue::WithPayload,
            Origin::Runtime(_) => Queue::WithoutPayload,
        }
    }
}

fn has_failed(command: &Pending<Entry>) -> bool {
    command.fault().is_some() || command.value.progress.fault.is_some()
}

impl CommandTable {
    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// The ids of all the commands, oldest first.
    pub(super) fn ids(&self) -> Vec<CommandId> {
        self.pending.ids()
    }

    /// Adds a command. If its leader has already failed, `end_if_finished` will end it.
    pub(super) fn add(&mut self, id: CommandId, after: Option<CommandId>, entry: Entry) {
        self.pending.insert(id, after, entry);
        self.release(id);
    }

    pub(super) fn get_mut(&mut self, id: CommandId) -> Option<&mut Entry> {
        Some(&mut self.pending.get_mut(id)?.value)
    }

    pub(super) fn forget_failure(&mut self, id: CommandId) {
        self.pending.forget_failure(id);
    }

    /// The next command of a queue. Commands that have failed while they waited are passed over.
    pub(super) fn front(&mut self, queue: Queue) -> Option<CommandId> {
        let ready = &mut self.ready[queue as usize];
        loop {
            let id = *ready.front()?;
            if self.pending.get(id).is_some_and(|command| !has_failed(command)) {
                return Some(id);
            }
            ready.pop_front();
        }
    }

    /// Records that the last request of a queue's next command has been sent, which releases its followers.
    pub(super) fn mark_front_sent(&mut self, queue: Queue) {
        let Some(id) = self.ready[queue as usize].pop_front() else { return };
        let command = &mut self.pending[id];
        command.value.stage = Stage::Sent;
        if let Some(target) = command.value.work.host_target() {
            self.reads.push_back((id, target));
        }
        for follower in SmallVec::<[CommandId; 2]>::from_slice(command.followers()) {
            self.release(follower);
        }
    }

    /// Ends a command if nothing more is to come of it, and then each follower of which the same is true.
    /// Returns them in the order in which they have ended.
    pub(super) fn end_if_finished(&mut self, id: CommandId) -> SmallVec<[EndedCommand; 1]> {
        let mut all_ended = SmallVec::new();
        let mut candidates: SmallVec<[CommandId; 2]> = smallvec![id];
        while let Some(id) = candidates.pop() {
            let Some(command) = self.pending.get_mut(id) else { continue };
            let is_finished = command.value.progress.unanswered == 0
                && command.leader().is_none()
                && (command.value.stage == Stage::Sent || has_failed(command));
            if !is_finished {
                continue;
            }
            let ran = command.value.progress.ran.clone();
            let outcome = match command.value.progress.fault.take() {
                Some(fault) => Err(fault),
                None => Ok(ran.clone()),
            };
            let Some(ended) = self.pending.remove(id, outcome) else { continue };
            self.early_bytes -= ended.value.early_bytes;
            if ended.value.work.host_target().is_some()
                && let Some(index) = self.reads.iter().position(|(read, _)| *read == id)
            {
                self.reads.remove(index);
            }
            for follower in ended.followers {
                if let Some(ran) = &ran
                    && let Some(entry) = self.get_mut(follower)
                    && let Some(earliest) = &mut entry.progress.earliest_start
                {
                    *earliest = ran.end.max(*earliest);
                }
                self.release(follower);
                candidates.push(follower);
            }
            all_ended.push(EndedCommand { id, entry: ended.value, outcome: ended.outcome });
        }
        all_ended
    }

    /// Removes every command, oldest first.
    pub(super) fn drain(&mut self) -> Vec<(CommandId, Entry)> {
        self.ready = Default::default();
        self.reads.clear();
        self.early_bytes = 0;
        self.pending.drain()
    }

    /// Puts a held command in its queue, if it may now be sent.
    fn release(&mut self, id: CommandId) {
        let Some(command) = self.pending.get(id) else { return };
        if command.value.stage != Stage::Held || has_failed(command) {
            return;
        }
        let mut early_bytes = 0;
        let mut last_request = None;
        if let Some(leader) = command.leader().and_then(|leader| self.pending.get(leader)) {
            // A read or a write that waits for nothing is soon over. Anything else may take long.
            if leader.leader().is_some() || leader.value.work.arena_bytes().is_none() {
                early_bytes = command.value.work.arena_bytes().unwrap_or(0);
            }
            if leader.value.stage != Stage::Sent
                || self.early_bytes + early_bytes > ARENA_SIZE / 2
                || self.awaits_a_read(&command.value.work)
            {
                return;
            }
            last_request = leader.value.progress.last_request;
        }
        self.early_bytes += early_bytes;
        let entry = &mut self.pending[id].value;
        entry.stage = Stage::Ready;
        entry.early_bytes = early_bytes;
        entry.progress.last_request = last_request;
        let ready = &mut self.ready[entry.queue() as usize];
        if entry.priority == Priority::High {
            ready.push_front(id);
        } else {
            ready.push_back(id);
        }
    }

    /// Whether the work is a write from host memory that a read has yet to fill. A write's bytes are
    /// copied when it is sent, so such a write must wait until its leader has ended.
    fn awaits_a_read(&self, work: &Work) -> bool {
        let Some(source) = work.host_source() else { return false };
        self.reads.iter().any(|(_, target)| target.start < source.end && source.start < target.end)
    }
}

impl Index<CommandId> for CommandTable {
    type Output = Entry;

    fn index(&self, id: CommandId) -> &Entry {
        &self.pending[id].value
    }
}

impl IndexMut<CommandId> for CommandTable {
    fn index_mut(&mut self, id: CommandId) -> &mut Entry {
        &mut self.pending[id].value
    }
}

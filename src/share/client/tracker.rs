//! A client's commands, from when they are submitted until the daemon has answered all of their requests.
//!
//! A command is sent once the one that it follows has been, so that none costs a round trip of its own.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{
    CommandId, CommandIdMap, Fault, FreeSpace, MemoryId, Notice, Priority, RanOn, RecentFailures,
    Transfer,
};
use almacl_host::guest;
use almacl_kernels::Kernel;
use rustc_hash::FxHashMap;
use serde_json::json;
use smallvec::SmallVec;

use super::actions::Names;
use super::clock::Clock;
use super::pieces::Piece;
use crate::share::channel::Channel;
use crate::share::client::work::{Command, Work};
use crate::share::protocol::{ARENA_SIZE, Action, MAX_PIECE, Reply, Request, Serial, WINDOW};
use crate::trace::{self, Activity};

/// Of the window, for urgent commands and for a ping.
const RESERVE: usize = 32;

pub(super) enum Message {
    Allocate(MemoryId, u64),
    Free(MemoryId),
    Expect(Arc<Kernel>),
    Submit(Command),
}

pub(super) struct RequestTracker {
    board: usize,
    piece_size: u64,
    names: Names,
    clock: Clock,
    entries: CommandIdMap<Entry>,
    /// Those that may be sent: the ones that need no room in the arena, and the ones that do.
    ready: [VecDeque<CommandId>; 2],
    chores: VecDeque<Action>,
    unanswered: FxHashMap<Serial, Sent>,
    next_serial: Serial,
    room: FreeSpace,
    /// The bytes of the transfers that were let go behind a command that may take long. They hold their
    /// room meanwhile, so they get only half of it.
    early_bytes: u64,
    failed: RecentFailures,
    /// Why the session is over.
    pub loss: Option<Fault>,
}

struct Entry {
    command: Command,
    stage: Stage,
    /// The command that it follows, until that has ended.
    leader: Option<CommandId>,
    followers: SmallVec<[CommandId; 1]>,
    /// The request that its next one follows.
    last: Option<Serial>,
    sent_bytes: u64,
    early_bytes: u64,
    unanswered: usize,
    /// If it is timed: when it was first sent, or else when its leader ended, if that was later.
    earliest: Option<Instant>,
    ran: Option<Range<Instant>>,
    ran_on: RanOn,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Held,
    Ready,
    Sent,
}

/// A request that has not been answered. A chore has no command.
#[derive(Default)]
struct Sent {
    command: Option<CommandId>,
    cargo: Option<(Piece, Range<u64>)>,
}

/// The size of a command's data, if that passes through the arena.
fn carried_bytes(work: &Work) -> Option<u64> {
    match work {
        Work::Transfer(transfer) => match **transfer {
            Transfer::Write { extent, .. } | Transfer::Read { extent, .. } => {
                Some(extent.iter().product())
            }
            _ => None,
        },
        _ => None,
    }
}

impl RequestTracker {
    pub(super) fn new(board: usize, kernels: Vec<Option<Arc<Kernel>>>, piece_size: u64) -> Self {
        let (entries, ready, chores, unanswered, next_serial, early_bytes, failed, loss) =
            Default::default();
        let (names, room) = (Names::new(kernels), FreeSpace::new(0..ARENA_SIZE));
        Self {
            board,
            piece_size: piece_size.clamp(1, MAX_PIECE),
            names,
            clock: Clock::new(),
            entries,
            ready,
            chores,
            unanswered,
            next_serial,
            room,
            early_bytes,
            failed,
            loss,
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.unanswered.is_empty()
    }

    pub(super) fn ping(&mut self) {
        self.chores.push_front(Action::Ping);
    }

    pub(super) fn read(&mut self, messages: Vec<Message>) {
        self.failed.age();
        for message in messages {
            match message {
                Message::Allocate(id, size) => self.names.add(id, size),
                Message::Free(id) => self.chores.extend(self.names.remove(id)),
                Message::Expect(kernel) => self.chores.extend(self.names.expect(&kernel)),
                Message::Submit(command) => self.add(command),
            }
        }
    }

    /// Sends as much as the window and the arena allow.
    pub(super) fn send(&mut self, channel: &Channel) -> Result<(), String> {
        while self.unanswered.len() < WINDOW
            && self.loss.is_none()
            && let Some(action) = self.chores.pop_front()
        {
            let request = Request {
                serial: self.next_serial,
                after: None,
                priority: Priority::default(),
                is_timed: false,
                action,
            };
            self.post(channel, &request, Sent::default(), 0..0)?;
        }
        loop {
            let mut has_sent = false;
            for kind in 0..self.ready.len() {
                has_sent |= self.send_next(channel, kind)?;
            }
            if !has_sent {
                return Ok(());
            }
        }
    }

    pub(super) fn hear(&mut self, channel: &Channel, reply: Reply) -> Result<(), String> {
        let serial = match reply {
            Reply::Started(serial) | Reply::Notice(serial, _) | Reply::Ended(serial, _) => serial,
            Reply::Farewell(why) => return Err(why),
        };
        let command = self
            .unanswered
            .get(&serial)
            .ok_or("it has answered a request that was not made")?
            .command;
        let entry = command.and_then(|ticket| self.entries.get_mut(&ticket));
        match (reply, entry) {
            (Reply::Started(_), Some(entry)) => entry.command.sink.started(),
            (Reply::Notice(_, notice), Some(entry)) => {
                match &notice {
                    Notice::RanOn(place) => entry.ran_on = *place,
                    Notice::Incident(sentence) => log::warn!("board {}: {sentence}", self.board),
                }
                entry.command.sink.notice(notice);
            }
            (Reply::Ended(_, outcome), entry) => {
                let cargo = self.unanswered.remove(&serial).and_then(|sent| sent.cargo);
                let Some(entry) = entry else { return Ok(()) };
                entry.unanswered -= 1;
                if let (Some((piece, room)), Work::Transfer(transfer), Ok(_)) =
                    (&cargo, &entry.command.work, &outcome)
                    && let Transfer::Read { to, .. } = &**transfer
                {
                    guest::touch_application(|| {
                        piece.unpack(
                            channel.arena().bytes(room.start..room.start + piece.size()),
                            to,
                        )
                    });
                }
                cargo.into_iter().for_each(|(_, room)| self.room.give_back(room));
                match outcome {
                    Ok(times) => entry.note_times(times, &mut self.clock),
                    Err(fault) => drop(entry.fault.get_or_insert(fault)),
                }
                command.into_iter().for_each(|ticket| self.settle(ticket));
            }
            _ => {}
        }
        Ok(())
    }

    /// Fails every command, now and from now on.
    pub(super) fn abandon(&mut self, fault: Fault) {
        let (fault, mut commands) = (
            self.loss.get_or_insert(fault),
            Vec::from_iter(self.entries.drain().map(|(_, entry)| entry.command)),
        );
        commands.sort_by_key(|command| command.id);
        commands.into_iter().for_each(|command| command.sink.ended(Err(fault.clone())));
        (self.ready, self.chores, self.unanswered) = Default::default();
    }

    fn add(&mut self, command: Command) {
        let ticket = command.id;
        let has_failed = self.failed.doom(command.after);
        let leader = command.after.filter(|after| {
            self.entries.get_mut(after).map(|leader| leader.followers.push(ticket)).is_some()
        });
        let (followers, last, sent_bytes, early_bytes, unanswered, earliest, ran, ran_on) =
            Default::default();
        let fault = self.loss.clone().or_else(|| has_failed.then(Fault::cancelled));
        let entry = Entry {
            command,
            stage: Stage::Held,
            leader,
            followers,
            last,
            sent_bytes,
            early_bytes,
            unanswered,
            earliest,
            ran,
            ran_on,
            fault,
        };
        self.entries.insert(ticket, entry.into());
        self.release(ticket);
        self.settle(ticket);
    }

    /// Lets a command be sent, if it now may be.
    fn release(&mut self, ticket: CommandId) {
        let Some(entry) = self
            .entries
            .get(&ticket)
            .filter(|entry| entry.stage == Stage::Held && entry.fault.is_none())
        else {
            return;
        };
        let (leader, bytes) = (
            entry.leader.and_then(|leader| self.entries.get(&leader)),
            carried_bytes(&entry.command.work),
        );
        let early_bytes =
            bytes.filter(|_| leader.is_some_and(|it| it.may_take_long())).unwrap_or(0);
        if leader.is_some_and(|leader| {
            leader.stage != Stage::Sent
                || self.early_bytes + early_bytes > ARENA_SIZE / 2
                || self.awaits_a_read(entry)
        }) {
            return;
        }
        let last = leader.and_then(|leader| leader.last);
        let Some(entry) = self.entries.get_mut(&ticket) else { return };
        (entry.stage, entry.last, entry.early_bytes) = (Stage::Ready, last, early_bytes);
        self.early_bytes += early_bytes;
        let ready = &mut self.ready[usize::from(bytes.is_some())];
        if entry.command.priority == Priority::High {
            ready.push_front(ticket)
        } else {
            ready.push_back(ticket)
        }
    }

    /// Whether it writes from host memory that a read under way has yet to fill.
    fn awaits_a_read(&self, entry: &Entry) -> bool {
        let addresses = |work: &Work, of_reads: bool| match work {
            Work::Transfer(transfer) => match (&**transfer, of_reads) {
                (Transfer::Write { from: (span, _), .. }, false)
                | (Transfer::Read { to: (span, _), .. }, true) => {
                    Some(span.address(0)..span.address(span.size()))
                }
                _ => None,
            },
            _ => None,
        };
        let Some(own) = addresses(&entry.command.work, false) else { return false };
        let mut reads = self
            .unanswered
            .values()
            .filter_map(|sent| addresses(&self.entries.get(&sent.command?)?.command.work, true));
        reads.any(|read| read.start < own.end && own.start < read.end)
    }

    /// Sends one request of the first command in a queue. Returns whether that has moved on.
    fn send_next(&mut self, channel: &Channel, kind: usize) -> Result<bool, String> {
        let Some(&ticket) = self.ready[kind].front() else { return Ok(false) };
        let Some(entry) = self.entries.get_mut(&ticket).filter(|entry| entry.fault.is_none())
        else {
            return Ok(self.ready[kind].pop_front().is_some());
        };
        let Command { work, priority, is_timed, .. } = &entry.command;
        if self.unanswered.len() >= WINDOW - if *priority == Priority::High { 1 } else { RESERVE } {
            return Ok(false);
        }
        let (mut cargo, mut outgoing, mut is_last) = (None, 0..0, true);
        let action = match work {
            Work::Launch(launch) => self.names.launch(launch)?,
            Work::Transfer(transfer) => {
                let piece = Piece::after(entry.sent_bytes, transfer.extent(), self.piece_size);
                if carried_bytes(work).is_some() {
                    let Some(room) = self.room.take(piece.size()) else { return Ok(false) };
                    cargo = Some((piece, room));
                }
                let at = cargo.as_ref().map_or(0, |(_, room)| room.start);
                if let Transfer::Write { from, .. } = &**transfer {
                    outgoing = at..at + piece.size();
                    guest::touch_application(|| {
                        piece.pack(from, channel.arena().bytes_mut(outgoing.clone()))
                    });
                }
                entry.sent_bytes += piece.size();
                is_last = entry.sent_bytes == transfer.describe().1;
                self.names.transfer(transfer, piece, at)?
            }
        };
        let (after, is_timed) = (entry.last.replace(self.next_serial), *is_timed || trace::is_on());
        let request =
            Request { serial: self.next_serial, after, priority: *priority, is_timed, action };
        entry.unanswered += 1;
        if is_timed {
            entry.earliest.get_or_insert_with(Instant::now);
        }
        let mut followers = SmallVec::new();
        if is_last {
            (entry.stage, followers) = (Stage::Sent, entry.followers.clone());
            self.ready[kind].pop_front();
        }
        self.post(channel, &request, Sent { command: Some(ticket), cargo }, outgoing)?;
        followers.into_iter().for_each(|follower| self.release(follower));
        Ok(true)
    }

    fn post(
        &mut self,
        channel: &Channel,
        request: &Request,
        sent: Sent,
        cargo: Range<u64>,
    ) -> Result<(), String> {
        self.unanswered.insert(request.serial, sent);
        self.next_serial += 1;
        channel.send(request, cargo).map(|()| channel.ring())
    }

    /// Ends a command if nothing more is to come of it, and then each follower of which that is true.
    fn settle(&mut self, ticket: CommandId) {
        let mut due = SmallVec::<[CommandId; 2]>::from_slice(&[ticket]);
        while let Some(ticket) = due.pop() {
            let is_over = |entry: &Entry| {
                entry.unanswered == 0
                    && entry.leader.is_none()
                    && (entry.stage == Stage::Sent || entry.fault.is_some())
            };
            let Some(entry) = self
                .entries
                .get(&ticket)
                .is_some_and(|entry| is_over(entry))
                .then(|| self.entries.remove(&ticket))
                .flatten()
            else {
                continue;
            };
            self.early_bytes -= entry.early_bytes;
            if entry.fault.is_some() {
                self.failed.note(ticket);
            }
            for &id in &entry.followers {
                let Some(follower) = self.entries.get_mut(&id) else { continue };
                follower.leader = None;
                if let (Some(earliest), Some(ran)) = (&mut follower.earliest, &entry.ran) {
                    *earliest = ran.end.max(*earliest);
                }
                if entry.fault.is_some() {
                    follower.fault = Some(Fault::cancelled());
                }
                self.release(id);
                due.push(id);
            }
            entry.trace(self.board);
            entry.command.sink.ended(entry.fault.map_or(Ok(entry.ran), Err));
        }
    }
}

impl Entry {
    /// A read or a write that waits for nothing is soon over, once it has been sent.
    fn may_take_long(&self) -> bool {
        self.leader.is_some() || carried_bytes(&self.command.work).is_none()
    }

    fn note_times(&mut self, times: Option<[u64; 2]>, clock: &mut Clock) {
        let Some((times, earliest)) = times.zip(self.earliest) else { return };
        let span = clock.place(times, earliest);
        self.ran = Some(self.ran.as_ref().map_or(span.start, |ran| ran.start)..span.end);
    }

    fn trace(&self, board: usize) {
        let Some(span) = self.ran.clone().filter(|_| trace::is_on()) else { return };
        match &self.command.work {
            Work::Transfer(transfer) => {
                let (name, bytes) = transfer.describe();
                trace::record(board, Activity::Transfer, name, span, || json!({ "bytes": bytes }));
            }
            Work::Launch(launch) => {
                let ran_on = if self.ran_on == RanOn::Board { "board" } else { "cpu" };
                let details =
                    || json!({ "ran_on": ran_on, "items": launch.plan.grid.items(), "ok": true });
                trace::record(
                    board,
                    Activity::Kernel { region: 0, instance: 0 },
                    &launch.kernel.description.name,
                    span,
                    details,
                );
            }
        }
    }
}

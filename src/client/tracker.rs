//! Sends commands to the daemon, ends them as its replies come, and carries them over its restarts.
//!
//! When the daemon says that it is about to stop, the tracker sends no more commands, waits for the
//! requests that it has sent, and reads every buffer into this process. Each request has then been answered
//! or was never sent, so each takes effect exactly once. If a session ends in any other way, the buffers
//! that were in the daemon are lost, and the runtime decides which commands can be run again.

use std::sync::Arc;

use almacl_device::{
    Command, CommandId, Completion, FailureReported, Fault, FaultKind, HostSpan, MemoryId, Notice,
    Outcome, Priority, RanOn, Transfer,
};
use almacl_kernels::Kernel;
use almacl_protocol::greeting::Welcome;
use almacl_protocol::{Action, Channel, ChannelError, MAX_BODY, Reply, Serial};
use serde_json::json;

use super::buffers::{BufferTable, Readiness};
use super::commands::{CommandTable, EndedCommand, Entry, Origin, Queue};
use super::session::{Phase, Sending, Session};
use super::work::{KernelDefinition, Work};
use crate::trace::{self, Activity};

pub(super) enum Message {
    /// A buffer of this size, with its first bytes if they are not zeros.
    Allocate(MemoryId, u64, Option<HostSpan>),
    Free(MemoryId),
    Prefetch(Arc<Kernel>),
    /// A hint that a compiled kernel will be launched.
    Define(Arc<KernelDefinition>),
    FreeProgram(u64),
    Submit(Command<Work>),
    FailureReported(CommandId),
}

impl From<FailureReported> for Message {
    fn from(FailureReported(id): FailureReported) -> Self {
        Self::FailureReported(id)
    }
}

pub(super) struct RequestTracker {
    /// The board's number on the platform, for the log and the trace.
    board: usize,
    /// The daemon's address, for messages.
    daemon: String,
    commands: CommandTable,
    buffers: BufferTable,
    session: Option<Session>,
    /// The first serial number of the next session.
    next_serial: Serial,
    /// How many saves and restores of buffers have not ended.
    internal_commands: usize,
    /// The fault with which every command ends, once there can be no further session.
    final_fault: Option<Fault>,
    /// The commands that have ended since `take_completions` was last called.
    completions: Vec<Completion>,
}

impl RequestTracker {
    pub(super) fn new(board: usize, daemon: String) -> Self {
        Self {
            board,
            daemon,
            commands: CommandTable::default(),
            buffers: BufferTable::default(),
            session: None,
            next_serial: 0,
            internal_commands: 0,
            final_fault: None,
            completions: Vec::new(),
        }
    }

    pub(super) fn channel(&self) -> Option<&Arc<Channel>> {
        Some(self.session.as_ref()?.channel())
    }

    /// Whether anything waits for the daemon.
    pub(super) fn is_waiting(&self) -> bool {
        !self.commands.is_empty() || self.session.as_ref().is_some_and(Session::has_unanswered)
    }

    pub(super) fn is_streaming(&self) -> bool {
        self.session.as_ref().is_some_and(Session::is_streaming)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.final_fault.is_some()
    }

    pub(super) fn take_completions(&mut self, outbox: &mut Vec<Completion>) {
        outbox.append(&mut self.completions);
    }

    pub(super) fn handle(&mut self, message: Message) {
        match message {
            Message::Allocate(id, size, contents) => self.buffers.add(id, size, contents),
            Message::Free(id) => {
                self.buffers.remove(id);
                self.queue_housekeeping(Action::Free { handle: id.0 });
            }
            Message::Prefetch(kernel) => {
                if let Some(session) = &mut self.session {
                    session.prefetch(&kernel);
                }
            }
            Message::Define(kernel) => {
                if let Some(session) = &mut self.session {
                    session.define(&kernel);
                }
            }
            Message::FreeProgram(program) => {
                if let Some(session) = &mut self.session {
                    session.free_program(program);
                }
            }
            Message::Submit(Command {
                id,
                after,
                is_strict,
                work,
                is_timed,
                priority,
                sink,
                ..
            }) => {
                if let Some(fault) = &self.final_fault {
                    self.completions.push(Completion { id, sink, outcome: Err(fault.clone()) });
                } else {
                    let mut entry = Entry::new(work, Origin::Runtime(sink), priority, is_timed);
                    entry.is_strict = is_strict;
                    self.commands.add(id, after, entry);
                    self.end_if_finished(id);
                }
            }
            Message::FailureReported(id) => self.commands.forget_failure(id),
        }
    }

    /// Sends all that can be sent, and reads all the replies. Returns whether there were any.
    pub(super) fn exchange(&mut self) -> bool {
        let mut has_heard = false;
        if let Err(error) = self.try_exchange(&mut has_heard) {
            // Another session with a daemon that breaks the protocol would only break again.
            self.close(&error.to_string());
        }
        has_heard
    }

    pub(super) fn queue_housekeeping(&mut self, action: Action) {
        if let Some(session) = &mut self.session {
            session.queue_housekeeping(action);
        }
    }

    /// Logs a sentence, and tells it to the context of the oldest command.
    pub(super) fn report_incident(&mut self, sentence: String) {
        log::warn!("board {}: {sentence}", self.board);
        for id in self.commands.ids() {
            if let Origin::Runtime(sink) = &self.commands[id].origin {
                return sink.notice(Notice::Incident(sentence));
            }
        }
    }

    pub(super) fn begin_session(&mut self, channel: Channel, welcome: Welcome) {
        if !self.is_closed() {
            self.session = Some(Session::new(channel, welcome, self.next_serial));
        }
    }

    /// Ends the session. Commands that have not been sent wait for the next one.
    pub(super) fn end_session(&mut self, cause: &str) {
        if !self.drop_session() {
            return;
        }
        let why = self.describe_end(cause);
        let lost = self.buffers.end_session(&why);
        let ids = self.commands.ids();
        for &id in &ids {
            let Entry { work, origin, progress, .. } = &mut self.commands[id];
            let mut kind = FaultKind::BoardLost;
            if let Origin::Runtime(_) = origin {
                if progress.unanswered == 0 {
                    continue;
                }
                // Nobody knows how far it got, but with all its buffers lost it is safe to run again.
                for memory_use in work.memories() {
                    self.buffers.mark_lost(memory_use.memory, &why);
                    kind = FaultKind::MemoryLost(memory_use.memory);
                }
            }
            progress.may_have_written = true;
            progress.unanswered = 0;
            progress.fault.get_or_insert(Fault::new(kind, &why));
        }
        for id in ids {
            self.end_if_finished(id);
        }
        if lost == 0 {
            log::info!("board {}: {why}", self.board);
        } else {
            log::warn!("board {}: {why}; the buffers that were in the daemon are lost", self.board);
        }
    }

    /// Ends the session, if there is one, and fails every command. Saved buffers are kept, so a later
    /// command can still succeed in a new session.
    pub(super) fn give_up(&mut self, why: &str) {
        self.drop_session();
        self.buffers.end_session(why);
        for (id, entry) in self.commands.drain() {
            self.end_command(id, entry, Err(Fault::new(FaultKind::BoardLost, why)));
        }
    }

    /// Fails every command, now and from now on.
    pub(super) fn close(&mut self, cause: &str) {
        if !self.is_closed() {
            let why = self.describe_end(cause);
            self.final_fault = Some(Fault::new(FaultKind::BoardLost, &why));
            self.give_up(&why);
        }
    }

    pub(super) fn describe_end(&self, cause: &str) -> String {
        format!("the session with the daemon at {} is over: {cause}", self.daemon)
    }

    /// Returns whether there was a session.
    fn drop_session(&mut self) -> bool {
        let Some(session) = self.session.take() else { return false };
        session.channel().hang_up();
        self.next_serial = session.next_serial();
        true
    }

    fn try_exchange(&mut self, has_heard: &mut bool) -> Result<(), ChannelError> {
        loop {
            self.send()?;
            let Some(channel) = self.channel().filter(|channel| channel.has_frame()) else {
                return Ok(());
            };
            let mut room = [0; MAX_BODY];
            if let Some(frame) = channel.receive(&mut room)? {
                *has_heard = true;
                self.take_reply(almacl_protocol::decode(frame.body)?)?;
            }
        }
    }

    /// Sends as much as the window and the arena allow. The queues take turns, a request at a time.
    fn send(&mut self) -> Result<(), ChannelError> {
        loop {
            self.advance_restart();
            if let Some(session) = &mut self.session {
                session.send_housekeeping()?;
            }
            let mut has_moved = false;
            for queue in Queue::ALL {
                has_moved |= self.send_next(queue)?;
            }
            if !has_moved {
                return Ok(());
            }
        }
    }

    /// Takes the next step for the first command of a queue. Returns false if there is none to take.
    fn send_next(&mut self, queue: Queue) -> Result<bool, ChannelError> {
        let Some(id) = self.commands.front(queue) else { return Ok(false) };
        let uses = self.commands[id].work.memories();
        let phase = self.session.as_ref().map(|session| session.phase);
        if queue != Queue::Internal {
            match self.buffers.readiness(&uses) {
                Readiness::MustFail(fault) => {
                    self.fail(id, fault);
                    return Ok(true);
                }
                _ if phase != Some(Phase::Running) => return Ok(false),
                Readiness::MustWait => return Ok(false),
                Readiness::MustMake(memory, contents) => {
                    let Some(session) = &mut self.session else { return Ok(false) };
                    let is_sent = session.make(memory, contents, self.commands[id].priority)?;
                    if is_sent {
                        self.buffers.mark_made(memory);
                    }
                    return Ok(is_sent);
                }
                Readiness::MustRestore(memory) => {
                    if let Some(write) = self.buffers.begin_restoring(memory) {
                        self.add_internal(write, Origin::Restore(memory));
                    }
                    return Ok(true);
                }
                Readiness::Ready => {}
            }
        }
        let Some(session) = &mut self.session else { return Ok(false) };
        match session.send_command(id, &mut self.commands[id], &self.buffers)? {
            Sending::Blocked => return Ok(false),
            Sending::Refused(fault) => self.fail(id, fault),
            Sending::SentPart => self.buffers.note_writes(&uses),
            Sending::SentAll => {
                self.buffers.note_writes(&uses);
                self.commands.mark_front_sent(queue);
            }
        }
        Ok(true)
    }

    /// Goes on to the next phase of a restart, once all that the current one waits for has ended.
    fn advance_restart(&mut self) {
        let Some(session) = &mut self.session else { return };
        if session.phase == Phase::Draining
            && !session.has_unanswered()
            && self.internal_commands == 0
        {
            session.phase = Phase::Saving;
            for (memory, read) in self.buffers.begin_saving() {
                self.add_internal(read, Origin::Save(memory));
            }
        }
        let Some(session) = &mut self.session else { return };
        if session.phase == Phase::Saving && self.internal_commands == 0 {
            session.phase = Phase::Saved;
            session.queue_housekeeping(Action::BuffersSaved);
        }
    }

    fn add_internal(&mut self, transfer: Transfer, origin: Origin) {
        let work = Work::Transfer(Arc::new(transfer));
        let entry = Entry::new(work, origin, Priority::default(), false);
        self.commands.add(CommandId::issue(), None, entry);
        self.internal_commands += 1;
    }

    fn take_reply(&mut self, reply: Reply) -> Result<(), ChannelError> {
        let Some(session) = &mut self.session else { return Ok(()) };
        match reply {
            Reply::Started(serial) => {
                if let Some(id) = session.command_of(serial)?
                    && let Origin::Runtime(sink) = &self.commands[id].origin
                {
                    sink.started();
                }
            }
            Reply::Notice(serial, notice) => {
                let Some(id) = session.command_of(serial)? else { return Ok(()) };
                let entry = &mut self.commands[id];
                match &notice {
                    Notice::RanOn(place) => entry.progress.ran_on = *place,
                    Notice::Incident(sentence) => log::warn!("board {}: {sentence}", self.board),
                    Notice::Printed(_) => session.note_output()?,
                    Notice::Steps(_) => {}
                }
                if let Origin::Runtime(sink) = &entry.origin {
                    sink.notice(notice);
                }
            }
            Reply::Ended(serial, result) => {
                let command = session.command_of(serial)?;
                let entry = command.and_then(|id| self.commands.get_mut(id));
                if let Some((memory, contents)) = session.finish_request(serial, entry, result) {
                    session.queue_housekeeping(Action::Free { handle: memory.0 });
                    self.buffers.mark_unmade(memory, contents);
                }
                if let Some(id) = command {
                    self.end_if_finished(id);
                }
            }
            Reply::Restarting => {
                if session.phase == Phase::Running {
                    session.phase = Phase::Draining;
                }
            }
            Reply::Disconnected(cause) => self.end_session(&cause),
            Reply::Dismissed(cause) => self.close(&cause),
        }
        Ok(())
    }

    fn fail(&mut self, id: CommandId, fault: Fault) {
        self.commands[id].progress.fault.get_or_insert(fault);
        self.end_if_finished(id);
    }

    fn end_if_finished(&mut self, id: CommandId) {
        for EndedCommand { id, entry, outcome } in self.commands.end_if_finished(id) {
            self.end_command(id, entry, outcome);
        }
    }

    fn end_command(&mut self, id: CommandId, entry: Entry, outcome: Outcome) {
        record_in_trace(self.board, &entry);
        match entry.origin {
            Origin::Runtime(sink) => {
                // The runtime must know that a command which has failed may have written something.
                let progress = &entry.progress;
                if outcome.is_err() && (progress.may_have_written || progress.unanswered > 0) {
                    sink.started();
                }
                return self.completions.push(Completion { id, sink, outcome });
            }
            Origin::Save(memory) => self.buffers.finish_saving(memory, outcome.map(drop)),
            Origin::Restore(memory) => {
                // The next attempt must start from a new buffer, since the daemon may have lost this one.
                if outcome.is_err() {
                    self.queue_housekeeping(Action::Free { handle: memory.0 });
                }
                self.buffers.finish_restoring(memory, outcome.map(drop));
            }
        }
        self.internal_commands -= 1;
        self.commands.forget_failure(id);
    }
}

fn record_in_trace(board: usize, entry: &Entry) {
    let Some(span) = entry.progress.ran.clone().filter(|_| trace::is_on()) else { return };
    let (name, items) = match &entry.work {
        Work::Transfer(transfer) => {
            let (name, bytes) = transfer.describe();
            let details = || json!({ "bytes": bytes });
            return trace::record(board, Activity::Transfer, name, span, details);
        }
        Work::Launch(launch) => (&launch.kernel.description.name, launch.plan.geometry.work),
        Work::Compiled(launch) => {
            (&launch.kernel.code.name, launch.range.group_count() * launch.range.group_size())
        }
    };
    let ran_on = if entry.progress.ran_on == RanOn::Board { "board" } else { "cpu" };
    let details = || json!({ "ran_on": ran_on, "items": items, "ok": true });
    trace::record(board, Activity::Kernel { region: 0, instance: 0 }, name, span, details);
}

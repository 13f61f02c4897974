//! The jobs of one board. Every change of a job's state is made here.

use std::collections::VecDeque;
use std::mem;
use std::ops::{Index, Range};
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{
    Command, CommandId, CompletionSink, Fault, FaultKind, Notice, Outcome, PendingCommands, RanOn,
    Transfer,
};

use super::job::{Job, JobActivity, JobState, QueueId, Work};
use super::run_queue::RunQueues;
use super::split::SplitState;
use crate::fabric::exec::record::{ExecutionRecord, Location, RingId};
use crate::fabric::kernel::board_kernel::BitstreamSet;
use crate::fabric::memory::manager::MemoryManager;

pub struct JobTable {
    /// The board's number, for the trace.
    board: usize,
    jobs: PendingCommands<Job>,
    queues: RunQueues,
    /// The commands that have ended, in order, until they go to the engine lock's outbox.
    ended: Vec<almacl_device::Completion>,
    ended_count: u64,
}

/// The launch at the front of a run queue.
pub struct NextLaunch {
    pub id: CommandId,
    pub queue: QueueId,
    /// The launch that it follows, and the ring that holds that. It can go to that ring, or wait.
    pub behind: Option<(CommandId, RingId)>,
    /// The next run of units that have yet to start.
    pub units: Range<u32>,
    pub is_split: bool,
    pub has_slices_in_flight: bool,
}

/// What to do with a job when a transfer or a slice of it has come back.
pub enum Retirement {
    Transferred(Range<Instant>),
    Computed(Option<Box<ExecutionRecord>>),
    /// These units must run again.
    Repeat(Range<u32>),
    /// The launch must run again from its first unit.
    Restart,
    Failed(Fault),
}

impl Index<CommandId> for JobTable {
    type Output = Job;

    fn index(&self, id: CommandId) -> &Job {
        &self.jobs[id].value
    }
}

/// Questions about the jobs.
impl JobTable {
    pub fn new(board: usize) -> Self {
        Self {
            board,
            jobs: PendingCommands::default(),
            queues: RunQueues::default(),
            ended: Vec::new(),
            ended_count: 0,
        }
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    pub fn ended_count(&self) -> u64 {
        self.ended_count
    }

    pub fn queues(&self) -> &RunQueues {
        &self.queues
    }

    /// The sink of a job, unless there is no job or it has ended.
    pub fn sink(&self, id: Option<CommandId>) -> Option<&dyn CompletionSink> {
        Some(&*self.jobs.get(id?)?.value.sink)
    }

    pub fn next_transfer(&self) -> Option<(CommandId, &Transfer)> {
        let id = self.queues.first_transfer()?;
        match &self[id].work {
            Work::Transfer(transfer) => Some((id, transfer)),
            Work::Launch(_) => None,
        }
    }

    pub fn next_launch(&self, queue: QueueId) -> Option<NextLaunch> {
        let id = self.queues[queue].first()?;
        let entry = &self.jobs[id];
        let split = entry.value.state.split();
        Some(NextLaunch {
            id,
            queue,
            behind: entry.leader().and_then(|leader| Some((leader, self[leader].state.ring()?))),
            units: match split {
                Some(split) => split.next_units()?,
                None => entry.value.launch().shape.all_units(),
            },
            is_split: split.is_some(),
            has_slices_in_flight: split.is_some_and(SplitState::has_slices_in_flight),
        })
    }

    /// Fails if the job names memory that was lost with the board. The error is `MemoryLost`, which lets
    /// the runtime submit the command again, unless its slices have overwritten an input that survives.
    pub fn check_memory(&self, id: CommandId, memory: &MemoryManager) -> Result<(), Fault> {
        if !memory.has_lost_buffers() {
            return Ok(());
        }
        let job = &self[id];
        let Err(fault) = job.work.memories().iter().try_for_each(|&it| memory.check_not_lost(it))
        else {
            return Ok(());
        };
        if let JobState::Split(_) = job.state
            && let mut inputs = job.launch().shape.overwritten_inputs()
            && inputs.any(|input| memory.check_not_lost(input.memory).is_ok())
        {
            let message = format!("{fault}; the launch had already overwritten another input");
            return Err(Fault::new(FaultKind::BoardLost, message));
        }
        Err(fault)
    }
}

/// Changes of state.
impl JobTable {
    pub fn submit(&mut self, command: Command<Work>) {
        let Command { id, after, is_strict, work, is_timed, priority, share, sink } = command;
        let queue = match &work {
            Work::Launch(launch) => {
                let bitstreams = &launch.resolve().bitstreams;
                Some(self.queues.join(&launch.kernel, bitstreams, share, priority))
            }
            Work::Transfer(_) => None,
        };
        let state = JobState::Blocked;
        self.queues.account(id, queue, JobActivity::default(), state.activity());
        let job = Job {
            work,
            state,
            queue,
            sink,
            is_strict,
            is_timed,
            has_started: false,
            failures: 0,
            last_error: None,
        };
        self.jobs.insert(id, after, job);
        self.settle(id);
    }

    /// Like `next_launch`, but first fails the launches at the front whose memory is lost.
    pub fn next_startable(&mut self, queue: QueueId, memory: &MemoryManager) -> Option<NextLaunch> {
        loop {
            let next = self.next_launch(queue)?;
            match self.check_memory(next.id, memory) {
                Ok(()) => return Some(next),
                // If its leader fails, it must end as cancelled, and not be submitted again.
                Err(_) if next.behind.is_some() => return None,
                Err(fault) => self.fail(next.id, fault),
            }
        }
    }

    pub fn start_transfer(&mut self, id: CommandId) {
        self.transition(id, |state| *state = JobState::Transferring);
        self.mark_started(id);
    }

    /// Records that all of a launch has entered a ring. Its followers may now enter behind it.
    pub fn start_whole(&mut self, id: CommandId, ring: RingId) {
        self.transition(id, |state| *state = JobState::InRing(ring));
    }

    /// Records that the next units of a launch have started, up to `end`.
    pub fn start_slice(&mut self, id: CommandId, end: u32, is_exclusive: bool) -> &mut SplitState {
        let all_units = self[id].launch().shape.all_units();
        self.transition(id, |state| {
            if let JobState::Queued = state {
                *state = JobState::Split(Box::new(SplitState::new(all_units)));
            }
            if let JobState::Split(split) = state {
                split.start_slice(end, is_exclusive);
            }
        });
        self.split_mut(id).expect("a launch with a slice in flight is split")
    }

    /// Tells a job's sink, once, that the job has started. It must be told before a job ends that may
    /// have written anything.
    pub fn mark_started(&mut self, id: CommandId) {
        let job = &mut self.jobs[id].value;
        if !mem::replace(&mut job.has_started, true) {
            job.sink.started();
        }
    }

    pub fn split_mut(&mut self, id: CommandId) -> Option<&mut SplitState> {
        self.jobs[id].value.state.split_mut()
    }

    /// Remembers what has gone wrong for a job. Returns how often it has now been suspected of a failure.
    pub fn note_error(&mut self, id: CommandId, fault: Fault, is_suspect: bool) -> u8 {
        let job = &mut self.jobs[id].value;
        job.last_error = Some(Box::new(fault));
        job.failures = job.failures.saturating_add(is_suspect.into());
        job.failures
    }

    /// Takes back a transfer or a slice that was in flight. This is the only way in which work stops
    /// being in flight, and the only way in which a job can succeed.
    pub fn retire(&mut self, id: CommandId, retirement: Retirement) {
        match retirement {
            Retirement::Transferred(span) => self.retire_success(id, Some(span), None),
            Retirement::Computed(record) => {
                let span = record.as_ref().map(|record| record.span.clone());
                self.retire_success(id, span, record);
            }
            Retirement::Repeat(units) => {
                // A series that was in a ring as a whole goes on after the steps that have succeeded.
                if units.start > 0 && self[id].state.ring().is_some() {
                    let split = Box::new(SplitState::with_in_flight(1));
                    self.transition(id, |state| *state = JobState::Split(split));
                }
                self.note_returned(id, |split| split.repeat(units));
            }
            Retirement::Restart => {
                let all_units = self[id].launch().shape.all_units();
                self.note_returned(id, |split| split.restart(all_units));
            }
            Retirement::Failed(fault) => {
                self.fail(id, fault);
                self.note_returned(id, |_| {});
            }
        }
    }

    /// Gives a job an error, unless it has one or has ended. It ends as soon as it may.
    pub fn fail(&mut self, id: CommandId, fault: Fault) {
        let Some(entry) = self.jobs.get_mut(id) else { return };
        entry.fail(match &entry.value.work {
            Work::Transfer(transfer) => {
                let (name, bytes) = transfer.describe();
                fault.during(format!("a {name} of {bytes} bytes failed"))
            }
            Work::Launch(_) => fault,
        });
        self.settle(id);
    }

    /// Fails a launch that has been found unable to run, naming any earlier failure too.
    pub fn refuse(&mut self, id: CommandId, fault: Fault) {
        let job = &self[id];
        let fault = match job.last_error.as_deref() {
            Some(earlier) if *earlier == fault => fault,
            Some(earlier) => {
                Fault::new(earlier.kind, format!("{earlier}; it cannot run again: {fault}"))
            }
            None => fault.during(format!("cannot run {}", job.launch().name())),
        };
        self.fail(id, fault);
    }

    /// Refuses every launch of a queue that could start now.
    pub fn refuse_queue(&mut self, queue: QueueId, fault: &Fault) {
        while let Some(id) = self.queues[queue].first() {
            self.refuse(id, fault.clone());
        }
    }

    /// Moves a launch to the queue that only the CPU serves.
    pub fn send_to_cpu(&mut self, id: CommandId, why: Fault) {
        self.note_error(id, why, false);
        self.move_to_queue(id, &BitstreamSet::default());
    }

    /// Resolves the bitstreams of every launch afresh, because the catalog has changed.
    pub fn resolve_again(&mut self) {
        for id in self.jobs.ids() {
            if let Work::Launch(launch) = &self[id].work {
                let bitstreams = launch.resolve().bitstreams.clone();
                self.move_to_queue(id, &bitstreams);
            }
        }
    }

    pub fn take_fallback_warning(&mut self, queue: QueueId) -> bool {
        self.queues.take_fallback_warning(queue)
    }

    pub fn renew_fallback_warnings(&mut self) {
        self.queues.renew_fallback_warnings();
    }

    pub fn forget_failure(&mut self, id: CommandId) {
        self.jobs.forget_failure(id);
    }

    /// Moves the reports of the commands that have ended to `outbox`.
    pub fn drain_ended(&mut self, outbox: &mut Vec<almacl_device::Completion>) {
        outbox.append(&mut self.ended);
    }

    /// Tells every slice on the CPU to end early.
    pub fn stop_all(&self) {
        for split in self.jobs.iter().filter_map(|(_, entry)| entry.value.state.split()) {
            split.stop();
        }
    }

    /// Ends every job with `fault`, oldest first, relying on neither their states nor the queues. Nothing
    /// may be in flight.
    pub fn abort_all(&mut self, fault: &Fault) {
        self.queues = RunQueues::default();
        for (id, Job { sink, has_started, .. }) in self.jobs.drain() {
            // There is no telling any more which of them have written something.
            if !has_started {
                sink.started();
            }
            self.ended_count += 1;
            self.ended.push(almacl_device::Completion { id, sink, outcome: Err(fault.clone()) });
        }
    }
}

/// The steps that those changes share.
impl JobTable {
    /// Changes a job's state, and keeps its queue's counters and its followers in step with that.
    fn transition(&mut self, id: CommandId, change: impl FnOnce(&mut JobState)) {
        let entry = &mut self.jobs[id];
        let job = &mut entry.value;
        let (activity_before, ring_before) = (job.state.activity(), job.state.ring());
        change(&mut job.state);
        self.queues.account(id, job.queue, activity_before, job.state.activity());
        if job.state.ring() != ring_before {
            for index in 0..entry.followers().len() {
                self.review(self.jobs[id].followers()[index]);
            }
        }
    }

    /// Brings a job's state in line with its error and its leader. Returns whether it must end now.
    fn review(&mut self, id: CommandId) -> bool {
        let Some(entry) = self.jobs.get(id) else { return false };
        let leader = entry.leader();
        if entry.fault().is_some() {
            let must_end = leader.is_none() && !entry.value.state.activity().is_running;
            self.transition(id, |state| {
                *state = mem::replace(state, JobState::Blocked).into_failing();
            });
            return must_end;
        }
        let can_start = leader.is_none_or(|leader| {
            matches!(entry.value.work, Work::Launch(_))
                && !entry.value.is_strict
                && self[leader].state.ring().is_some()
        });
        match entry.value.state {
            JobState::Blocked if can_start => self.transition(id, |it| *it = JobState::Queued),
            JobState::Queued if !can_start => self.transition(id, |it| *it = JobState::Blocked),
            _ => {}
        }
        false
    }

    fn settle(&mut self, id: CommandId) {
        if self.review(id) {
            self.end(id, None);
        }
    }

    fn retire_success(
        &mut self,
        id: CommandId,
        span: Option<Range<Instant>>,
        record: Option<Box<ExecutionRecord>>,
    ) {
        self.mark_started(id);
        let job = &mut self.jobs[id].value;
        if let (Some(queue), Some(record)) = (job.queue, &record) {
            self.queues.charge(queue, record);
        }
        match (job.state.split_mut(), record) {
            (Some(split), record) => {
                if let Some(record) = record {
                    split.add_record(*record);
                }
                self.note_returned(id, |_| {});
            }
            (None, record) => {
                if let Some(record) = record {
                    record.trace(self.board, job.launch().name(), true);
                }
                self.end(id, span);
            }
        }
    }

    /// Counts a piece of work as no longer in flight. `requeue` puts its units back if they must run again.
    fn note_returned(&mut self, id: CommandId, requeue: impl FnOnce(&mut SplitState)) {
        self.transition(id, |state| match state.split_mut() {
            Some(split) => {
                split.end_slice();
                requeue(split);
            }
            None => *state = JobState::Blocked,
        });
        match &self[id].state {
            JobState::Split(split) if !split.has_remaining() && !split.has_slices_in_flight() => {
                self.end(id, None);
            }
            _ => self.settle(id),
        }
    }

    /// Ends a job, and then each follower that its failure takes down. `span` is when it ran, if whole.
    fn end(&mut self, id: CommandId, span: Option<Range<Instant>>) {
        let mut next = Some((id, span));
        let mut cancelled = VecDeque::new();
        while let Some((id, span)) = next.take().or_else(|| cancelled.pop_front()) {
            let Some(ended) = self.jobs.remove(id, Ok(span)) else { continue };
            let job = ended.value;
            self.queues.account(id, job.queue, job.state.activity(), JobActivity::default());
            if let Some(queue) = job.queue {
                self.queues.leave(queue);
            }
            let outcome = match job.state.split() {
                Some(split) => self.conclude_slices(&job, split.records(), ended.outcome),
                None => ended.outcome,
            };
            self.ended_count += 1;
            self.ended.push(almacl_device::Completion { id, sink: job.sink, outcome });
            for follower in ended.followers {
                if self.review(follower) {
                    cancelled.push_back((follower, None));
                }
            }
        }
    }

    /// Traces where a launch's slices ran, and tells its sink. Returns the outcome with their time.
    fn conclude_slices(&self, job: &Job, records: &[ExecutionRecord], outcome: Outcome) -> Outcome {
        for record in records {
            record.trace(self.board, job.launch().name(), outcome.is_ok());
        }
        if records.iter().any(|record| record.location == Location::Cpu) {
            let ran_on = if records.len() == 1 { RanOn::Cpu } else { RanOn::Both };
            job.sink.notice(Notice::RanOn(ran_on));
        }
        let start = records.iter().map(|record| record.span.start).min();
        let end = records.iter().map(|record| record.span.end).max();
        outcome.map(|_| Some(start?..end?))
    }

    fn move_to_queue(&mut self, id: CommandId, bitstreams: &BitstreamSet) {
        let job = &mut self.jobs[id].value;
        let Some(old) = job.queue else { return };
        let kernel = Arc::clone(&self.queues[old].kernel);
        let (share, priority) = (self.queues[old].share.clone(), self.queues[old].priority);
        let new = self.queues.join(&kernel, bitstreams, share, priority);
        let activity = job.state.activity();
        self.queues.account(id, Some(old), activity, JobActivity::default());
        self.queues.account(id, Some(new), JobActivity::default(), activity);
        self.queues.leave(old);
        job.queue = Some(new);
    }
}

//! A board's pending commands: which follow which, and which are next.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::catalog::ImageId;
use crate::device::{
    Command, Fault, FaultKind, Launch, Outcome, Ticket, TicketMap, Transfer, Work,
};
use crate::kernels::Kernel;

/// An older job has a lower one.
pub(super) type JobId = Ticket;

/// A region, and one of its windows.
pub(super) type RingId = (usize, usize);

pub(super) type LineId = usize;

/// Launches wait in one line for each set of images that can take them.
pub(super) struct Line {
    pub images: Arc<[ImageId]>,
    /// That of the launch at `since`. Its speed decides between the images.
    pub kernel: Arc<Kernel>,
    /// Those that could go now. It may still list jobs that have been cancelled.
    queued: VecDeque<JobId>,
    /// How many have yet to enter a ring, with those that wait for another command.
    pub pending: usize,
    /// The first of those, when they last went from none to one.
    pub since: JobId,
}

#[derive(Default)]
pub(super) struct Jobs {
    jobs: TicketMap<Job>,
    transfers: VecDeque<JobId>,
    pub lines: Vec<Line>,
    /// How many have not begun.
    backlog: usize,
    /// Failed jobs, newest set first. A follower may be in the mail that is read next, but in none after.
    failed: [FxHashSet<JobId>; 2],
    pub ended: u64,
}

struct Job {
    command: Command,
    line: Option<LineId>,
    stage: Stage,
    /// The job that this one follows, until that has ended.
    behind: Option<JobId>,
    followers: SmallVec<[JobId; 1]>,
    /// It will end with this, as soon as it may end.
    doom: Option<Box<Fault>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Held,
    Queued,
    InRing(RingId),
    /// A transfer, or a launch with this many parts in rings.
    UnderWay(usize),
}

/// The first launch in a line.
pub(super) struct Head {
    pub id: JobId,
    /// The ring that holds the launch that it follows. It can go there, or wait.
    pub behind: Option<RingId>,
}

impl Jobs {
    pub(super) fn add(&mut self, command: Command) {
        let (id, after) = (command.ticket, command.after);
        let has_failed = |after| self.failed.iter().any(|failed| failed.contains(&after));
        let doom = after.is_some_and(has_failed).then(cancelled);
        let leader = after.and_then(|leader| self.jobs.get_mut(&leader));
        let behind = after.filter(|_| leader.is_some());
        leader.into_iter().for_each(|leader| leader.followers.push(id));
        let line = match &command.work {
            Work::Launch(launch) => Some(self.join_line(id, launch)),
            Work::Transfer(_) => None,
        };
        self.backlog += 1;
        self.jobs.insert(
            id,
            Box::new(Job {
                command,
                line,
                stage: Stage::Held,
                behind,
                followers: SmallVec::new(),
                doom,
            }),
        );
        if let Some(fault) = self.advance(id) {
            self.end(id, Err(fault));
        }
    }

    /// For each time that the mail has been taken, and before it is read.
    pub(super) fn age_failures(&mut self) {
        if self.failed.iter().any(|failed| !failed.is_empty()) {
            self.failed = [FxHashSet::default(), std::mem::take(&mut self.failed[0])];
        }
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.backlog > 0
    }

    pub(super) fn next_transfer(&self) -> Option<(JobId, &Transfer)> {
        let id = *self.transfers.front()?;
        match &self.jobs[&id].command.work {
            Work::Transfer(transfer) => Some((id, transfer)),
            Work::Launch(_) => None,
        }
    }

    pub(super) fn start_next_transfer(&mut self) {
        if let Some(id) = self.transfers.pop_front() {
            self.begin(id, Stage::UnderWay(1));
            self.started(id);
        }
    }

    /// The lines that have a launch that could go now, the one with the oldest first.
    pub(super) fn ready_lines(&mut self) -> SmallVec<[LineId; 4]> {
        let mut ready = SmallVec::new();
        for (id, line) in
            self.lines.iter_mut().enumerate().filter(|(_, line)| !line.queued.is_empty())
        {
            ready.extend(first_queued(&self.jobs, &mut line.queued).map(|_| id));
        }
        ready.sort_unstable_by_key(|&line: &LineId| self.lines[line].queued.front().copied());
        ready
    }

    pub(super) fn head(&mut self, line: LineId) -> Option<Head> {
        let (id, job) = first_queued(&self.jobs, &mut self.lines[line].queued)?;
        let behind = match job.behind.map(|leader| self.jobs[&leader].stage) {
            Some(Stage::InRing(ring)) => Some(ring),
            _ => None,
        };
        Some(Head { id, behind })
    }

    /// The launch, and whether its times are wanted.
    pub(super) fn launch(&self, id: JobId) -> (&Arc<Launch>, bool) {
        match &self.jobs[&id].command {
            Command { work: Work::Launch(launch), is_timed, .. } => (launch, *is_timed),
            _ => unreachable!("only launches wait in lines and rings"),
        }
    }

    pub(super) fn enter_ring(&mut self, id: JobId, ring: RingId) {
        for follower in self.begin(id, Stage::InRing(ring)).followers.clone() {
            self.advance(follower);
        }
    }

    /// For each part of a launch that is spread over rings. Nothing can follow it into one.
    pub(super) fn add_part(&mut self, id: JobId) {
        match &mut self.job(id).stage {
            Stage::UnderWay(parts) => *parts += 1,
            _ => drop(self.begin(id, Stage::UnderWay(1))),
        }
    }

    pub(super) fn started(&self, id: JobId) {
        self.jobs[&id].command.watcher.started();
    }

    pub(super) fn is_doomed(&self, id: JobId) -> bool {
        self.jobs[&id].doom.is_some()
    }

    /// Fails a job, once what it follows and all that is under way of it have ended.
    pub(super) fn doom(&mut self, id: JobId, fault: Fault) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.doom.get_or_insert(fault.into());
        if job.stage == Stage::Queued {
            job.stage = Stage::Held;
        }
        if let Some(fault) = self.advance(id) {
            self.end(id, Err(fault));
        }
    }

    /// The same for a launch that has been found unable to run.
    pub(super) fn refuse(&mut self, id: JobId, fault: Fault) {
        if self.jobs.contains_key(&id) {
            let name = &self.launch(id).0.kernel.description.name;
            self.doom(id, fault.during(format!("cannot run {name}")));
        }
    }

    pub(super) fn refuse_line(&mut self, line: LineId, fault: &Fault) {
        for id in std::mem::take(&mut self.lines[line].queued) {
            self.refuse(id, fault.clone());
        }
    }

    /// Notes that a part of a launch has ended. Returns whether it was the last.
    pub(super) fn end_part(&mut self, id: JobId) -> bool {
        let Stage::UnderWay(parts) = &mut self.job(id).stage else { return true };
        *parts -= 1;
        *parts == 0
    }

    /// Reports a job's end, and then that of each follower that it takes down with it.
    pub(super) fn end(&mut self, id: JobId, outcome: Outcome) {
        let (mut next, mut later) = (Some((id, outcome)), VecDeque::new());
        while let Some((id, outcome)) = next.take().or_else(|| later.pop_front()) {
            let Some(job) = self.jobs.remove(&id) else { continue };
            if matches!(job.stage, Stage::Held | Stage::Queued) {
                self.leave_backlog(job.line);
            }
            let outcome = job.doom.map_or(outcome, |doom| Err(*doom));
            self.failed[0].extend(outcome.is_err().then_some(id));
            for id in job.followers {
                let Some(follower) = self.jobs.get_mut(&id) else { continue };
                follower.behind = None;
                if outcome.is_err() {
                    follower.doom = Some(cancelled());
                }
                if !matches!(follower.stage, Stage::InRing(_)) {
                    later.extend(self.advance(id).map(|fault| (id, Err(fault))));
                }
            }
            self.ended += 1;
            job.command.watcher.ended(outcome);
        }
    }

    /// Ends every job, oldest first.
    pub(super) fn abandon(&mut self, fault: &Fault) {
        let mut commands = Vec::from_iter(self.jobs.drain().map(|(_, job)| job.command));
        commands.sort_by_key(|command| command.ticket);
        commands.into_iter().for_each(|command| command.watcher.ended(Err(fault.clone())));
    }

    fn join_line(&mut self, id: JobId, Launch { images, kernel, .. }: &Launch) -> LineId {
        let found = self
            .lines
            .iter()
            .position(|line| Arc::ptr_eq(&line.images, images) || line.images == *images);
        let index = found.unwrap_or_else(|| {
            self.lines.push(Line {
                images: images.clone(),
                kernel: kernel.clone(),
                queued: VecDeque::new(),
                pending: 0,
                since: id,
            });
            self.lines.len() - 1
        });
        let line = &mut self.lines[index];
        if line.pending == 0 {
            line.since = id;
            if !Arc::ptr_eq(&line.kernel, kernel) {
                line.kernel = kernel.clone();
            }
        }
        line.pending += 1;
        index
    }

    fn begin(&mut self, id: JobId, stage: Stage) -> &mut Job {
        let line = self.jobs[&id].line;
        self.leave_backlog(line);
        // It is at the front, and dropping it now saves looking it up again.
        line.map(|line| self.lines[line].queued.pop_front_if(|first| *first == id));
        let job = self.job(id);
        job.stage = stage;
        job
    }

    fn leave_backlog(&mut self, line: Option<LineId>) {
        self.backlog -= 1;
        line.into_iter().for_each(|line| self.lines[line].pending -= 1);
    }

    fn job(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("a job is kept until it has ended")
    }

    /// Queues a job if it may now be queued. Returns its doom if it must end now instead.
    fn advance(&mut self, id: JobId) -> Option<Fault> {
        let leader = self.jobs.get(&id)?.behind.map(|leader| self.jobs[&leader].stage);
        let job = self.jobs.get_mut(&id)?;
        match (job.stage, job.line, leader) {
            (Stage::InRing(_) | Stage::UnderWay(_), ..) => {}
            _ if job.doom.is_some() => {
                return job.doom.as_deref().filter(|_| leader.is_none()).cloned();
            }
            (Stage::Held, None, None) => {
                job.stage = Stage::Queued;
                self.transfers.push_back(id);
            }
            (Stage::Held, Some(line), None | Some(Stage::InRing(_))) => {
                job.stage = Stage::Queued;
                self.lines[line].queued.push_back(id);
            }
            _ => {}
        }
        None
    }
}

/// Drops from the front of a line the jobs that no longer wait in it.
fn first_queued<'a>(
    jobs: &'a TicketMap<Job>,
    waiting: &mut VecDeque<JobId>,
) -> Option<(JobId, &'a Job)> {
    loop {
        let id = *waiting.front()?;
        match jobs.get(&id).filter(|job| job.stage == Stage::Queued) {
            Some(job) => return Some((id, job)),
            None => waiting.pop_front(),
        };
    }
}

fn cancelled() -> Box<Fault> {
    Fault::new(FaultKind::Cancelled, "the command before it failed").into()
}

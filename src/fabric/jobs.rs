//! A board's pending commands: which follow which, and which are next.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::time::Instant;

use super::catalog::ImageId;
use crate::device::{Command, Fault, FaultKind, Launch, Transfer, Work};

/// A ticket's number, so an older job has a lower one.
pub(super) type JobId = u64;

/// A region, and one of its windows.
pub(super) type RingId = (usize, usize);

/// Launches wait in one line for each set of images that can take them.
pub(super) type Line = Vec<ImageId>;

#[derive(Default)]
pub(super) struct Jobs {
    jobs: HashMap<JobId, Job>,
    transfers: VecDeque<JobId>,
    /// May still list jobs that have been cancelled.
    lines: BTreeMap<Line, VecDeque<JobId>>,
}

struct Job {
    command: Command,
    line: Line,
    stage: Stage,
    /// The job that this one follows, until that has ended.
    behind: Option<JobId>,
    followers: Vec<JobId>,
    /// It will end with this, as soon as it may end.
    doom: Option<Fault>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Held,
    Queued,
    InRing(RingId),
}

/// The first launch in a line.
pub(super) struct Head {
    pub id: JobId,
    /// The ring that holds the launch that it follows. It can go there, or wait.
    pub behind: Option<RingId>,
}

impl Jobs {
    /// `line` is where a launch is to wait, or why it cannot run.
    pub(super) fn add(&mut self, command: Command, line: Result<Line, Fault>) {
        let (id, after) = (command.ticket.number(), command.after.as_ref());
        let doom =
            after.is_some_and(|after| after.has_failed()).then(cancelled).or(line.clone().err());
        let behind =
            after.map(|after| after.number()).filter(|leader| self.jobs.contains_key(leader));
        let line = line.unwrap_or_default();
        self.jobs.insert(
            id,
            Job { command, line, stage: Stage::Held, behind, followers: Vec::new(), doom },
        );
        if let Some(leader) = behind.and_then(|leader| self.jobs.get_mut(&leader)) {
            leader.followers.push(id);
        }
        if let Some(fault) = self.advance(id) {
            self.end(id, Err(fault));
        }
    }

    pub(super) fn has_transfer(&self) -> bool {
        !self.transfers.is_empty()
    }

    pub(super) fn start_transfer(&mut self) -> Option<(JobId, &Transfer)> {
        let id = self.transfers.pop_front()?;
        let command = &self.jobs.get(&id)?.command;
        command.watcher.started();
        match &command.work {
            Work::Transfer(transfer) => Some((id, transfer)),
            Work::Launch(_) => None,
        }
    }

    /// The lines that have a launch in them, the one with the oldest launch first.
    pub(super) fn lines(&mut self) -> Vec<Line> {
        self.lines.retain(|_, waiting| first_queued(&self.jobs, waiting).is_some());
        let mut lines: Vec<_> = self.lines.keys().cloned().collect();
        lines.sort_by_key(|line| self.lines[line].front().copied());
        lines
    }

    pub(super) fn head(&mut self, line: &Line) -> Option<Head> {
        let id = first_queued(&self.jobs, self.lines.get_mut(line)?)?;
        let behind = match self.jobs[&id].behind.map(|leader| self.jobs[&leader].stage) {
            Some(Stage::InRing(ring)) => Some(ring),
            _ => None,
        };
        Some(Head { id, behind })
    }

    pub(super) fn launch(&self, id: JobId) -> &Launch {
        match &self.jobs[&id].command.work {
            Work::Launch(launch) => launch,
            Work::Transfer(_) => unreachable!("only launches wait in lines and rings"),
        }
    }

    pub(super) fn enter_ring(&mut self, id: JobId, ring: RingId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.stage = Stage::InRing(ring);
        for follower in job.followers.clone() {
            self.advance(follower);
        }
    }

    pub(super) fn started(&self, id: JobId) {
        self.jobs[&id].command.watcher.started();
    }

    pub(super) fn is_doomed(&self, id: JobId) -> bool {
        self.jobs[&id].doom.is_some()
    }

    /// Fails a launch that is waiting in a line, once the job that it follows has ended.
    pub(super) fn refuse(&mut self, id: JobId, fault: Fault) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.stage == Stage::Queued) else {
            return;
        };
        job.doom = Some(fault.during(format!("cannot run {}", name_of(&job.command.work))));
        job.stage = Stage::Held;
        if let Some(fault) = self.advance(id) {
            self.end(id, Err(fault));
        }
    }

    pub(super) fn refuse_line(&mut self, line: &Line, fault: &Fault) {
        for id in self.lines.remove(line).into_iter().flatten() {
            self.refuse(id, fault.clone());
        }
    }

    /// Reports a job's end, and then that of each follower that it takes down with it.
    pub(super) fn end(&mut self, id: JobId, outcome: Result<Range<Instant>, Fault>) {
        let mut ending = VecDeque::from([(id, outcome)]);
        while let Some((id, outcome)) = ending.pop_front() {
            let Some(job) = self.jobs.remove(&id) else { continue };
            let outcome = job.doom.map_or(outcome, Err);
            if outcome.is_err() {
                job.command.ticket.mark_failed();
            }
            for id in job.followers {
                let Some(follower) = self.jobs.get_mut(&id) else { continue };
                follower.behind = None;
                if outcome.is_err() {
                    follower.doom = Some(cancelled());
                }
                ending.extend(self.advance(id).map(|fault| (id, Err(fault))));
            }
            job.command.watcher.ended(outcome);
        }
    }

    /// Ends every job, oldest first.
    pub(super) fn abandon(&mut self, fault: &Fault) {
        for (_, job) in self.jobs.drain().collect::<BTreeMap<_, _>>() {
            job.command.watcher.ended(Err(fault.clone()));
        }
    }

    /// Queues a job if it may now be queued. Returns its doom if it must end now instead.
    fn advance(&mut self, id: JobId) -> Option<Fault> {
        let leader = self.jobs[&id].behind.map(|leader| self.jobs[&leader].stage);
        let job = self.jobs.get_mut(&id)?;
        match (job.stage, &job.command.work, leader) {
            (Stage::InRing(_), ..) => {}
            _ if job.doom.is_some() => return job.doom.clone().filter(|_| leader.is_none()),
            (Stage::Held, Work::Transfer(_), None) => {
                job.stage = Stage::Queued;
                self.transfers.push_back(id);
            }
            (Stage::Held, Work::Launch(_), None | Some(Stage::InRing(_))) => {
                job.stage = Stage::Queued;
                self.lines.entry(job.line.clone()).or_default().push_back(id);
            }
            _ => {}
        }
        None
    }
}

/// Drops from the front of a line the jobs that no longer wait in it.
fn first_queued(jobs: &HashMap<JobId, Job>, waiting: &mut VecDeque<JobId>) -> Option<JobId> {
    let is_queued = |id: &JobId| jobs.get(id).is_some_and(|job| job.stage == Stage::Queued);
    while waiting.pop_front_if(|id| !is_queued(id)).is_some() {}
    waiting.front().copied()
}

fn name_of(work: &Work) -> &str {
    match work {
        Work::Launch(launch) => &launch.kernel.description.name,
        Work::Transfer(_) => "a transfer",
    }
}

fn cancelled() -> Fault {
    Fault::new(FaultKind::Cancelled, "the command before it failed")
}

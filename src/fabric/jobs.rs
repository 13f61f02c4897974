//! A board's pending commands: which follow which, and which are next.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{CommandId, CommandIdMap, Fault, Outcome, RecentFailures, Transfer};
use smallvec::SmallVec;

use super::catalog::ImageId;
use super::run_queue::{QueueId, RunQueue};
use super::split::SplitState;
use crate::fabric::work::{Command, Launch, Work};

/// Beyond this many, an empty line is used again, and forgets its pace.
const KEPT_LINES: usize = 32;

/// An older job has a lower one.
pub(super) type JobId = CommandId;

/// A region, and one of its windows.
pub(super) type RingId = (usize, usize);

#[derive(Default)]
pub(super) struct Jobs {
    jobs: CommandIdMap<Job>,
    transfers: VecDeque<JobId>,
    pub lines: Vec<RunQueue>,
    /// How many have work that has yet to start.
    backlog: usize,
    pub failed: RecentFailures,
    pub ended: u64,
}

pub(super) struct Job {
    pub command: Command,
    /// Not used by a transfer.
    pub line: QueueId,
    stage: Stage,
    /// Whether it counts in the backlog.
    is_pending: bool,
    /// The job that this one follows, until that has ended.
    pub behind: Option<JobId>,
    followers: SmallVec<[JobId; 1]>,
    /// It will end with this, as soon as it may end.
    pub doom: Option<Box<Fault>>,
    pub division: Option<Box<SplitState>>,
    /// How often it has gone wrong.
    pub retries: u8,
    /// What last cut it short, or sent it to the CPU.
    pub last_error: Option<Box<Fault>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Held,
    Queued,
    /// All of a launch. Only such a one can be followed into its ring.
    InRing(RingId),
    /// A transfer, or a launch that waits for its parts.
    UnderWay,
}

/// The first launch in a line.
pub(super) struct NextLaunch {
    pub id: JobId,
    /// The ring that holds the launch that it follows. It can go there, or wait.
    pub behind: Option<RingId>,
    /// The next run of items that have yet to start.
    pub items: Range<u32>,
    pub is_divided: bool,
}

impl Job {
    pub(super) fn launch(&self) -> &Arc<Launch> {
        match &self.command.work {
            Work::Launch(launch) => launch,
            _ => unreachable!("only launches wait in lines and rings"),
        }
    }

    pub(super) fn is_launch(&self) -> bool {
        matches!(self.command.work, Work::Launch(_))
    }

    pub(super) fn all_items(&self) -> Range<u32> {
        0..self.launch().plan.grid.items() as u32
    }
}

impl std::ops::Index<JobId> for Jobs {
    type Output = Job;

    fn index(&self, id: JobId) -> &Job {
        &self.jobs[&id]
    }
}

impl std::ops::IndexMut<JobId> for Jobs {
    fn index_mut(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("a job is kept until it has ended")
    }
}

impl Jobs {
    pub(super) fn add(&mut self, command: Command) {
        let (id, after) = (command.id, command.after);
        let doom = self.failed.doom(after).then(cancelled);
        let leader = after.and_then(|leader| self.jobs.get_mut(&leader));
        let behind = after.filter(|_| leader.is_some());
        leader.into_iter().for_each(|leader| leader.followers.push(id));
        let line = match &command.work {
            Work::Launch(launch) => join_line(&mut self.lines, &command, launch, &launch.images),
            _ => 0,
        };
        let (is_pending, followers, division, retries, last_error) = Default::default();
        let job = Job {
            command,
            line,
            stage: Stage::Held,
            is_pending,
            behind,
            followers,
            doom,
            division,
            retries,
            last_error,
        };
        self.jobs.insert(id, job.into());
        self.set_pending(id, true);
        self.advance_or_end(id);
    }

    pub(super) fn get(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id).map(Box::as_ref)
    }

    pub(super) fn count(&self) -> usize {
        self.jobs.len()
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.backlog > 0
    }

    pub(super) fn next_transfer(&mut self) -> Option<(JobId, &Transfer)> {
        match first_queued(&self.jobs, &mut self.transfers)? {
            (id, Job { command: Command { work: Work::Transfer(transfer), .. }, .. }) => {
                Some((id, transfer))
            }
            _ => None,
        }
    }

    pub(super) fn start_next_transfer(&mut self) {
        if let Some(id) = self.transfers.pop_front() {
            self.set_pending(id, false).stage = Stage::UnderWay;
            self.started(id);
        }
    }

    /// The lines that have a launch that could go now: by rank, and then the one with the oldest first.
    pub(super) fn ready_lines(&mut self) -> SmallVec<[QueueId; 4]> {
        let mut ready = SmallVec::<[QueueId; 4]>::new();
        for (id, line) in
            self.lines.iter_mut().enumerate().filter(|(_, line)| !line.queued.is_empty())
        {
            ready.extend(first_queued(&self.jobs, &mut line.queued).map(|_| id));
        }
        if ready.len() > 1 {
            let now = Instant::now();
            ready.sort_by_cached_key(|&line| {
                (self.lines[line].rank(now), self.lines[line].queued.front().copied())
            });
        }
        ready
    }

    pub(super) fn head(&mut self, line: QueueId) -> Option<NextLaunch> {
        let (id, job) = first_queued(&self.jobs, &mut self.lines[line].queued)?;
        let behind = match job.behind.map(|leader| self.jobs[&leader].stage) {
            Some(Stage::InRing(ring)) => Some(ring),
            _ => None,
        };
        let items = job
            .division
            .as_ref()
            .map_or(Some(job.all_items()), |division| division.left.front().cloned())?;
        Some(NextLaunch { id, behind, items, is_divided: job.division.is_some() })
    }

    pub(super) fn enter_ring(&mut self, id: JobId, ring: RingId) {
        let job = self.set_pending(id, false);
        job.stage = Stage::InRing(ring);
        let (line, followers) = (job.line, job.followers.clone());
        // It is at the front, and dropping it now saves looking it up again.
        self.lines[line].queued.pop_front_if(|first| *first == id);
        followers.into_iter().for_each(|follower| drop(self.advance(follower)));
    }

    /// Takes a launch out of its ring to run again. Those that follow it wait for that.
    pub(super) fn take_back(&mut self, id: JobId) {
        let job = self.set_pending(id, true);
        job.stage = Stage::Held;
        for follower in job.followers.clone() {
            if let Some(job) = self.jobs.get_mut(&follower).filter(|job| job.stage == Stage::Queued)
            {
                job.stage = Stage::Held;
            }
        }
        self.advance_or_end(id);
    }

    /// Starts the first of a launch's items that are left, up to `end`.
    pub(super) fn start_part(&mut self, id: JobId, end: u32) -> &mut SplitState {
        let job = &mut self[id];
        let (all, splits_freely) =
            (job.all_items(), job.launch().kernel.description.splits_freely());
        let division = job.division.get_or_insert_with(|| {
            SplitState { left: [all].into(), ..SplitState::default() }.into()
        });
        division.take(end);
        let has_more = !division.left.is_empty();
        if !has_more || !splits_freely {
            job.stage = Stage::UnderWay;
        }
        self.set_pending(id, has_more).division.get_or_insert_default()
    }

    /// Notes that a part is over, with any items that must run again. Returns whether all is done.
    pub(super) fn end_part(&mut self, id: JobId, again: Option<Range<u32>>) -> bool {
        let job = &mut self[id];
        let division = job.division.get_or_insert_default();
        division.out -= 1;
        again.into_iter().for_each(|items| division.left.push_front(items));
        if job.doom.is_some() || division.left.is_empty() {
            return division.out == 0;
        }
        if job.stage == Stage::UnderWay {
            job.stage = Stage::Queued;
            let line = job.line;
            self.lines[line].queued.push_front(id);
        }
        self.set_pending(id, true);
        false
    }

    /// Moves a launch that could go now to the line for the CPU.
    pub(super) fn send_to_cpu(&mut self, id: JobId) {
        let (old, job) = (self.set_pending(id, false).line, &self.jobs[&id]);
        let new = join_line(&mut self.lines, &job.command, job.launch(), &Arc::default());
        self.lines[old].members -= 1;
        self.lines[old].queued.retain(|queued| *queued != id);
        self.lines[new].queued.push_back(id);
        self[id].line = new;
        self.set_pending(id, true);
    }

    pub(super) fn started(&self, id: JobId) {
        self[id].command.sink.started();
    }

    /// Fails a job, once what it follows and all that is under way of it have ended.
    pub(super) fn doom(&mut self, id: JobId, fault: Fault) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.doom.get_or_insert(fault.into());
        if job.stage == Stage::Queued {
            let has_parts_out = job.division.as_ref().is_some_and(|division| division.out > 0);
            job.stage = if has_parts_out { Stage::UnderWay } else { Stage::Held };
        }
        self.set_pending(id, false);
        self.advance_or_end(id);
    }

    /// Reports a job's end, and then that of each follower that it takes down with it.
    pub(super) fn end(&mut self, id: JobId, outcome: Outcome) {
        let (mut next, mut later) = (Some((id, outcome)), VecDeque::new());
        while let Some((id, outcome)) = next.take().or_else(|| later.pop_front()) {
            let Some(mut job) = self.jobs.remove(&id) else { continue };
            count_pending(&mut job, false, (&mut self.backlog, &mut self.lines));
            if job.is_launch() {
                self.lines[job.line].members -= 1;
            }
            let outcome = job.doom.map_or(outcome, |doom| Err(*doom));
            if outcome.is_err() {
                self.failed.note(id);
            }
            for id in job.followers {
                let Some(follower) = self.jobs.get_mut(&id) else { continue };
                follower.behind = None;
                if outcome.is_err() {
                    follower.doom.get_or_insert_with(cancelled);
                }
                if !matches!(follower.stage, Stage::InRing(_)) {
                    later.extend(self.advance(id).map(|fault| (id, Err(fault))));
                }
            }
            self.ended += 1;
            job.command.sink.ended(outcome);
        }
    }

    /// Ends every job, oldest first.
    pub(super) fn abandon(&mut self, fault: &Fault) {
        let mut commands = Vec::from_iter(self.jobs.drain().map(|(_, job)| job.command));
        commands.sort_by_key(|command| command.id);
        commands.into_iter().for_each(|command| command.sink.ended(Err(fault.clone())));
    }

    fn set_pending(&mut self, id: JobId, is_pending: bool) -> &mut Job {
        let job = self.jobs.get_mut(&id).expect("a job is kept until it has ended");
        count_pending(job, is_pending, (&mut self.backlog, &mut self.lines));
        job
    }

    fn advance_or_end(&mut self, id: JobId) {
        if let Some(fault) = self.advance(id) {
            self.end(id, Err(fault));
        }
    }

    /// Queues a job if it may now be queued. Returns its doom if it must end now instead.
    fn advance(&mut self, id: JobId) -> Option<Fault> {
        let leader = self.jobs.get(&id)?.behind.map(|leader| self.jobs[&leader].stage);
        let job = self.jobs.get_mut(&id)?;
        let queue = match (job.stage, job.is_launch(), leader) {
            (Stage::InRing(_) | Stage::UnderWay, ..) => return None,
            _ if job.doom.is_some() => {
                return job.doom.as_deref().filter(|_| leader.is_none()).cloned();
            }
            (Stage::Held, false, None) => &mut self.transfers,
            (Stage::Held, true, None | Some(Stage::InRing(_))) => &mut self.lines[job.line].queued,
            _ => return None,
        };
        job.stage = Stage::Queued;
        queue.push_back(id);
        None
    }
}

fn join_line(
    lines: &mut Vec<RunQueue>,
    command: &Command,
    launch: &Launch,
    images: &Arc<[ImageId]>,
) -> QueueId {
    let index = lines
        .iter()
        .position(|line| line.is_for(command, &launch.kernel, images))
        .unwrap_or_else(|| {
            let new = RunQueue::new(command, &launch.kernel, images);
            match lines
                .iter()
                .skip(KEPT_LINES)
                .position(|line| line.members == 0 && line.running == 0)
            {
                Some(spare) => {
                    lines[KEPT_LINES + spare] = new;
                    KEPT_LINES + spare
                }
                None => {
                    lines.push(new);
                    lines.len() - 1
                }
            }
        });
    lines[index].members += 1;
    index
}

fn count_pending(job: &mut Job, is_pending: bool, (backlog, lines): (&mut usize, &mut [RunQueue])) {
    if std::mem::replace(&mut job.is_pending, is_pending) != is_pending {
        let step = |count: &mut usize| *count = if is_pending { *count + 1 } else { *count - 1 };
        step(backlog);
        if job.is_launch() {
            let line = &mut lines[job.line];
            line.since = if line.pending == 0 { job.command.id } else { line.since };
            step(&mut line.pending);
        }
    }
}

/// Drops from the front of a line the jobs that no longer wait in it.
fn first_queued<'a>(
    jobs: &'a CommandIdMap<Job>,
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
    Fault::cancelled().into()
}

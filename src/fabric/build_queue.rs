//! The builds of a daemon, which its users take turns at, and which serve every user who needs them.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use almacl_host::guest;
use almacl_protocol::status::BuildStatus;
use parking_lot::Mutex;

use super::synthesis::{BitstreamBuild, BuildFailure, BuildLimits};

/// How many builds one user may have asked for, and how much code those may hold.
const MAX_BUILDS_OF_A_USER: usize = 256;
const MAX_BYTES_OF_A_USER: usize = 64 << 20;
const STOPPING: &str = "the daemon is stopping";

pub struct BuildQueue {
    /// How many builds may run at once.
    slots: usize,
    state: Mutex<State>,
    is_stopped: AtomicBool,
}

/// A kernel that waits for a build. The build goes on if the kernel is dropped, for its next launch.
pub(super) trait BuildWaiter: Send + Sync {
    fn build_ended(&self, build: &BitstreamBuild, outcome: Result<(), String>);
}

/// One user's wish for a build.
pub(super) struct BuildRequest {
    pub user: String,
    pub limits: BuildLimits,
    /// The name by which this user knows the kernel.
    pub kernel: String,
    pub waiters: Vec<Weak<dyn BuildWaiter>>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    jobs: Vec<Job>,
    /// When each user's last build started.
    last_turns: HashMap<String, Instant>,
}

struct Job {
    build: Arc<BitstreamBuild>,
    /// At most one for each user.
    requests: Vec<BuildRequest>,
    run: Option<Run>,
}

struct Run {
    /// The user in whose turn, and within whose limits, the build runs.
    user: String,
    start: Instant,
}

impl BuildQueue {
    pub fn new(slots: usize) -> Arc<Self> {
        Arc::new(Self { slots, state: Mutex::default(), is_stopped: AtomicBool::new(false) })
    }

    /// An entry for each build and each user who has asked for it, oldest first.
    pub fn status(&self) -> Vec<BuildStatus> {
        let mut entries = Vec::new();
        for job in &self.state.lock().jobs {
            let running_for = job.run.as_ref().map(|run| run.start.elapsed());
            entries.extend(job.requests.iter().map(|request| BuildStatus {
                user: request.user.clone(),
                kernel: request.kernel.clone(),
                seconds: running_for.as_ref().map(Duration::as_secs_f64),
            }));
        }
        entries
    }

    pub fn is_idle(&self) -> bool {
        self.state.lock().jobs.is_empty()
    }

    /// Fails every build, now and from now on. Those that are running end soon after this returns.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        self.is_stopped.store(true, Relaxed);
        let waiting = Vec::from_iter(state.jobs.extract_if(.., |job| job.run.is_none()));
        drop(state);
        for job in waiting {
            report(&job.build, job.requests, &Err(STOPPING.to_owned()));
        }
    }

    /// Queues a build, or joins an equal one. No waiter is called on this thread.
    pub(super) fn add(
        self: &Arc<Self>,
        build: BitstreamBuild,
        request: BuildRequest,
    ) -> Result<(), String> {
        let mut state = self.state.lock();
        if self.is_stopped.load(Relaxed) {
            return Err(STOPPING.to_owned());
        }
        let equal = state.jobs.iter().position(|job| job.build.folder() == build.folder());
        if let Some(index) = equal
            && let Some(earlier) =
                state.jobs[index].requests.iter_mut().find(|it| it.user == request.user)
        {
            earlier.waiters.retain(|waiter| waiter.strong_count() > 0);
            earlier.waiters.extend(request.waiters);
            return Ok(());
        }
        state.check_room(&request.user, &build)?;
        match equal {
            Some(index) => state.jobs[index].requests.push(request),
            None => {
                state.jobs.push(Job { build: Arc::new(build), requests: vec![request], run: None });
            }
        }
        self.start_builds(&mut state);
        Ok(())
    }

    fn start_builds(self: &Arc<Self>, state: &mut State) {
        while state.jobs.iter().filter(|job| job.run.is_some()).count() < self.slots
            && let Some((index, user, limits)) = state.next_turn()
        {
            let (queue, build) = (self.clone(), state.jobs[index].build.clone());
            if let Err(error) = guest::spawn("synthesis", move || queue.run(&build, limits)) {
                return log::warn!("a build waits for the next, as no thread can start: {error}");
            }
            let start = Instant::now();
            state.last_turns.insert(user.clone(), start);
            state.jobs[index].run = Some(Run { user, start });
        }
    }

    fn run(self: &Arc<Self>, build: &Arc<BitstreamBuild>, limits: BuildLimits) {
        let outcome = guest::contain(|| build.run_within(limits, &self.is_stopped));
        let outcome = outcome.map_err(BuildFailure::Other).flatten();

        let mut state = self.state.lock();
        let Some(index) = state.jobs.iter().position(|job| Arc::ptr_eq(&job.build, build)) else {
            return;
        };
        let job = &mut state.jobs[index];
        let user = job.run.take().map(|run| run.user);
        // One user's limits must not fail another's build, so the others get turns of their own.
        let is_for_all =
            !matches!(outcome, Err(BuildFailure::Limit(_))) || self.is_stopped.load(Relaxed);
        let is_answered = |it: &mut BuildRequest| is_for_all || Some(&it.user) == user.as_ref();
        let answered = Vec::from_iter(job.requests.extract_if(.., is_answered));
        if job.requests.is_empty() {
            state.jobs.remove(index);
        }
        self.start_builds(&mut state);
        drop(state);
        report(build, answered, &outcome.map_err(|failure| failure.to_string()));
    }
}

impl State {
    fn check_room(&self, user: &str, build: &BitstreamBuild) -> Result<(), String> {
        let own = self.jobs.iter().filter(|job| job.requests.iter().any(|it| it.user == user));
        let bytes: usize = own.clone().map(|job| job.build.code_size()).sum();
        if own.count() >= MAX_BUILDS_OF_A_USER || bytes + build.code_size() > MAX_BYTES_OF_A_USER {
            return Err(format!(
                "the daemon queues {MAX_BUILDS_OF_A_USER} builds of a user, with {} MiB of code",
                MAX_BYTES_OF_A_USER >> 20
            ));
        }
        Ok(())
    }

    /// The oldest waiting job of the user whose last turn was longest ago, among those who have no build
    /// running. Returns the job's index, the user and their limits.
    fn next_turn(&self) -> Option<(usize, String, BuildLimits)> {
        let is_building =
            |user: &str| self.jobs.iter().flat_map(|job| &job.run).any(|run| run.user == user);
        let waiting = self.jobs.iter().enumerate().filter(|(_, job)| job.run.is_none());
        let (index, request) = waiting
            .flat_map(|(index, job)| job.requests.iter().map(move |request| (index, request)))
            .filter(|(_, request)| !is_building(&request.user))
            .min_by_key(|(_, request)| self.last_turns.get(&request.user))?;
        Some((index, request.user.clone(), request.limits))
    }
}

fn report(build: &BitstreamBuild, requests: Vec<BuildRequest>, outcome: &Result<(), String>) {
    for BuildRequest { user, kernel, waiters, .. } in requests {
        if let Err(why) = outcome {
            log::warn!("the build of {kernel} for {user} has failed: {why}");
        }
        for waiter in waiters.iter().filter_map(Weak::upgrade) {
            waiter.build_ended(build, outcome.clone());
        }
    }
}

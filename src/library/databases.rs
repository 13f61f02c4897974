//! Opens the configured databases, once for each shell and only when a kernel is first asked for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind};
use almacl_host::guest;
use bitstream_db::{Access, Cache, Error};
use parking_lot::Mutex;

use super::lock::Lock;
use super::programs::PublishedPrograms;
use super::selection::Selection;
use super::source::{Freshness, Source};
use super::target::Target;
use crate::boards::Board;

/// For how long a failure to open is remembered, so that a run of queries does not wait for the
/// server each time.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// The databases and the lock file that all boards of a process share.
#[derive(Default)]
pub struct Library {
    /// In order of priority. If there are none, a board's built-in images are used.
    databases: Vec<Access>,
    cache: Option<Cache>,
    lock: Option<Lock>,
    freshness: Freshness,
    /// The last attempt to open the databases, by shell.
    attempts: Mutex<HashMap<String, OpenAttempt>>,
}

struct OpenAttempt {
    ended: Instant,
    outcome: Result<Vec<Arc<Source>>, Fault>,
}

impl Library {
    pub fn new(
        databases: Vec<Access>,
        cache: Option<Cache>,
        lock: Option<Lock>,
        freshness: Freshness,
    ) -> Self {
        Self { databases, cache, lock, freshness, attempts: Mutex::default() }
    }

    pub fn lock(&self) -> Option<&Lock> {
        self.lock.as_ref()
    }

    pub(crate) fn cache(&self) -> Option<&Cache> {
        self.cache.as_ref()
    }

    pub(crate) fn has_databases(&self) -> bool {
        !self.databases.is_empty()
    }

    /// Chooses a board's images. The first call for a shell may wait for the network.
    pub(crate) fn select(
        &self,
        board: &dyn Board,
        allow_inexact: bool,
    ) -> Result<Selection, Fault> {
        let target = Target::of(board.info(), allow_inexact);
        let sources = if self.databases.is_empty() {
            vec![Arc::new(built_in_source(board)?)]
        } else {
            self.open_once(&target.shell)?
        };
        Ok(self.choose(sources, &target))
    }

    /// The prebuilt programs for a board that another process drives. It may wait for the network.
    pub(crate) fn programs_for(&self, target: &Target) -> Option<Arc<PublishedPrograms>> {
        if self.databases.is_empty() {
            return None;
        }
        let no_programs = |fault: &Fault| log::info!("there are no prebuilt programs: {fault}");
        let sources = self.open(&target.shell).inspect_err(no_programs).ok()?;
        Some(self.choose(sources, target).programs().clone()).filter(|it| !it.is_empty())
    }

    fn choose(&self, sources: Vec<Arc<Source>>, target: &Target) -> Selection {
        match &self.lock {
            Some(lock) => Selection::pinned(sources, target, lock),
            None => Selection::newest(sources, target),
        }
    }

    fn open_once(&self, shell: &str) -> Result<Vec<Arc<Source>>, Fault> {
        let mut attempts = self.attempts.lock();
        if let Some(attempt) = attempts.get(shell)
            && (attempt.outcome.is_ok() || attempt.ended.elapsed() < RETRY_AFTER)
        {
            return attempt.outcome.clone();
        }
        let outcome = self.open(shell);
        if let Err(fault) = &outcome
            && self.freshness == Freshness::Quick
        {
            log::warn!("no kernels are on offer: {fault}");
        }
        let attempt = OpenAttempt { ended: Instant::now(), outcome: outcome.clone() };
        attempts.insert(shell.to_owned(), attempt);
        outcome
    }

    fn open(&self, shell: &str) -> Result<Vec<Arc<Source>>, Fault> {
        let mut sources = Vec::new();
        let mut errors = Vec::new();
        let mut first_unreadable = None;
        for (access, outcome) in self.databases.iter().zip(self.open_in_parallel(shell)?) {
            match outcome {
                Ok(mut source) => {
                    source.outranked_by_unreadable.clone_from(&first_unreadable);
                    sources.push(Arc::new(source));
                }
                Err(error) => {
                    if is_unreadable(&error) && first_unreadable.is_none() {
                        first_unreadable = Some(access.location.to_string());
                    }
                    errors.push(error);
                }
            }
        }
        if !sources.is_empty() {
            errors.retain(is_unreadable);
        }
        if sources.is_empty() || (self.freshness == Freshness::Current && !errors.is_empty()) {
            let causes: Vec<_> = errors.iter().map(Error::to_string).collect();
            return Err(Fault::new(FaultKind::NoBitstream, causes.join("; ")));
        }
        for error in errors {
            log::warn!("{error}; going on with the other databases");
        }
        Ok(sources)
    }

    /// Each database gets a thread, so that the waits for slow servers do not add up. They are the
    /// driver's threads, so that those of the HTTP client inherit their signal mask.
    fn open_in_parallel(&self, shell: &str) -> Result<Vec<Result<Source, Error>>, Fault> {
        let mut threads = Vec::new();
        for access in &self.databases {
            let access = access.clone();
            let cache = self.cache.clone();
            let shell = shell.to_owned();
            let freshness = self.freshness;
            let open =
                move || guest::contain(|| Source::open(&access, cache.as_ref(), &shell, freshness));
            threads.push(guest::spawn("index", open).map_err(Fault::no_thread)?);
        }
        let mut outcomes = Vec::new();
        for thread in threads {
            outcomes.push(thread.join().unwrap_or(Err(String::new())).map_err(Fault::bug)?);
        }
        Ok(outcomes)
    }
}

/// A database that has nothing for a shell has been read, and that is ordinary for one of several.
fn is_unreadable(error: &Error) -> bool {
    !matches!(error, Error::NoShell { .. })
}

fn built_in_source(board: &dyn Board) -> Result<Source, Fault> {
    let images = board.built_in_images();
    if images.is_empty() {
        let why =
            format!("no database is configured for {}; see `almacl db add`", board.info().shell);
        return Err(Fault::new(FaultKind::NoBitstream, why));
    }
    Ok(Source::in_memory("the built-in database", images))
}

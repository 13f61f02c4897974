//! The configured databases, opened once for each shell and only when a kernel is first asked for.

pub mod afocl;
mod lock;
mod selection;
mod source;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind};
use almacl_host::guest;
use bitstream_db::{Access, Cache, Error};
pub use lock::{Lock, Pin};
use parking_lot::Mutex;
pub(crate) use selection::Selection;
pub use source::{Freshness, Source};

use crate::boards::Board;

/// How long a failure to open stands, so that a run of queries does not wait for the server each time.
const RETRY_AFTER: Duration = Duration::from_secs(5);

type Opened = Result<Vec<Arc<Source>>, Fault>;

#[derive(Default)]
pub struct Library {
    /// In order of priority. With none, a board's built-in images serve.
    databases: Vec<Access>,
    cache: Option<Cache>,
    lock: Option<Lock>,
    freshness: Freshness,
    shells: Mutex<HashMap<String, (Instant, Opened)>>,
}

impl Library {
    pub fn new(
        databases: Vec<Access>,
        cache: Option<Cache>,
        lock: Option<Lock>,
        freshness: Freshness,
    ) -> Self {
        Self { databases, cache, lock, freshness, shells: Mutex::default() }
    }

    pub(crate) fn select(&self, board: &dyn Board) -> Result<Selection, Fault> {
        let sources = match self.databases[..] {
            [] => match board.built_in_images() {
                images if images.is_empty() => {
                    let why = format!(
                        "no database is configured for {}; see `almacl db add`",
                        board.info().shell
                    );
                    return Err(Fault::new(FaultKind::NoImage, why));
                }
                images => vec![Arc::new(Source::built_in(images))],
            },
            _ => self.open_once(&board.info().shell)?,
        };
        Ok(match &self.lock {
            Some(lock) => Selection::pinned(sources, board.info(), lock),
            None => Selection::newest(sources, board.info()),
        })
    }

    fn open_once(&self, shell: &str) -> Opened {
        let mut shells = self.shells.lock();
        if let Some((at, opened)) = shells.get(shell)
            && (opened.is_ok() || at.elapsed() < RETRY_AFTER)
        {
            return opened.clone();
        }
        let opened = self.open(shell);
        if let (Err(fault), Freshness::Quick) = (&opened, self.freshness) {
            log::warn!("no kernels are on offer: {fault}");
        }
        shells.insert(shell.to_owned(), (Instant::now(), opened.clone()));
        opened
    }

    /// Opens all at once, so that slow servers do not add up, and on threads of ours, so that the
    /// client's own threads inherit their signal mask.
    fn open(&self, shell: &str) -> Opened {
        let start = |access: &Access| {
            let (access, cache, shell, freshness) =
                (access.clone(), self.cache.clone(), shell.to_owned(), self.freshness);
            let open =
                move || guest::contain(|| Source::open(&access, cache.as_ref(), &shell, freshness));
            guest::spawn("index", open).map_err(Fault::no_thread)
        };
        let (mut sources, mut errors) = (Vec::new(), Vec::new());
        for thread in self.databases.iter().map(start).collect::<Result<Vec<_>, _>>()? {
            match thread.join().unwrap_or(Err(String::new())).map_err(Fault::bug)? {
                Ok(source) => sources.push(Arc::new(source)),
                Err(error) => errors.push(error),
            }
        }
        // It is ordinary for one database of several to have nothing for a shell.
        errors.retain(|error| sources.is_empty() || !matches!(error, Error::NoShell { .. }));
        if sources.is_empty() || (self.freshness == Freshness::Current && !errors.is_empty()) {
            let causes: Vec<_> = errors.iter().map(Error::to_string).collect();
            return Err(Fault::new(FaultKind::NoImage, causes.join("; ")));
        }
        errors.iter().for_each(|error| log::warn!("{error}; going on with the other databases"));
        Ok(sources)
    }
}

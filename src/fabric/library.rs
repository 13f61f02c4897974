//! The configured database, opened once for each shell and only when a kernel is first asked for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bitstream_db::{Access, Database, Error};
use parking_lot::Mutex;

use super::faults;
use crate::device::Fault;
use crate::guest;

/// How long a failure to open stands, so that a run of queries does not wait for the server each time.
const RETRY_AFTER: Duration = Duration::from_secs(5);

type Opened = Result<Arc<Database>, Fault>;

pub struct Library {
    access: Access,
    shells: Mutex<HashMap<String, (Instant, Opened)>>,
}

impl Library {
    pub fn new(access: Access) -> Self {
        Self { access, shells: Mutex::default() }
    }

    pub(super) fn name(&self) -> String {
        self.access.location.to_string()
    }

    pub(super) fn open(&self, shell: &str) -> Opened {
        let mut shells = self.shells.lock();
        if let Some((at, opened)) = shells.get(shell)
            && (opened.is_ok() || at.elapsed() < RETRY_AFTER)
        {
            return opened.clone();
        }
        // On a thread of ours, so that the client's own threads inherit its signal mask.
        let (access, name) = (self.access.clone(), shell.to_owned());
        let open = move || guest::contain(|| Database::open(&access, &name).map_err(Fault::from));
        let thread = guest::spawn("index", open).map_err(faults::no_thread)?;
        let opened =
            thread.join().unwrap_or(Err(String::new())).map_err(faults::bug)?.map(Arc::new);
        match opened.as_ref().map(|database| database.why_cached()) {
            // Working offline is ordinary; an index that was refused is not.
            Ok(Some(why @ (Error::Http(_) | Error::Late(_)))) => {
                log::info!("{why}; using the cached index")
            }
            Ok(Some(why)) => log::warn!("{why}; using the cached index"),
            Ok(None) => {}
            Err(fault) => log::warn!("no kernels are on offer: {fault}"),
        }
        shells.insert(shell.to_owned(), (Instant::now(), opened.clone()));
        opened
    }
}

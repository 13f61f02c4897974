//! Refreshes a cached index on another thread, and decides how long a starting program waits for it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::index::RootIndex;
use crate::listing::Listing;
use crate::refresh_history::RefreshHistory;
use crate::remote::Remote;
use crate::stopwatch::{READING_INTERVAL, Stopwatch};

/// How long a program that has a cached index usually waits for the server.
const SHORT_WAIT: Duration = Duration::from_millis(700);

/// A listing, and why it is the cached one rather than the server's, if it is.
pub(crate) struct Opened {
    pub listing: Listing,
    pub why_cached: Option<Error>,
}

/// What the refreshing thread reports.
enum Event {
    /// The server has a newer root, and the shell's index is being fetched.
    RootChanged,
    /// Holds the new listing, or `None` if the cached one is still current.
    Finished(Result<Option<Box<Listing>>, Error>),
}

/// Returns the server's listing, or the cached one if the server is slow, absent or refused.
pub(crate) fn open(remote: &Remote) -> Result<Opened, Error> {
    let from_server = || Ok(Opened { listing: remote.refresh()?, why_cached: None });
    let (Some(folder), Some(cached_root)) = (remote.index_folder(), remote.cached_root()) else {
        return from_server();
    };
    let history = RefreshHistory::in_folder(&folder);
    let start = Instant::now();
    let events = start_refresh(remote.clone(), cached_root.clone(), history.clone());
    let Ok(cached) = Listing::in_folder(&folder, cached_root, &remote.shell) else {
        return from_server();
    };

    let mut event = receive_within(&events, SHORT_WAIT.saturating_sub(start.elapsed()));
    if event.is_none() && history.record_late_refresh() {
        event = receive_within(&events, remote.endpoint.access.stall);
        if event.is_none() && remote.endpoint.has_answered() {
            event = events.recv().ok();
        } else if event.is_none() {
            history.record_silence();
        }
    }
    if let Some(Event::RootChanged) = event {
        // The cached index is known to be out of date. The download has its own deadline.
        event = events.recv().ok();
    }

    let why_cached = match event {
        Some(Event::Finished(Ok(Some(listing)))) => {
            return Ok(Opened { listing: *listing, why_cached: None });
        }
        Some(Event::Finished(Ok(None))) => None,
        // The publisher has signed a root without this shell, so the cached images are withdrawn.
        Some(Event::Finished(Err(error @ Error::NoShell { .. }))) => return Err(error),
        Some(Event::Finished(Err(error))) => Some(error),
        Some(Event::RootChanged) | None => Some(Error::Late(remote.endpoint.name())),
    };
    Ok(Opened { listing: cached, why_cached })
}

/// The thread goes on after the program has stopped waiting, and fills the cache for the next one.
fn start_refresh(remote: Remote, cached: RootIndex, history: RefreshHistory) -> Receiver<Event> {
    let (sender, receiver) = mpsc::channel();
    let refresh = move || {
        let outcome = remote.current_root().and_then(|current| {
            if current.is_same_as(&cached) && remote.has_cached_delegated_indexes(&cached) {
                return Ok(None);
            }
            let _ = sender.send(Event::RootChanged);
            Ok(Some(Box::new(remote.listing_of(current)?)))
        });
        if outcome.is_ok() {
            history.record_success();
        }
        let _ = sender.send(Event::Finished(outcome));
    };
    if let Err(error) = thread::Builder::new().name("almacl-index".to_owned()).spawn(refresh) {
        log::warn!("cannot start a thread to refresh an index: {error}");
    }
    receiver
}

fn receive_within(events: &Receiver<Event>, limit: Duration) -> Option<Event> {
    let stopwatch = Stopwatch::start();
    loop {
        let time_left = limit.saturating_sub(stopwatch.running_time());
        match events.recv_timeout(time_left.min(READING_INTERVAL)) {
            Err(RecvTimeoutError::Timeout) if !time_left.is_zero() => {}
            outcome => return outcome.ok(),
        }
    }
}

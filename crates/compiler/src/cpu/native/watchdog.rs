//! Ends a run when its stop flag is set, or when a work-group takes too long.

use crate::launch::{Launch, Status};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub struct Watchdog<'a> {
    stop: Option<&'a AtomicBool>,
    limit: Option<Duration>,
    /// The time of the current work-group's first poll. Short groups never read the clock.
    first_poll: Cell<Option<Instant>>,
}

impl<'a> Watchdog<'a> {
    pub fn new(launch: &Launch<'a>) -> Watchdog<'a> {
        Watchdog { stop: launch.stop, limit: launch.group_timeout, first_poll: Cell::new(None) }
    }

    pub fn start_group(&self) {
        self.first_poll.set(None);
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed))
    }

    /// Called by the generated code from its loops. Returns 0 if the run may go on.
    pub extern "C" fn poll(&self) -> u64 {
        if self.is_stopped() {
            return STOPPED;
        }
        let Some(limit) = self.limit else { return 0 };
        let start = self.first_poll.get().unwrap_or_else(Instant::now);
        self.first_poll.set(Some(start));
        if start.elapsed() > limit { TIMED_OUT } else { 0 }
    }
}

const STOPPED: u64 = 1;
const TIMED_OUT: u64 = 2;

/// What a result of [`Watchdog::poll`] means.
pub fn status(polled: u64) -> Option<Status> {
    match polled {
        STOPPED => Some(Status::Stopped),
        TIMED_OUT => Some(Status::TimedOut),
        _ => None,
    }
}

//! Ends a run when its stop flag is set, or when a work-group takes too long.

use crate::group_timer::GroupTimer;
use crate::launch::{Launch, Status};
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Watchdog<'a> {
    stop: Option<&'a AtomicBool>,
    timer: GroupTimer,
}

impl<'a> Watchdog<'a> {
    pub fn new(launch: &Launch<'a>) -> Watchdog<'a> {
        Watchdog { stop: launch.stop, timer: GroupTimer::new(launch.group_timeout) }
    }

    pub fn start_group(&self) {
        self.timer.restart();
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed))
    }

    /// Called by the generated code from its loops. Returns 0 if the run may go on.
    pub extern "C" fn poll(&self) -> u64 {
        if self.is_stopped() {
            return STOPPED;
        }
        if self.timer.has_run_out() { TIMED_OUT } else { 0 }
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

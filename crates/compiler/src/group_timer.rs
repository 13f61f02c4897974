//! Measures how long a work-group has run, leaving out the time during which the process was stopped.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Running code reads the timer far more often than this, so a longer gap means a debugger or SIGSTOP.
const LONGEST_GAP: Duration = Duration::from_millis(100);

pub struct GroupTimer {
    limit: Option<Duration>,
    /// `None` until the group's first reading, so that short groups never read the clock.
    last_reading: Cell<Option<Instant>>,
    elapsed: Cell<Duration>,
}

impl GroupTimer {
    pub fn new(limit: Option<Duration>) -> GroupTimer {
        GroupTimer { limit, last_reading: Cell::new(None), elapsed: Cell::default() }
    }

    pub fn restart(&self) {
        self.last_reading.set(None);
        self.elapsed.set(Duration::ZERO);
    }

    pub fn has_run_out(&self) -> bool {
        let Some(limit) = self.limit else { return false };
        let now = Instant::now();
        if let Some(last) = self.last_reading.replace(Some(now)) {
            self.elapsed.set(self.elapsed.get() + (now - last).min(LONGEST_GAP));
        }
        self.elapsed.get() > limit
    }
}

//! Converts the daemon's times to this process's clock.

use std::ops::Range;
use std::time::{Duration, Instant};

/// The daemon counts from the start of the session. The client knows that moment only roughly, from the
/// facts that a request cannot begin before it was sent, nor end after its reply has arrived. The estimate
/// moves only when those facts demand it, so a reply that is read late shifts nothing.
pub(super) struct SessionClock {
    session_start: Instant,
}

impl SessionClock {
    pub(super) fn new() -> Self {
        Self { session_start: Instant::now() }
    }

    /// Converts the start and the end of a request that has ended, and that cannot have begun before
    /// `earliest`.
    pub(super) fn convert(&mut self, nanoseconds: [u64; 2], earliest: Instant) -> Range<Instant> {
        let [start, end] = nanoseconds.map(Duration::from_nanos);
        let now = Instant::now();
        let Some(upper_bound) = now.checked_sub(end).filter(|_| start <= end) else {
            return now..now;
        };
        if let Some(lower_bound) = earliest.checked_sub(start) {
            self.session_start = self.session_start.max(lower_bound);
        }
        self.session_start = self.session_start.min(upper_bound);
        earliest.max(self.session_start + start)..earliest.max(self.session_start + end)
    }
}

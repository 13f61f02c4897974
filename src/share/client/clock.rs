//! Putting a daemon's times on this process's clock.

use std::ops::Range;
use std::time::{Duration, Instant};

/// When the session began. It is known only from cause and effect, and is moved only when those demand it,
/// so that a reply that is read late shifts nothing.
pub(super) struct Clock(Instant);

impl Clock {
    pub(super) fn new() -> Self {
        Self(Instant::now())
    }

    /// The span of work that has ended, and that cannot have begun before `earliest`.
    pub(super) fn place(&mut self, nanoseconds: [u64; 2], earliest: Instant) -> Range<Instant> {
        let ([start, end], now) = (nanoseconds.map(Duration::from_nanos), Instant::now());
        let [soonest, latest] = [earliest.checked_sub(start), now.checked_sub(end)];
        let Some(latest) = latest.filter(|_| start <= end) else { return now..now };
        self.0 = self.0.max(soonest.unwrap_or(self.0)).min(latest);
        earliest.max(self.0 + start)..earliest.max(self.0 + end)
    }
}

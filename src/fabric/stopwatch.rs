//! Measures time for deadlines, leaving out the time during which the process was stopped.

use std::time::{Duration, Instant};

/// The owner of a running stopwatch calls `tick` at least this often.
pub const TICK: Duration = Duration::from_millis(50);

/// The monotonic clock runs on while a debugger or SIGSTOP holds the process, and so would make healthy
/// work look overdue. A stopwatch therefore counts at most two ticks for any gap between its readings.
#[derive(Default)]
pub struct Stopwatch {
    last_tick: Option<Instant>,
    elapsed: Duration,
}

impl Stopwatch {
    /// A stopwatch that runs from `now`. The default one runs from its first tick.
    pub fn started_at(now: Instant) -> Self {
        Self { last_tick: Some(now), elapsed: Duration::ZERO }
    }

    /// Advances the stopwatch to `now`, and returns the time that it has counted.
    pub fn tick(&mut self, now: Instant) -> Duration {
        if let Some(last_tick) = self.last_tick.replace(now) {
            self.elapsed += (now - last_tick).min(2 * TICK);
        }
        self.elapsed
    }

    /// The time counted up to the last tick.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_gap_between_ticks_counts_as_two_ticks() {
        let start = Instant::now();
        let mut stopwatch = Stopwatch::started_at(start);
        for (now_ms, elapsed_ms) in [(30, 30), (80, 80), (62_080, 180), (62_090, 190)] {
            let elapsed = stopwatch.tick(start + Duration::from_millis(now_ms));
            assert_eq!(elapsed, Duration::from_millis(elapsed_ms));
        }
    }
}

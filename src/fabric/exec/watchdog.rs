//! Decides whether an accelerator that has work has hung.

use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind};

use crate::fabric::stopwatch::{Stopwatch, TICK};

#[derive(Clone, Copy)]
pub struct WatchdogLimits {
    /// For one packet.
    pub run: Duration,
    /// For the count of progress to change, if the accelerator has one.
    pub stall: Duration,
}

/// The owner replaces the watchdog with a new one whenever a packet completes.
#[derive(Default)]
pub struct Watchdog {
    waited: Stopwatch,
    progress: Option<u32>,
    /// The time on `waited` when `progress` last changed.
    progress_changed: Duration,
}

impl Watchdog {
    /// How long the oldest packet has been watched.
    pub fn waited(&self) -> Duration {
        self.waited.elapsed()
    }

    /// Fails if the accelerator has hung. Returns true once in each `TICK`, and only then calls
    /// `read_progress`, which returns `None` for an accelerator that has no count.
    pub fn check(
        &mut self,
        now: Instant,
        limits: WatchdogLimits,
        read_progress: impl FnOnce() -> Result<Option<u32>, Fault>,
    ) -> Result<bool, Fault> {
        let ticks = |time: Duration| time.as_micros() / TICK.as_micros();
        let ticks_before = ticks(self.waited.elapsed());
        let waited = self.waited.tick(now);
        let is_new_tick = ticks(waited) > ticks_before;
        if is_new_tick && let Some(progress) = read_progress()? {
            if self.progress != Some(progress) {
                self.progress = Some(progress);
                self.progress_changed = waited;
            } else if waited - self.progress_changed > limits.stall {
                return Err(hang("made no progress", limits.stall, "stall-timeout-ms"));
            }
        }
        if waited > limits.run {
            return Err(hang("finished nothing", limits.run, "run-timeout-ms"));
        }
        Ok(is_new_tick)
    }
}

fn hang(symptom: &str, limit: Duration, option: &str) -> Fault {
    let limit = limit.as_millis();
    let message = format!("the accelerator {symptom} in {limit} ms (the board option {option})");
    Fault::new(FaultKind::Failed, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: WatchdogLimits =
        WatchdogLimits { run: Duration::from_secs(2), stall: Duration::from_millis(500) };

    /// Checks once in each `gap`. Returns the number of the first check that fails, and its message.
    fn first_alarm(gap: Duration, progress: impl Fn(u32) -> Option<u32>) -> (u32, String) {
        let start = Instant::now();
        let mut watchdog = Watchdog::default();
        let alarms = (0..).filter_map(|check| {
            let outcome = watchdog.check(start + gap * check, LIMITS, || Ok(progress(check)));
            Some((check, outcome.err()?.message))
        });
        { alarms }.next().unwrap()
    }

    #[test]
    fn an_accelerator_has_hung_when_it_stalls_or_overruns() {
        type Progress = fn(u32) -> Option<u32>;
        let cases: [(Duration, Progress, u32, &str); 4] = [
            (TICK, |_| None, 41, "run-timeout-ms"),
            (TICK, Some, 41, "run-timeout-ms"),
            (TICK, |check| Some(check.min(5)), 16, "stall-timeout-ms"),
            // The process is stopped for a minute between checks, which counts as two ticks.
            (Duration::from_mins(1), |_| Some(0), 7, "stall-timeout-ms"),
        ];
        for (gap, progress, expected_check, option) in cases {
            let (check, message) = first_alarm(gap, progress);
            assert_eq!(check, expected_check, "{message}");
            assert!(message.contains(option), "{message}");
        }
    }
}

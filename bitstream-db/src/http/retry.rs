//! When a failed request is tried again, and when it is given up.

use std::thread;
use std::time::Duration;

use super::error::{Cause, ErrorResponse};
use crate::stopwatch::Stopwatch;

/// How many attempts in a row may fail without receiving more than any before them.
const MAX_FAILURES: u32 = 3;
/// The same while the server says that it is throttling.
const MAX_THROTTLED_FAILURES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// In bytes a second. It bounds a transfer that trickles without ever stalling.
const SLOWEST_RATE: u64 = 16 << 10;

/// What the attempts at one request share.
pub(crate) struct Attempt<'a> {
    stopwatch: &'a Stopwatch,
    time_limit: Duration,
    /// How much of the file has arrived. A download that can resume keeps this up to date.
    pub bytes_received: u64,
}

impl Attempt<'_> {
    pub(super) fn is_overdue(&self) -> bool {
        self.time_left().is_zero()
    }

    fn time_left(&self) -> Duration {
        self.time_limit.saturating_sub(self.stopwatch.running_time())
    }
}

/// The longest that a transfer of `size` bytes may take, retries included.
pub(super) fn time_limit(stall: Duration, size: u64) -> Duration {
    stall * (MAX_FAILURES + 1) + Duration::from_secs(size / SLOWEST_RATE)
}

/// Calls `try_once` until it succeeds, fails for good, fails too often or runs out of time.
pub(super) fn with_retries<T>(
    time_limit: Duration,
    mut try_once: impl FnMut(&mut Attempt) -> Result<T, Cause>,
) -> Result<T, Cause> {
    Stopwatch::during(|stopwatch| {
        let mut attempt = Attempt { stopwatch, time_limit, bytes_received: 0 };
        let mut failures = 0;
        let mut most_received = 0;
        loop {
            let stops_before = stopwatch.read().stops;
            let cause = match try_once(&mut attempt) {
                Ok(value) => return Ok(value),
                Err(cause) => cause,
            };
            // A connection may time out only because this process was stopped.
            let was_stopped = stopwatch.read().stops > stops_before;
            if attempt.bytes_received > most_received {
                most_received = attempt.bytes_received;
                failures = 0;
            } else if !was_stopped {
                failures += 1;
            }
            match pause_before_retry(&cause, failures) {
                Some(pause) if pause < attempt.time_left() => {
                    log::debug!("a request failed, and will be sent again: {cause}");
                    thread::sleep(pause);
                }
                _ => return Err(cause),
            }
        }
    })
}

/// How long to wait after this many failures in a row, or `None` to give up.
fn pause_before_retry(cause: &Cause, failures: u32) -> Option<Duration> {
    if !cause.is_transient() {
        return None;
    }
    let backoff = FIRST_PAUSE * failures * failures;
    match cause.response().and_then(ErrorResponse::throttle_pause) {
        Some(pause) => (failures < MAX_THROTTLED_FAILURES).then_some(pause.max(backoff)),
        None => (failures < MAX_FAILURES).then_some(backoff),
    }
}

//! Times as indexes state them: in seconds since the Unix epoch.

use std::time::{Duration, SystemTime};

/// The last second of the year 9999, past which a date cannot be written.
const LATEST: u64 = 253_402_300_799;

pub(crate) fn time_of(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.min(LATEST))
}

//! Spins before a thread sleeps, for as long as spinning has been paying off.
//!
//! A spin fails when the work is long, or when the thread that does the work has no core. So after a
//! failure a thread skips some spins, and twice as many after each further failure. A success takes only
//! one off that number.
//!
//! A spinning thread also yields now and then, since the thread that it waits for may need its core. If a busy
//! process takes a whole time slice instead, the thread stops yielding for a long while.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{hint, thread};

/// How long one spin lasts at most. This must be longer than another thread takes to wake. Otherwise two
/// threads that wait for each other, and have both slept once, would never spin at the same time again.
const SPIN_TIME: Duration = Duration::from_micros(100);
/// Reading the clock costs more than checking the condition, so it is done less often.
const CHECKS_PER_CLOCK_READ: u32 = 32;
const MAX_SKIPS: u32 = 256;
/// A yield that takes this long has gone to a thread that does not yield back.
const LOST_YIELD: Duration = Duration::from_micros(500);
/// After that, a thread does not yield for this many times as long, which bounds the time that it loses.
const YIELD_PAUSE_FACTOR: u32 = 100;

#[derive(Clone, Copy)]
struct Backoff {
    /// How many spins this thread still skips.
    skips_left: u32,
    /// How many it will skip after the next spin that fails.
    next_skips: u32,
}

thread_local! {
    static BACKOFF: Cell<Backoff> = const { Cell::new(Backoff { skips_left: 0, next_skips: 0 }) };
    static NO_YIELD_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Spins until `has_happened` returns true, and returns whether it did in time.
pub fn spin_until(mut has_happened: impl FnMut() -> bool) -> bool {
    if has_happened() {
        return true;
    }
    if cfg!(feature = "shuttle") {
        return has_happened();
    }
    let Backoff { skips_left, next_skips } = BACKOFF.get();
    if skips_left > 0 {
        BACKOFF.set(Backoff { skips_left: skips_left - 1, next_skips });
        return false;
    }
    let mut start = None;
    loop {
        for _ in 0..CHECKS_PER_CLOCK_READ {
            hint::spin_loop();
            if has_happened() {
                BACKOFF.set(Backoff { skips_left: 0, next_skips: next_skips.saturating_sub(1) });
                return true;
            }
        }
        let now = Instant::now();
        if now - *start.get_or_insert(now) > SPIN_TIME {
            let doubled = (2 * next_skips).clamp(1, MAX_SKIPS);
            BACKOFF.set(Backoff { skips_left: next_skips, next_skips: doubled });
            return false;
        }
        yield_unless_costly(now);
    }
}

fn yield_unless_costly(now: Instant) {
    if NO_YIELD_UNTIL.get().is_none_or(|until| now >= until) {
        thread::yield_now();
        let took = now.elapsed();
        if took > LOST_YIELD {
            NO_YIELD_UNTIL.set(Some(now + YIELD_PAUSE_FACTOR * took.min(10 * LOST_YIELD)));
        }
    }
}

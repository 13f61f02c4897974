//! Spinning before a sleep, for as long as that has been paying off.

use std::cell::Cell;
use std::hint;
use std::time::{Duration, Instant};

/// Longer than another thread takes to wake, or two that had both slept would never spin together again.
const BUDGET: Duration = Duration::from_micros(100);
const LOOKS_PER_CLOCK: u32 = 32;
const MOST_SKIPS: u32 = 256;

thread_local! {
    /// The spins to leave out now, and after the next that fails.
    static SKIPS: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
}

/// Returns whether it has happened. Spins fail when work is long, and when the thread that is waited
/// for has no core, so each failure doubles the number that this thread leaves out, and a success only
/// takes one off. It never yields, since that would give a busy stranger a whole time slice.
pub fn spin_until(mut has_happened: impl FnMut() -> bool) -> bool {
    if has_happened() {
        return true;
    } else if cfg!(feature = "shuttle") {
        return has_happened();
    }
    let (now, next) = SKIPS.get();
    if now > 0 {
        SKIPS.set((now - 1, next));
        return false;
    }
    let mut start = None;
    loop {
        for _ in 0..LOOKS_PER_CLOCK {
            hint::spin_loop();
            if has_happened() {
                SKIPS.set((0, next.saturating_sub(1)));
                return true;
            }
        }
        if start.get_or_insert_with(Instant::now).elapsed() > BUDGET {
            SKIPS.set((next, (2 * next).clamp(1, MOST_SKIPS)));
            return false;
        }
    }
}

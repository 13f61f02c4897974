//! Measures time for deadlines, leaving out the time during which the process was stopped.
//!
//! A debugger or SIGSTOP stops every thread while the system's clocks run on. No clock leaves that
//! time out, so a stopwatch is read often, and it takes a long gap between two readings for a stop.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// How often a stopwatch should be read.
pub(crate) const READING_INTERVAL: Duration = Duration::from_millis(100);
/// A longer gap between two readings means that the process was stopped.
const LONGEST_GAP: Duration = Duration::from_millis(500);

/// Measures the time during which the process has run.
pub struct Stopwatch(Mutex<State>);

struct State {
    last_read: Instant,
    longest_gap: Duration,
    reading: Reading,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    /// The time since the start during which the process ran.
    pub running_time: Duration,
    /// How many times the process has been stopped since the start.
    pub stops: u32,
}

impl Stopwatch {
    /// Starts a stopwatch for a polling loop, which must read it several times a second.
    pub fn start() -> Self {
        Self(Mutex::new(State {
            last_read: Instant::now(),
            longest_gap: LONGEST_GAP,
            reading: Reading::default(),
        }))
    }

    /// Runs `work`, which may block, with a stopwatch that another thread reads meanwhile.
    pub fn during<T>(work: impl FnOnce(&Self) -> T) -> T {
        let stopwatch = &Self::start();
        thread::scope(|scope| {
            // Dropping the sender ends the thread.
            let (_sender, receiver) = mpsc::channel::<()>();
            let keep_reading = move || {
                while receiver.recv_timeout(READING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    stopwatch.read();
                }
            };
            let thread = thread::Builder::new().name("almacl-timer".to_owned());
            if thread.spawn_scoped(scope, keep_reading).is_err() {
                // Without the thread a gap proves nothing, so all time counts.
                stopwatch.state().longest_gap = Duration::MAX;
            }
            work(stopwatch)
        })
    }

    pub(crate) fn read(&self) -> Reading {
        let mut state = self.state();
        let now = Instant::now();
        let gap = now - state.last_read;
        state.last_read = now;
        if gap > state.longest_gap {
            state.reading.stops += 1;
            // Counting a little makes sure that deadlines pass even on an overloaded machine.
            state.reading.running_time += READING_INTERVAL;
        } else {
            state.reading.running_time += gap;
        }
        state.reading
    }

    pub fn running_time(&self) -> Duration {
        self.read().running_time
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

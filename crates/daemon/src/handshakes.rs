//! Limits the threads that serve connections which have no session yet.
//!
//! Anybody who can reach a socket can open such connections and say nothing. So each origin, which is a
//! user or a network address, gets only so many threads. Its further connections wait their turn.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use almacl_host::guest;
use parking_lot::Mutex;

const MAX_RUNNING_OF_AN_ORIGIN: usize = 64;
const MAX_RUNNING: usize = 512;
/// A waiting connection costs a file descriptor. Any more than these are closed.
const MAX_WAITING_OF_AN_ORIGIN: usize = 1024;
const MAX_WAITING: usize = 4096;

/// Serves a connection. It drops the permit once the connection has a session.
type Handler = Box<dyn FnOnce(Permit) -> io::Result<()> + Send>;

#[derive(Default)]
pub(crate) struct HandshakeLimiter {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The number of permits, by origin.
    running: HashMap<String, usize>,
    /// Oldest first.
    waiting: VecDeque<Waiting>,
}

struct Waiting {
    origin: String,
    handler: Handler,
}

/// Counts as one of an origin's handshakes until it is dropped.
pub(crate) struct Permit {
    limiter: Arc<HandshakeLimiter>,
    origin: String,
}

impl HandshakeLimiter {
    /// Runs the handler on a thread of its own, now or when its turn comes.
    pub(crate) fn submit(self: &Arc<Self>, origin: String, handler: Handler) {
        let mut state = self.state.lock();
        let own = state.waiting.iter().filter(|other| other.origin == origin).count();
        let must_wait = !state.has_room_for(&origin);
        if must_wait && (own >= MAX_WAITING_OF_AN_ORIGIN || state.waiting.len() >= MAX_WAITING) {
            return;
        }
        state.waiting.push_back(Waiting { origin, handler });
        drop(state);
        self.start_waiting();
    }

    /// Starts every waiting handler for which there is room.
    fn start_waiting(self: &Arc<Self>) {
        loop {
            let Some(Waiting { origin, handler }) = self.state.lock().take_next() else { return };
            let limiter = self.clone();
            let own_origin = origin.clone();
            let serve = move || {
                if let Err(error) = handler(Permit { limiter, origin: own_origin.clone() }) {
                    log::warn!("a connection from {own_origin} has failed: {error}");
                }
            };
            if let Err(error) = guest::spawn("client", serve) {
                log::warn!("cannot take a connection from {origin}: {error}");
                self.state.lock().release(&origin);
            }
        }
    }
}

impl State {
    fn has_room_for(&self, origin: &str) -> bool {
        self.running.get(origin).is_none_or(|&count| count < MAX_RUNNING_OF_AN_ORIGIN)
            && self.running.values().sum::<usize>() < MAX_RUNNING
    }

    fn take_next(&mut self) -> Option<Waiting> {
        if self.running.values().sum::<usize>() >= MAX_RUNNING {
            return None;
        }
        let index = self.waiting.iter().position(|next| self.has_room_for(&next.origin))?;
        let next = self.waiting.remove(index)?;
        *self.running.entry(next.origin.clone()).or_default() += 1;
        Some(next)
    }

    fn release(&mut self, origin: &str) {
        if let Some(count) = self.running.get_mut(origin) {
            *count -= 1;
            if *count == 0 {
                self.running.remove(origin);
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.limiter.state.lock().release(&self.origin);
        self.limiter.start_waiting();
    }
}

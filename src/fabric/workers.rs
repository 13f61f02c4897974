//! The threads on which trips run, beside the accelerators and beside each other.

use std::collections::VecDeque;
use std::sync::Arc;

use almacl_host::guest;
use almacl_host::pool;
use almacl_host::sync::{Condvar, Mutex, MutexGuard};

/// As PCIe has two directions.
pub(super) const LANES: usize = 2;

type BackgroundTask = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct WorkerPool(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    waiting: VecDeque<BackgroundTask>,
    threads: usize,
    idle: usize,
    is_closed: bool,
}

impl WorkerPool {
    /// A thread starts when one is first needed. If none can, the trip runs here.
    pub(super) fn run(&self, trip: BackgroundTask) {
        let (mut state, shared) = (self.0.0.lock(), self.0.clone());
        if state.waiting.len() >= state.idle && state.threads < LANES {
            state.threads += usize::from(guest::spawn("lane", move || serve(&shared)).is_ok());
        }
        if state.threads == 0 {
            drop(state);
            return trip();
        }
        state.waiting.push_back(trip);
        self.0.1.notify_one();
    }

    pub(super) fn close(&self) {
        self.0.0.lock().is_closed = true;
        self.0.1.notify_all();
    }
}

fn serve((state, has_changed): &(Mutex<State>, Condvar)) {
    pool::use_default_floating_point();
    let mut state = state.lock();
    while !state.is_closed {
        if let Some(trip) = state.waiting.pop_front() {
            MutexGuard::unlocked(&mut state, trip);
        } else {
            state.idle += 1;
            has_changed.wait(&mut state);
            state.idle -= 1;
        }
    }
}

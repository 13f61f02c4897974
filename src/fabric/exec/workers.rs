//! A small pool of threads for background tasks. A thread starts when it is first needed.

use std::collections::VecDeque;
use std::sync::Arc;

use almacl_host::sync::{Condvar, Mutex, MutexGuard};
use almacl_host::{guest, pool};

/// The threads in a pool. PCIe can carry two transfers at once, one in each direction.
pub const THREADS: usize = 2;

/// Long work, which returns the brief work of reporting its end.
type Task = Box<dyn FnOnce() -> Report + Send>;
type Report = Box<dyn FnOnce()>;

#[derive(Default)]
pub struct WorkerPool(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Task>,
    threads: usize,
    idle_threads: usize,
    /// The threads that are reporting. A report often adds the next task, and its thread then takes that
    /// sooner than another could be woken.
    reporting_threads: usize,
    is_closed: bool,
}

impl WorkerPool {
    /// Gives `task` to a worker. If no thread can be started, it runs on the caller's.
    pub fn run(&self, task: Task) {
        let mut state = self.0.state.lock();
        if state.waiting.len() < state.reporting_threads {
            return state.waiting.push_back(task);
        }
        if state.waiting.len() >= state.idle_threads + state.reporting_threads
            && state.threads < THREADS
        {
            let shared = self.0.clone();
            if guest::spawn("worker", move || serve(&shared)).is_ok() {
                state.threads += 1;
            }
        }
        if state.threads == 0 {
            drop(state);
            let report = task();
            return report();
        }
        state.waiting.push_back(task);
        self.0.has_changed.notify_one();
    }

    pub fn close(&self) {
        self.0.state.lock().is_closed = true;
        self.0.has_changed.notify_all();
    }
}

fn serve(shared: &Shared) {
    pool::use_default_floating_point();
    let mut state = shared.state.lock();
    while !state.is_closed {
        if let Some(task) = state.waiting.pop_front() {
            let report = MutexGuard::unlocked(&mut state, task);
            state.reporting_threads += 1;
            MutexGuard::unlocked(&mut state, report);
            state.reporting_threads -= 1;
        } else {
            state.idle_threads += 1;
            shared.has_changed.wait(&mut state);
            state.idle_threads -= 1;
        }
    }
}

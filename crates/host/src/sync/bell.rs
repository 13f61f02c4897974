//! Wakes one thread, and costs next to nothing while that thread does not want waking.

use std::time::Duration;

use super::atomic::Ordering::{Relaxed, SeqCst};
use super::atomic::{AtomicBool, fence};
use super::{Condvar, Mutex};

#[derive(Default)]
pub struct Bell {
    is_armed: AtomicBool,
    has_rung: Mutex<bool>,
    rang: Condvar,
}

impl Bell {
    /// The sleeper arms it, then looks for work, and only then waits. Whatever is done before a
    /// `ring_if_armed` is thus seen by that look, or ends that wait.
    pub fn set_armed(&self, is_armed: bool) {
        self.is_armed.store(is_armed, SeqCst);
        fence(SeqCst);
    }

    pub fn is_armed(&self) -> bool {
        self.is_armed.load(SeqCst)
    }

    pub fn ring_if_armed(&self) {
        fence(SeqCst);
        if self.is_armed.load(Relaxed) && self.is_armed.swap(false, SeqCst) {
            self.ring();
        }
    }

    pub fn ring(&self) {
        *self.has_rung.lock() = true;
        self.rang.notify_one();
    }

    /// Returns once it has rung since the last wait, or sooner.
    pub fn wait(&self, patience: Option<Duration>) {
        let mut has_rung = self.has_rung.lock();
        match patience {
            _ if *has_rung => {}
            Some(patience) => _ = self.rang.wait_for(&mut has_rung, patience),
            None => self.rang.wait(&mut has_rung),
        }
        *has_rung = false;
    }
}

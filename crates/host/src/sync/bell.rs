//! Wakes one sleeping thread. While that thread has not asked to be woken, trying to costs one atomic load.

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
    /// Asks to be woken by `ring_if_armed`, or stops asking. The sleeping thread must arm the bell, then
    /// look for work, and only then wait. Any work that is added before a `ring_if_armed` is then either
    /// found by that look, or ends that wait.
    pub fn set_armed(&self, is_armed: bool) {
        self.is_armed.store(is_armed, SeqCst);
        fence(SeqCst);
    }

    pub fn is_armed(&self) -> bool {
        self.is_armed.load(SeqCst)
    }

    /// Wakes the thread if it has asked for that, and disarms the bell.
    pub fn ring_if_armed(&self) {
        fence(SeqCst);
        if self.is_armed.load(Relaxed) && self.is_armed.swap(false, SeqCst) {
            self.ring();
        }
    }

    /// Wakes the thread, or ends its next wait at once.
    pub fn ring(&self) {
        *self.has_rung.lock() = true;
        self.rang.notify_one();
    }

    /// Waits until the bell has rung since the last wait, or for `timeout`. It may also return early.
    pub fn wait(&self, timeout: Option<Duration>) {
        let mut has_rung = self.has_rung.lock();
        if !*has_rung {
            match timeout {
                Some(timeout) => _ = self.rang.wait_for(&mut has_rung, timeout),
                None => self.rang.wait(&mut has_rung),
            }
        }
        *has_rung = false;
    }
}

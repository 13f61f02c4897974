//! What all of a virtual board's regions share: memory, the interrupt line and the injected fault.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::settings::{Fault, Settings};
use crate::boards::InterruptHandler;
use crate::boards::shared_memory::SharedMemory;

pub(super) struct Card {
    pub settings: Settings,
    pub memory: SharedMemory,
    pub interrupt: OnceLock<InterruptHandler>,
    pub powered_on: Instant,
    pub fault_struck: OnceLock<Instant>,
    pub items_begun: AtomicU64,
}

impl Card {
    /// Counts work-items that are about to run, and returns the fault if it strikes among them.
    pub(super) fn begin(&self, items: u64) -> Option<Fault> {
        pace(items, self.settings.kernel_rate);
        let fault = self.settings.fault?;
        let is_due = self.items_begun.fetch_add(items, Relaxed) + items > self.settings.fault_after;
        (is_due && self.fault_struck.set(Instant::now()).is_ok()).then_some(fault)
    }

    pub(super) fn vanished_at(&self) -> Option<Instant> {
        self.fault_struck.get().copied().filter(|_| self.settings.fault == Some(Fault::Vanish))
    }
}

/// Takes as long as `count` things do at `rate` in a second.
pub(super) fn pace(count: u64, rate: Option<u64>) {
    if let Some(rate) = rate {
        thread::sleep(Duration::from_secs_f64(count as f64 / rate as f64));
    }
}

/// Logs what real hardware would punish silently, and returns the same words.
pub(super) fn violation(what: String) -> String {
    log::error!("the virtual board saw {what}");
    what
}

//! What all of a virtual board's regions share: memory, the interrupt line and the injected fault.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use almacl_host::{SharedMemory, VolatileSliceMut};

use super::settings::{Fault, Settings};
use crate::boards::InterruptHandler;

pub(super) struct Card {
    pub settings: Settings,
    pub memory: SharedMemory,
    pub interrupt: OnceLock<InterruptHandler>,
    pub powered_on: Instant,
    pub fault_time: OnceLock<Instant>,
    pub items_begun: AtomicU64,
}

impl Card {
    /// Counts work-items that are about to run. If the injected fault is due among them, returns it with its
    /// item's index.
    pub(super) fn begin(&self, items: u64) -> Option<(Fault, u64)> {
        let fault = self.settings.fault?;
        let place =
            self.settings.fault_after.saturating_sub(self.items_begun.fetch_add(items, Relaxed));
        (place < items && self.fault_time.set(Instant::now()).is_ok()).then_some((fault, place))
    }

    pub(super) fn vanished_at(&self) -> Option<Instant> {
        self.fault_time.get().copied().filter(|_| self.settings.fault == Some(Fault::Vanish))
    }
}

/// What the fault `corrupt` does to an output.
pub(super) fn flip_lowest_bit(bytes: VolatileSliceMut) {
    let first = bytes.part(0..1);
    first.copy_from(&[first.read_only().to_vec()[0] ^ 1][..]);
}

/// How long `count` things take at `rate` in a second.
pub(super) fn time_for(count: u64, rate: u64) -> Duration {
    Duration::from_secs_f64(count as f64 / rate as f64)
}

/// Returns at `end`. A sleep overshoots by the timer's slack, which is more than a short DMA takes.
pub(super) fn wait_until(end: Instant) {
    const SLACK: Duration = Duration::from_micros(80);
    thread::sleep((end - Instant::now()).saturating_sub(SLACK));
    while Instant::now() < end {
        thread::yield_now();
    }
}

/// Logs an access that would silently corrupt or hang real hardware, and returns the message.
pub(super) fn violation(what: String) -> String {
    log::error!("the virtual board saw {what}");
    what
}

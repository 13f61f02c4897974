//! What every thread that works for a board may read without the engine's lock.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use almacl_device::Fault;
use almaif::{Port, Window};
use bitstream_db::{About, BitstreamEntry};

use super::policy::{Policy, Synthesis};
use crate::boards::Board;
use crate::trace;

/// The pieces of a client's transfer that a board with mapped memory copies under its engine's lock. The
/// virtual board's memory is the host's own, and several times as fast as that of an SoC's FPGA.
const MAPPED_PIECE: u64 = 256 << 10;
const EMULATED_PIECE: u64 = 1 << 20;

/// A simulator's speed depends on the design and on the machine. This typical one turns a time limit
/// into cycles, so that the limit means about as long a wait as on other boards.
const SIMULATED_CYCLES_PER_MS: u64 = 20;

/// A work-group cannot make way for other users, so on a shared board its default limit is shorter.
const SHARED_TIMEOUT_DIVISOR: u32 = 6;

/// How much work the thread that holds the engine's lock may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Only steps that neither wait nor move many bytes, because the thread may be the application's.
    Light,
    /// Everything. The thread is the board's manager.
    Full,
}

pub struct BoardContext {
    pub board: Arc<dyn Board>,
    /// The board's place in the platform's list, for logs and traces.
    pub number: usize,
    pub policy: Policy,
    has_claimed: AtomicBool,
    is_contested: AtomicBool,
    is_shared: AtomicBool,
    /// Whether an accelerator has been started that takes slices, and whether one that does not.
    has_sliced_ring: AtomicBool,
    has_unsliced_ring: AtomicBool,
    region_sizes: OnceLock<Vec<usize>>,
}

impl BoardContext {
    pub fn new(board: Arc<dyn Board>, number: usize, policy: Policy) -> Self {
        Self {
            board,
            number,
            policy,
            has_claimed: AtomicBool::new(false),
            is_contested: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            has_sliced_ring: AtomicBool::new(false),
            has_unsliced_ring: AtomicBool::new(false),
            region_sizes: OnceLock::new(),
        }
    }

    /// Whether launches can differ in user or priority, so that none may hold a region for long.
    pub fn is_contested(&self) -> bool {
        self.is_contested.load(Relaxed)
    }

    pub fn set_contested(&self) {
        self.is_contested.store(true, Relaxed);
    }

    /// Whether the board has several users, who must see nothing of each other's memory.
    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    pub fn set_shared(&self) {
        self.is_shared.store(true, Relaxed);
    }

    /// Whether every launch runs in short slices, for preemption or for checkpoints.
    pub fn runs_short_slices(&self) -> bool {
        self.is_contested() || self.policy.keeps_copies()
    }

    pub fn note_ring(&self, takes_slices: bool) {
        if takes_slices { &self.has_sliced_ring } else { &self.has_unsliced_ring }
            .store(true, Relaxed);
    }

    /// Whether launches should be joined into series. A step cannot be cut into slices or traced. And an
    /// accelerator that takes no slices needs the host between its packets, so a series would gain nothing.
    pub fn runs_series(&self) -> bool {
        self.has_sliced_ring.load(Relaxed)
            && !self.has_unsliced_ring.load(Relaxed)
            && !self.runs_short_slices()
            && self.policy.packet_items.is_none()
            && !trace::is_on()
    }

    /// The best size for a piece of a client's transfer. A DMA has none: the fewer pieces, the better.
    pub fn best_piece(&self) -> Option<u64> {
        self.board.mappable()?;
        Some(if self.board.emulator().is_some() { EMULATED_PIECE } else { MAPPED_PIECE })
    }

    pub fn load_timeout(&self) -> Duration {
        self.policy.load_timeout.unwrap_or(self.board.timeouts().load)
    }

    pub fn kernel_timeout(&self) -> Duration {
        let divisor = if self.is_shared() { SHARED_TIMEOUT_DIVISOR } else { 1 };
        let default = self.board.timeouts().kernel / divisor;
        self.policy.kernel_timeout.unwrap_or(default).max(Duration::from_millis(1))
    }

    /// The same limit in the cycles of an accelerator with this clock.
    pub fn kernel_cycle_limit(&self, clock_mhz: u64) -> u64 {
        let cycles_per_ms = if self.board.is_simulated() {
            SIMULATED_CYCLES_PER_MS
        } else {
            clock_mhz.saturating_mul(1000)
        };
        (self.kernel_timeout().as_millis() as u64).saturating_mul(cycles_per_ms)
    }

    /// A vendor's tools take hours, so for a card they run only when the user asks for that. On a
    /// shared board no tool runs unless its operator asks.
    pub fn synthesis(&self) -> Synthesis {
        let is_quick =
            (self.board.is_simulated() && !self.is_shared()) || self.board.emulator().is_some();
        self.policy.synthesis.unwrap_or(if is_quick { Synthesis::Wait } else { Synthesis::Off })
    }

    /// Whether a region that has run one user's launch on this bitstream needs a load before another's.
    pub fn reloads_between_users(&self, image: &BitstreamEntry) -> bool {
        let may_keep_data = || {
            let claim = image.about.properties.get(About::KEEPS_NO_DATA);
            self.board.emulator().is_none() && claim.is_none_or(|claim| claim != "true")
        };
        self.is_shared() && self.policy.reloads_between_users.unwrap_or_else(may_keep_data)
    }

    pub fn load_keeps_memory(&self) -> bool {
        self.board.info().load_keeps_memory
    }

    /// A measure by which regions can be ordered from small to large. No board states the sizes, so it
    /// is the number of the database's bitstreams that fit the region.
    pub fn region_size(&self, region: usize) -> usize {
        self.region_sizes.get().map_or(0, |sizes| sizes[region])
    }

    pub fn set_region_sizes(&self, sizes: Vec<usize>) {
        self.region_sizes.get_or_init(|| sizes);
    }

    /// Whether this process may touch the board.
    pub fn is_claimed(&self) -> bool {
        self.board.lock().is_none() || self.has_claimed.load(Acquire)
    }

    /// Takes the board for this process, and stops whatever the previous owner left running.
    pub fn claim(&self, timeout: Duration) -> Result<(), Fault> {
        let Some(lock) = self.board.lock() else { return Ok(()) };
        for region in lock.acquire(timeout)? {
            let port = Port::new(self.board.clone(), region, &Window::new(0));
            if port.reset_if_almaif().is_err() {
                // Blanking cuts the region off, if the board can do that. Otherwise its load resets it.
                let _ = self.board.blank(region);
            }
            lock.mark_busy(region, false);
        }
        self.has_claimed.store(true, Release);
        Ok(())
    }
}

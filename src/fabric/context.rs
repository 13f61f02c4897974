//! A managed board, as all of its threads see it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use almacl_device::{Fault, FaultKind};
use almaif::Port;

use super::catalog::Catalog;
use super::policy::Policy;
use crate::boards::{Board, BoardError, Window};

/// Small enough to stay in cache between a client's copy and the daemon's.
pub(super) const CACHED_PIECE: u64 = 256 << 10;

pub(super) struct BoardContext {
    pub board: Arc<dyn Board>,
    /// The board's place in the platform's list, for traces.
    pub number: usize,
    pub policy: Policy,
    pub has_claimed: AtomicBool,
    /// Launches differ in their user or their priority, so none may hold a region for long.
    pub is_contested: AtomicBool,
    /// Users must see nothing of each other's memory. It is set before the first command.
    pub is_shared: AtomicBool,
    /// Set before any launch can exist. A running program keeps the images that it started with.
    pub catalog: OnceLock<Arc<Catalog>>,
}

impl BoardContext {
    pub(super) fn is_contested(&self) -> bool {
        self.is_contested.load(Relaxed)
    }

    pub(super) fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    /// Whether launches run a short part at a time.
    pub(super) fn works_in_parts(&self) -> bool {
        self.is_contested() || self.policy.keeps_copies()
    }

    pub(super) fn load_timeout(&self) -> Duration {
        self.policy.load_timeout.unwrap_or(self.board.timeouts().load)
    }

    /// Whether this process may touch the board.
    pub(super) fn is_claimed(&self) -> bool {
        self.board.lock().is_none() || self.has_claimed.load(Acquire)
    }

    /// Takes the board for this process, and stops whatever the one before left running.
    pub(super) fn claim(&self, patience: Duration) -> Result<(), Fault> {
        let Some(lock) = self.board.lock() else { return Ok(()) };
        for region in lock.acquire(patience)? {
            // A board that cannot be reached before a load is reset by that load.
            let _ = Port::new(self.board.clone(), region, &Window::new(0)).reset_if_almaif();
            lock.mark_busy(region, false);
        }
        self.has_claimed.store(true, Release);
        Ok(())
    }

    /// Returns a region's stamp, if the board is there and the stamp is the one `known`. A card that
    /// others can reach does not say when they reprogram it, so there the logic must be sealed too.
    pub(super) fn confirm(
        &self,
        region: usize,
        known: Option<u128>,
        is_sealed: impl FnOnce() -> Result<bool, BoardError>,
    ) -> Result<u128, Fault> {
        let lost = |error| Fault::new(FaultKind::BoardLost, error);
        let stamp = self.board.stamp(region).map_err(lost)?;
        if known.is_none_or(|known| known == stamp)
            && (self.board.lock().is_none() || is_sealed().map_err(lost)?)
        {
            return Ok(stamp);
        }
        Err(Fault::new(
            FaultKind::BoardLost,
            format!("something else has reprogrammed region {region}"),
        ))
    }
}

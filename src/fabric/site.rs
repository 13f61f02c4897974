//! What never changes about a managed board.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::catalog::Catalog;
use crate::boards::Board;

pub(super) struct Site {
    pub board: Arc<dyn Board>,
    /// The board's place in the platform's list, for traces.
    pub number: usize,
    pub load_timeout: Duration,
    pub run_timeout: Duration,
    /// The most work-items in one packet, for images that take slices.
    pub slice_items: Option<u32>,
    /// Set before any launch can exist. A running program keeps the images that it started with.
    pub catalog: OnceLock<Arc<Catalog>>,
}

impl Site {
    pub(super) fn duration_of(&self, cycles: u64) -> Option<Duration> {
        cycles
            .checked_mul(1000)?
            .checked_div(self.board.info().clock_mhz.into())
            .map(Duration::from_nanos)
    }
}

//! What the manager knows of each region.

use std::time::{Duration, Instant};

use almacl_device::Fault;

use super::catalog::ImageId;
use super::context::BoardContext;
use super::message::BitstreamKey;
use super::ring::Ring;
use crate::boards::{BoardError, Window};

/// No FPGA is reprogrammed within this time.
const VOUCHED_FOR: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Region {
    pub state: State,
    /// The board's stamp on what is there. `None` after a load or a loss, until the next audit.
    pub stamp: Option<u128>,
    /// When the logic last showed that it is ours, on a card where asking costs a read.
    pub vouched: Option<Instant>,
}

#[derive(Default)]
pub(super) enum State {
    /// Holds nothing that can be trusted.
    #[default]
    Empty,
    /// Not to be touched.
    Loading,
    /// The same, and the load has overrun its deadline.
    Stuck,
    Active(Box<Active>),
}

pub(super) struct Active {
    pub parcel: BitstreamKey,
    pub windows: Vec<Window>,
    /// One for each window whose accelerator has been started; never none.
    pub rings: Vec<Ring>,
    /// Those that every accelerator reaches.
    pub common_banks: Vec<usize>,
    /// While launches wait for the image, it is not displaced for this long from then.
    pub turn: (Duration, Instant),
    /// Its rings' last use when the manager last looked, and since when it has been that.
    pub quiet: (u64, Instant),
}

impl Active {
    pub(super) fn serves(&self, is_wanted: impl Fn(ImageId) -> bool) -> bool {
        self.rings.iter().any(|ring| is_wanted(ring.image))
    }

    /// Tries every accelerator, even after one has failed.
    pub(super) fn reset(&self) -> Result<(), BoardError> {
        self.rings.iter().map(Ring::reset).collect::<Vec<_>>().into_iter().collect()
    }
}

impl Region {
    pub(super) fn rings(&self) -> &[Ring] {
        self.active().map_or(&[], |active| &active.rings)
    }

    /// Returns its stamp, if the board is there and holds what we put here.
    pub(super) fn confirm(&self, site: &BoardContext, index: usize) -> Result<u128, Fault> {
        site.confirm(index, self.stamp, || self.rings().first().map_or(Ok(true), Ring::is_sealed))
    }

    pub(super) fn vouch(&mut self, site: &BoardContext) {
        self.vouched = site.board.lock().map(|_| Instant::now());
    }

    pub(super) fn is_vouched_for(&self) -> bool {
        self.vouched.is_some_and(|then| then.elapsed() < VOUCHED_FOR)
    }

    pub(super) fn active(&self) -> Option<&Active> {
        match &self.state {
            State::Active(active) => Some(active),
            _ => None,
        }
    }

    pub(super) fn active_mut(&mut self) -> Option<&mut Active> {
        match &mut self.state {
            State::Active(active) => Some(active),
            _ => None,
        }
    }

    /// Leaves the region empty, unless it is being loaded.
    pub(super) fn take_active(&mut self) -> Option<Box<Active>> {
        match std::mem::take(&mut self.state) {
            State::Active(active) => Some(active),
            other => {
                self.state = other;
                None
            }
        }
    }

    pub(super) fn is_loading(&self) -> bool {
        matches!(self.state, State::Loading | State::Stuck)
    }

    pub(super) fn last_use(&self) -> Option<u64> {
        self.rings().iter().map(|ring| ring.last_use).max()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.rings().iter().all(Ring::is_empty)
    }
}

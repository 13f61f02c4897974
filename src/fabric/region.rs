//! What the manager knows of each region.

use std::time::Instant;

use super::message::Parcel;
use super::ring::Ring;
use crate::boards::{Board, Window};
use crate::device::{Fault, FaultKind};

#[derive(Default)]
pub(super) struct Region {
    pub state: State,
    /// The board's stamp on what is there. `None` after a load or a loss, until the next audit.
    pub stamp: Option<u128>,
}

#[derive(Default)]
pub(super) enum State {
    /// Holds nothing that can be trusted.
    #[default]
    Empty,
    /// Not to be touched, even if the load has overrun its deadline.
    Loading,
    Active(Box<Active>),
}

pub(super) struct Active {
    pub parcel: Parcel,
    pub window: Window,
    pub ring: Ring,
    /// Until then, the image is not displaced while launches wait for it.
    pub turn_ends: Instant,
}

impl Region {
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
        matches!(self.state, State::Loading)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.active().is_none_or(|active| active.ring.is_empty())
    }
}

/// Returns the region's stamp, if the board is there and the stamp is the one `known`.
pub(super) fn check_stamp(
    board: &dyn Board,
    region: usize,
    known: Option<u128>,
) -> Result<u128, Fault> {
    let stamp = board.stamp(region).map_err(|error| Fault::new(FaultKind::BoardLost, error))?;
    if known.is_some_and(|known| known != stamp) {
        return Err(Fault::new(
            FaultKind::BoardLost,
            format!("something else has reprogrammed region {region}"),
        ));
    }
    Ok(stamp)
}

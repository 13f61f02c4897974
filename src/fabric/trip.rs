//! Work that leaves the board's lock for a thread of its own, and comes back as a message.

use super::computation::Computation;
use super::harvest::Harvest;
use super::route::Route;
use crate::boards::Board;

pub(super) enum Trip {
    Transfer(Route),
    Computation(Computation),
    Harvest(Harvest),
}

impl Trip {
    pub(super) fn travel(&mut self, board: &dyn Board) {
        match self {
            Self::Transfer(route) => route.travel(board),
            Self::Computation(computation) => computation.run(board),
            Self::Harvest(harvest) => harvest.gather(board),
        }
    }

    pub(super) fn runs_a_kernel(&self) -> bool {
        match self {
            Self::Transfer(_) => false,
            Self::Computation(_) => true,
            Self::Harvest(harvest) => harvest.runs_a_kernel(),
        }
    }
}

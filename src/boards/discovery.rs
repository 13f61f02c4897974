//! Finding a machine's cards, without touching the logic on them.

pub use super::card::Found;
use super::{altera, aws, soc, xdma, xrt};

/// The cards that say all that is needed to use them. `auto` stands for these.
pub fn identified() -> Vec<Found> {
    [xrt::discover(), aws::discover()].into_iter().flatten().collect()
}

/// The cards whose owner must say what they are.
pub fn unidentified() -> Vec<Found> {
    [xdma::discover(), altera::discover(), soc::discover()].into_iter().flatten().collect()
}

//! Finding a machine's cards, without touching the logic on them.

pub use super::card::Found;
use super::{altera, aws, soc, xdma, xrt};

/// The cards that identify themselves, so that they need no options. The board kind `auto` stands for these.
pub fn identified() -> Vec<Found> {
    [xrt::discover(), aws::discover()].into_iter().flatten().collect()
}

/// The cards that need options, such as the name of their shell, before they can be used.
pub fn unidentified() -> Vec<Found> {
    [xdma::discover(), altera::discover(), soc::discover()].into_iter().flatten().collect()
}

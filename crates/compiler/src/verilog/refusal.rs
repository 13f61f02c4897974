//! Why a kernel cannot become hardware.

use crate::ir::{Kernel, Location};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it needs about {luts} LUTs, and the region has {budget}; {place} takes the most")]
    Area { luts: u64, budget: u64, place: String },
    #[error("it needs about {needed} {what}, and the region has {budget}")]
    Resource { what: &'static str, needed: u64, budget: u64 },
    #[error(
        "its local, private and constant arrays need {bytes} bytes on the chip, and the limit is {limit}; \
         the largest is {largest}"
    )]
    Arrays { bytes: u64, limit: u64, largest: String },
    #[error("it has {count} {what}, and the limit for hardware is {limit}")]
    TooMany { what: &'static str, count: u64, limit: u64 },
    #[error("its loops are nested more than {limit} deep at {place}")]
    Nesting { place: String, limit: usize },
    #[error("the option `{name}` must be {expected}")]
    Option { name: &'static str, expected: &'static str },
    #[error("its code is not in the form that the compiler's passes produce")]
    Unfinished,
}

impl Refusal {
    pub(super) fn nesting(kernel: &Kernel, location: Location, limit: usize) -> Refusal {
        Refusal::Nesting { place: describe_place(kernel, location), limit }
    }
}

pub(super) fn describe_place(kernel: &Kernel, location: Location) -> String {
    kernel.describe_location(location).unwrap_or_else(|| "an unknown line".to_owned())
}

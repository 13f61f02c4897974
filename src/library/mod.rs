//! The configured databases, and the choice of the images that a board gets from them.

pub mod afocl;
pub mod built;
mod databases;
mod lock;
mod offer;
mod programs;
mod selection;
mod source;
mod target;

pub use databases::Library;
pub use lock::{Lock, Pin};
pub use offer::{Candidate, Offer, Preference, is_compiled, kernel_of};
pub use programs::PublishedPrograms;
pub use selection::Selection;
pub use source::{Freshness, Source};
pub use target::Target;

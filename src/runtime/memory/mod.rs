//! The copies of a buffer on the host and on devices: which of them is current for each byte, and which
//! bytes are lost. Nothing else in the driver tracks lost bytes.

mod holder_map;
mod region;
mod residency;
mod storage;

pub use region::Region;
pub use residency::{Holder, Move, Residency};
pub use storage::Storage;

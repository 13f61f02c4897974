//! The vendors' image files, for publishers and boards alike. Each reader borrows from the file, so
//! no length that a file states is ever allocated.

pub mod aocx;
pub mod bit;
pub mod ecp5;
mod error;
mod fields;
pub mod overlay;
pub mod xclbin;

pub use error::FormatError;
pub use fields::{is_agfi, text};

//! AlmaIF version 3 as plain data, for the driver and for accelerators alike.
//!
//! Everything is in whole little-endian 32-bit words, since some buses carry nothing else. A 64-bit
//! value is its low word, then its high word.

pub mod guard;
mod packet;
pub mod register;
mod words;

pub use packet::{Dispatch, Record, header, queue};
pub use words::{bits, join, split, words_of};

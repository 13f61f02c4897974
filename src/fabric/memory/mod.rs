//! Where each byte of a buffer is: nowhere yet, on the board, on the host, or both.

mod banks;
mod byte_set;
mod contents;
pub mod endpoint;
pub mod error;
pub mod manager;
mod mover;
pub mod moves;
pub mod rows;
mod table;

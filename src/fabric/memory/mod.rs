//! Where each buffer's bytes are: nowhere yet, on the board, saved on the host, or both.

mod banks;
pub mod endpoint;
pub mod manager;
mod table;

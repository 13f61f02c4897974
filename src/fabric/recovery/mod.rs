//! What happens after a fault: retries, quarantine, the loss of the board, verification and the CPU.

pub mod availability;
pub mod fallback;
pub mod handler;
pub mod health;
mod retry;
mod verification;

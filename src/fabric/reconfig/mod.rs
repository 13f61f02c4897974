//! Reconfiguration: which bitstream goes to which region and when, and the steps that put it there.

pub mod blanking;
mod cache;
pub mod loader;
mod placement;
pub mod planner;
pub mod reconfigurer;
mod thrashing;

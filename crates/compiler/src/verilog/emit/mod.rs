//! Writes a planned circuit as SystemVerilog.

mod bad_accesses;
pub mod kernel;
mod memory;
pub mod operator;
pub mod pipeline;
mod port;
mod queues;
pub mod region;
mod signals;
mod step;
mod text;

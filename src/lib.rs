//! almacl, an OpenCL driver for FPGAs.
//!
//! Applications reach it through the ICD loader alone. What is public here is for the `almacl`
//! command. Imports point one way: `api`, `runtime`, `client`, `fabric`, `library`, `boards`.

#![warn(clippy::print_stdout, clippy::print_stderr, clippy::exit, clippy::unwrap_used)]

mod api;
pub mod board_compiler;
pub mod boards;
pub mod client;
pub mod companion;
pub mod config;
mod cpu;
pub mod fabric;
pub mod library;
mod logging;
mod runtime;
mod trace;

pub use api::dispatch_table;
pub use logging::{USUAL_LOG, logger};

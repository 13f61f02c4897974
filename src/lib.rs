//! almacl, an OpenCL driver for FPGAs.
//!
//! Applications reach it through the ICD loader alone. What is public here is for the `almacl` command, the
//! daemon and the hardware generator: the settings, the databases, the boards with their file formats, and
//! the three kinds of device. docs/architecture.md shows how the modules fit together.

#![warn(clippy::print_stdout, clippy::print_stderr, clippy::exit, clippy::unwrap_used)]

mod api;
mod board_compiler;
pub mod boards;
mod client;
mod companion;
pub mod config;
pub mod cpu;
mod fabric;
pub mod library;
mod logging;
pub mod recording;
mod runtime;
pub mod summary;
mod trace;

pub use api::dispatch_table;
pub use client::{Client, system_socket};
pub use companion::{Companion, VENDORS};
pub use fabric::{BuildLimits, BuildQueue, Catalog, Fabric, Tenant, TenantProgram};
pub use logging::{USUAL_LOG, logger};

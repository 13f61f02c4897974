//! Turns a kernel into SystemVerilog. `docs/compiler.md` describes the hardware.
//!
//! 1. `dataflow` replaces branches by predicates, finds the values that are the same or regular across lanes, and adds
//!    the bounds checks.
//! 2. `plan` cuts that graph into pipelined steps, gives its accesses ports and memories, and estimates the result.
//! 3. [`Design`] does both for each number of lanes, and keeps the best.
//! 4. `emit` writes a module for each kernel and operator. The other modules are in `almaif-rtl/compiled`.

mod dataflow;
mod design;
mod emit;
mod plan;
mod refusal;
mod report;

pub use design::{Design, MAX_KERNELS, MAX_LANES, SourceFile, Target, region};
pub use refusal::Refusal;
pub use report::{AccessReport, Report};

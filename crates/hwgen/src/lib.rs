//! The hardware generator, which turns SystemVerilog datapaths into images. `docs/hardware.md`
//! describes what an image holds, and `docs/new-kernel.md` what a datapath's author writes.
//!
//! An image is made in these steps:
//!
//! 1. `manifest` reads the author's `image.toml`.
//! 2. `design` fits it to a bus width, and decides how each argument reaches its datapath. For a card,
//!    `area` lowers its lanes until it fits the region.
//! 3. `assembly` gathers the author's sources, and finds the ports of an existing core. `wrapper`
//!    generates the module that connects each datapath or core to the template, and `top` the image's
//!    top level. `project` holds all of those.
//! 4. `verilator` compiles the project for the simulated board, where `check` compares each kernel
//!    with its `reference`.
//! 5. For a real card, `vendor` then runs the tool `flow` of the card's shell.
//!
//! For kernels in OpenCL C, `compiled` takes the place of the first three steps and of the check.
//!
//! [`Batch`] takes a set of images through these steps. The crate prints nothing: it reports
//! [`Progress`] to a callback.

mod area;
mod assembly;
mod batch;
mod bundle;
pub mod cases;
mod check;
mod choice;
mod compiled;
mod core_ports;
pub mod described;
mod design;
mod flow;
pub mod image_file;
pub mod litex;
mod manifest;
mod new_kernel;
#[cfg(test)]
mod packages;
mod program;
mod program_check;
mod progress;
mod project;
mod reference;
pub mod registry;
mod sources;
pub mod starter;
mod testbench;
mod tool;
mod top;
mod user_sources;
mod vendor;
mod verilator;
mod vhdl;
mod wrapper;

pub use batch::Batch;
pub use check::{CaseName, CheckOptions};
pub use choice::Choice;
pub use compiled::Packing;
pub use flow::Flow;
pub use progress::{OnProgress, Progress};
pub use vendor::VendorBuild;
pub use verilator::simulator_tool_versions;

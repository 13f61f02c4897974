//! Images of kernels that were compiled from OpenCL C or SPIR-V. The compiler writes their
//! SystemVerilog, and they need no manifest.

pub mod built_in;
mod check;
mod image;
mod trials;

pub use check::check;
pub use image::{CompiledBitstream, CompiledKernel, Packing};

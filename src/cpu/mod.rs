//! Runs kernels on the CPU, for the virtual board and in place of any board.

mod built_in;
mod compiled;
pub mod program;

pub(crate) use built_in::Run;
pub use compiled::{CompiledFunction, FunctionTable};

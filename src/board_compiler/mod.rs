//! The compiler of a board, as OpenCL sees it: programs from source, SPIR-V and binaries, and their kernels.
//!
//! `almacl-compiler` turns a program into kernels in its own IR. A board is given each of those through
//! [`ProgramRunner`], and decides where and how its launches run.

mod compiler;
mod kernel;
mod local_size;
mod program;
mod reach;
mod recipe;
mod runner;
mod tools;

pub use compiler::BoardCompiler;
pub use kernel::checked_kernel;
pub use runner::{ProgramRunner, RunnableKernel, RunnableProgram};

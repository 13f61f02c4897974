//! Turns OpenCL C into SPIR-V with two child processes, clang and llvm-spirv, and caches the result.
//!
//! LLVM is not linked in, because the application may have another version of it loaded.

mod cache;
mod compile;
mod process;
mod request;
mod toolchain;

pub use compile::compile;
pub use request::{Header, Profile, Request, Source};
pub use toolchain::Toolchain;

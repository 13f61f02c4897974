//! Runs kernels on the CPU, as machine code where Cranelift can generate it.

mod float_mode;
mod kernel;
#[cfg(all(feature = "native-code", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod native;
#[cfg(not(all(feature = "native-code", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "unsupported.rs"]
mod native;

pub use kernel::{CpuKernel, Engine};

//! Reads SPIR-V for OpenCL, and translates its kernels to the IR.
//!
//! `module` indexes a module's words. `kernel` and `function` then walk from an entry point, inline each call, and
//! hand each instruction with its operands to `arithmetic`, `composite`, `memory`, `parallel` or `extended`. A vector
//! or a struct becomes a list of scalars, and a pointer an `I64`.
//!
//! Modules are not trusted. The translation checks what it needs to be safe, and the verifier checks the rest.

mod arithmetic;
mod composite;
mod emitter;
mod error;
mod extended;
mod function;
mod globals;
mod instruction;
mod kernel;
mod linker;
mod memory;
mod module;
mod operation;
mod parallel;
mod types;

pub use error::Error;
pub use kernel::translate;
pub use linker::Linker;
pub use module::Module;

//! Compiles OpenCL C and SPIR-V to a small intermediate representation (IR), and runs that on the CPU or turns it into
//! hardware. Nothing here prints, exits, or panics on bad input.
//!
//! | OpenCL call | here |
//! |---|---|
//! | `clBuildProgram` of source | [`Compiler::build`] |
//! | `clCompileProgram` of source | [`Compiler::compile`] |
//! | `clCreateProgramWithIL`, `clSetProgramSpecializationConstant` | [`Il::new`], [`Il::specialize`] |
//! | `clCompileProgram` of IL | [`Program::from_il`] and [`Program::with_options`] |
//! | `clBuildProgram` of IL or a binary | [`build`] |
//! | `clLinkProgram` | [`link`] |
//! | `clCreateProgramWithBinary`, `CL_PROGRAM_BINARIES` | [`Program::from_binary`], [`Program::to_binary`] |
//! | `clGetKernelArgInfo` | [`ir::Kernel::parameters`] |
//! | `CL_KERNEL_ATTRIBUTES`, `CL_KERNEL_COMPILE_WORK_GROUP_SIZE` | [`ir::Kernel::attributes`], which is `Display` |
//! | `CL_KERNEL_LOCAL_MEM_SIZE`, `CL_KERNEL_PRIVATE_MEM_SIZE` | [`ir::Kernel::static_memory`] |
//! | the device's extensions, features and versions | [`options`] |
//! | `clEnqueueNDRangeKernel` | a [`launch::Launch`], for [`cpu`] or [`interpreter`] |
//! | `clSetKernelArgSVMPointer`, `clSetKernelExecInfo` | [`svm`] |
//!
//! A failure is a [`BuildError`], which holds the build log. [`limits`] has the limits on size and time.
//!
//! ```
//! use almacl_compiler::launch::{Argument, Buffer, Launch, NdRange};
//! use almacl_compiler::{Compiler, Source, interpreter};
//!
//! let source = Source::new("kernel void count(global uchar *out) { out[get_global_id(0)] = get_global_id(0); }");
//! let built = Compiler::default().build(source, "")?;
//! let mut bytes = [0; 4];
//! let arguments = [Argument::Buffer(Buffer::from_slice(&mut bytes))];
//! interpreter::run(&built.program.kernels()[0], &Launch::new(NdRange::linear(4, 2), &arguments))?;
//! assert_eq!(bytes, [0, 1, 2, 3]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod abi;
pub mod analysis;
pub mod cpu;
pub mod interpreter;
pub mod ir;
pub mod launch;
pub mod library;
pub mod limits;
pub mod options;
pub mod passes;
pub mod printf;
pub mod svm;
pub mod text;
pub mod verifier;
pub mod verilog;

mod clang;
mod compiler;
mod container;
mod error;
mod fingerprint;
mod group_timer;
mod program;
mod spirv;

pub use clang::{Header, Profile, Source, Toolchain};
pub use compiler::{Built, Compiler, build, link};
pub use error::{BuildError, ErrorKind};
pub use fingerprint::Fingerprint;
pub use options::Options;
pub use program::{BinaryType, Il, Program, SpecializationError};

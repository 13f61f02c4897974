//! A device's compiler, and the programs that it makes.

use std::any::Any;
use std::ffi::CStr;
use std::sync::Arc;

use opencl_sys as cl;

use crate::error::{Error, Result};
use crate::kernel::Kernel;

/// Makes programs for one device, which has been started.
pub trait Compiler: Send + Sync {
    /// Whether it takes SPIR-V.
    fn takes_il(&self) -> bool;

    /// Whether its builds can be [`BuildTime::WhenNeeded`].
    fn can_defer(&self) -> bool {
        false
    }

    fn program_from_source(&self, source: &[u8]) -> Result<Box<dyn Program>>;

    fn program_from_il(&self, il: &[u8]) -> Result<Box<dyn Program>>;

    fn program_from_binary(&self, binary: &[u8]) -> Result<Box<dyn Program>>;

    /// Links programs that this compiler has made. An `Err` means that the link could not begin.
    fn link(&self, inputs: &[&dyn Program], options: &CStr, time: BuildTime) -> Result<Linked>;
}

/// Gives a compiler the inputs of a link as its own type of program.
pub fn downcast_all<'a, P: Program>(inputs: &[&'a dyn Program]) -> Result<Vec<&'a P>> {
    let own = inputs.iter().map(|&input| (input as &dyn Any).downcast_ref());
    own.collect::<Option<_>>()
        .ok_or_else(|| Error::new(cl::CL_INVALID_OPERATION, "built-in kernels cannot be linked"))
}

/// The result of a link. One that fails still has a program, which holds the log.
pub struct Linked {
    pub program: Box<dyn Program>,
    pub outcome: Result<()>,
}

/// When the work of a build is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BuildTime {
    Now,
    /// The build reports success at once, and is done when one of its kernels is first needed. Programs
    /// build for every device of their context, and should not wait for one that they never use.
    WhenNeeded,
}

/// A file that the source may include.
pub struct Header<'a> {
    pub name: &'a CStr,
    pub source: &'a [u8],
}

/// One device's part of an OpenCL program object.
pub trait Program: Any + Send + Sync {
    /// Compiles and links the program.
    fn build(&self, options: &CStr, time: BuildTime) -> Result<()>;

    /// Compiles the program for a later link.
    fn compile(&self, options: &CStr, headers: &[Header], time: BuildTime) -> Result<()>;

    /// Sets a specialization constant for the next build of a SPIR-V program.
    fn specialize(&self, id: u32, value: &[u8]) -> Result<()>;

    fn state(&self) -> BuildState;

    fn log(&self) -> String;

    /// The bytes from which [`Compiler::program_from_binary`] makes the program again. There are none
    /// before a build.
    fn binary(&self) -> Result<Vec<u8>>;

    /// The bytes that the program's global variables take.
    fn global_variable_size(&self) -> u64 {
        0
    }

    /// For a program whose state is executable. It completes a deferred build.
    fn kernel_names(&self) -> Result<Vec<String>>;

    /// For a program whose state is executable. It completes a deferred build.
    fn kernel(&self, name: &str) -> Result<Arc<dyn Kernel>>;
}

#[derive(Clone, Copy, Debug)]
pub struct BuildState {
    pub status: cl::cl_build_status,
    pub binary_type: cl::cl_program_binary_type,
    /// Whether the work of the build is still to be done.
    pub is_deferred: bool,
}

impl BuildState {
    pub const EXECUTABLE: Self = Self {
        status: cl::CL_BUILD_SUCCESS,
        binary_type: cl::CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
        is_deferred: false,
    };

    /// The state of a program that has no binary.
    pub fn without_binary(status: cl::cl_build_status) -> Self {
        Self { status, binary_type: cl::CL_PROGRAM_BINARY_TYPE_NONE, is_deferred: false }
    }

    pub fn is_executable(self) -> bool {
        self.status == cl::CL_BUILD_SUCCESS
            && self.binary_type == cl::CL_PROGRAM_BINARY_TYPE_EXECUTABLE
    }
}

//! What the compiler needs of a board.

use std::sync::Arc;

use almacl_compiler::ir;
use almacl_compiler::launch::NdRange;
use almacl_device::{Argument, BufferAccess, Fault, Launch};

pub trait KernelRunner: Send + Sync {
    /// Makes a finished, verified kernel known to a board that has been started. A program may register
    /// hundreds of kernels and launch few, so this generates no code.
    fn register(&self, kernel: Arc<ir::Kernel>) -> Result<Arc<dyn RunnableKernel>, Fault>;
}

/// A compiled kernel on one board.
pub trait RunnableKernel: Send + Sync {
    /// Hints that the kernel will be launched, so that its bitstream can be found or built meanwhile.
    fn prefetch(&self) {}

    /// Prepares a launch whose range and arguments suit the kernel and a board's limits.
    ///
    /// A value is [`Argument::Bytes`], local memory is [`Argument::Null`] with its size, and a buffer is
    /// [`Argument::Buffer`], or `Null` for a null pointer. Each `Buffer` has one entry in `accesses`, whose
    /// range is its window, or is empty if the kernel never touches it.
    fn admit(
        &self,
        range: NdRange,
        arguments: &[Argument],
        accesses: &[BufferAccess],
    ) -> Result<Arc<dyn Launch>, Fault>;
}

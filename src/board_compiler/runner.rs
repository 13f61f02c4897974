//! What the compiler needs of a board.

use std::sync::Arc;

use almacl_compiler::ir;
use almacl_compiler::launch::NdRange;
use almacl_compiler::verilog::Target;
use almacl_device::{Argument, BufferAccess, Fault, Launch};

use crate::library::PublishedPrograms;

pub trait ProgramRunner: Send + Sync {
    fn add_program(&self) -> Arc<dyn RunnableProgram>;

    /// What the hardware of a kernel must fit, unless the board runs CPU code or its shell is unknown.
    fn hardware_target(&self) -> Option<Target>;

    /// The programs that the databases have for this board, if there are any. It may wait for the network.
    fn published_programs(&self) -> Option<Arc<PublishedPrograms>>;
}

/// One build of a program on one board, whose kernels may share a bitstream.
pub trait RunnableProgram: Send + Sync {
    /// Makes a finished kernel known to a board that has been started. A program may add hundreds of
    /// kernels and launch few, so this generates no code.
    fn add_kernel(
        self: Arc<Self>,
        kernel: Arc<ir::Kernel>,
    ) -> Result<Arc<dyn RunnableKernel>, Fault>;
}

/// A compiled kernel on one board.
pub trait RunnableKernel: Send + Sync {
    /// Hints that the kernel will be launched, so that its bitstream can be fetched meanwhile.
    fn prefetch(&self);

    /// Prepares a launch whose range and arguments suit the kernel and a board's limits.
    ///
    /// A value is [`Argument::Bytes`], local memory is [`Argument::Null`] with its size, and a buffer is
    /// [`Argument::Buffer`], or `Null` for a null pointer. Each `Buffer` has one entry in `accesses`, whose
    /// range is its window, or is empty if the kernel never touches it. The heap of shared virtual memory has
    /// one for each part of its window that the kernel can reach.
    fn admit(
        &self,
        range: NdRange,
        arguments: &[Argument],
        accesses: &[BufferAccess],
    ) -> Result<Arc<dyn Launch>, Fault>;
}

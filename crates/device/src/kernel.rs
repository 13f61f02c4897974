//! A kernel on one device. Built-in, compiled and companion kernels all implement [`Kernel`].

use std::ops::Range;
use std::sync::Arc;

use almacl_host::ALIGNMENT;
use opencl_sys as cl;
use smallvec::SmallVec;

use crate::error::{Error, Result, ensure};
use crate::image::{DeviceImage, SamplerSettings};
use crate::launch::Launch;
use crate::memory_id::MemoryId;
use crate::nd_range::{NdRange, WorkGroupLimits};
use crate::svm::SvmArguments;

/// The runtime keeps a kernel's arguments, and passes them all with each launch.
pub trait Kernel: Send + Sync {
    fn parameters(&self) -> &[Parameter];

    /// The attributes in the kernel's source, as `CL_KERNEL_ATTRIBUTES` lists them.
    fn attributes(&self) -> Result<String> {
        Ok(String::new())
    }

    /// `local_argument_bytes` is the sum of the local arguments that have been set.
    fn work_group_info(&self, local_argument_bytes: u64) -> Result<WorkGroupInfo>;

    /// Answers `clGetKernelSubGroupInfo`, whose answer depends on the `room` that there is for it.
    fn sub_group_info(&self, _query: u32, _input: &[u8], _room: usize) -> Result<Vec<u8>> {
        Err(Error::new(cl::CL_INVALID_OPERATION, "the kernel's device has no sub-groups"))
    }

    /// Checks an argument that is neither a memory object nor a sampler, when it is set. `index` is that
    /// of a parameter, and `bytes` is `None` for a null pointer.
    fn check_value(&self, index: usize, size: usize, bytes: Option<&[u8]>) -> Result<()>;

    /// Hints that the kernel will be launched.
    fn prefetch(&self) {}

    /// The ND-range that `clEnqueueTask` gives the kernel.
    fn task_range(&self) -> NdRange {
        NdRange::single_item(1)
    }

    /// Checks a launch, which has an argument for each parameter. Returns `None` for an empty range.
    fn prepare(&self, range: &NdRange, arguments: &[Argument]) -> Result<Option<PreparedLaunch>>;

    /// Whether the kernel needs a [`Kernel::reach_table`], as one does that translates pointers which it loads.
    fn needs_reach_table(&self) -> bool {
        false
    }

    /// The bytes from which the kernel learns which shared memory it may use. They depend only on `svm.reach`.
    fn reach_table(&self, _svm: &SvmArguments) -> Vec<u8> {
        Vec::new()
    }

    /// Like `prepare`, for a launch with shared virtual memory. Its `arguments` depend on the device's support:
    ///
    /// - `Translated`: each pointer is a buffer, whose window is its allocation. If the kernel needs a reach
    ///   table, two more buffers follow: the launch's [`SvmArguments::span`], and the table. The first of them
    ///   gets one access for each part that can be reached, in their order.
    /// - `InPlace`: each pointer is [`Argument::Null`], and gets no access.
    ///
    /// A kernel that never sees a pointer's value needs no more than this default.
    fn prepare_with_svm(
        &self,
        range: &NdRange,
        arguments: &[Argument],
        svm: &Arc<SvmArguments>,
    ) -> Result<Option<PreparedLaunch>> {
        let mut arguments = arguments.to_vec();
        for pointer in &svm.pointers {
            ensure!(
                pointer.offset.is_multiple_of(ALIGNMENT),
                cl::CL_INVALID_KERNEL_ARGS,
                "argument {} is {} bytes into its allocation, and a built-in kernel takes only multiples of {ALIGNMENT}",
                pointer.argument,
                pointer.offset
            );
            if let Argument::Buffer(buffer) = &mut arguments[pointer.argument] {
                buffer.window.start += pointer.offset;
            }
        }
        self.prepare(range, &arguments)
    }
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub kind: ParameterKind,
    /// `None` if the device does not say, as some do not for a program that was made from a binary.
    pub declaration: Option<Declaration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    Buffer,
    Image,
    Sampler,
    Local,
    Value,
    /// The device does not say.
    Unknown,
}

/// How the source declares a parameter. The qualifiers are those of `clGetKernelArgInfo`.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    pub type_name: String,
    pub address_qualifier: cl::cl_kernel_arg_address_qualifier,
    pub access_qualifier: cl::cl_kernel_arg_access_qualifier,
    pub type_qualifier: cl::cl_bitfield,
}

/// The answers of `clGetKernelWorkGroupInfo`.
#[derive(Clone, Copy, Debug)]
pub struct WorkGroupInfo {
    pub limits: WorkGroupLimits,
    pub preferred_multiple: u64,
    pub local_memory: u64,
    pub private_memory: u64,
    /// Only a built-in kernel has a largest global size.
    pub max_global_size: Option<[u64; 3]>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Buffer(BufferArgument),
    Bytes(SmallVec<[u8; 16]>),
    /// A null pointer, which stands for local memory of this size or for a null buffer.
    Null {
        size: usize,
    },
    /// Only a device that has [`crate::Images`] is given an image.
    Image(Box<DeviceImage>),
    Sampler(SamplerSettings),
}

impl Argument {
    /// The memory of a buffer or an image.
    pub fn memory(&self) -> Option<MemoryId> {
        match self {
            Self::Buffer(buffer) => Some(buffer.memory),
            Self::Image(image) => Some(image.memory),
            _ => None,
        }
    }
}

/// A buffer or a sub-buffer, in the memory of the launch's device.
#[derive(Clone, Debug, PartialEq)]
pub struct BufferArgument {
    pub memory: MemoryId,
    pub window: Range<u64>,
    /// Whether the application has promised, by `CL_MEM_READ_ONLY`, that no kernel writes it.
    pub is_read_only: bool,
}

/// A launch that its device has accepted, and the bytes that it touches.
pub struct PreparedLaunch {
    pub launch: Arc<dyn Launch>,
    /// At most one for each argument.
    pub accesses: SmallVec<[BufferAccess; 4]>,
}

#[derive(Clone, Debug)]
pub struct BufferAccess {
    /// The index of a buffer or image argument.
    pub argument: usize,
    /// A range of the argument's memory, within its window. It is ignored for an image, all of whose
    /// pixels count.
    pub range: Range<u64>,
    pub effect: Effect,
}

/// What a command does to a range of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// It writes every byte, so the old contents are not needed.
    Overwrite,
    /// It reads nothing, and may leave some bytes as they are.
    Write,
    /// It may read and write any of the bytes.
    Modify,
}

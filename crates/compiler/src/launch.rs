//! What the interpreter and the CPU code are given for a launch, and what they report.

use crate::ir::{
    Kernel, Object, ObjectKind, Op, ParameterKind, Query, Space, Type, static_address,
};
use crate::svm::HEAP_NAME;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use crate::limits::{MAX_LOCAL_MEMORY, MAX_WORK_GROUP_SIZE};

/// The index space of a launch. A dimension that is not used has size 1 and offset 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NdRange {
    /// 1, 2 or 3.
    pub dimensions: u32,
    pub global_offset: [u64; 3],
    /// A multiple of `local_size` in each dimension.
    pub global_size: [u64; 3],
    pub local_size: [u64; 3],
}

impl NdRange {
    /// A range of one dimension, without an offset.
    pub fn linear(global_size: u64, local_size: u64) -> NdRange {
        NdRange {
            dimensions: 1,
            global_offset: [0; 3],
            global_size: [global_size, 1, 1],
            local_size: [local_size, 1, 1],
        }
    }

    /// The number of work-groups in each dimension.
    pub fn group_counts(&self) -> [u64; 3] {
        std::array::from_fn(|dimension| {
            self.global_size[dimension].checked_div(self.local_size[dimension]).unwrap_or(0)
        })
    }

    /// The number of work-groups.
    pub fn group_count(&self) -> u64 {
        self.group_counts().into_iter().fold(1, u64::saturating_mul)
    }

    /// The number of work-items in a work-group.
    pub fn group_size(&self) -> u64 {
        self.local_size.into_iter().fold(1, u64::saturating_mul)
    }

    /// The id of the work-group with this linear index. Dimension 0 changes fastest.
    pub fn group_id(&self, index: u64) -> [u64; 3] {
        coordinates(index, self.group_counts())
    }

    /// The local id of the work-item with this linear index in its group. Dimension 0 changes fastest.
    pub fn local_id(&self, index: u64) -> [u64; 3] {
        coordinates(index, self.local_size)
    }

    /// The value of [`Op::Query`] for the work-item with the linear index `item` in a group.
    pub fn query(&self, query: Query, dimension: u8, group_id: [u64; 3], item: u64) -> u64 {
        let dimension = usize::from(dimension);
        let local_id = || self.local_id(item)[dimension];
        match query {
            Query::GlobalId => {
                self.global_offset[dimension]
                    + group_id[dimension] * self.local_size[dimension]
                    + local_id()
            }
            Query::LocalId => local_id(),
            Query::GroupId => group_id[dimension],
            Query::GlobalSize => self.global_size[dimension],
            Query::LocalSize => self.local_size[dimension],
            Query::GroupCount => self.group_counts()[dimension],
            Query::GlobalOffset => self.global_offset[dimension],
            Query::WorkDim => u64::from(self.dimensions),
        }
    }

    fn is_valid(&self) -> bool {
        let divides = |dimension: usize| {
            self.global_size[dimension].checked_rem(self.local_size[dimension]) == Some(0)
        };
        let fits = |dimension: usize| {
            self.global_size[dimension].checked_add(self.global_offset[dimension]).is_some()
        };
        (1..=3).contains(&self.dimensions)
            && (0..3).all(|dimension| divides(dimension) && fits(dimension))
            && self.group_size() <= MAX_WORK_GROUP_SIZE
            && self.global_size.into_iter().try_fold(1, u64::checked_mul).is_some()
    }
}

fn coordinates(index: u64, sizes: [u64; 3]) -> [u64; 3] {
    let [width, height, _] = sizes.map(|size| size.max(1));
    [index % width, index / width % height, index / width / height]
}

/// Memory that a kernel may read and write. Buffers may overlap, and other threads may use them at the same time, so
/// they are never turned into slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer<'a> {
    pointer: *mut u8,
    len: usize,
    lifetime: PhantomData<&'a mut [u8]>,
}

#[allow(unsafe_code)]
// SAFETY: whoever makes a buffer allows any thread to access its bytes.
unsafe impl Send for Buffer<'_> {}
#[allow(unsafe_code)]
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer<'_> {}

impl<'a> Buffer<'a> {
    /// The argument for a null pointer.
    pub const NULL: Buffer<'static> =
        Buffer { pointer: std::ptr::null_mut(), len: 0, lifetime: PhantomData };

    /// # Safety
    /// For `'a`, the `len` bytes at `pointer` must stay valid for reads from any thread, and for writes unless no
    /// kernel that gets the buffer writes it. No Rust reference to them may be used while a kernel writes them.
    #[allow(unsafe_code)]
    pub unsafe fn from_raw(pointer: *mut u8, len: usize) -> Buffer<'a> {
        Buffer { pointer, len, lifetime: PhantomData }
    }

    pub fn from_slice(bytes: &'a mut [u8]) -> Buffer<'a> {
        Buffer { pointer: bytes.as_mut_ptr(), len: bytes.len(), lifetime: PhantomData }
    }

    /// The first byte. It need not be aligned, unless the kernel makes atomic operations on the buffer.
    pub fn pointer(&self) -> *mut u8 {
        self.pointer
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

/// What is passed for one parameter.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// The little-endian bytes of a scalar, a vector or a struct.
    Value(&'a [u8]),
    Buffer(Buffer<'a>),
    /// A number of bytes of local memory.
    Local(u64),
}

/// Some work-groups of a kernel, to be run on the calling thread.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    pub range: NdRange,
    /// The slice to run, as linear indices of work-groups.
    pub groups: Range<u64>,
    pub arguments: &'a [Argument<'a>],
    /// When another thread sets this, the run ends soon, even in the middle of a work-group.
    pub stop: Option<&'a AtomicBool>,
    /// How long one work-group may run.
    pub group_timeout: Option<Duration>,
}

/// Why a launch does not fit its kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LaunchError {
    #[error(
        "the ND-range {0:?} is not valid, or has more than {MAX_WORK_GROUP_SIZE} items in a work-group"
    )]
    Range(NdRange),
    #[error("work-groups {0:?} are not all in the ND-range")]
    Groups(Range<u64>),
    #[error("the kernel has {expected} parameters, and got {given} arguments")]
    ArgumentCount { expected: usize, given: usize },
    #[error("argument {0} is of the wrong kind or size")]
    Argument(usize),
    #[error(
        "argument {0} takes atomic operations, and its address is not a multiple of their size"
    )]
    Alignment(usize),
    #[error("a work-group needs {0} bytes of local memory, and the limit is {MAX_LOCAL_MEMORY}")]
    LocalMemory(u64),
    #[error("the {0} bytes that a work-group needs could not be allocated")]
    Memory(u64),
}

impl<'a> Launch<'a> {
    /// A launch of all work-groups, with no stop flag and no time limit.
    pub fn new(range: NdRange, arguments: &'a [Argument<'a>]) -> Launch<'a> {
        Launch { range, groups: 0..range.group_count(), arguments, stop: None, group_timeout: None }
    }

    /// Checks the range and the arguments against a verified kernel. The other methods assume that this passed.
    pub fn check(&self, kernel: &Kernel) -> Result<(), LaunchError> {
        if !self.range.is_valid() {
            return Err(LaunchError::Range(self.range));
        }
        if self.groups.start > self.groups.end || self.groups.end > self.range.group_count() {
            return Err(LaunchError::Groups(self.groups.clone()));
        }
        if self.arguments.len() != kernel.parameters.len() {
            return Err(LaunchError::ArgumentCount {
                expected: kernel.parameters.len(),
                given: self.arguments.len(),
            });
        }
        for (index, (parameter, argument)) in
            kernel.parameters.iter().zip(self.arguments).enumerate()
        {
            match (parameter.kind, argument) {
                (ParameterKind::Value { size }, Argument::Value(bytes))
                    if bytes.len() == size as usize => {}
                (ParameterKind::Local, Argument::Local(_)) => {}
                (ParameterKind::Global | ParameterKind::Constant, Argument::Buffer(buffer)) => {
                    let address = buffer.pointer().addr();
                    if !address.is_multiple_of(8)
                        && !address.is_multiple_of(atomic_alignment(kernel, index))
                    {
                        return Err(LaunchError::Alignment(index));
                    }
                }
                _ => return Err(LaunchError::Argument(index)),
            }
        }
        let locals =
            kernel.object_ids().filter(|&object| kernel[object].kind.space() == Space::Local);
        let local_memory =
            locals.map(|object| self.size(kernel, object)).fold(0, u64::saturating_add);
        if local_memory > MAX_LOCAL_MEMORY {
            return Err(LaunchError::LocalMemory(local_memory));
        }
        Ok(())
    }

    /// The value of [`Op::Argument`].
    pub fn value(&self, index: u32, offset: u32, ty: Type) -> u64 {
        match self.arguments[index as usize] {
            Argument::Value(bytes) => ty.read(&bytes[offset as usize..]).unwrap_or(0),
            _ => 0,
        }
    }

    /// The buffer that is passed for an object, if it is a buffer argument.
    pub fn buffer(&self, kernel: &Kernel, object: Object) -> Option<Buffer<'a>> {
        match self.arguments.get(kernel[object].kind.parameter()? as usize)? {
            Argument::Buffer(buffer) => Some(*buffer),
            _ => None,
        }
    }

    /// The size of an object in bytes.
    pub fn size(&self, kernel: &Kernel, object: Object) -> u64 {
        let kind = &kernel[object].kind;
        match kind.parameter().and_then(|index| self.arguments.get(index as usize)) {
            Some(Argument::Buffer(buffer)) => buffer.len() as u64,
            Some(Argument::Local(size)) => *size,
            _ => kind.size().unwrap_or(0),
        }
    }

    /// The value of [`Op::Address`]. It is 0 for a null buffer. Arguments that are the same buffer all get the
    /// address of the first, so that a kernel finds them equal.
    pub fn address(&self, kernel: &Kernel, object: Object) -> u64 {
        match self.buffer(kernel, object) {
            None => static_address(object),
            Some(buffer) if buffer.pointer().is_null() => 0,
            buffer => static_address(
                kernel
                    .object_ids()
                    .find(|&other| self.buffer(kernel, other) == buffer)
                    .unwrap_or(object),
            ),
        }
    }
}

/// The size of the widest atomic operation on a buffer parameter, or 1.
fn atomic_alignment(kernel: &Kernel, parameter: usize) -> usize {
    let object = kernel.parameter_object(parameter);
    let is_atomic = |op: &Op| op.is_atomic() && op.access().map(|access| access.object) == object;
    let atomics = kernel.function.values.iter().filter(|instruction| is_atomic(&instruction.op));
    atomics.map(|instruction| instruction.ty.bytes() as usize).max().unwrap_or(1)
}

/// An access that was out of bounds or misaligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadAccess {
    pub object: Object,
    pub offset: u64,
}

impl BadAccess {
    /// Names the place for a message, as in "offset -4 of argument 1 (`input`)".
    pub fn describe(&self, kernel: &Kernel) -> String {
        let offset = self.offset as i64;
        let Some(object) = kernel.objects.get(self.object.index()) else {
            return format!("offset {offset} of an unknown object");
        };
        if object.name == HEAP_NAME {
            return format!(
                "the address {:#x} in shared virtual memory (see clSetKernelExecInfo)",
                offset & i64::MAX
            );
        }
        let what = match object.kind {
            ObjectKind::Buffer { parameter } | ObjectKind::LocalArgument { parameter } => {
                format!("argument {parameter}")
            }
            ObjectKind::Local { .. } => "a local variable".to_owned(),
            ObjectKind::Private { .. } => "a private variable".to_owned(),
            ObjectKind::Constant { .. } => "a constant".to_owned(),
            ObjectKind::Print => "the printf buffer".to_owned(),
        };
        if object.name.is_empty() {
            format!("offset {offset} of {what}")
        } else {
            format!("offset {offset} of {what} (`{}`)", object.name.escape_debug())
        }
    }
}

/// How a run ended. After anything but `Done`, buffers may hold some of the kernel's stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Done,
    /// A store or an atomic operation was out of bounds or misaligned.
    BadWrite(BadAccess),
    /// The stop flag was set.
    Stopped,
    /// A work-group ran for longer than its limit.
    TimedOut,
}

/// What a run reports.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub status: Status,
    /// The first load or ignored write that was out of bounds or misaligned, which deserves a warning.
    pub bad_read: Option<BadAccess>,
    /// The text that `printf` produced.
    pub printed: Vec<u8>,
    /// The same output as an accelerator leaves it: the used part of the print buffer.
    pub print_buffer: Vec<u8>,
}

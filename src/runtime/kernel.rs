//! Kernel objects: their arguments, and the launches made from them.

use std::sync::{Arc, OnceLock, Weak};

use almacl_device::{
    Argument, Error, NdRange, Parameter, ParameterKind, Result, WorkGroupInfo, ensure,
};
use almacl_host::sync::Mutex;
use almaif::wire::bits;
use opencl_sys as cl;
use smallvec::SmallVec;

use super::buffer::Buffer;
use super::commands::{KernelCall, Task, Work};
use super::handle::{self, Handle};
use super::program::Program;
use super::queue::Queue;
use super::sampler::Sampler;
use super::svm_heap::Allocation;
use super::svm_launch::{Given, ReachTable, SvmLaunch};
use crate::summary;

type DeviceKernel = Arc<dyn almacl_device::Kernel>;

pub struct Kernel {
    handle: Handle,
    pub program: Arc<Program>,
    _program_token: Arc<()>,
    /// The name that it was created by.
    pub name: String,
    /// The kernel of the device that answers the queries which name no device.
    first: DeviceKernel,
    /// By the device's index in the program. A deferred build leaves its place empty until a launch.
    on_devices: Vec<OnceLock<DeviceKernel>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` for an argument that has not been set.
    settings: Vec<Option<Setting>>,
    /// The last launch, until an argument changes.
    last: Option<LastLaunch>,
    /// Whether an argument has changed since the last launch. One probably will again, so the next launch
    /// is not worth keeping.
    has_changed: bool,
    has_prefetched: bool,
    /// The allocations that `clSetKernelExecInfo` has named. A launch passes over those that have been freed.
    listed: Vec<Weak<Allocation>>,
    reach_table: Option<ReachTable>,
}

#[derive(Clone)]
enum Setting {
    /// A buffer. The reference is weak, because OpenCL forbids a kernel to keep its arguments alive.
    Buffer(Weak<Buffer>),
    /// A pointer that is so many bytes into shared virtual memory.
    Pointer(Weak<Allocation>, u64),
    Value(Argument),
}

struct LastLaunch {
    device_index: usize,
    call: Arc<KernelCall>,
    /// The launch's task, which can be reused while a launch with it is pending.
    task: Weak<Task>,
}

/// The buffer or image of each argument that is one.
type Buffers = SmallVec<[Option<Arc<Buffer>>; 5]>;

impl Kernel {
    pub fn new(program: Arc<Program>, name: &str) -> Result<Arc<Self>> {
        let first_index = program.first_executable()?;
        let first = program.executable(first_index)?.kernel(name)?;
        let mut on_devices = Vec::new();
        for index in 0..program.devices.len() {
            let is_built = |part: &&dyn almacl_device::Program| {
                let state = part.state();
                state.is_executable() && !state.is_deferred
            };
            on_devices.push(if index == first_index {
                OnceLock::from(first.clone())
            } else if let Some(part) = program.part(index).filter(is_built) {
                OnceLock::from(part.kernel(name)?)
            } else {
                OnceLock::new()
            });
        }
        let settings = vec![None; first.parameters().len()];
        Ok(Arc::new(Self {
            handle: Handle::default(),
            _program_token: program.kernel_token(),
            program,
            name: name.to_owned(),
            first,
            on_devices,
            state: Mutex::new(State { settings, ..State::default() }),
        }))
    }

    pub fn duplicate(&self) -> Result<Arc<Self>> {
        let copy = Self::new(self.program.clone(), &self.name)?;
        let (settings, listed) = {
            let state = self.state.lock();
            (state.settings.clone(), state.listed.clone())
        };
        for (index, setting) in settings.iter().enumerate() {
            // A device may count the local memory of the arguments that it has checked.
            if let Some(Setting::Value(Argument::Null { size })) = setting {
                copy.check_value(index, *size, None)?;
            }
        }
        *copy.state.lock() = State { settings, listed, ..State::default() };
        Ok(copy)
    }

    pub fn parameters(&self) -> &[Parameter] {
        self.first.parameters()
    }

    pub fn parameter(&self, index: u32) -> Result<&Parameter> {
        self.parameters().get(index as usize).ok_or_else(|| {
            let (name, count) = (&self.name, self.parameters().len());
            let message =
                format!("{name} has {count} arguments, so there is none with index {index}");
            Error::new(cl::CL_INVALID_ARG_INDEX, message)
        })
    }

    pub fn attributes(&self) -> Result<String> {
        self.first.attributes()
    }

    /// The indices of the program's devices that the kernel has been made for so far.
    pub fn device_indices(&self) -> impl Iterator<Item = usize> {
        (0..self.on_devices.len()).filter(|&index| self.on_devices[index].get().is_some())
    }

    /// The kernel on the device with this index in the program. It completes a deferred build.
    pub fn on_device(&self, index: usize) -> Result<&DeviceKernel> {
        if let Some(kernel) = self.on_devices[index].get() {
            return Ok(kernel);
        }
        let kernel = self.program.executable(index)?.kernel(&self.name)?;
        ensure!(
            kernel.parameters().len() == self.parameters().len(),
            cl::CL_INVALID_KERNEL_DEFINITION,
            "{} does not have the same parameters on every device",
            self.name
        );
        Ok(self.on_devices[index].get_or_init(|| kernel))
    }

    /// Libraries ask this of every device of their context, and take the least. So a device that has not
    /// built the kernel answers too, with the first device's figures within its own limit.
    pub fn work_group_info(&self, index: usize) -> Result<WorkGroupInfo> {
        let local_bytes = self.local_argument_bytes();
        if let Some(kernel) = self.on_devices[index].get() {
            return kernel.work_group_info(local_bytes);
        }
        let mut info = self.first.work_group_info(local_bytes)?;
        let limit = self.program.devices[index].backend.capabilities().max_work_group_size;
        info.limits.max_items = info.limits.max_items.min(limit);
        Ok(info)
    }

    /// Sets an argument as `clSetKernelArg` does. `bytes` is `None` for a null pointer.
    pub fn set_argument(&self, index: u32, size: usize, bytes: Option<&[u8]>) -> Result<()> {
        let setting = match self.object_named_by(index, size, bytes)? {
            Some(setting) => setting,
            None => {
                self.check_value(index as usize, size, bytes)?;
                Setting::Value(match bytes {
                    Some(bytes) => Argument::Bytes(SmallVec::from_slice(bytes)),
                    None => Argument::Null { size },
                })
            }
        };
        self.store(index, setting);
        Ok(())
    }

    /// Sets an argument as `clSetKernelArgSVMPointer` does.
    pub fn set_pointer(&self, index: u32, address: usize) -> Result<()> {
        let svm = &self.program.context.svm;
        svm.check_supported()?;
        ensure!(
            matches!(self.parameter(index)?.kind, ParameterKind::Buffer | ParameterKind::Unknown),
            cl::CL_INVALID_ARG_VALUE,
            "{} is no pointer to global or constant memory",
            self.describe_argument(index as usize)
        );
        if address == 0 {
            return self.set_argument(index, size_of::<handle::Raw>(), None);
        }
        let pointer =
            svm.find(address).map_err(|error| Error { code: cl::CL_INVALID_ARG_VALUE, ..error })?;
        self.store(index, Setting::Pointer(Arc::downgrade(&pointer.allocation), pointer.offset));
        Ok(())
    }

    /// Lets the kernel reach the allocations of these pointers, instead of those that were listed before.
    pub fn list_pointers(&self, addresses: impl Iterator<Item = usize>) -> Result<()> {
        let mut listed = Vec::new();
        for address in addresses.filter(|&address| address != 0) {
            listed.push(Arc::downgrade(&self.program.context.svm.find(address)?.allocation));
        }
        let mut state = self.state.lock();
        state.listed = listed;
        state.last = None;
        Ok(())
    }

    fn store(&self, index: u32, setting: Setting) {
        let mut state = self.state.lock();
        let place = &mut state.settings[index as usize];
        if !place.as_ref().is_some_and(|before| before.is_same_as(&setting)) {
            *place = Some(setting);
            state.last = None;
            state.has_changed = true;
        }
        if !std::mem::replace(&mut state.has_prefetched, true) {
            drop(state);
            for kernel in self.on_devices.iter().filter_map(OnceLock::get) {
                kernel.prefetch();
            }
        }
    }

    /// The ND-range of `clEnqueueTask`.
    pub fn task_range(&self) -> NdRange {
        self.first.task_range()
    }

    /// A launch with the arguments as they are now.
    pub fn launch(&self, queue: &Queue, range: NdRange) -> Result<Arc<Task>> {
        queue.context.check_same(&self.program.context, "the kernel")?;
        let index = self.program.index_of(queue.device()).map_err(|_| {
            let why = "the kernel's program was not created for the queue's device";
            Error::new(cl::CL_INVALID_PROGRAM_EXECUTABLE, why)
        })?;
        let (kernel, device_index) = (self.on_device(index)?, queue.device_index);

        // These are declared before the lock, so that no buffer's last reference is dropped under it.
        let (mut buffers, pending);
        let mut state = self.state.lock();
        state.last.take_if(|last| last.device_index != device_index || last.call.range != range);
        pending = state.last.as_ref().and_then(|last| last.task.upgrade());
        if let Some(task) = &pending
            && !task.is_outdated()
        {
            drop(state);
            return Ok(pending.unwrap_or_default());
        }

        buffers = Buffers::new();
        self.upgrade_buffers(&state.settings, &mut buffers)?;
        if !state.listed.is_empty() || buffers.iter().flatten().any(|it| it.allocation.is_some()) {
            let tally = summary::tally(&self.name, &*queue.device().backend);
            return svm_launch(queue, kernel, &state, &buffers).task(
                range,
                tally,
                &mut state.reach_table,
            );
        }
        let call = match state.last.take() {
            Some(last) if !is_outdated(&last.call, &buffers, device_index) => last.call,
            _ => {
                let mut arguments = SmallVec::new();
                push_arguments(&mut arguments, &state.settings, &buffers, device_index)?;
                let tally = summary::tally(&self.name, &*queue.device().backend);
                let Some(call) =
                    KernelCall::prepare(kernel.clone(), range, arguments, None, tally)?
                else {
                    return Ok(Arc::default());
                };
                call
            }
        };
        let kept = (!std::mem::take(&mut state.has_changed)).then(|| call.clone());
        let task = task_of(call, &mut buffers, device_index);
        state.last =
            kept.map(|call| LastLaunch { device_index, call, task: Arc::downgrade(&task) });
        Ok(task)
    }

    /// The setting for the buffer, image or sampler whose handle an argument holds, if it is meant as one.
    fn object_named_by(
        &self,
        index: u32,
        size: usize,
        bytes: Option<&[u8]>,
    ) -> Result<Option<Setting>> {
        let kind = self.parameter(index)?.kind;
        let index = index as usize;
        let Some(bytes) = bytes.filter(|bytes| bytes.len() == size_of::<handle::Raw>()) else {
            if matches!(kind, ParameterKind::Image | ParameterKind::Sampler) {
                let code = if size == size_of::<handle::Raw>() {
                    cl::CL_INVALID_ARG_VALUE
                } else {
                    cl::CL_INVALID_ARG_SIZE
                };
                let why = format!("{} takes a handle", self.describe_argument(index));
                return Err(Error::new(code, why));
            }
            return Ok(None);
        };
        let raw: handle::Raw = std::ptr::without_provenance_mut(bits(bytes) as usize);
        match kind {
            ParameterKind::Local => Ok(None),
            ParameterKind::Buffer if raw.is_null() => Ok(None),
            ParameterKind::Buffer | ParameterKind::Image => {
                self.memory_setting(index, &handle::find(raw)?).map(Some)
            }
            ParameterKind::Sampler => self.sampler_setting(index, &*handle::find(raw)?).map(Some),
            // No number that a program computes is the address of a live object's handle. A sampler's type
            // may have another name, by a typedef, so that its parameter seems to be a value.
            ParameterKind::Value | ParameterKind::Unknown => {
                if let Some(sampler) = handle::try_find::<Sampler>(raw) {
                    self.sampler_setting(index, &sampler).map(Some)
                } else if kind == ParameterKind::Unknown
                    && let Some(object) = handle::try_find(raw)
                {
                    self.memory_setting(index, &object).map(Some)
                } else {
                    Ok(None)
                }
            }
        }
    }

    fn memory_setting(&self, index: usize, object: &Arc<Buffer>) -> Result<Setting> {
        ensure!(
            Arc::ptr_eq(&object.context, &self.program.context),
            cl::CL_INVALID_MEM_OBJECT,
            "the buffer for {} belongs to another context",
            self.describe_argument(index)
        );
        let parameter = &self.parameters()[index];
        let takes_image = parameter.kind == ParameterKind::Image;
        ensure!(
            takes_image == object.is_image() || parameter.kind == ParameterKind::Unknown,
            cl::CL_INVALID_MEM_OBJECT,
            "{} takes {}",
            self.describe_argument(index),
            if takes_image { "an image, not a buffer" } else { "a buffer, not an image" }
        );
        if takes_image && let Some(declared) = &parameter.declaration {
            let forbidden = match declared.access_qualifier {
                cl::CL_KERNEL_ARG_ACCESS_READ_ONLY => cl::CL_MEM_WRITE_ONLY,
                cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY => cl::CL_MEM_READ_ONLY,
                _ => cl::CL_MEM_WRITE_ONLY | cl::CL_MEM_READ_ONLY,
            };
            ensure!(
                object.flags & forbidden == 0,
                cl::CL_INVALID_ARG_VALUE,
                "the image's flags do not allow the access that {} declares",
                self.describe_argument(index)
            );
        }
        if let Some(wanted) = self.program.tensor_of(&self.name, index) {
            ensure!(
                object.tensor.get() == Some(wanted),
                cl::CL_INVALID_ARG_VALUE,
                "{} takes {wanted}, not {}",
                self.describe_argument(index),
                object.tensor.get().map_or("a plain buffer".to_owned(), ToString::to_string)
            );
        }
        Ok(Setting::Buffer(Arc::downgrade(object)))
    }

    fn sampler_setting(&self, index: usize, sampler: &Sampler) -> Result<Setting> {
        ensure!(
            Arc::ptr_eq(&sampler.context, &self.program.context),
            cl::CL_INVALID_SAMPLER,
            "the sampler for {} belongs to another context",
            self.describe_argument(index)
        );
        Ok(Setting::Value(Argument::Sampler(sampler.settings)))
    }

    fn check_value(&self, index: usize, size: usize, bytes: Option<&[u8]>) -> Result<()> {
        let mut kernels = self.on_devices.iter().filter_map(OnceLock::get);
        kernels.try_for_each(|kernel| kernel.check_value(index, size, bytes))
    }

    fn local_argument_bytes(&self) -> u64 {
        let mut bytes = 0_u64;
        for (parameter, setting) in self.parameters().iter().zip(&self.state.lock().settings) {
            if let (ParameterKind::Local, Some(Setting::Value(Argument::Null { size }))) =
                (parameter.kind, setting)
            {
                bytes = bytes.saturating_add(*size as u64);
            }
        }
        bytes
    }

    fn upgrade_buffers(&self, settings: &[Option<Setting>], buffers: &mut Buffers) -> Result<()> {
        for (index, setting) in settings.iter().enumerate() {
            let missing = |why| {
                let message = format!("{} of {} {why}", self.describe_argument(index), self.name);
                Error::new(cl::CL_INVALID_KERNEL_ARGS, message)
            };
            buffers.push(match setting {
                None => return Err(missing("is not set")),
                Some(Setting::Value(_)) => None,
                Some(Setting::Buffer(buffer)) => Some(
                    buffer
                        .upgrade()
                        .ok_or_else(|| missing("is a buffer that has been released"))?,
                ),
                Some(Setting::Pointer(allocation, _)) => {
                    let allocation = allocation
                        .upgrade()
                        .ok_or_else(|| missing("points to memory that has been freed"))?;
                    Some(Arc::new(Buffer::of_allocation(self.program.context.clone(), allocation)))
                }
            });
        }
        Ok(())
    }

    fn describe_argument(&self, index: usize) -> String {
        match &self.parameters()[index].declaration {
            Some(declaration) => format!("the argument `{}`", declaration.name),
            None => format!("argument {index}"),
        }
    }
}

impl Setting {
    fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Buffer(ours), Self::Buffer(theirs)) => ours.ptr_eq(theirs),
            (Self::Pointer(ours, offset), Self::Pointer(theirs, other)) => {
                ours.ptr_eq(theirs) && offset == other
            }
            (Self::Value(ours), Self::Value(theirs)) => ours == theirs,
            _ => false,
        }
    }
}

/// Whether a call names memory that has been replaced since it was prepared.
fn is_outdated(call: &KernelCall, buffers: &Buffers, device_index: usize) -> bool {
    call.arguments.iter().zip(buffers).any(|(argument, buffer)| match (argument.memory(), buffer) {
        (Some(memory), Some(buffer)) => buffer.storage.is_replaced(device_index, memory),
        _ => false,
    })
}

/// Every argument has been set, and `buffers` has those that are buffers.
fn push_arguments(
    arguments: &mut SmallVec<[Argument; 4]>,
    settings: &[Option<Setting>],
    buffers: &Buffers,
    device_index: usize,
) -> Result<()> {
    for (setting, buffer) in settings.iter().zip(buffers) {
        if let Some(buffer) = buffer {
            arguments.push(buffer.argument_on(device_index, device_index)?);
        } else if let Some(Setting::Value(value)) = setting {
            arguments.push(value.clone());
        }
    }
    Ok(())
}

/// Takes those of `buffers` that the call accesses.
fn task_of(call: Arc<KernelCall>, buffers: &mut Buffers, device_index: usize) -> Arc<Task> {
    let mut uses = SmallVec::new();
    for access in &call.prepared.accesses {
        if let Some(buffer) = buffers[access.argument].take() {
            uses.push(buffer.use_as(&call.arguments[access.argument], access, device_index));
        }
    }
    Arc::new(Task { work: Some(Work::Launch(call)), uses, is_mapping: false, uses_svm: false })
}

/// The terms are those of `push_arguments`.
fn svm_launch<'a>(
    queue: &'a Queue,
    kernel: &'a DeviceKernel,
    state: &State,
    buffers: &Buffers,
) -> SvmLaunch<'a> {
    let mut given = Vec::new();
    for (setting, buffer) in state.settings.iter().zip(buffers) {
        given.extend(match setting {
            Some(Setting::Value(value)) => Some(Given::Value(value.clone())),
            Some(Setting::Pointer(_, offset)) => {
                buffer.clone().map(|it| Given::Pointer(it, *offset))
            }
            Some(Setting::Buffer(_)) | None => buffer.clone().map(Given::Object),
        });
    }
    SvmLaunch {
        queue,
        kernel,
        given,
        listed: state.listed.iter().filter_map(Weak::upgrade).collect(),
    }
}

handle::object!(Kernel, "kernel", cl::CL_INVALID_KERNEL, |kernel| Some(
    &kernel.program.context.notifier
));

//! A kernel of the other driver's.

use std::ffi::CString;
use std::ptr::null;
use std::sync::Arc;

use almacl_device::{
    Argument, BufferAccess, Declaration, Effect, HostSpan, NdRange, Parameter, ParameterKind,
    PreparedLaunch, Result, SvmArguments, WorkGroupInfo, WorkGroupLimits,
};
use almaif::wire::bits;
use opencl_sys as cl;
use parking_lot::Mutex;

use super::driver::{self, OwnKernel, OwnProgram, check, create, query, text};
use super::engine::Engine;
use super::engine_launch::EngineLaunch;
use super::launch::{KernelState, Launch, SharedKernel, SvmLaunch};

pub(super) struct Kernel {
    engine: Arc<Engine>,
    state: SharedKernel,
    parameters: Vec<Parameter>,
    limits: WorkGroupLimits,
    last_listed: Arc<Mutex<Vec<HostSpan>>>,
}

impl Kernel {
    /// `is_opencl_c_1` says that the program's language needs work-groups of one size.
    pub(super) fn new(
        engine: Arc<Engine>,
        OwnProgram(driver, program): &OwnProgram,
        name: &str,
        is_opencl_c_1: bool,
    ) -> Result<Self> {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the program is alive, and the name is a string.
        let raw = unsafe { create!(driver, clCreateKernel(*program, name.as_ptr())) }?;
        let own = OwnKernel(driver.clone(), raw);

        let device = &engine.device;
        let has_partial_groups = driver.version[0] == 2
            || device.number(cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT) != 0;
        let required =
            three_sizes(&query_group(&engine, &own, cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?);
        let limits = WorkGroupLimits {
            max_items: bits(&query_group(&engine, &own, cl::CL_KERNEL_WORK_GROUP_SIZE)?),
            max_sizes: three_sizes(&device.query(cl::CL_DEVICE_MAX_WORK_ITEM_SIZES)?),
            required: (required[0] != 0).then_some(required),
            must_be_uniform: is_opencl_c_1 || !has_partial_groups,
        };
        let count = bits(&query_kernel(&own, cl::CL_KERNEL_NUM_ARGS)?) as u32;
        let parameters = (0..count).map(|index| parameter_of(&own, index)).collect();
        Ok(Self {
            engine,
            state: Arc::new(Mutex::new(KernelState::new(own, count as usize))),
            parameters,
            limits,
            last_listed: Arc::default(),
        })
    }

    /// The errors are those that the other driver would give, if the launch reached it at once.
    fn prepare_launch(
        &self,
        range: &NdRange,
        arguments: &[Argument],
        svm: Option<SvmLaunch>,
    ) -> Result<Option<PreparedLaunch>> {
        if range.is_empty() {
            return Ok(None);
        }
        range.check_local_size(&self.limits)?;
        range.check_offset()?;
        let accesses =
            arguments.iter().enumerate().filter_map(|(index, it)| self.access_of(index, it));
        let launch =
            Launch { kernel: self.state.clone(), range: *range, arguments: arguments.into(), svm };
        Ok(Some(PreparedLaunch {
            accesses: accesses.collect(),
            launch: Arc::new(EngineLaunch::new(self.engine.clone(), launch)),
        }))
    }

    /// Nothing says which bytes the kernel uses, so it counts as writing all that it is allowed to.
    fn access_of(&self, index: usize, argument: &Argument) -> Option<BufferAccess> {
        let declared = self.parameters[index].declaration.as_ref();
        let (range, effect) = match argument {
            Argument::Buffer(buffer) => {
                let is_const = declared.is_some_and(|declared| {
                    declared.address_qualifier == cl::CL_KERNEL_ARG_ADDRESS_CONSTANT
                        || declared.type_qualifier & u64::from(cl::CL_KERNEL_ARG_TYPE_CONST) != 0
                });
                let is_read = buffer.is_read_only || is_const;
                (buffer.window.clone(), if is_read { Effect::Read } else { Effect::Modify })
            }
            Argument::Image(image) => {
                let qualifier = declared.map(|declared| declared.access_qualifier);
                let effect =
                    match (qualifier, image.description.access) {
                        (Some(cl::CL_KERNEL_ARG_ACCESS_READ_ONLY), _)
                        | (_, cl::CL_MEM_READ_ONLY) => Effect::Read,
                        (Some(cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY), _)
                        | (_, cl::CL_MEM_WRITE_ONLY) => Effect::Write,
                        _ => Effect::Modify,
                    };
                (0..0, effect)
            }
            _ => return None,
        };
        Some(BufferAccess { argument: index, range, effect })
    }
}

impl almacl_device::Kernel for Kernel {
    fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn attributes(&self) -> Result<String> {
        Ok(text(&query_kernel(&self.state.lock().own, cl::CL_KERNEL_ATTRIBUTES)?))
    }

    /// The other driver counts the local arguments itself, since `check_value` has set them there.
    fn work_group_info(&self, _local_argument_bytes: u64) -> Result<WorkGroupInfo> {
        let own = &self.state.lock().own;
        let number = |query| query_group(&self.engine, own, query).map(|answer| bits(&answer));
        Ok(WorkGroupInfo {
            limits: self.limits,
            preferred_multiple: number(cl::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)?,
            local_memory: number(cl::CL_KERNEL_LOCAL_MEM_SIZE)?,
            private_memory: number(cl::CL_KERNEL_PRIVATE_MEM_SIZE)?,
            max_global_size: None,
        })
    }

    fn sub_group_info(&self, query: u32, input: &[u8], room: usize) -> Result<Vec<u8>> {
        let own = &self.state.lock().own;
        own.0.require([2, 1], "clGetKernelSubGroupInfo")?;
        let input_start = if input.is_empty() { null() } else { input.as_ptr().cast() };
        let (mut answer, mut size) = (vec![0_u8; room], 0);
        // SAFETY: the table has the entry, and both pointers come with their slices' lengths.
        unsafe {
            check!(
                own.0,
                clGetKernelSubGroupInfo(
                    own.1,
                    self.engine.device.raw(),
                    query,
                    input.len(),
                    input_start,
                    room,
                    answer.as_mut_ptr().cast(),
                    &raw mut size
                )
            )
        }?;
        answer.truncate(size);
        Ok(answer)
    }

    /// Lets the other driver refuse an argument now, as it would without us.
    fn check_value(&self, index: usize, size: usize, bytes: Option<&[u8]>) -> Result<()> {
        Ok(self.state.lock().set_value(index, size, bytes)?)
    }

    fn prepare(&self, range: &NdRange, arguments: &[Argument]) -> Result<Option<PreparedLaunch>> {
        self.prepare_launch(range, arguments, None)
    }

    fn prepare_with_svm(
        &self,
        range: &NdRange,
        arguments: &[Argument],
        svm: &Arc<SvmArguments>,
    ) -> Result<Option<PreparedLaunch>> {
        let svm = SvmLaunch { arguments: svm.clone(), last_listed: self.last_listed.clone() };
        self.prepare_launch(range, arguments, Some(svm))
    }
}

fn query_kernel(OwnKernel(driver, kernel): &OwnKernel, query: u32) -> driver::Result<Vec<u8>> {
    // SAFETY: the kernel is alive.
    unsafe { query!(driver, clGetKernelInfo(*kernel, query)) }
}

fn query_group(engine: &Engine, kernel: &OwnKernel, query: u32) -> driver::Result<Vec<u8>> {
    // SAFETY: the kernel is alive, and is the device's.
    unsafe { query!(kernel.0, clGetKernelWorkGroupInfo(kernel.1, engine.device.raw(), query)) }
}

fn parameter_of(OwnKernel(driver, kernel): &OwnKernel, index: u32) -> Parameter {
    // SAFETY: the kernel is alive.
    let ask = |query| unsafe { query!(driver, clGetKernelArgInfo(*kernel, index, query)) };
    let Ok(address_space) = ask(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER) else {
        return Parameter { kind: ParameterKind::Unknown, declaration: None };
    };
    let declaration = Declaration {
        name: text(&ask(cl::CL_KERNEL_ARG_NAME).unwrap_or_default()),
        type_name: text(&ask(cl::CL_KERNEL_ARG_TYPE_NAME).unwrap_or_default()),
        address_qualifier: bits(&address_space) as u32,
        access_qualifier: bits(&ask(cl::CL_KERNEL_ARG_ACCESS_QUALIFIER).unwrap_or_default()) as u32,
        type_qualifier: bits(&ask(cl::CL_KERNEL_ARG_TYPE_QUALIFIER).unwrap_or_default()),
    };
    // Only images and pipes have an access qualifier, but some drivers give one to a const pointer too.
    let has_access_qualifier = (cl::CL_KERNEL_ARG_ACCESS_READ_ONLY
        ..=cl::CL_KERNEL_ARG_ACCESS_READ_WRITE)
        .contains(&declaration.access_qualifier);
    let kind = match declaration.address_qualifier {
        _ if declaration.type_name == "sampler_t" => ParameterKind::Sampler,
        _ if has_access_qualifier && !declaration.type_name.ends_with('*') => ParameterKind::Image,
        cl::CL_KERNEL_ARG_ADDRESS_GLOBAL | cl::CL_KERNEL_ARG_ADDRESS_CONSTANT => {
            ParameterKind::Buffer
        }
        cl::CL_KERNEL_ARG_ADDRESS_LOCAL => ParameterKind::Local,
        _ => ParameterKind::Value,
    };
    Parameter { kind, declaration: Some(declaration) }
}

/// The first three entries of a list of `size_t`.
fn three_sizes(answer: &[u8]) -> [u64; 3] {
    let mut sizes = answer.chunks(size_of::<usize>()).map(bits);
    std::array::from_fn(|_| sizes.next().unwrap_or(1))
}

//! Built-in kernels behind the same traits as the programs and kernels that a compiler makes.

use std::ffi::CStr;
use std::sync::Arc;

use almacl_device::{
    Argument, BufferAccess, BuildState, BuildTime, BuiltInKernels, Declaration, Device, Effect,
    Error, Header, Kernel, MemoryId, NdRange, Parameter, ParameterKind, PreparedLaunch, Program,
    Result, WorkGroupInfo, WorkGroupLimits, ensure,
};
use almacl_kernels::{self as kernels, Access, Binding, Few, Operand, Refusal};
use almaif::wire::bits;
use opencl_sys as cl;

use super::operation::OPERATIONS;

/// Work-groups mean nothing to a built-in kernel, so it accepts the sizes that programs pass to a GPU,
/// which are more than a board reports. A local size that is wrong on any device is still refused.
const LARGEST_ACCEPTED_GROUP: u64 = 1024;

/// A kernel of the registry or of a database, and the name or alias by which it was asked for.
#[derive(Clone)]
pub(super) struct NamedKernel {
    name: String,
    kernel: Arc<kernels::Kernel>,
}

/// Finds each kernel of a list that is separated by semicolons, on the first device that offers it.
pub(super) fn find_kernels(
    devices: &[&dyn BuiltInKernels],
    names: &str,
) -> Result<Vec<NamedKernel>> {
    ensure!(
        !devices.is_empty(),
        cl::CL_INVALID_VALUE,
        "none of the devices has built-in kernels; {FINDING_BOARDS}"
    );
    let mut found: Vec<NamedKernel> = Vec::new();
    // Programs pass all of `CL_DEVICE_BUILT_IN_KERNELS`, but an operation needs attributes to become a kernel.
    let is_operation = |name: &str| OPERATIONS.iter().any(|&(operation, _)| operation == name);
    let names = names.split(';').map(str::trim).filter(|name| !name.is_empty());
    for name in names.clone().filter(|name| !is_operation(name)) {
        let kernel = devices[0].find(name).or_else(|first_fault| {
            let elsewhere = devices[1..].iter().find_map(|device| device.find(name).ok());
            elsewhere.ok_or_else(|| Error::new(cl::CL_INVALID_VALUE, first_fault))
        })?;
        if !found.iter().any(|earlier| Arc::ptr_eq(&earlier.kernel, &kernel)) {
            found.push(NamedKernel { name: name.to_owned(), kernel });
        }
    }
    if found.is_empty() {
        ensure!(
            names.count() == 0,
            cl::CL_INVALID_VALUE,
            "a defined built-in kernel needs clCreateProgramWithDefinedBuiltInKernelsEXP"
        );
        // A program that passes `CL_DEVICE_BUILT_IN_KERNELS` as the names gets here if the database has
        // failed.
        let message = match devices.iter().find_map(|device| device.list().err()) {
            Some(fault) => format!("no kernel is named, and none is on offer: {fault}"),
            None => "no kernel is named".to_owned(),
        };
        return Err(Error::new(cl::CL_INVALID_VALUE, message));
    }
    Ok(found)
}

pub(super) const FINDING_BOARDS: &str =
    "boards are found as CL_DEVICE_TYPE_ACCELERATOR or CL_DEVICE_TYPE_CUSTOM";

/// Some built-in kernels on a device that offers such kernels.
pub(super) struct BuiltInProgram {
    pub device: Arc<dyn Device>,
    pub kernels: Vec<NamedKernel>,
}

impl Program for BuiltInProgram {
    /// Built-in kernels need no build, but real programs ask for one.
    fn build(&self, _options: &CStr, _time: BuildTime) -> Result<()> {
        Ok(())
    }

    fn compile(&self, _options: &CStr, _headers: &[Header], _time: BuildTime) -> Result<()> {
        Err(Error::new(cl::CL_INVALID_OPERATION, "built-in kernels have no source"))
    }

    fn specialize(&self, _id: u32, _value: &[u8]) -> Result<()> {
        Err(Error::new(cl::CL_INVALID_PROGRAM, "built-in kernels have no specialization constants"))
    }

    fn state(&self) -> BuildState {
        BuildState::EXECUTABLE
    }

    fn log(&self) -> String {
        String::new()
    }

    fn binary(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn kernel_names(&self) -> Result<Vec<String>> {
        Ok(self.kernels.iter().map(|named| named.name.clone()).collect())
    }

    fn kernel(&self, name: &str) -> Result<Arc<dyn Kernel>> {
        let found = self.kernels.iter().find(|named| named.kernel.description.answers_to(name));
        let Some(NamedKernel { kernel, .. }) = found else {
            return Err(Error::no_such_kernel(name, &self.kernel_names()?));
        };
        Ok(Arc::new(BuiltInKernel {
            device: self.device.clone(),
            name: name.to_owned(),
            parameters: kernel.description.arguments.iter().map(parameter_of).collect(),
            kernel: kernel.clone(),
        }))
    }
}

struct BuiltInKernel {
    device: Arc<dyn Device>,
    /// The name that it was created by.
    name: String,
    kernel: Arc<kernels::Kernel>,
    parameters: Vec<Parameter>,
}

impl BuiltInKernel {
    fn binding(
        &self,
        described: &kernels::Argument,
        argument: &Argument,
    ) -> Result<Binding<MemoryId>> {
        match argument {
            Argument::Buffer(buffer) => {
                Ok(Binding::Buffer { storage: buffer.memory, window: buffer.window.clone() })
            }
            Argument::Bytes(bytes) if described.access().is_none() => {
                Ok(Binding::Scalar(scalar(described, bytes)))
            }
            _ => Err(Error::new(
                cl::CL_INVALID_KERNEL_ARGS,
                format!("the argument `{}` of {} is a null buffer", described.name, self.name),
            )),
        }
    }

    fn refuse(&self, refusal: Refusal) -> Error {
        let code = match refusal {
            Refusal::Dimensions(_) => cl::CL_INVALID_WORK_DIMENSION,
            Refusal::TooManyItems(_) | Refusal::PastEnd { .. } => cl::CL_INVALID_GLOBAL_WORK_SIZE,
            Refusal::Rule { names_the_size: true, .. } => cl::CL_INVALID_GLOBAL_WORK_SIZE,
            Refusal::Rule { names_the_size: false, .. } => cl::CL_INVALID_KERNEL_ARGS,
            Refusal::Offset(_) => cl::CL_INVALID_GLOBAL_OFFSET,
            Refusal::Overlap { .. } => cl::CL_MEM_COPY_OVERLAP,
            Refusal::Value { .. } | Refusal::Kind(_) => cl::CL_INVALID_ARG_VALUE,
        };
        Error::new(code, format!("{} {refusal}", self.name))
    }
}

impl Kernel for BuiltInKernel {
    fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn work_group_info(&self, _local_argument_bytes: u64) -> Result<WorkGroupInfo> {
        Ok(WorkGroupInfo {
            limits: limits_of(self.device.capabilities().max_work_group_size),
            preferred_multiple: 1,
            local_memory: 0,
            private_memory: 0,
            max_global_size: Some([u32::MAX.into(); 3]),
        })
    }

    fn check_value(&self, index: usize, size: usize, bytes: Option<&[u8]>) -> Result<()> {
        let described = &self.kernel.description.arguments[index];
        let (name, is_buffer) = (&described.name, described.access().is_some());
        let expected = if is_buffer { size_of::<cl::cl_mem>() } else { described.element.size() };
        // Existing programs give a 16-bit scalar as 32 bits, with garbage in the upper half.
        let is_widened = !is_buffer && size == described.element.wire_size();
        ensure!(
            size == expected || is_widened,
            cl::CL_INVALID_ARG_SIZE,
            "`{name}` of {} takes {expected} bytes, not {size}",
            self.name
        );
        match bytes {
            _ if is_buffer => Ok(()),
            Some(bytes) => described
                .check_value(scalar(described, bytes))
                .map_err(|refusal| self.refuse(refusal)),
            None => {
                Err(Error::new(cl::CL_INVALID_ARG_VALUE, format!("the value of `{name}` is null")))
            }
        }
    }

    fn prefetch(&self) {
        if let Some(built_ins) = self.device.built_in_kernels() {
            built_ins.prefetch(&self.kernel);
        }
    }

    /// A kernel for pictures needs two dimensions, and the others take any number.
    fn task_range(&self) -> NdRange {
        NdRange::single_item(2)
    }

    fn prepare(&self, range: &NdRange, arguments: &[Argument]) -> Result<Option<PreparedLaunch>> {
        range.check_local_size(&limits_of(LARGEST_ACCEPTED_GROUP))?;
        let description = &self.kernel.description;
        let mut bindings = Few::new();
        for (described, argument) in description.arguments.iter().zip(arguments) {
            bindings.push(self.binding(described, argument)?);
        }
        let Some(built_ins) = self.device.built_in_kernels().filter(|_| !range.is_empty()) else {
            return Ok(None);
        };
        let (global, offset) =
            (&range.global[..range.dimensions], &range.offset[..range.dimensions]);
        let plan =
            description.plan(global, offset, &bindings).map_err(|refusal| self.refuse(refusal))?;
        let accesses = plan.operands.iter().enumerate().filter_map(|(argument, operand)| {
            let Operand::Bytes { range, access, .. } = operand else { return None };
            let effect = match access {
                Access::Read => Effect::Read,
                Access::Write => Effect::Overwrite,
                Access::ReadWrite => Effect::Modify,
            };
            Some(BufferAccess { argument, range: range.clone(), effect })
        });
        let accesses = accesses.collect();
        Ok(Some(PreparedLaunch { accesses, launch: built_ins.admit(self.kernel.clone(), plan)? }))
    }
}

fn limits_of(size: u64) -> WorkGroupLimits {
    WorkGroupLimits { max_items: size, max_sizes: [size; 3], required: None, must_be_uniform: true }
}

fn scalar(described: &kernels::Argument, bytes: &[u8]) -> u64 {
    bits(bytes) & described.element.all_bits()
}

fn parameter_of(argument: &kernels::Argument) -> Parameter {
    parameter(&argument.name, argument.type_name(), argument.access())
}

/// `access` is `None` for a scalar.
pub(super) fn parameter(name: &str, type_name: String, access: Option<Access>) -> Parameter {
    let (kind, address_qualifier) = match access {
        Some(_) => (ParameterKind::Buffer, cl::CL_KERNEL_ARG_ADDRESS_GLOBAL),
        None => (ParameterKind::Value, cl::CL_KERNEL_ARG_ADDRESS_PRIVATE),
    };
    let type_qualifier = match access {
        Some(Access::Read) => cl::CL_KERNEL_ARG_TYPE_CONST,
        _ => cl::CL_KERNEL_ARG_TYPE_NONE,
    };
    let declaration = Declaration {
        name: name.to_owned(),
        type_name,
        address_qualifier,
        access_qualifier: cl::CL_KERNEL_ARG_ACCESS_NONE,
        type_qualifier: u64::from(type_qualifier),
    };
    Parameter { kind, declaration: Some(declaration) }
}

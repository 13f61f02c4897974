//! Defined built-in kernels, behind the same traits as other programs and kernels. Each is an operation with a
//! name of the application's choosing, and passes its launches on to an ordinary built-in kernel.

use std::ffi::CStr;
use std::sync::Arc;

use almacl_device::{
    Argument, BuildState, BuildTime, Device, Error, Header, Kernel, NdRange, Parameter,
    ParameterKind, PreparedLaunch, Program, Result, WorkGroupInfo, ensure,
};
use almacl_kernels::Access;
use opencl_sys as cl;
use smallvec::SmallVec;

use super::built_in::{self, BuiltInProgram};
use super::operation::{CL_DBK_UNSUPPORTED_EXP, Operand, Operation, Signature};

#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub operation: Arc<Operation>,
}

pub(super) struct DefinedProgram {
    definitions: Vec<Definition>,
    /// The kernels that the operations need.
    built_ins: BuiltInProgram,
}

impl DefinedProgram {
    /// Fails if the device lacks a kernel that one of the operations needs.
    pub fn new(device: &Arc<dyn Device>, definitions: &[Definition]) -> Result<Self> {
        let names = definitions.iter().flat_map(|definition| definition.operation.kernels());
        let names: Vec<_> = names.copied().collect();
        let offers = Vec::from_iter(device.built_in_kernels());
        let kernels = built_in::find_kernels(&offers, &names.join(";"))
            .map_err(|error| Error { code: CL_DBK_UNSUPPORTED_EXP, ..error })?;
        let built_ins = BuiltInProgram { device: device.clone(), kernels };
        Ok(Self { definitions: definitions.to_vec(), built_ins })
    }
}

impl Program for DefinedProgram {
    fn build(&self, options: &CStr, time: BuildTime) -> Result<()> {
        self.built_ins.build(options, time)
    }

    fn compile(&self, options: &CStr, headers: &[Header], time: BuildTime) -> Result<()> {
        self.built_ins.compile(options, headers, time)
    }

    fn specialize(&self, id: u32, value: &[u8]) -> Result<()> {
        self.built_ins.specialize(id, value)
    }

    fn state(&self) -> BuildState {
        self.built_ins.state()
    }

    fn log(&self) -> String {
        self.built_ins.log()
    }

    fn binary(&self) -> Result<Vec<u8>> {
        self.built_ins.binary()
    }

    fn kernel_names(&self) -> Result<Vec<String>> {
        Ok(self.definitions.iter().map(|definition| definition.name.clone()).collect())
    }

    fn kernel(&self, name: &str) -> Result<Arc<dyn Kernel>> {
        let Some(definition) = self.definitions.iter().find(|it| it.name == name) else {
            return Err(Error::no_such_kernel(name, &self.kernel_names()?));
        };
        let mut built_ins = Vec::new();
        for name in definition.operation.kernels() {
            built_ins.push(self.built_ins.kernel(name)?);
        }
        let parameters = definition.operation.signature().into_iter().map(parameter_of).collect();
        Ok(Arc::new(DefinedKernel { definition: definition.clone(), parameters, built_ins }))
    }
}

struct DefinedKernel {
    definition: Definition,
    parameters: Vec<Parameter>,
    /// One for each of the operation's kernels.
    built_ins: Vec<Arc<dyn Kernel>>,
}

impl Kernel for DefinedKernel {
    fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn work_group_info(&self, local_argument_bytes: u64) -> Result<WorkGroupInfo> {
        self.built_ins[0].work_group_info(local_argument_bytes)
    }

    fn check_value(&self, index: usize, size: usize, bytes: Option<&[u8]>) -> Result<()> {
        let (name, is_buffer) =
            (&self.definition.name, self.parameters[index].kind == ParameterKind::Buffer);
        let expected = if is_buffer { size_of::<cl::cl_mem>() } else { size_of::<f32>() };
        ensure!(
            size == expected,
            cl::CL_INVALID_ARG_SIZE,
            "argument {index} of {name} takes {expected} bytes, not {size}"
        );
        ensure!(
            !is_buffer && bytes.is_some(),
            cl::CL_INVALID_ARG_VALUE,
            "argument {index} of {name} is null"
        );
        Ok(())
    }

    fn prefetch(&self) {
        self.built_ins[0].prefetch();
    }

    /// The operation decides how much there is to do, so any range that is not empty does it once.
    fn prepare(&self, range: &NdRange, arguments: &[Argument]) -> Result<Option<PreparedLaunch>> {
        if range.is_empty() {
            return Ok(None);
        }
        let operation = &self.definition.operation;
        let call = operation.call(arguments);
        let mut passed = Vec::new();
        for operand in &call.operands {
            passed.push(match operand {
                &Operand::Given(index) => arguments[index].clone(),
                Operand::Unused => arguments[0].clone(),
                Operand::Word(word) => Argument::Bytes(SmallVec::from_slice(&word.to_ne_bytes())),
            });
        }
        let place = operation.kernels().iter().position(|&name| name == call.kernel).unwrap_or(0);
        let range = NdRange { dimensions: 3, offset: [0; 3], global: call.size, local: None };
        let Some(mut prepared) = self.built_ins[place].prepare(&range, &passed)? else {
            return Ok(None);
        };
        prepared.accesses.retain_mut(|access| match call.operands[access.argument] {
            Operand::Given(index) => {
                access.argument = index;
                true
            }
            Operand::Unused | Operand::Word(_) => false,
        });
        Ok(Some(prepared))
    }
}

fn parameter_of(Signature { name, type_name, is_written }: Signature) -> Parameter {
    let access = if is_written { Access::Write } else { Access::Read };
    built_in::parameter(name, type_name.to_owned(), type_name.ends_with('*').then_some(access))
}

//! A compiled kernel on a board: its queries, and the checks of its arguments and launches.

use std::ops::Range;
use std::sync::{Arc, Once, OnceLock};

use almacl_compiler::ir::{self, Space};
use almacl_compiler::{Program, abi, launch, passes, svm};
use almacl_device::{
    Argument, BufferAccess, Capabilities, Declaration, Effect, Error, Fault, FaultKind, Kernel,
    NdRange, Parameter, ParameterKind, PreparedLaunch, Result, SvmArguments, WorkGroupInfo,
    WorkGroupLimits, ensure,
};
use opencl_sys as cl;
use smallvec::SmallVec;

use super::local_size::{self, PREFERRED_MULTIPLE};
use super::reach::Offsets;
use super::runner::{RunnableKernel, RunnableProgram};
use crate::recording::{RecordedBuild, recorder};

/// Other drivers pad local arguments, so a program that overruns one may read back what it wrote there.
const LOCAL_PADDING: usize = 16;

const LOCAL_MEMORY: u64 = Capabilities::BOARD_LOCAL_MEMORY;

type Accesses = SmallVec<[BufferAccess; 4]>;

pub(super) struct CompiledKernel {
    code: Arc<ir::Kernel>,
    on_board: Arc<dyn RunnableKernel>,
    parameters: Vec<Parameter>,
    /// What the code does to each parameter's buffer, or `None` if it never touches it. It comes from the
    /// code, because a kernel can cast `const` away.
    effects: Vec<Option<Effect>>,
    /// They are gathered for the first launch that has a large buffer.
    offsets: OnceLock<Offsets>,
    first_launch: Once,
    /// `None` for a kernel from another process, which is never given shared virtual memory.
    program: Option<Arc<dyn RunnableProgram>>,
    form_with_heap: Option<ir::Kernel>,
    /// Whether the kernel can tell shared virtual memory from a buffer.
    sees_addresses: OnceLock<bool>,
    /// What runs in its place if it can, or if a pointer is into the middle of an allocation.
    svm_form: OnceLock<Result<Box<CompiledKernel>>>,
}

/// Says which of a board's resources a kernel has too little of, whatever its launch.
pub(super) fn check_board_limits(code: &ir::Kernel) -> std::result::Result<(), String> {
    let required_items =
        required_size(code).map_or(1, |size| size.into_iter().fold(1, u64::saturating_mul));
    for (what, needed, limit) in [
        ("bytes of local memory", code.static_memory(Space::Local), LOCAL_MEMORY),
        ("bytes for its arguments", abi::Layout::of(code).size as u64, abi::MAX_BLOCK_SIZE as u64),
        ("items in a work-group", required_items, abi::MAX_WORK_GROUP_SIZE),
    ] {
        if needed > limit {
            return Err(format!(
                "the kernel {} needs {needed} {what}, and a board has {limit}",
                code.name
            ));
        }
    }
    Ok(())
}

/// Puts the checks of a board's limits, and of every launch, in front of a kernel from another process.
pub fn checked_kernel(
    code: Arc<ir::Kernel>,
    on_board: Arc<dyn RunnableKernel>,
) -> std::result::Result<Arc<dyn Kernel>, Fault> {
    check_board_limits(&code).map_err(|why| Fault::new(FaultKind::Refused, why))?;
    Ok(Arc::new(CompiledKernel::of(code, on_board)))
}

impl CompiledKernel {
    pub(super) fn new(
        code: ir::Kernel,
        form_with_heap: Option<ir::Kernel>,
        program: Arc<dyn RunnableProgram>,
    ) -> Result<Self> {
        let code = Arc::new(code);
        let kernel = Self::of(code.clone(), program.clone().add_kernel(code)?);
        Ok(Self { program: Some(program), form_with_heap, ..kernel })
    }

    fn of(code: Arc<ir::Kernel>, on_board: Arc<dyn RunnableKernel>) -> Self {
        Self {
            on_board,
            parameters: code.parameters.iter().map(parameter_of).collect(),
            effects: (0..code.parameters.len()).map(|index| effect_on(&code, index)).collect(),
            code,
            offsets: OnceLock::new(),
            first_launch: Once::new(),
            program: None,
            form_with_heap: None,
            sees_addresses: OnceLock::new(),
            svm_form: OnceLock::new(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.code.name
    }

    fn limits(&self) -> WorkGroupLimits {
        WorkGroupLimits {
            max_items: abi::MAX_WORK_GROUP_SIZE,
            max_sizes: [abi::MAX_WORK_GROUP_SIZE; 3],
            required: required_size(&self.code),
            must_be_uniform: true,
        }
    }

    /// The range with a local size, once that has been checked.
    fn complete_range(&self, given: &NdRange) -> Result<launch::NdRange> {
        let limits = self.limits();
        let local = given.local.or(limits.required);
        let local = local.unwrap_or_else(|| local_size::choose(given.global, limits.max_items));
        NdRange { local: Some(local), ..*given }.check_local_size(&limits)?;
        given.check_offset()?;
        let range = launch::NdRange {
            dimensions: given.dimensions as u32,
            global_offset: given.offset,
            global_size: given.global,
            local_size: local,
        };
        let largest = given.global.into_iter().fold(range.group_count(), u64::max);
        ensure!(
            u32::try_from(largest).is_ok(),
            cl::CL_INVALID_GLOBAL_WORK_SIZE,
            "a board takes fewer than 2^32 work-groups, and fewer than 2^32 items in a dimension, not {:?}",
            &given.global[..given.dimensions]
        );
        Ok(range)
    }

    /// `narrow` may replace an access with those parts of it that the kernel can reach.
    fn prepare_with(
        &self,
        range: &NdRange,
        given: &[Argument],
        narrow: impl FnOnce(&mut Accesses),
    ) -> Result<Option<PreparedLaunch>> {
        if range.is_empty() {
            return Ok(None);
        }
        let range = self.complete_range(range)?;
        let mut arguments = SmallVec::<[Argument; 8]>::new();
        let mut accesses = SmallVec::new();
        let mut local_memory = self.code.static_memory(Space::Local);
        // After a deferred build, only another device has checked the arguments so far.
        for (index, argument) in given.iter().enumerate() {
            let kind = self.parameters[index].kind;
            match argument {
                Argument::Buffer(buffer) => {
                    ensure!(
                        kind == ParameterKind::Buffer,
                        cl::CL_INVALID_KERNEL_ARGS,
                        "{} is no buffer",
                        self.describe(index)
                    );
                    let window = buffer.window.clone();
                    let (range, effect) = match self.effects[index] {
                        Some(effect) => (window, effect),
                        None => (window.start..window.start, Effect::Read),
                    };
                    accesses.push(BufferAccess { argument: index, range, effect });
                }
                Argument::Bytes(bytes) => self.check_value(index, bytes.len(), Some(bytes))?,
                Argument::Null { size } => self.check_value(index, *size, None)?,
                Argument::Image(_) | Argument::Sampler(_) => {
                    let why = format!("{} cannot be an image or a sampler", self.describe(index));
                    return Err(Error::new(cl::CL_INVALID_KERNEL_ARGS, why));
                }
            }
            arguments.push(match (kind, argument) {
                // The only bytes that are set for a buffer parameter are those of a null handle.
                (ParameterKind::Buffer, Argument::Bytes(bytes)) => {
                    Argument::Null { size: bytes.len() }
                }
                (ParameterKind::Local, &Argument::Null { size })
                    if self.code.ignores_bad_writes =>
                {
                    Argument::Null {
                        size: size.checked_next_multiple_of(LOCAL_PADDING).unwrap_or(size),
                    }
                }
                _ => argument.clone(),
            });
            if let (ParameterKind::Local, Some(Argument::Null { size })) = (kind, arguments.last())
            {
                local_memory = local_memory.saturating_add(*size as u64);
            }
        }
        ensure!(
            local_memory <= LOCAL_MEMORY,
            cl::CL_OUT_OF_RESOURCES,
            "the launch of {} needs {local_memory} bytes of local memory, and a board has {LOCAL_MEMORY}",
            self.code.name
        );
        if let Some(recorder) = recorder() {
            self.first_launch.call_once(|| recorder.add_launch(&self.code));
        }
        narrow(&mut accesses);
        Ok(Some(PreparedLaunch {
            launch: self.on_board.admit(range, &arguments, &accesses)?,
            accesses,
        }))
    }

    fn svm_form(&self) -> Result<&CompiledKernel> {
        let make = || {
            let refusal = |why| {
                let name = &self.code.name;
                let message = format!("{name} cannot be given shared virtual memory: {why}");
                Error::new(cl::CL_OUT_OF_RESOURCES, message)
            };
            let program =
                self.program.clone().ok_or_else(|| refusal("it has no program".to_owned()))?;
            let form = match &self.form_with_heap {
                Some(form) => form.clone(),
                None => passes::svm_form(&self.code).map_err(|error| refusal(error.message))?,
            };
            check_board_limits(&form).map_err(refusal)?;
            // A publisher builds the kernels of recorded programs, and the form is none of its own program's.
            if let Some(recorder) = recorder()
                && let Ok(program) = Program::from_kernels(vec![form.clone()])
            {
                recorder.add_build(&RecordedBuild { program, source: None });
            }
            Ok(Box::new(Self::new(form, None, program)?))
        };
        self.svm_form.get_or_init(make).as_deref().map_err(Error::clone)
    }

    fn describe(&self, index: usize) -> String {
        format!("argument {index} (`{}`) of {}", self.code.parameters[index].name, self.code.name)
    }
}

impl Kernel for CompiledKernel {
    fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn attributes(&self) -> Result<String> {
        Ok(self.code.attributes.to_string())
    }

    fn work_group_info(&self, local_argument_bytes: u64) -> Result<WorkGroupInfo> {
        Ok(WorkGroupInfo {
            limits: self.limits(),
            preferred_multiple: PREFERRED_MULTIPLE,
            local_memory: self
                .code
                .static_memory(Space::Local)
                .saturating_add(local_argument_bytes),
            private_memory: self.code.static_memory(Space::Private),
            max_global_size: None,
        })
    }

    fn check_value(&self, index: usize, size: usize, bytes: Option<&[u8]>) -> Result<()> {
        let expected = match self.code.parameters[index].kind {
            ir::ParameterKind::Local => {
                let what = || self.describe(index);
                ensure!(
                    bytes.is_none(),
                    cl::CL_INVALID_ARG_VALUE,
                    "{} is local memory, and takes no value",
                    what()
                );
                ensure!(size > 0, cl::CL_INVALID_ARG_SIZE, "{} cannot have a size of 0", what());
                return Ok(());
            }
            ir::ParameterKind::Value { size } => {
                ensure!(
                    bytes.is_some(),
                    cl::CL_INVALID_ARG_VALUE,
                    "the value of {} is null",
                    self.describe(index)
                );
                size as usize
            }
            ir::ParameterKind::Global | ir::ParameterKind::Constant => size_of::<cl::cl_mem>(),
        };
        ensure!(
            size == expected,
            cl::CL_INVALID_ARG_SIZE,
            "{} takes {expected} bytes, not {size}",
            self.describe(index)
        );
        Ok(())
    }

    fn prefetch(&self) {
        self.on_board.prefetch();
    }

    fn prepare(&self, range: &NdRange, given: &[Argument]) -> Result<Option<PreparedLaunch>> {
        if range.is_empty() || !Offsets::may_pay(given) {
            return self.prepare_with(range, given, |_| ());
        }
        let mut narrowed = SmallVec::<[Argument; 8]>::from(given);
        let offsets = self.offsets.get_or_init(|| Offsets::of(&self.code));
        offsets.narrow(&self.complete_range(range)?, &mut narrowed);
        self.prepare_with(range, &narrowed, |_| ())
    }

    fn needs_reach_table(&self) -> bool {
        self.form_with_heap.is_some()
    }

    fn reach_table(&self, shared: &SvmArguments) -> Vec<u8> {
        svm::reach_table(parts_from(0, shared))
    }

    fn prepare_with_svm(
        &self,
        range: &NdRange,
        given: &[Argument],
        shared: &Arc<SvmArguments>,
    ) -> Result<Option<PreparedLaunch>> {
        let sees_addresses = || self.needs_reach_table() || svm::sees_addresses(&self.code);
        if !self.sees_addresses.get_or_init(sees_addresses)
            && shared.pointers.iter().all(|pointer| pointer.offset == 0)
        {
            return self.prepare(range, given);
        }
        let mut addresses = svm::Addresses::new(&self.code, shared.span());
        for pointer in &shared.pointers {
            ensure!(
                self.parameters[pointer.argument].kind == ParameterKind::Buffer,
                cl::CL_INVALID_KERNEL_ARGS,
                "{} is no pointer",
                self.describe(pointer.argument)
            );
            addresses.set_pointer(pointer.argument, pointer.address, pointer.offset);
        }
        let mut arguments = given.to_vec();
        arguments.push(Argument::Bytes(addresses.into_bytes().into()));
        let heap = self.parameters.len();
        self.svm_form()?.prepare_with(range, &arguments, |accesses| {
            narrow_to_reach(accesses, heap, shared);
        })
    }
}

/// The parts that a launch can reach, as offsets in a memory in which the first is at `start`, and whether each is
/// read-only.
fn parts_from(start: u64, shared: &SvmArguments) -> impl Iterator<Item = (Range<u64>, bool)> {
    let first = shared.span().start;
    shared.reach.iter().map(move |part| {
        let [from, to] = [part.addresses.start, part.addresses.end].map(|it| it - first + start);
        (from..to, part.is_read_only)
    })
}

/// Replaces the access to all of the heap, which is the argument `heap`. Other commands may use the bytes between
/// the parts that the launch can reach.
fn narrow_to_reach(accesses: &mut Accesses, heap: usize, shared: &SvmArguments) {
    let is_whole_heap = |it: &BufferAccess| it.argument == heap && !it.range.is_empty();
    let Some(position) = accesses.iter().position(is_whole_heap) else { return };
    let whole = accesses.remove(position);
    for (range, is_read_only) in parts_from(whole.range.start, shared) {
        let effect = if is_read_only { Effect::Read } else { whole.effect };
        accesses.push(BufferAccess { argument: heap, range, effect });
    }
}

fn required_size(code: &ir::Kernel) -> Option<[u64; 3]> {
    Some(code.attributes.required_work_group_size?.map(u64::from))
}

fn effect_on(code: &ir::Kernel, parameter: usize) -> Option<Effect> {
    let (mut reads, mut writes) = (false, false);
    for op in code.accesses(code.parameter_object(parameter)?) {
        reads |= op.reads_memory();
        writes |= op.writes_memory();
    }
    match (reads, writes) {
        (false, false) => None,
        (true, false) => Some(Effect::Read),
        (false, true) => Some(Effect::Write),
        (true, true) => Some(Effect::Modify),
    }
}

fn parameter_of(parameter: &ir::Parameter) -> Parameter {
    let (kind, address_qualifier) = match parameter.kind {
        ir::ParameterKind::Value { .. } => {
            (ParameterKind::Value, cl::CL_KERNEL_ARG_ADDRESS_PRIVATE)
        }
        ir::ParameterKind::Global => (ParameterKind::Buffer, cl::CL_KERNEL_ARG_ADDRESS_GLOBAL),
        ir::ParameterKind::Constant => (ParameterKind::Buffer, cl::CL_KERNEL_ARG_ADDRESS_CONSTANT),
        ir::ParameterKind::Local => (ParameterKind::Local, cl::CL_KERNEL_ARG_ADDRESS_LOCAL),
    };
    let mut type_qualifier = 0;
    for (is_there, bit) in [
        (parameter.qualifiers.is_const, cl::CL_KERNEL_ARG_TYPE_CONST),
        (parameter.qualifiers.is_restrict, cl::CL_KERNEL_ARG_TYPE_RESTRICT),
        (parameter.qualifiers.is_volatile, cl::CL_KERNEL_ARG_TYPE_VOLATILE),
    ] {
        if is_there {
            type_qualifier |= u64::from(bit);
        }
    }
    let declaration = Declaration {
        name: parameter.name.clone(),
        type_name: parameter.type_name.clone(),
        address_qualifier,
        access_qualifier: cl::CL_KERNEL_ARG_ACCESS_NONE,
        type_qualifier,
    };
    Parameter { kind, declaration: Some(declaration) }
}

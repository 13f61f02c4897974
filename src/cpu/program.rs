//! Prepares the launches of a built-in kernel that is written in OpenCL C, for the CPU and for a board alike.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use almacl_compiler::ir::{self, Op, ParameterKind};
use almacl_compiler::launch::NdRange;
use almacl_compiler::{abi, text};
use almacl_kernels::{Argument, Description, Element, Geometry, Program};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::compiled::CompiledFunction;

/// Each function by the text of its IR. The virtual board and every board's fallback share its machine code.
static FUNCTIONS: LazyLock<Mutex<FxHashMap<String, Arc<CompiledFunction>>>> =
    LazyLock::new(Mutex::default);

/// One launch of a [`Program`].
pub struct ProgramLaunch {
    pub function: Arc<CompiledFunction>,
    pub range: NdRange,
    /// The launch's slices start at multiples of this index, which takes the place of [`Geometry::step`].
    pub step: u32,
    pub groups_per_step: u32,
    /// What each of the function's parameters is given.
    pub inputs: Vec<ProgramInput>,
}

pub enum ProgramInput {
    /// The launch's buffer with this index.
    Buffer(usize),
    Value(Vec<u8>),
}

/// Parses and verifies a program's code, unless this process has done so before.
pub fn load(code: &str) -> Result<Arc<CompiledFunction>, String> {
    if let Some(function) = FUNCTIONS.lock().get(code) {
        return Ok(function.clone());
    }
    let invalid = |why: String| format!("its code is not valid: {}", why.escape_debug());
    let kernel = text::parse(code).map_err(|error| invalid(error.to_string()))?;
    let function =
        CompiledFunction::new(Arc::new(kernel)).map_err(|error| invalid(error.to_string()))?;
    Ok(FUNCTIONS.lock().entry(code.to_owned()).or_insert(Arc::new(function)).clone())
}

/// Checks that a program takes the description's arguments, and writes only the buffers that it may.
pub fn check(description: &Description, program: &Program) -> Result<(), String> {
    let function = load(&program.code)?;
    let code = function.kernel();
    let mut expected = description.arguments.clone();
    for derived in &description.rules.derived {
        expected.push(Argument::scalar(&derived.name, Element::U32, 0..=u32::MAX.into()));
    }
    let are_alike = |(argument, parameter)| is_parameter_for(argument, parameter);
    if expected.len() != code.parameters.len()
        || !expected.iter().zip(&code.parameters).all(are_alike)
    {
        let declarations = expected.iter().map(|it| format!("{} {}", it.type_name(), it.name));
        return Err(format!(
            "its parameters must be ({})",
            Vec::from_iter(declarations).join(", ")
        ));
    }
    for (index, argument) in expected.iter().enumerate().filter(|(_, it)| !it.is_written()) {
        let object = code.parameter_object(index);
        if object.is_some_and(|object| code.accesses(object).any(Op::writes_memory)) {
            return Err(format!("it writes `{}`, which the kernel may only read", argument.name));
        }
    }
    if function.prints() {
        return Err("it calls printf, which a built-in kernel cannot".to_owned());
    }
    let group = code.attributes.required_work_group_size.unwrap_or([1; 3]);
    let group_size = group.into_iter().fold(1_u64, |size, side| size.saturating_mul(side.into()));
    if !(1..=abi::MAX_WORK_GROUP_SIZE).contains(&group_size) {
        return Err(format!("its work-groups must have 1 to {} items", abi::MAX_WORK_GROUP_SIZE));
    }
    Ok(())
}

/// A type that is not an element's, such as a vector or a typedef, is known only by its size.
fn is_parameter_for(argument: &Argument, parameter: &ir::Parameter) -> bool {
    let is_same_kind = match parameter.kind {
        ParameterKind::Global | ParameterKind::Constant => argument.access().is_some(),
        ParameterKind::Value { size } => {
            argument.access().is_none() && size as usize == argument.element.size()
        }
        ParameterKind::Local => false,
    };
    let element = Element::from_c_name(parameter.type_name.trim_end_matches('*'));
    is_same_kind && element.is_none_or(|element| element == argument.element)
}

impl ProgramLaunch {
    /// The program must pass [`check`]. The error continues a sentence that starts with the kernel's name.
    pub fn new(
        description: &Description,
        program: &Program,
        geometry: &Geometry,
    ) -> Result<Self, String> {
        // The registry's programs count elements in 32 bits, as compiled hardware does.
        let limit = abi::MAX_BUFFER_SIZE;
        if let Some(span) = geometry.buffers.iter().find(|span| span.size > limit) {
            return Err(format!("takes at most {limit} bytes of a buffer, and not {}", span.size));
        }
        let function = load(&program.code).map_err(|why| format!("cannot run, since {why}"))?;
        let required = function.kernel().attributes.required_work_group_size;
        let too_many = || "would need too many work-groups".to_owned();
        let groups = program.work_groups(description, geometry, required).ok_or_else(too_many)?;
        let range = NdRange {
            dimensions: if groups.global[1..] == [1, 1] { 1 } else { 3 },
            global_offset: [0; 3],
            global_size: groups.global,
            local_size: groups.local,
        };
        let mut counts = groups.global.into_iter().chain([range.group_count()]);
        if counts.any(|count| count > u32::MAX.into()) {
            return Err(too_many());
        }

        let mut scalars = geometry.scalars.iter().map(|value| value.to_le_bytes());
        let mut buffer_count = 0;
        let mut inputs = Vec::new();
        for argument in &description.arguments {
            if argument.access().is_some() {
                inputs.push(ProgramInput::Buffer(buffer_count));
                buffer_count += 1;
            } else if let Some(bytes) = scalars.next() {
                inputs.push(ProgramInput::Value(bytes[..argument.element.size()].to_vec()));
            }
        }
        inputs.extend(scalars.map(|derived| ProgramInput::Value(derived[..4].to_vec())));
        let groups_per_step = groups.groups_per_step as u32;
        Ok(Self { function, range, step: groups.step, groups_per_step, inputs })
    }

    /// The work-groups in a range of steps.
    pub fn groups_of(&self, steps: Range<u32>) -> Range<u32> {
        let end = steps.end.saturating_mul(self.groups_per_step);
        steps.start * self.groups_per_step..end.min(self.range.group_count() as u32)
    }
}

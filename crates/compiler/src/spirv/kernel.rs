//! Translates entry points: their signatures and attributes, and then their code.

use super::emitter::{Emitter, Operand, short_name};
use super::error::{Error, Result};
use super::function::Translator;
use super::instruction::Id;
use super::linker::{Linker, Symbol};
use super::memory::{pieces, with_padding};
use super::module::{EntryPoint, Module};
use super::types::{Layout, Part, Shape};
use crate::ir::{Attributes, Kernel, Object, Op, ParameterKind, Qualifiers, Space, Value};
use crate::limits::{MAX_ARGUMENT_BYTES, MAX_OBJECTS};
use crate::passes::{self, Finished};
use spirv::{Decoration, ExecutionMode, FunctionParameterAttribute};
use std::time::Instant;

/// Translates and finishes all kernels of some linked modules.
pub fn translate(linker: &Linker, deadline: Instant) -> Result<Vec<Finished>> {
    let mut kernels = Vec::new();
    for (index, module) in linker.modules.iter().enumerate() {
        for entry in &module.entry_points {
            let in_kernel = |mut error: Error| {
                error.message = format!(
                    "kernel `{}`: {}",
                    short_name(&entry.name).escape_debug(),
                    error.message
                );
                error
            };
            kernels.push(translate_kernel(linker, index, entry, deadline).map_err(in_kernel)?);
        }
    }
    Ok(kernels)
}

fn translate_kernel(
    linker: &Linker,
    module: usize,
    entry: &EntryPoint,
    deadline: Instant,
) -> Result<Finished> {
    let mut emitter = Emitter::new(&entry.name, deadline);
    if let Err(error) = emit(&mut emitter, linker, Symbol { module, id: entry.function }) {
        let place = emitter.builder.kernel.describe_location(emitter.builder.location);
        return Err(Error {
            place: place.or_else(|| first_line(&linker.modules[module], &entry.name)),
            ..error
        });
    }
    let kernel = emitter.builder.finish();
    let files = Kernel { files: kernel.files.clone(), ..Kernel::default() };
    passes::finish_with_pointers(kernel, &emitter.pointers, deadline).map_err(|error| Error {
        place: files.describe_location(error.location),
        message: error.message,
    })
}

/// The first line of the function with some name, for an error that has no line of its own.
fn first_line(module: &Module, name: &str) -> Option<String> {
    let functions = module.functions.iter().filter(|(id, _)| module.name(**id) == name);
    let instructions = functions.flat_map(|(_, function)| function.blocks.values().flatten());
    let lines = instructions.filter(|instruction| instruction.op == spirv::Op::Line);
    let (line, file) = lines
        .filter_map(|line| Some((line.word(1).ok().filter(|&line| line != 0)?, line.word(0).ok()?)))
        .min()?;
    Some(format!("{}:{line}", module.strings.get(&file)?.trim_start_matches("./")))
}

fn emit(emitter: &mut Emitter, linker: &Linker, symbol: Symbol) -> Result {
    let module = &linker.modules[symbol.module];
    let parameters = &module.functions[&symbol.id].parameters;
    if parameters.len() > MAX_OBJECTS {
        return Err(Error::new(format!("it has more than {MAX_OBJECTS} parameters")));
    }
    emitter.builder.kernel.attributes = attributes(module, symbol.id)?;
    emitter.builder.kernel.ignores_bad_writes = module.options.ignores_bad_writes;
    let mut objects = Vec::new();
    for &(ty, id) in parameters {
        let kind = parameter_kind(module, module.layout(ty)?, id)?;
        emitter.builder.parameter(module.name(id), kind);
        objects.push(emitter.builder.kernel.objects.len().checked_sub(1).map(Object::new));
    }
    describe_parameters(&mut emitter.builder.kernel, module, parameters);

    let mut translator = Translator::new(linker, emitter)?;
    let mut arguments = Vec::new();
    for (index, (&(ty, id), object)) in parameters.iter().zip(objects).enumerate() {
        arguments.push(argument(translator.emitter, module, index, (ty, id), object)?);
    }
    translator.call(symbol, &arguments)?;
    Ok(())
}

fn parameter_kind(module: &Module, layout: &Layout, id: Id) -> Result<ParameterKind> {
    let passed = match layout.shape {
        Shape::Pointer { space: Some(Space::Global), .. } => return Ok(ParameterKind::Global),
        Shape::Pointer { space: Some(Space::Constant), .. } => return Ok(ParameterKind::Constant),
        Shape::Pointer { space: Some(Space::Local), .. } => return Ok(ParameterKind::Local),
        Shape::Pointer { .. } if module.has_attribute(id, FunctionParameterAttribute::ByVal) => {
            module.pointee(layout)?
        }
        Shape::Pointer { .. } => {
            return Err(Error::invalid("a parameter points to private or generic memory"));
        }
        _ => layout,
    };
    if passed.size > MAX_ARGUMENT_BYTES {
        return Err(Error::new(format!(
            "an argument has {} bytes, and the limit is {MAX_ARGUMENT_BYTES}",
            passed.size
        )));
    }
    Ok(ParameterKind::Value { size: passed.size.max(1) as u32 })
}

/// The value of a parameter. `object` is its object, if it is a pointer to a buffer or to local memory.
fn argument(
    emitter: &mut Emitter,
    module: &Module,
    index: usize,
    (ty, id): (Id, Id),
    object: Option<Object>,
) -> Result<Operand> {
    let layout = module.layout(ty)?;
    let is_value =
        matches!(emitter.builder.kernel.parameters[index].kind, ParameterKind::Value { .. });
    let parts = match (object, &layout.shape) {
        (Some(object), _) if !is_value => vec![emitter.address_of(object).address],
        (_, Shape::Pointer { .. }) => {
            let pointee = module.pointee(layout)?;
            let parts = with_padding(pointee)?;
            let values = read_argument(emitter, index, &parts);
            let copy = emitter.private_variable(module.name(id), pointee.size);
            emitter.store(copy, &parts, &values);
            vec![copy.address]
        }
        _ => read_argument(emitter, index, &layout.flatten()?),
    };
    emitter.operand(layout, parts)
}

fn read_argument(emitter: &mut Emitter, index: usize, parts: &[Part]) -> Vec<Value> {
    let read = |emitter: &mut Emitter, part: &Part| {
        emitter
            .builder
            .push(Op::Argument { index: index as u32, offset: part.offset as u32 }, part.ty)
    };
    let mut values = Vec::new();
    for part in parts {
        let size = u64::from(part.ty.bytes());
        if part.offset.is_multiple_of(size) {
            values.push(read(emitter, part));
        } else {
            // A member of a packed struct.
            let pieces: Vec<Value> = pieces(part.offset, part.offset + size, 4)
                .iter()
                .map(|piece| read(emitter, piece))
                .collect();
            values.push(emitter.join(&pieces, part.ty));
        }
    }
    values
}

/// Adds what `clGetKernelArgInfo` reports. Only a module from OpenCL C has the names of the types.
fn describe_parameters(kernel: &mut Kernel, module: &Module, ids: &[(Id, Id)]) {
    let list = |kind: &str| {
        module.argument_lists.get(&format!("{kind}.{}", kernel.name)).map(|list| list.split(','))
    };
    let (mut type_names, mut qualifiers) = (list("kernel_arg_type"), list("kernel_arg_type_qual"));
    for (parameter, &(_, id)) in kernel.parameters.iter_mut().zip(ids) {
        parameter.type_name =
            type_names.as_mut().and_then(Iterator::next).unwrap_or_default().to_owned();
        parameter.qualifiers = match qualifiers.as_mut().and_then(Iterator::next) {
            Some(words) => Qualifiers {
                is_const: words.contains("const"),
                is_restrict: words.contains("restrict"),
                is_volatile: words.contains("volatile"),
            },
            None => Qualifiers {
                is_const: parameter.kind == ParameterKind::Constant
                    || module.has_attribute(id, FunctionParameterAttribute::NoWrite),
                is_restrict: module.has_attribute(id, FunctionParameterAttribute::NoAlias),
                is_volatile: module.decoration(id, Decoration::Volatile).is_some(),
            },
        };
    }
}

fn attributes(module: &Module, function: Id) -> Result<Attributes> {
    let mut attributes = Attributes::default();
    let from_constants = |ids: [Id; 3]| -> Result<[u32; 3]> {
        let [x, y, z] = ids.map(|id| module.integer_constant(id));
        Ok([x? as u32, y? as u32, z? as u32])
    };
    for instruction in module.execution_modes.get(&function).into_iter().flatten() {
        match (ExecutionMode::from_u32(instruction.word(1)?), instruction.rest(2)?) {
            (Some(ExecutionMode::LocalSize), &[x, y, z]) => {
                attributes.required_work_group_size = Some([x, y, z])
            }
            (Some(ExecutionMode::LocalSizeHint), &[x, y, z]) => {
                attributes.work_group_size_hint = Some([x, y, z])
            }
            (Some(ExecutionMode::LocalSizeId), &[x, y, z]) => {
                attributes.required_work_group_size = Some(from_constants([x, y, z])?)
            }
            (Some(ExecutionMode::LocalSizeHintId), &[x, y, z]) => {
                attributes.work_group_size_hint = Some(from_constants([x, y, z])?)
            }
            (Some(ExecutionMode::VecTypeHint), &[hint]) => {
                let element = ["char", "short", "int", "long", "half", "float", "double"]
                    .get(hint as usize & 0xffff);
                let length = if hint >> 16 > 1 { (hint >> 16).to_string() } else { String::new() };
                attributes.vector_type_hint = element.map(|element| format!("{element}{length}"));
            }
            _ => {}
        }
    }
    Ok(attributes)
}

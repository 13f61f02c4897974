//! The instructions of the OpenCL.std set. Those that use memory are here; the library computes the others.

use super::arithmetic::{for_each_component, rounding};
use super::composite::choose;
use super::emitter::{Emitter, Operand, Pointer};
use super::error::{Error, Result};
use super::operation::Operation;
use super::types::{Part, Shape};
use crate::ir::{
    Access, AtomicOp, BinaryOp, CastOp, CompareOp, Object, ObjectKind, Op, PRINT_BUFFER_SIZE,
    PrintArgument, PrintFormat, Type, Value,
};
use crate::library::{self, Rounding};
use spirv::OpenclStd100Op::*;

pub fn translate(emitter: &mut Emitter, operation: &Operation) -> Result<Vec<Value>> {
    let name = operation.extended.ok_or_else(|| operation.malformed())?;
    let result = operation.result_layout()?;
    let operands = &operation.operands[..];
    match (name, operands) {
        (prefetch, _) => Ok(Vec::new()),
        (printf, [format, arguments @ ..]) => print(emitter, format, arguments),
        (vloadn | vload_half | vload_halfn | vloada_halfn, [index, pointer]) => {
            let ty = result.scalar()?;
            let stored = if name == vloadn { ty } else { Type::I16 };
            let (pointer, parts) =
                vector_place(emitter, pointer, index, stored, result.parts, name == vloada_halfn)?;
            let values = emitter.load(pointer, &parts);
            if name == vloadn || !ty.is_float() {
                return Ok(values);
            }
            Ok(values
                .into_iter()
                .map(|bits| library::half_to_float(&mut emitter.builder, bits, ty))
                .collect())
        }
        (
            vstoren | vstore_half | vstore_half_r | vstore_halfn | vstore_halfn_r | vstorea_halfn
            | vstorea_halfn_r,
            [data, index, pointer],
        ) => {
            let mut stored = data.layout.scalar()?;
            let mut values = data.parts.to_vec();
            if name != vstoren && stored.is_float() {
                let mode = operation
                    .literals
                    .first()
                    .map_or(Ok(Rounding::NearestEven), |&mode| rounding(mode))?;
                values = values
                    .into_iter()
                    .map(|value| library::float_to_half(&mut emitter.builder, value, mode))
                    .collect();
                stored = Type::I16;
            }
            let is_padded = matches!(name, vstorea_halfn | vstorea_halfn_r);
            let (pointer, parts) =
                vector_place(emitter, pointer, index, stored, data.layout.parts, is_padded)?;
            emitter.store(pointer, &parts, &values);
            Ok(Vec::new())
        }
        (shuffle | shuffle2, [sources @ .., mask]) if sources.len() <= 2 => {
            let mut choices = Vec::new();
            for source in sources {
                source.layout.scalar()?;
                choices.extend(source.parts.iter());
            }
            let (&last, others) = choices.split_last().ok_or_else(|| operation.malformed())?;
            for_each_component(emitter, operation, std::slice::from_ref(mask), |builder, mask| {
                let index = builder.binary_constant(BinaryOp::And, mask[0], others.len() as u64);
                Ok(choose(builder, others, index, last))
            })
        }
        (select, [_, _, _])
            if matches!(result.shape, Shape::Vector { .. })
                && operands[2].layout.scalar()? != Type::I1 =>
        {
            for_each_component(emitter, operation, operands, |builder, values| {
                Ok(library::select(builder, values[0], values[1], values[2]))
            })
        }
        (
            cross | distance | length | normalize | fast_distance | fast_length | fast_normalize,
            [_] | [_, _],
        ) => {
            operation.refuse_half()?;
            operands[0].layout.scalar()?;
            let vectors: Vec<&[Value]> =
                operands.iter().map(|operand| &operand.parts[..]).collect();
            Ok(library::geometric(&mut emitter.builder, name as u32, &vectors)?)
        }
        _ => {
            operation.refuse_half()?;
            let (inputs, output) = match operands {
                [inputs @ .., last] if matches!(last.layout.shape, Shape::Pointer { .. }) => {
                    (inputs, Some(last))
                }
                _ => (operands, None),
            };
            let ty = result.scalar()?;
            let mut seconds = Vec::new();
            let values = for_each_component(emitter, operation, inputs, |builder, values| {
                let results = library::call(builder, name as u32, ty, values)?;
                seconds.extend(results.second);
                Ok(results.value)
            })?;
            if let (Some(output), Some(&first)) = (output, seconds.first()) {
                let parts = consecutive(emitter.builder.ty(first), seconds.len() as u64);
                emitter.store(output.pointer()?, &parts, &seconds);
            }
            Ok(values)
        }
    }
}

fn consecutive(ty: Type, count: u64) -> Vec<Part> {
    (0..count).map(|index| Part { offset: index * u64::from(ty.bytes()), ty }).collect()
}

/// Where vector `index` of an array of scalars is. With `is_padded`, a vector of three takes the room of four.
fn vector_place(
    emitter: &mut Emitter,
    base: &Operand,
    index: &Operand,
    ty: Type,
    count: u64,
    is_padded: bool,
) -> Result<(Pointer, Vec<Part>)> {
    let stride = u64::from(ty.bytes()) * if is_padded { count.next_power_of_two() } else { count };
    let index = emitter.index(index, false)?;
    Ok((emitter.advance(base.pointer()?, index, stride), consecutive(ty, count)))
}

/// Appends a record to the print buffer, whose first word counts the bytes that were asked for.
fn print(emitter: &mut Emitter, format: &Operand, arguments: &[Operand]) -> Result<Vec<Value>> {
    let mut call =
        PrintFormat { format: format_string(emitter, format.scalar()?)?, arguments: Vec::new() };
    emitter.charge(call.format.len())?;
    let builder = &mut emitter.builder;
    let mut words = vec![builder.constant(Type::I64, builder.kernel.formats.len() as u64 + 1)];
    for argument in arguments {
        let ty = argument.layout.scalar()?;
        call.arguments.push(PrintArgument { ty, components: argument.parts.len() as u8 });
        for &part in argument.parts.iter() {
            let bits = builder.cast(CastOp::Bitcast, part, ty.as_integer());
            words.push(builder.cast(CastOp::ZExt, bits, Type::I64));
        }
    }
    builder.kernel.formats.push(call);

    let known = builder.kernel.objects.iter().position(|object| object.kind == ObjectKind::Print);
    let buffer =
        known.map_or_else(|| builder.kernel.add_object("", ObjectKind::Print), Object::new);
    let [zero, size] =
        [0, 8 * words.len() as u64].map(|number| builder.constant(Type::I64, number));
    let start = builder.push(Op::Atomic(AtomicOp::Add, Access::new(buffer, zero), size), Type::I64);
    // A record that does not fit is written as far as it goes, so that the host sees that it is incomplete.
    let mut fits = zero;
    for (index, word) in words.into_iter().enumerate() {
        let offset = builder.binary_constant(BinaryOp::Add, start, 8 + 8 * index as u64);
        fits = builder.compare_constant(CompareOp::ULt, offset, PRINT_BUFFER_SIZE);
        builder.store(Access { condition: Some(fits), ..Access::new(buffer, offset) }, word);
    }
    let overflowed = builder.not(fits);
    Ok(vec![builder.cast(CastOp::SExt, overflowed, Type::I32)])
}

fn format_string(emitter: &Emitter, pointer: Value) -> Result<Vec<u8>> {
    let kernel = &emitter.builder.kernel;
    if let Some((object, offset)) = emitter.constant_pointer(pointer)
        && let ObjectKind::Constant { bytes } = &kernel[object].kind
        && let Some(text) = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..))
    {
        return Ok(text.iter().copied().take_while(|&byte| byte != 0).collect());
    }
    Err(Error::new("the format of printf must be a string literal"))
}

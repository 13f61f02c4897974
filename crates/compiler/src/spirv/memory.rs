//! Loads, stores, copies and pointer arithmetic.

use super::emitter::{Emitter, Operand, Pointer};
use super::error::{Error, Result};
use super::operation::Operation;
use super::types::{Layout, Part, Shape};
use crate::ir::{BinaryOp, Type, Value};
use spirv::{MemoryAccess, Op};

/// A copy of more scalars than this is a loop.
const MAX_UNROLLED_COPY: u64 = 256;

/// Translates an operation, if it is one of this file's.
pub fn translate(emitter: &mut Emitter, operation: &Operation) -> Result<Option<Vec<Value>>> {
    let module = operation.module;
    let mut literals = operation.literals;
    Ok(Some(match (operation.op, &operation.operands[..]) {
        (Op::Load, [pointer]) => {
            let layout = operation.result_layout()?;
            emitter.load(with_options(pointer, layout, &mut literals)?, &layout.flatten()?)
        }
        (Op::Store, [pointer, value]) => {
            emitter.store(
                with_options(pointer, &value.layout, &mut literals)?,
                &value.layout.flatten()?,
                &value.parts,
            );
            Vec::new()
        }
        (Op::CopyMemory | Op::CopyMemorySized, [target, source, size @ ..]) => {
            let pointee = module.pointee(&target.layout)?;
            let to = with_options(target, pointee, &mut literals)?;
            if literals.is_empty() {
                literals = operation.literals;
            }
            let from = with_options(source, pointee, &mut literals)?;
            let size = match size {
                [size] => emitter.index(size, false)?,
                _ => emitter.builder.constant(Type::I64, pointee.size),
            };
            let layouts = [&target.original_pointee, &source.original_pointee]
                .into_iter()
                .flatten()
                .chain([pointee]);
            let constant_size = emitter.builder.as_constant(size);
            match layouts.into_iter().find(|layout| Some(layout.size) == constant_size) {
                Some(layout) => copy_value(emitter, to, from, layout)?,
                None => copy_bytes(emitter, to, from, size)?,
            }
            Vec::new()
        }
        (Op::AccessChain | Op::InBoundsAccessChain, [base, indices @ ..]) => {
            vec![follow(emitter, base.pointer()?, module.pointee(&base.layout)?, indices)?]
        }
        (Op::PtrAccessChain | Op::InBoundsPtrAccessChain, [base, element, indices @ ..]) => {
            let pointee = module.pointee(&base.layout)?;
            let element = emitter.index(element, true)?;
            // Without further indices, valid SPIR-V has one type for the base and the result. But for a constant that
            // is some bytes into a variable, llvm-spirv 19 leaves out the cast of the base to a pointer to bytes.
            let counts_bytes =
                indices.is_empty() && module.pointee(operation.result_layout()?)?.size == 1;
            let stride = if counts_bytes { 1 } else { pointee.size };
            let pointer = emitter.advance(base.pointer()?, element, stride);
            vec![follow(emitter, pointer, pointee, indices)?]
        }
        (Op::PtrDiff, [a, b]) => {
            let bytes = emitter.builder.binary(BinaryOp::Sub, a.scalar()?, b.scalar()?);
            let elements = emitter.builder.binary_constant(
                BinaryOp::SDiv,
                bytes,
                module.pointee(&a.layout)?.size,
            );
            vec![emitter.builder.resize(elements, operation.result_layout()?.scalar()?, true)]
        }
        (Op::SizeOf, [pointer]) => {
            vec![emitter.builder.constant(
                operation.result_layout()?.scalar()?,
                module.pointee(&pointer.layout)?.size,
            )]
        }
        _ => return Ok(None),
    }))
}

/// Applies the memory operands at the start of `literals` to a pointer, and removes them.
fn with_options(operand: &Operand, accessed: &Layout, literals: &mut &[u32]) -> Result<Pointer> {
    let mut pointer = operand.pointer()?;
    let options = MemoryAccess::from_bits_retain(literals.split_off_first().copied().unwrap_or(0));
    pointer.volatile = options.contains(MemoryAccess::VOLATILE);
    pointer.alignment = accessed.alignment;
    if options.contains(MemoryAccess::ALIGNED) {
        match literals.split_off_first() {
            Some(&alignment) if alignment.is_power_of_two() => {
                pointer.alignment = u64::from(alignment)
            }
            _ => return Err(Error::invalid("an alignment is not a power of two")),
        }
    }
    Ok(pointer)
}

/// The address of the member that some indices lead to.
fn follow(
    emitter: &mut Emitter,
    mut pointer: Pointer,
    mut layout: &Layout,
    indices: &[Operand],
) -> Result<Value> {
    for index in indices {
        let index = emitter.index(index, true)?;
        if let Shape::Array { element, .. } | Shape::Vector { element, .. } = &layout.shape {
            pointer = emitter.advance(pointer, index, element.size);
            layout = element;
        } else {
            let index = emitter
                .builder
                .as_constant(index)
                .ok_or_else(|| Error::invalid("a member's index is not constant"))?;
            let (offset, member) = layout.member(index)?;
            pointer = emitter.offset(pointer, offset);
            layout = member;
        }
    }
    Ok(pointer.address)
}

/// Copies a value member by member, which lets its members become SSA values. The padding is copied too, since it
/// may belong to another member of a union.
pub fn copy_value(emitter: &mut Emitter, to: Pointer, from: Pointer, layout: &Layout) -> Result {
    if layout.parts > MAX_UNROLLED_COPY {
        let size = emitter.builder.constant(Type::I64, layout.size);
        return copy_bytes(emitter, to, from, size);
    }
    let parts = with_padding(layout)?;
    let values = emitter.load(from, &parts);
    emitter.store(to, &parts, &values);
    Ok(())
}

/// The scalars of a type, and integers for the bytes between and after them.
pub fn with_padding(layout: &Layout) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut end = 0;
    for part in layout.flatten()? {
        parts.extend(pieces(end, part.offset, 4));
        parts.push(Part { ty: if part.ty == Type::I1 { Type::I8 } else { part.ty }, ..part });
        end = part.offset + u64::from(part.ty.bytes());
    }
    parts.extend(pieces(end, layout.size, 4));
    Ok(parts)
}

/// Covers a range of bytes with aligned integers of at most `widest` bytes.
pub fn pieces(mut start: u64, end: u64, widest: u64) -> Vec<Part> {
    let mut parts = Vec::new();
    while start < end {
        let size = (1 << (start | widest).trailing_zeros()).min(1 << (end - start).ilog2());
        parts.push(Part { offset: start, ty: Type::integer(8 * size).unwrap_or(Type::I8) });
        start += u64::from(size);
    }
    parts
}

fn copy_bytes(emitter: &mut Emitter, to: Pointer, from: Pointer, size: Value) -> Result {
    let constant_size = emitter.builder.as_constant(size);
    let widest = to.alignment.min(from.alignment).min(4);
    if let Some(size) = constant_size.filter(|size| size / widest <= MAX_UNROLLED_COPY) {
        let parts = pieces(0, size, widest);
        let values = emitter.load(from, &parts);
        emitter.store(to, &parts, &values);
        return Ok(());
    }
    let width = 1 << (constant_size.unwrap_or(1) | widest).trailing_zeros();
    let [start, step] = [0, 1].map(|number| emitter.builder.constant(Type::I64, number));
    let count = emitter.builder.binary_constant(BinaryOp::UDiv, size, width);
    emitter.count(start, count, step, |emitter, index| {
        let [to, from] = [to, from].map(|pointer| emitter.advance(pointer, index, width));
        let value = emitter.load_scalar(from, Type::integer(8 * width as u32).unwrap_or(Type::I8));
        emitter.store_scalar(to, value);
        Ok(())
    })
}

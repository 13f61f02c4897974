//! The instructions that take vectors, arrays and structs apart and put them together.

use super::emitter::{Emitter, Operand};
use super::error::Result;
use super::operation::Operation;
use super::types::{Layout, MAX_PARTS, Shape};
use crate::ir::{BinaryOp, Builder, CompareOp, Type, Value};
use crate::library;
use spirv::Op;
use std::ops::Range;

/// Translates an operation, if it is one of this file's.
pub fn translate(emitter: &mut Emitter, operation: &Operation) -> Result<Option<Vec<Value>>> {
    let builder = &mut emitter.builder;
    Ok(Some(match (operation.op, &operation.operands[..]) {
        (Op::CompositeConstruct | Op::ConstantComposite | Op::SpecConstantComposite, members) => {
            members
                .iter()
                .flat_map(|member| member.parts.iter().copied())
                .take(MAX_PARTS as usize + 1)
                .collect()
        }
        (Op::CompositeExtract, [whole]) => match (&whole.layout.shape, operation.literals) {
            (Shape::Vector { count, .. }, &[index]) if u64::from(index) >= *count => {
                vec![builder.constant(whole.layout.scalar()?, whole.past_end)]
            }
            _ => whole.parts[parts_of_member(&whole.layout, operation.literals)?].to_vec(),
        },
        (Op::CompositeInsert, [member, whole]) => {
            let mut parts = whole.parts.to_vec();
            parts.splice(
                parts_of_member(&whole.layout, operation.literals)?,
                member.parts.iter().copied(),
            );
            parts
        }
        (Op::VectorShuffle, [first, second]) => {
            let zero = builder.constant(first.layout.scalar()?, 0);
            let both = [&first.parts[..], &second.parts[..]].concat();
            operation
                .literals
                .iter()
                .map(|&index| both.get(index as usize).copied().unwrap_or(zero))
                .collect()
        }
        (Op::VectorExtractDynamic, [vector, index]) => {
            let past_end = builder.constant(vector.layout.scalar()?, vector.past_end);
            vec![choose(builder, &vector.parts, index.scalar()?, past_end)]
        }
        (Op::VectorInsertDynamic, [vector, new, index]) => {
            let mut parts = vector.parts.to_vec();
            for (position, part) in parts.iter_mut().enumerate() {
                let is_chosen =
                    builder.compare_constant(CompareOp::Eq, index.scalar()?, position as u64);
                *part = builder.select(is_chosen, new.scalar()?, *part);
            }
            parts
        }
        (Op::Any | Op::All, [vector]) => {
            let op = if operation.op == Op::Any { BinaryOp::Or } else { BinaryOp::And };
            vector
                .parts
                .iter()
                .copied()
                .reduce(|a, b| builder.binary(op, a, b))
                .into_iter()
                .collect()
        }
        (Op::Dot, [a, b]) if a.layout.scalar().is_ok() => {
            operation.refuse_half()?;
            vec![library::dot(builder, &a.parts, &b.parts)?]
        }
        (Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended, [a, b]) => {
            extended_result(builder, operation.op, a, b)?
        }
        _ => return Ok(None),
    }))
}

/// The value at `index`, or `otherwise` if there is none.
pub fn choose(builder: &mut Builder, values: &[Value], index: Value, otherwise: Value) -> Value {
    let mut result = otherwise;
    for (position, &value) in values.iter().enumerate() {
        let is_chosen = builder.compare_constant(CompareOp::Eq, index, position as u64);
        result = builder.select(is_chosen, value, result);
    }
    result
}

/// Which scalars of a value belong to the member that a list of indices leads to.
fn parts_of_member(mut layout: &Layout, indices: &[u32]) -> Result<Range<usize>> {
    let mut start = 0;
    for &index in indices {
        let (_, member) = layout.member(u64::from(index))?;
        start += match &layout.shape {
            Shape::Struct(members) => {
                members[..index as usize].iter().map(|(_, earlier)| earlier.parts).sum()
            }
            _ => u64::from(index) * member.parts,
        };
        layout = member;
    }
    Ok(start as usize..(start + layout.parts) as usize)
}

/// The operations that give a struct of a low part and a carry or a high part.
fn extended_result(builder: &mut Builder, op: Op, a: &Operand, b: &Operand) -> Result<Vec<Value>> {
    let ty: Type = a.layout.scalar()?;
    let (mut lows, mut highs) = (Vec::new(), Vec::new());
    for (&a, &b) in a.parts.iter().zip(b.parts.iter()) {
        if matches!(op, Op::IAddCarry | Op::ISubBorrow) {
            let low = builder.binary(
                if op == Op::IAddCarry { BinaryOp::Add } else { BinaryOp::Sub },
                a,
                b,
            );
            let carry =
                builder.compare(CompareOp::ULt, if op == Op::IAddCarry { low } else { a }, b);
            lows.push(low);
            highs.push(builder.resize(carry, ty, false));
        } else {
            use spirv::OpenclStd100Op::{s_mul_hi, u_mul_hi};
            let high = if op == Op::SMulExtended { s_mul_hi } else { u_mul_hi };
            lows.push(builder.binary(BinaryOp::Mul, a, b));
            highs.push(library::call(builder, high as u32, ty, &[a, b])?.value);
        }
    }
    Ok([lows, highs].concat())
}

//! The instructions that work on each component of their operands alone.

use super::emitter::{Emitter, Operand};
use super::error::{Error, Result};
use super::operation::Operation;
use crate::ir::{BinaryOp, Builder, CastOp, CompareOp, Type, UnaryOp, Value};
use crate::library::{self, Conversion, Rounding, Signedness};
use spirv::{Decoration, FPRoundingMode, Op};

/// Calls `component` for each component of the result. A scalar operand counts for every component.
pub fn for_each_component(
    emitter: &mut Emitter,
    operation: &Operation,
    operands: &[Operand],
    mut component: impl FnMut(&mut Builder, &[Value]) -> Result<Value>,
) -> Result<Vec<Value>> {
    let count = operation.result_layout()?.flatten()?.len();
    if operands.len() > 3
        || operands.iter().any(|operand| operand.parts.len() != count && operand.parts.len() != 1)
    {
        return Err(operation.malformed());
    }
    let mut results = Vec::new();
    for index in 0..count {
        let values: Vec<Value> =
            operands.iter().map(|operand| operand.parts[index % operand.parts.len()]).collect();
        results.push(component(&mut emitter.builder, &values)?);
    }
    Ok(results)
}

pub fn translate(emitter: &mut Emitter, operation: &Operation) -> Result<Vec<Value>> {
    if !matches!(operation.op, Op::Select | Op::FConvert) {
        operation.refuse_half()?;
    }
    let flushes_constants = operation.module.options.flushes_constants
        && matches!(operation.op, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv);
    for_each_component(emitter, operation, &operation.operands, |builder, values| {
        let result = match *values {
            [a] if let Some(converted) = convert(builder, operation, a)? => Some(converted),
            [a] => unary(builder, operation.op, a),
            [a, b] if flushes_constants => {
                let [a, b] = [a, b].map(|operand| flush_constant(builder, operand));
                binary(builder, operation.op, a, b)
            }
            [a, b] => {
                binary(builder, operation.op, a, b).or_else(|| compare(builder, operation.op, a, b))
            }
            [condition, a, b] if operation.op == Op::Select => {
                Some(builder.select(condition, a, b))
            }
            _ => None,
        };
        result.ok_or_else(|| {
            Error::unsupported(format_args!(
                "the instruction Op{:?} with these operands",
                operation.op
            ))
        })
    })
}

/// Replaces a subnormal constant with the zero of its sign.
fn flush_constant(builder: &mut Builder, value: Value) -> Value {
    let ty = builder.ty(value);
    let is_subnormal = |bits: &u64| match ty {
        Type::F32 => f32::from_bits(*bits as u32).is_subnormal(),
        Type::F64 => f64::from_bits(*bits).is_subnormal(),
        _ => false,
    };
    match builder.as_constant(value).filter(is_subnormal) {
        Some(bits) => builder.constant(ty, bits & ty.sign_bit()),
        None => value,
    }
}

fn unary(builder: &mut Builder, op: Op, a: Value) -> Option<Value> {
    let ty = builder.ty(a);
    Some(match op {
        Op::SNegate => {
            let zero = builder.constant(ty, 0);
            builder.binary(BinaryOp::Sub, zero, a)
        }
        Op::Not | Op::LogicalNot => builder.not(a),
        Op::BitCount => builder.unary(UnaryOp::Popcount, a),
        _ if !ty.is_float() => return None,
        Op::FNegate => builder.unary(UnaryOp::FNeg, a),
        Op::IsNan => library::is_nan(builder, a),
        Op::IsInf => library::is_inf(builder, a),
        Op::IsFinite => library::is_finite(builder, a),
        Op::IsNormal => library::is_normal(builder, a),
        Op::SignBitSet => library::sign_bit(builder, a),
        _ => return None,
    })
}

fn binary(builder: &mut Builder, op: Op, a: Value, mut b: Value) -> Option<Value> {
    let ty = builder.ty(a);
    let are_floats = ty.is_float() && builder.ty(b) == ty;
    let op = match op {
        Op::IAdd => BinaryOp::Add,
        Op::ISub => BinaryOp::Sub,
        Op::IMul => BinaryOp::Mul,
        Op::UDiv => BinaryOp::UDiv,
        Op::SDiv => BinaryOp::SDiv,
        Op::UMod => BinaryOp::URem,
        Op::SRem => BinaryOp::SRem,
        Op::BitwiseAnd | Op::LogicalAnd => BinaryOp::And,
        Op::BitwiseOr | Op::LogicalOr => BinaryOp::Or,
        Op::BitwiseXor | Op::LogicalNotEqual => BinaryOp::Xor,
        Op::ShiftLeftLogical => BinaryOp::Shl,
        Op::ShiftRightLogical => BinaryOp::LShr,
        Op::ShiftRightArithmetic => BinaryOp::AShr,
        Op::FAdd => BinaryOp::FAdd,
        Op::FSub => BinaryOp::FSub,
        Op::FMul | Op::VectorTimesScalar => BinaryOp::FMul,
        Op::FDiv => BinaryOp::FDiv,
        Op::FRem if are_floats => return Some(library::fmod(builder, a, b)),
        Op::FMod if are_floats => return Some(library::modulo(builder, a, b)),
        Op::SMod => return Some(signed_modulo(builder, a, b)),
        Op::ExpectKHR => return Some(a),
        _ => return None,
    };
    if matches!(op, BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr) {
        b = builder.resize(b, ty, false);
    }
    Some(builder.binary(op, a, b))
}

/// The remainder with the sign of the divisor.
fn signed_modulo(builder: &mut Builder, a: Value, b: Value) -> Value {
    let remainder = builder.binary(BinaryOp::SRem, a, b);
    let signs = builder.binary(BinaryOp::Xor, remainder, b);
    let signs_differ = builder.compare_constant(CompareOp::SLt, signs, 0);
    let is_inexact = builder.compare_constant(CompareOp::Ne, remainder, 0);
    let needs_correction = builder.binary(BinaryOp::And, signs_differ, is_inexact);
    let corrected = builder.binary(BinaryOp::Add, remainder, b);
    builder.select(needs_correction, corrected, remainder)
}

fn compare(builder: &mut Builder, op: Op, a: Value, b: Value) -> Option<Value> {
    use CompareOp::*;
    // An unordered comparison is the negation of the opposite ordered one.
    let opposite = match op {
        Op::FUnordEqual => Some(Op::FOrdNotEqual),
        Op::FUnordNotEqual => Some(Op::FOrdEqual),
        Op::FUnordLessThan => Some(Op::FOrdGreaterThanEqual),
        Op::FUnordGreaterThan => Some(Op::FOrdLessThanEqual),
        Op::FUnordLessThanEqual => Some(Op::FOrdGreaterThan),
        Op::FUnordGreaterThanEqual => Some(Op::FOrdLessThan),
        Op::Unordered => Some(Op::Ordered),
        _ => None,
    };
    if let Some(opposite) = opposite {
        let result = compare(builder, opposite, a, b)?;
        return Some(builder.not(result));
    }
    Some(match op {
        Op::IEqual | Op::LogicalEqual | Op::PtrEqual => builder.compare(Eq, a, b),
        Op::INotEqual | Op::PtrNotEqual => builder.compare(Ne, a, b),
        Op::ULessThan => builder.compare(ULt, a, b),
        Op::UGreaterThan => builder.compare(ULt, b, a),
        Op::ULessThanEqual => builder.compare(ULe, a, b),
        Op::UGreaterThanEqual => builder.compare(ULe, b, a),
        Op::SLessThan => builder.compare(SLt, a, b),
        Op::SGreaterThan => builder.compare(SLt, b, a),
        Op::SLessThanEqual => builder.compare(SLe, a, b),
        Op::SGreaterThanEqual => builder.compare(SLe, b, a),
        Op::FOrdEqual => builder.compare(FEq, a, b),
        Op::FOrdLessThan => builder.compare(FLt, a, b),
        Op::FOrdGreaterThan => builder.compare(FLt, b, a),
        Op::FOrdLessThanEqual => builder.compare(FLe, a, b),
        Op::FOrdGreaterThanEqual => builder.compare(FLe, b, a),
        Op::FOrdNotEqual | Op::LessOrGreater | Op::Ordered => {
            let below = builder.compare(if op == Op::Ordered { FLe } else { FLt }, a, b);
            let above = builder.compare(FLt, b, a);
            builder.binary(BinaryOp::Or, below, above)
        }
        _ => return None,
    })
}

pub fn rounding(mode: u32) -> Result<Rounding> {
    match FPRoundingMode::from_u32(mode) {
        Some(FPRoundingMode::RTE) => Ok(Rounding::NearestEven),
        Some(FPRoundingMode::RTZ) => Ok(Rounding::TowardZero),
        Some(FPRoundingMode::RTP) => Ok(Rounding::TowardPositive),
        Some(FPRoundingMode::RTN) => Ok(Rounding::TowardNegative),
        None => Err(Error::invalid(format_args!("{mode} is not a rounding mode"))),
    }
}

/// Translates a conversion, if the operation is one.
fn convert(builder: &mut Builder, operation: &Operation, a: Value) -> Result<Option<Value>> {
    use Signedness::{Signed, Unsigned};
    let (from_sign, to_sign) = match operation.op {
        Op::SConvert | Op::ConvertFToS | Op::ConvertSToF | Op::FConvert => (Signed, Signed),
        Op::UConvert
        | Op::ConvertFToU
        | Op::ConvertUToF
        | Op::ConvertPtrToU
        | Op::ConvertUToPtr => (Unsigned, Unsigned),
        Op::SatConvertSToU => (Signed, Unsigned),
        Op::SatConvertUToS => (Unsigned, Signed),
        _ => return Ok(None),
    };
    let result = operation.result_layout()?;
    let (from, to) = (builder.ty(a), result.scalar()?);
    let mode = operation.decoration(Decoration::FPRoundingMode).and_then(|words| words.first());
    let rounding = mode.copied().map(rounding).transpose()?;
    let saturate = matches!(operation.op, Op::SatConvertSToU | Op::SatConvertUToS)
        || operation.decoration(Decoration::SaturatedConversion).is_some();
    let converted = match (operation.operand(0)?.layout.is_half(), result.is_half()) {
        (true, false) if to.is_float() => library::half_to_float(builder, a, to),
        (false, true) if from.is_float() => {
            library::float_to_half(builder, a, rounding.unwrap_or(Rounding::NearestEven))
        }
        (false, false) if from == to && !saturate => a,
        (false, false) if from != Type::I1 && to != Type::I1 => {
            library::convert(builder, a, Conversion { from_sign, to, to_sign, rounding, saturate })
        }
        _ => return Err(operation.malformed()),
    };
    Ok(Some(converted))
}

/// Gives the bits of a scalar or a vector another type.
pub fn bitcast(emitter: &mut Emitter, operation: &Operation) -> Result<Vec<Value>> {
    let [operand] = operation.exactly()?;
    let (from, to) = (operand.layout.scalar()?, operation.result_layout()?.scalar()?);
    let mut results = Vec::new();
    if from == Type::I1 || to == Type::I1 {
        return Err(operation.malformed());
    } else if from.bits() < to.bits() {
        for pieces in operand.parts.chunks_exact((to.bits() / from.bits()) as usize) {
            results.push(emitter.join(pieces, to));
        }
    } else {
        for &part in operand.parts.iter() {
            if from.bits() == to.bits() {
                results.push(emitter.builder.cast(CastOp::Bitcast, part, to));
            } else {
                results.extend(emitter.split(part, to));
            }
        }
    }
    Ok(results)
}

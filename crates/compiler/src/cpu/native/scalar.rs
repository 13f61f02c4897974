//! The IR's arithmetic on one value, as Cranelift instructions that cannot trap.

use crate::ir::{BinaryOp, CastOp, CompareOp, Op, Type, UnaryOp, semantics};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, types};
use cranelift_frontend::FunctionBuilder;

/// A truth value is a byte that holds 0 or 1.
pub fn clif_type(ty: Type) -> clif::Type {
    match ty {
        Type::I1 | Type::I8 => types::I8,
        Type::I16 => types::I16,
        Type::I32 => types::I32,
        Type::I64 => types::I64,
        Type::F32 => types::F32,
        Type::F64 => types::F64,
    }
}

pub fn constant(b: &mut FunctionBuilder, ty: Type, bits: u64) -> clif::Value {
    match ty {
        Type::F32 => b.ins().f32const(Ieee32::with_bits(bits as u32)),
        Type::F64 => b.ins().f64const(Ieee64::with_bits(bits)),
        _ => b.ins().iconst(clif_type(ty), (bits & ty.mask()) as i64),
    }
}

/// Gives the bits of a scalar or a vector another type.
pub fn bitcast(b: &mut FunctionBuilder, to: clif::Type, value: clif::Value) -> clif::Value {
    if b.func.dfg.value_type(value) == to {
        return value;
    }
    b.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value)
}

/// Extends or truncates an integer.
pub fn resize(b: &mut FunctionBuilder, to: Type, value: clif::Value, signed: bool) -> clif::Value {
    let (from, to) = (b.func.dfg.value_type(value), clif_type(to));
    if to == from {
        value
    } else if to.bits() < from.bits() {
        b.ins().ireduce(to, value)
    } else if signed {
        b.ins().sextend(to, value)
    } else {
        b.ins().uextend(to, value)
    }
}

/// Multiplies an integer by a constant, with a shift where that can be part of an address.
pub fn scale(b: &mut FunctionBuilder, value: clif::Value, factor: u64) -> clif::Value {
    if factor == 1 {
        value
    } else if factor.is_power_of_two() {
        b.ins().ishl_imm_u(value, i64::from(factor.ilog2()))
    } else {
        b.ins().imul_imm_u(value, factor as i64)
    }
}

pub fn replace_nan(b: &mut FunctionBuilder, ty: Type, value: clif::Value) -> clif::Value {
    let is_nan = b.ins().fcmp(FloatCC::Unordered, value, value);
    let nan = constant(b, ty, semantics::nan(ty));
    b.ins().select(is_nan, nan, value)
}

/// Computes an arithmetic operation of type `ty`, whose first operand has type `from`.
pub fn compute(
    b: &mut FunctionBuilder,
    op: Op,
    ty: Type,
    from: Type,
    operands: &[clif::Value],
) -> clif::Value {
    match op {
        Op::Unary(op, _) => unary(b, op, operands[0]),
        Op::Binary(op, ..) => binary(b, op, ty, operands[0], operands[1]),
        Op::Compare(op, ..) => compare(b, op, operands[0], operands[1]),
        Op::Cast(op, _) => cast(b, op, from, ty, operands[0]),
        Op::Fma(..) => b.ins().fma(operands[0], operands[1], operands[2]),
        Op::Select(..) => b.ins().select(operands[0], operands[1], operands[2]),
        _ => unreachable!("{op:?} is not arithmetic"),
    }
}

/// The floating-point operations also take vectors.
pub fn unary(b: &mut FunctionBuilder, op: UnaryOp, x: clif::Value) -> clif::Value {
    match op {
        UnaryOp::Clz => b.ins().clz(x),
        UnaryOp::Popcount => b.ins().popcnt(x),
        UnaryOp::FNeg => b.ins().fneg(x),
        UnaryOp::FAbs => b.ins().fabs(x),
        UnaryOp::Sqrt => b.ins().sqrt(x),
        UnaryOp::Floor => b.ins().floor(x),
        UnaryOp::Ceil => b.ins().ceil(x),
        UnaryOp::FTrunc => b.ins().trunc(x),
        UnaryOp::Rint => b.ins().nearest(x),
    }
}

/// Apart from divisions and `UMulHigh`, these also take vectors. A shift count is always a scalar.
pub fn binary(
    b: &mut FunctionBuilder,
    op: BinaryOp,
    ty: Type,
    x: clif::Value,
    y: clif::Value,
) -> clif::Value {
    match op {
        BinaryOp::Add => b.ins().iadd(x, y),
        BinaryOp::Sub => b.ins().isub(x, y),
        BinaryOp::Mul => b.ins().imul(x, y),
        BinaryOp::UMulHigh => b.ins().umulhi(x, y),
        BinaryOp::UDiv | BinaryOp::SDiv | BinaryOp::URem | BinaryOp::SRem => {
            divide(b, op, ty, x, y)
        }
        BinaryOp::And => b.ins().band(x, y),
        BinaryOp::Or => b.ins().bor(x, y),
        BinaryOp::Xor => b.ins().bxor(x, y),
        BinaryOp::Shl => b.ins().ishl(x, y),
        BinaryOp::LShr => b.ins().ushr(x, y),
        BinaryOp::AShr => b.ins().sshr(x, y),
        BinaryOp::FAdd => b.ins().fadd(x, y),
        BinaryOp::FSub => b.ins().fsub(x, y),
        BinaryOp::FMul => b.ins().fmul(x, y),
        BinaryOp::FDiv => b.ins().fdiv(x, y),
    }
}

/// Divides by 1 in place of the divisors that can trap, 0 and -1, and then corrects the result.
fn divide(
    b: &mut FunctionBuilder,
    op: BinaryOp,
    ty: Type,
    x: clif::Value,
    y: clif::Value,
) -> clif::Value {
    let [zero, one, all_ones] = [0, 1, u64::MAX].map(|bits| constant(b, ty, bits));
    let is_zero = b.ins().icmp(IntCC::Equal, y, zero);
    let is_minus_one = b.ins().icmp(IntCC::Equal, y, all_ones);
    let mut divisor = b.ins().select(is_zero, one, y);
    if matches!(op, BinaryOp::SDiv | BinaryOp::SRem) {
        divisor = b.ins().select(is_minus_one, one, divisor);
    }
    let (result, for_zero) = match op {
        BinaryOp::UDiv => (b.ins().udiv(x, divisor), all_ones),
        BinaryOp::URem => (b.ins().urem(x, divisor), x),
        BinaryOp::SRem => (b.ins().srem(x, divisor), x),
        _ => {
            let quotient = b.ins().sdiv(x, divisor);
            let negated = b.ins().ineg(x);
            (b.ins().select(is_minus_one, negated, quotient), all_ones)
        }
    };
    b.ins().select(is_zero, for_zero, result)
}

/// Also takes vectors.
pub fn compare(
    b: &mut FunctionBuilder,
    op: CompareOp,
    x: clif::Value,
    y: clif::Value,
) -> clif::Value {
    match op {
        CompareOp::Eq => b.ins().icmp(IntCC::Equal, x, y),
        CompareOp::Ne => b.ins().icmp(IntCC::NotEqual, x, y),
        CompareOp::ULt => b.ins().icmp(IntCC::UnsignedLessThan, x, y),
        CompareOp::ULe => b.ins().icmp(IntCC::UnsignedLessThanOrEqual, x, y),
        CompareOp::SLt => b.ins().icmp(IntCC::SignedLessThan, x, y),
        CompareOp::SLe => b.ins().icmp(IntCC::SignedLessThanOrEqual, x, y),
        CompareOp::FEq => b.ins().fcmp(FloatCC::Equal, x, y),
        CompareOp::FLt => b.ins().fcmp(FloatCC::LessThan, x, y),
        CompareOp::FLe => b.ins().fcmp(FloatCC::LessThanOrEqual, x, y),
    }
}

pub fn cast(
    b: &mut FunctionBuilder,
    op: CastOp,
    from: Type,
    to: Type,
    x: clif::Value,
) -> clif::Value {
    match op {
        CastOp::SExt if from == Type::I1 => {
            let extended = resize(b, to, x, false);
            b.ins().ineg(extended)
        }
        CastOp::Trunc if to == Type::I1 => {
            let byte = resize(b, to, x, false);
            b.ins().band_imm_u(byte, 1)
        }
        CastOp::ZExt | CastOp::SExt | CastOp::Trunc => resize(b, to, x, op == CastOp::SExt),
        CastOp::Bitcast => bitcast(b, clif_type(to), x),
        CastOp::FConvert if to == Type::F64 => b.ins().fpromote(types::F64, x),
        CastOp::FConvert => b.ins().fdemote(types::F32, x),
        CastOp::SToF | CastOp::UToF | CastOp::FToS | CastOp::FToU => {
            convert(b, op, clif_type(to), x)
        }
    }
}

/// Converts between an integer and a float, or between vectors of them.
pub fn convert(b: &mut FunctionBuilder, op: CastOp, to: clif::Type, x: clif::Value) -> clif::Value {
    match op {
        CastOp::SToF => b.ins().fcvt_from_sint(to, x),
        CastOp::UToF => b.ins().fcvt_from_uint(to, x),
        CastOp::FToS => b.ins().fcvt_to_sint_sat(to, x),
        _ => b.ins().fcvt_to_uint_sat(to, x),
    }
}

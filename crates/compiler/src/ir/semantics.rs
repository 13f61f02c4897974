//! The one definition of what each arithmetic operation computes, for the interpreter and for constant folding.
//!
//! Floating-point operations follow IEEE 754, round to nearest with ties to even, and keep subnormals. Each NaN that
//! they produce is [`nan`], whatever the operands. `FNeg`, `FAbs`, `Bitcast`, selects, loads and stores only move bits.

use super::function::Function;
use super::ids::Value;
use super::op::{AtomicOp, BinaryOp, CastOp, CompareOp, Op, UnaryOp};
use super::types::Type;

/// The bits of the one NaN that arithmetic produces: positive and quiet, with no payload.
pub fn nan(ty: Type) -> u64 {
    if ty == Type::F32 { 0x7fc0_0000 } else { 0x7ff8_0000_0000_0000 }
}

/// The number that the bits of an `F32` or an `F64` stand for.
pub fn to_float(ty: Type, bits: u64) -> f64 {
    if ty == Type::F32 { f64::from(f32::from_bits(bits as u32)) } else { f64::from_bits(bits) }
}

/// Rounds a number to an `F32` or an `F64`.
pub fn from_float(ty: Type, number: f64) -> u64 {
    if number.is_nan() {
        nan(ty)
    } else if ty == Type::F32 {
        u64::from((number as f32).to_bits())
    } else {
        number.to_bits()
    }
}

// `F32` operations other than `fma` are computed in `f64` and rounded again. That gives the correctly rounded sum,
// difference, product, quotient and square root, because `f64` has more than 2 * 24 + 2 bits of precision.

pub fn unary(op: UnaryOp, ty: Type, a: u64) -> u64 {
    let float = |function: fn(f64) -> f64| from_float(ty, function(to_float(ty, a)));
    match op {
        UnaryOp::Clz => u64::from(a.leading_zeros().saturating_sub(64 - ty.bits())),
        UnaryOp::Popcount => u64::from(a.count_ones()),
        UnaryOp::FNeg => a ^ ty.sign_bit(),
        UnaryOp::FAbs => a & !ty.sign_bit(),
        UnaryOp::Sqrt => float(f64::sqrt),
        UnaryOp::Floor => float(f64::floor),
        UnaryOp::Ceil => float(f64::ceil),
        UnaryOp::FTrunc => float(f64::trunc),
        UnaryOp::Rint => float(f64::round_ties_even),
    }
}

#[inline]
pub fn binary(op: BinaryOp, ty: Type, a: u64, b: u64) -> u64 {
    let count = b & u64::from(ty.bits() - 1);
    let result = match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::UMulHigh => ((u128::from(a) * u128::from(b)) >> ty.bits()) as u64,
        BinaryOp::UDiv | BinaryOp::SDiv if b == 0 => u64::MAX,
        BinaryOp::URem | BinaryOp::SRem if b == 0 => a,
        BinaryOp::UDiv => a / b,
        BinaryOp::SDiv => ty.signed(a).wrapping_div(ty.signed(b)) as u64,
        BinaryOp::URem => a % b,
        BinaryOp::SRem => ty.signed(a).wrapping_rem(ty.signed(b)) as u64,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => a << count,
        BinaryOp::LShr => a >> count,
        BinaryOp::AShr => (ty.signed(a) >> count) as u64,
        BinaryOp::FAdd => from_float(ty, to_float(ty, a) + to_float(ty, b)),
        BinaryOp::FSub => from_float(ty, to_float(ty, a) - to_float(ty, b)),
        BinaryOp::FMul => from_float(ty, to_float(ty, a) * to_float(ty, b)),
        BinaryOp::FDiv => from_float(ty, to_float(ty, a) / to_float(ty, b)),
    };
    result & ty.mask()
}

/// Compares two operands of type `ty`.
#[inline]
pub fn compare(op: CompareOp, ty: Type, a: u64, b: u64) -> bool {
    match op {
        CompareOp::Eq => a == b,
        CompareOp::Ne => a != b,
        CompareOp::ULt => a < b,
        CompareOp::ULe => a <= b,
        CompareOp::SLt => ty.signed(a) < ty.signed(b),
        CompareOp::SLe => ty.signed(a) <= ty.signed(b),
        CompareOp::FEq => to_float(ty, a) == to_float(ty, b),
        CompareOp::FLt => to_float(ty, a) < to_float(ty, b),
        CompareOp::FLe => to_float(ty, a) <= to_float(ty, b),
    }
}

#[inline]
pub fn cast(op: CastOp, from: Type, to: Type, a: u64) -> u64 {
    let result = match (op, to) {
        (CastOp::ZExt | CastOp::Trunc | CastOp::Bitcast, _) => a,
        (CastOp::SExt, _) => from.signed(a) as u64,
        (CastOp::FConvert, _) => from_float(to, to_float(from, a)),
        (CastOp::SToF, Type::F32) => u64::from((from.signed(a) as f32).to_bits()),
        (CastOp::SToF, _) => (from.signed(a) as f64).to_bits(),
        (CastOp::UToF, Type::F32) => u64::from((a as f32).to_bits()),
        (CastOp::UToF, _) => (a as f64).to_bits(),
        (CastOp::FToS, Type::I32) => to_float(from, a) as i32 as u64,
        (CastOp::FToS, _) => to_float(from, a) as i64 as u64,
        (CastOp::FToU, Type::I32) => u64::from(to_float(from, a) as u32),
        (CastOp::FToU, _) => to_float(from, a) as u64,
    };
    result & to.mask()
}

pub fn fma(ty: Type, a: u64, b: u64, c: u64) -> u64 {
    if ty == Type::F32 {
        let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
        from_float(ty, f64::from(a.mul_add(b, c)))
    } else {
        from_float(ty, f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(c)))
    }
}

/// What an atomic operation leaves in memory that held `old`.
pub fn atomic(op: AtomicOp, ty: Type, old: u64, operand: u64) -> u64 {
    let result = match op {
        AtomicOp::Add => old.wrapping_add(operand),
        AtomicOp::And => old & operand,
        AtomicOp::Or => old | operand,
        AtomicOp::Xor => old ^ operand,
        AtomicOp::SMin => ty.signed(old).min(ty.signed(operand)) as u64,
        AtomicOp::SMax => ty.signed(old).max(ty.signed(operand)) as u64,
        AtomicOp::UMin => old.min(operand),
        AtomicOp::UMax => old.max(operand),
        AtomicOp::Exchange => operand,
    };
    result & ty.mask()
}

/// Computes a constant or an arithmetic operation of type `ty`, given the bits of its operands. It gives `None` for
/// other operations, and if `operand` does.
#[inline]
pub fn compute(
    function: &Function,
    op: &Op,
    ty: Type,
    operand: impl Fn(Value) -> Option<u64>,
) -> Option<u64> {
    Some(match *op {
        Op::Const(bits) => bits,
        Op::Unary(op, a) => unary(op, ty, operand(a)?),
        Op::Binary(op, a, b) => binary(op, ty, operand(a)?, operand(b)?),
        Op::Compare(op, a, b) => u64::from(compare(op, function[a].ty, operand(a)?, operand(b)?)),
        Op::Cast(op, a) => cast(op, function[a].ty, ty, operand(a)?),
        Op::Fma(a, b, c) => fma(ty, operand(a)?, operand(b)?, operand(c)?),
        Op::Select(condition, a, b) => operand(if operand(condition)? != 0 { a } else { b })?,
        _ => return None,
    })
}

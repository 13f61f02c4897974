//! Chooses the expansion of an instruction.

use super::{arithmetic, conversion, division};
use crate::ir::{BinaryOp, Builder, CastOp, CompareOp, Op, Type, UnaryOp, Value};
use crate::library::expr::{Bool, Node, emit};
use crate::library::fields::{Fields, Rounding};
use crate::library::format::Format;
use crate::library::integer::Signedness::{Signed, Unsigned};

/// Whether [`expand`] replaces this operation.
pub fn is_expanded(op: &Op) -> bool {
    use BinaryOp::{SDiv, SRem, UDiv, URem};
    match *op {
        Op::Unary(op, _) => op.is_float(),
        Op::Binary(op, ..) => op.is_float() || matches!(op, UDiv | URem | SDiv | SRem),
        Op::Compare(op, ..) => op.is_float(),
        Op::Cast(op, _) => {
            !matches!(op, CastOp::ZExt | CastOp::SExt | CastOp::Trunc | CastOp::Bitcast)
        }
        Op::Fma(..) => true,
        _ => false,
    }
}

/// Builds `op`, whose operands are values of `builder` and whose result has type `ty`, from integer
/// operations. Floats appear only in bit casts of the operands and of the result.
///
/// Gives `None`, and builds nothing, unless [`is_expanded`].
pub fn expand(builder: &mut Builder, op: Op, ty: Type) -> Option<Value> {
    if !is_expanded(&op) {
        return None;
    }
    emit(builder, |emitter| {
        let int = |value| Node { emitter, value }.bits();
        let float = |value| {
            let node = Node { emitter, value };
            Fields::new(node.bits().resize(64), Format::of(node.ty()))
        };
        let (format, width) = (Format::of(ty), i64::from(ty.bits()));
        let bits = match op {
            Op::Compare(op, a, b) => return Some(compare(op, float(a), float(b)).0.value),
            Op::Unary(UnaryOp::FNeg, a) => int(a) ^ format.sign_mask(),
            Op::Unary(UnaryOp::FAbs, a) => int(a) & !format.sign_mask(),
            Op::Unary(UnaryOp::Sqrt, a) => division::square_root(float(a)),
            Op::Unary(op, a) => conversion::round_to_integral(float(a), direction(op)),
            Op::Binary(BinaryOp::FAdd, a, b) => arithmetic::add(float(a), float(b)),
            Op::Binary(BinaryOp::FSub, a, b) => {
                let b = float(b);
                arithmetic::add(float(a), Fields { negative: !b.negative, ..b })
            }
            Op::Binary(BinaryOp::FMul, a, b) => arithmetic::multiply(float(a), float(b)),
            Op::Binary(BinaryOp::FDiv, a, b) => division::divide_floats(float(a), float(b)),
            Op::Binary(BinaryOp::UDiv, a, b) => division::unsigned(int(a), int(b)).quotient,
            Op::Binary(BinaryOp::URem, a, b) => division::unsigned(int(a), int(b)).remainder,
            Op::Binary(BinaryOp::SDiv, a, b) => division::signed(int(a), int(b)).quotient,
            Op::Binary(BinaryOp::SRem, a, b) => division::signed(int(a), int(b)).remainder,
            Op::Fma(a, b, c) => arithmetic::fma(float(a), float(b), float(c)),
            Op::Cast(CastOp::FConvert, a) if ty == Type::F64 => float(a).widen(format),
            Op::Cast(CastOp::FConvert, a) => float(a).narrow(format, Rounding::NearestEven),
            Op::Cast(CastOp::SToF, a) => conversion::from_int(int(a), Signed, format),
            Op::Cast(CastOp::UToF, a) => conversion::from_int(int(a), Unsigned, format),
            Op::Cast(CastOp::FToS, a) => conversion::to_int(float(a), Signed, width),
            Op::Cast(CastOp::FToU, a) => conversion::to_int(float(a), Unsigned, width),
            _ => return None,
        };
        Some(bits.resize(width).0.cast(CastOp::Bitcast, ty).value)
    })
}

fn direction(op: UnaryOp) -> Rounding {
    match op {
        UnaryOp::Floor => Rounding::TowardNegative,
        UnaryOp::Ceil => Rounding::TowardPositive,
        UnaryOp::FTrunc => Rounding::TowardZero,
        _ => Rounding::NearestEven,
    }
}

fn compare<'a>(op: CompareOp, a: Fields<'a>, b: Fields<'a>) -> Bool<'a> {
    let same_sign = !(a.negative ^ b.negative);
    let equal = a.magnitude.eq(b.magnitude) & (same_sign | a.zero);
    let less_if_unequal = same_sign.select(a.magnitude.below(b.magnitude) ^ a.negative, a.negative);
    let holds = match op {
        CompareOp::FLt => less_if_unequal & !equal,
        CompareOp::FLe => less_if_unequal | equal,
        _ => equal,
    };
    holds & !(a.nan | b.nan)
}

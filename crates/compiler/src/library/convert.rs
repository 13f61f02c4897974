//! Conversions between numeric types, with each rounding direction and with saturation.

use super::expr::{Float, Int, Node, emit, low_bits};
use super::fields::{Fields, Rounding};
use super::format::Format;
use super::integer::{self, Signedness};
use crate::ir::{Builder, CastOp, Type, Value};

/// What a conversion is to do. A signedness means nothing for a float.
#[derive(Clone, Copy, Debug)]
pub struct Conversion {
    pub from_sign: Signedness,
    pub to: Type,
    pub to_sign: Signedness,
    /// The default is toward zero for an integer result, and to nearest for a float.
    pub rounding: Option<Rounding>,
    pub saturate: bool,
}

/// Converts between any two numeric types.
pub fn convert(builder: &mut Builder, value: Value, conversion: Conversion) -> Value {
    emit(builder, |emitter| {
        let x = Node { emitter, value };
        let result = match (x.ty().is_float(), conversion.to.is_float()) {
            (false, false) => int_to_int(Int(x), conversion).0,
            (false, true) => int_to_float(Int(x), conversion).0,
            (true, false) => float_to_int(Float(x), conversion).0,
            (true, true) => float_to_float(Float(x), conversion).0,
        };
        result.value
    })
}

/// The `F32` or `F64` that equals the half-precision number whose bits are the `I16` `bits`.
pub fn half_to_float(builder: &mut Builder, bits: Value, to: Type) -> Value {
    emit(builder, |emitter| {
        let format = Format::of(to);
        let bits = Int(Node { emitter, value: bits }).resize(format.bits);
        Fields::new(bits, Format::HALF).widen(format).as_float().0.value
    })
}

/// Rounds an `F32` or `F64` to half precision, and gives the bits as an `I16`.
pub fn float_to_half(builder: &mut Builder, value: Value, rounding: Rounding) -> Value {
    emit(builder, |emitter| {
        let x = Float(Node { emitter, value });
        Fields::new(x.bits(), x.format()).narrow(Format::HALF, rounding).0.value
    })
}

fn int_to_int(mut x: Int<'_>, conversion: Conversion) -> Int<'_> {
    let Conversion { from_sign, to_sign, .. } = conversion;
    let width = i64::from(conversion.to.bits());
    if conversion.saturate {
        let largest = to_sign.largest(width);
        if (largest as u64) < from_sign.largest(x.width()) as u64 {
            x = integer::min(x, x.constant(largest), from_sign);
        }
        match (from_sign, to_sign) {
            (Signedness::Signed, Signedness::Unsigned) => x = x.max(0),
            (Signedness::Signed, Signedness::Signed) if width < x.width() => x = x.max(!largest),
            _ => {}
        }
    }
    from_sign.resize(x, width)
}

fn int_to_float(x: Int<'_>, conversion: Conversion) -> Float<'_> {
    let precision = Format::of(conversion.to).precision();
    let exact = x.width() <= precision;
    let signed = conversion.from_sign == Signedness::Signed;
    let x = conversion.from_sign.resize(x, x.width().max(32));
    let rounding = conversion.rounding.unwrap_or(Rounding::NearestEven);
    if exact || rounding == Rounding::NearestEven {
        return Float(x.0.cast(if signed { CastOp::SToF } else { CastOp::UToF }, conversion.to));
    }
    let negative = x.lt(0);
    let negative = negative & negative.constant(signed);
    let magnitude = x.negate_if(negative);
    let lost =
        magnitude & (x.constant(low_bits(x.width() - precision)) >> magnitude.leading_zeros());
    let truncated = (magnitude ^ lost).0.cast(CastOp::UToF, conversion.to).bits();
    let increment = rounding.is_away(negative) & lost.ne(0);
    (truncated + increment.to_int(truncated.width())).as_float().negate_if(negative)
}

fn float_to_int(x: Float<'_>, conversion: Conversion) -> Int<'_> {
    let rounded = match conversion.rounding.unwrap_or(Rounding::TowardZero) {
        Rounding::NearestEven => x.rint(),
        Rounding::TowardZero => x,
        Rounding::TowardPositive => x.ceil(),
        Rounding::TowardNegative => x.floor(),
    };
    // The IR's conversions give 32 or 64 bits, and always saturate.
    if conversion.to.bits() < 32 {
        let narrowing = Conversion { from_sign: Signedness::Signed, ..conversion };
        return int_to_int(rounded.to_int(32), narrowing);
    }
    let op = if conversion.to_sign == Signedness::Signed { CastOp::FToS } else { CastOp::FToU };
    Int(rounded.0.cast(op, conversion.to))
}

fn float_to_float(x: Float<'_>, conversion: Conversion) -> Float<'_> {
    let to = Format::of(conversion.to);
    match conversion.rounding {
        Some(rounding) if rounding != Rounding::NearestEven && to.bits < x.format().bits => {
            Fields::new(x.bits(), x.format()).narrow(to, rounding).as_float()
        }
        _ => Float(x.0.cast(CastOp::FConvert, conversion.to)),
    }
}

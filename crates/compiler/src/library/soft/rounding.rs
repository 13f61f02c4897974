//! The last steps of each floating-point operation: normalising, rounding and packing.

use super::wide::{Truncated, Wide, bits_for};
use crate::library::expr::{Bool, Int};
use crate::library::fields::with_sign;
use crate::library::format::Format;

/// The bits of two's complement that hold any exponent of an intermediate result.
pub fn wide_exponent_bits(format: Format) -> i64 {
    format.exponent_bits() + 2
}

/// A magnitude that is ready for rounding.
pub struct Unrounded<'a> {
    pub format: Format,
    /// The exponent field, which may be too large. It counts only if the hidden bit is set.
    pub exponent: Int<'a>,
    /// The hidden bit, the fraction, and one more bit.
    pub significand: Int<'a>,
    /// Whether any bit below those is set.
    pub sticky: Bool<'a>,
}

/// What decides a result, apart from its magnitude.
pub struct Class<'a> {
    pub negative: Bool<'a>,
    /// The result is an infinity or a NaN.
    pub special: Bool<'a>,
    pub nan: Bool<'a>,
}

impl<'a> Unrounded<'a> {
    /// Normalises a sum, whose highest bit has the exponent field `room + 1`.
    pub fn from_sum(sum: &Wide<'a>, room: Int<'a>, format: Format) -> Self {
        let zeros = sum.leading_zeros();
        let left = (room - zeros).field(0, wide_exponent_bits(format));
        let subnormal = left.bit(wide_exponent_bits(format) - 1);
        let Truncated { kept, sticky } =
            sum.shift_left(subnormal.select(room, zeros), format.precision() + 1);
        Unrounded { format, exponent: left + 1, significand: kept.to_int(), sticky }
    }

    /// Normalises a product or a quotient, whose highest bit has the exponent field `top`. That may
    /// be negative. Unless the result underflows, `x` has more significant bits than the precision.
    pub fn from_product(x: &Wide<'a>, top: Int<'a>, format: Format) -> Self {
        let exponent_bits = wide_exponent_bits(format);
        let spare = x.width - (format.precision() + 1);
        let zeros = x.slice(x.width - spare, spare).leading_zeros();
        let exponent = (top - zeros).field(0, exponent_bits);
        let subnormal = exponent.bit(exponent_bits - 1) | exponent.eq(0);
        let normal_count = (spare - zeros).field(0, bits_for(spare));
        let count = subnormal.select((spare + 1) - top, normal_count);
        let Truncated { kept, sticky } = x.shift_right(count, exponent_bits - 1);
        let significand = kept.slice(0, format.precision() + 1).to_int();
        Unrounded { format, exponent, significand, sticky }
    }

    /// Rounds to nearest, with ties to even, and gives the bits of the float.
    pub fn pack(self, class: Class<'a>) -> Int<'a> {
        let Unrounded { format, exponent, significand, sticky } = self;
        let normal = significand.bit(format.precision());
        let field = normal.select(exponent.field(0, format.exponent_bits() + 1), 0);
        let special = class.special | !field.below(format.special_exponent());
        let increment = significand.bit(0) & (sticky | significand.bit(1)) & !special;
        let finite = (field << format.fraction_bits) | significand.field(1, format.fraction_bits);
        let not_finite = (class.nan.to_int(64) << (format.fraction_bits - 1)) | format.infinity();
        // A carry out of the fraction raises the exponent, if need be to that of infinity.
        let magnitude =
            special.select(not_finite, finite.field(0, format.bits - 1)) + increment.to_int(64);
        with_sign(magnitude.field(0, format.bits - 1), class.negative & !class.nan, format)
    }
}

//! A float taken apart with integer operations, and changes of format that are built on that.

use super::expr::{Bool, Expr, Int, low_bits};
use super::format::Format;

/// One of IEEE 754's rounding directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    TowardZero,
    TowardPositive,
    TowardNegative,
}

impl Rounding {
    /// Whether an inexact number with this sign is always rounded away from zero.
    pub(super) fn is_away(self, negative: Bool<'_>) -> Bool<'_> {
        match self {
            Rounding::NearestEven | Rounding::TowardZero => negative.constant(false),
            Rounding::TowardPositive => !negative,
            Rounding::TowardNegative => negative,
        }
    }
}

/// The parts of a float. The integers have the type of the one that held its bits.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub format: Format,
    pub negative: Bool<'a>,
    /// All bits but the sign.
    pub magnitude: Int<'a>,
    /// The exponent field, but 1 for zeros and subnormal numbers.
    pub exponent: Int<'a>,
    /// The fraction with its hidden bit.
    pub significand: Int<'a>,
    /// An infinity or a NaN.
    pub special: Bool<'a>,
    pub nan: Bool<'a>,
    pub zero: Bool<'a>,
}

impl<'a> Fields<'a> {
    pub fn new(bits: Int<'a>, format: Format) -> Self {
        let field = bits.field(format.fraction_bits, format.exponent_bits());
        let fraction = bits & format.fraction_mask();
        let subnormal = field.eq(0);
        let special = field.eq(format.special_exponent());
        let no_fraction = fraction.eq(0);
        Fields {
            format,
            negative: bits.bit(format.bits - 1),
            magnitude: bits & low_bits(format.bits - 1),
            exponent: field | subnormal.to_int(bits.width()),
            significand: fraction | ((!subnormal).to_int(bits.width()) << format.fraction_bits),
            special,
            nan: special & !no_fraction,
            zero: subnormal & no_fraction,
        }
    }

    /// Shifts the leading one of a subnormal number to the hidden bit's place. The exponent may
    /// then be negative.
    pub fn normalize(self) -> Self {
        let unused = self.significand.width() - self.format.precision();
        // The lowest bit keeps the count for zero within the precision.
        let zeros = ((self.significand | 1) << unused).leading_zeros();
        let zeros = zeros.field(0, i64::from(self.format.precision().ilog2()) + 1);
        let significand = (self.significand << zeros).field(0, self.format.precision());
        Fields { significand, exponent: self.exponent - zeros, ..self }
    }

    /// The bits of the same number in a format with a wider range, which the integers must hold.
    pub fn widen(self, to: Format) -> Int<'a> {
        let normal = self.normalize();
        let field = (normal.exponent + (to.bias - self.format.bias))
            .field(0, to.exponent_bits())
            .replace_if(self.zero, 0)
            .replace_if(self.special, to.special_exponent());
        let fraction = normal.significand & self.format.fraction_mask();
        let fraction = fraction << (to.fraction_bits - self.format.fraction_bits);
        with_sign((field << to.fraction_bits) | fraction, self.negative, to)
            .replace_if(self.nan, to.nan())
    }

    /// The bits of the number when it is rounded to a narrower format.
    pub fn narrow(self, to: Format, rounding: Rounding) -> Int<'a> {
        let width = self.exponent.width();
        let from = self.format;
        let smallest_normal = from.bias - to.bias + 1;
        let subnormal = self.exponent.below(smallest_normal);
        let shortfall = (smallest_normal - self.exponent).field(0, from.exponent_bits());
        let limit = to.precision() + 1;
        let shortfall = shortfall.replace_if(shortfall.above(limit), limit).field(0, 5);
        let shift = subnormal.select(shortfall, 0);

        // The significand is cut after the bit that decides rounding to nearest.
        let cut = from.fraction_bits - to.fraction_bits - 1;
        let upper = self.significand >> cut;
        let shifted = upper >> shift;
        let lost = upper & !(upper.constant(-1) << shift);
        let sticky = self.significand.field(0, cut).ne(0) | lost.ne(0);
        let away = rounding.is_away(self.negative);
        let increment = match rounding {
            Rounding::NearestEven => shifted.bit(0) & (sticky | shifted.bit(1)),
            _ => away & (sticky | shifted.bit(0)),
        };
        let field = (self.exponent - (smallest_normal - 1)).field(0, to.exponent_bits());
        let field = field.replace_if(subnormal, 0) << to.fraction_bits;
        let rounded = (field | shifted.field(1, to.fraction_bits)) + increment.to_int(width);

        let to_infinity = away | self.special | away.constant(rounding == Rounding::NearestEven);
        let largest = to_infinity.select(rounded.constant(to.infinity()), to.infinity() - 1);
        let overflow = self.exponent.above(from.bias + to.bias);
        let magnitude = rounded.field(0, to.bits - 1).replace_if(overflow, largest);
        with_sign(magnitude, self.negative, to).replace_if(self.nan, to.nan()).resize(to.bits)
    }
}

/// Adds the sign bit to the other bits of a float.
pub fn with_sign<'a>(magnitude: Int<'a>, negative: Bool<'a>, format: Format) -> Int<'a> {
    magnitude | (negative.to_int(magnitude.width()) << (format.bits - 1))
}

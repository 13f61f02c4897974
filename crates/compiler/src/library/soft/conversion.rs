//! Conversions between floats and integers, and rounding to integral floats.

use super::rounding::{Class, Unrounded};
use super::wide::{Truncated, Wide, bits_for};
use crate::library::expr::{Expr, Int};
use crate::library::fields::{Fields, Rounding, with_sign};
use crate::library::format::Format;
use crate::library::integer::Signedness;

pub fn from_int(x: Int<'_>, sign: Signedness, format: Format) -> Int<'_> {
    let width = x.width();
    let top = x.bit(width - 1);
    let never = top.constant(false);
    let negative = if sign == Signedness::Signed { top } else { never };
    let magnitude = Wide::new(x.negate_if(negative), width);
    // Zero needs no shift, so its count may wrap around.
    let zeros = magnitude.leading_zeros().field(0, bits_for(width - 1));
    let Truncated { kept, sticky } = magnitude.shift_left(zeros, format.precision() + 1);
    let exponent = (format.bias + width - 1) - zeros;
    let result = Unrounded { format, exponent, significand: kept.to_int(), sticky };
    result.pack(Class { negative, special: never, nan: never })
}

pub fn to_int(x: Fields<'_>, sign: Signedness, width: i64) -> Int<'_> {
    let format = x.format;
    // The hidden bit is put at the top of the integer, and is shifted down from there.
    let excess = format.precision() - width;
    let aligned = if excess > 0 { x.significand >> excess } else { x.significand << -excess };
    let count = ((format.bias + width - 1) - x.exponent).field(0, bits_for(width - 1));
    let magnitude = aligned.resize(width) >> count.resize(width);
    let zero = x.exponent.below(format.bias) | x.nan;
    match sign {
        Signedness::Signed => {
            let limit = x.negative.to_mask(width) ^ sign.largest(width);
            let overflow = x.exponent.above(format.bias + width - 2);
            magnitude.negate_if(x.negative).replace_if(overflow, limit).replace_if(zero, 0)
        }
        Signedness::Unsigned => {
            let overflow = x.exponent.above(format.bias + width - 1);
            magnitude.replace_if(overflow, -1).replace_if(zero | x.negative, 0)
        }
    }
}

pub fn round_to_integral(x: Fields<'_>, rounding: Rounding) -> Int<'_> {
    let format = x.format;
    let count = (x.exponent - format.bias).field(0, bits_for(format.fraction_bits));
    let integral = x.exponent.above(format.bias + format.fraction_bits - 1);
    // The bits after the binary point, for a magnitude of at least 1.
    let fractional = (count.constant(format.fraction_mask()) >> count).replace_if(integral, 0);
    let away = rounding.is_away(x.negative);
    let (addend, rounds_to_one) = if rounding == Rounding::NearestEven {
        let unit = (fractional << 1) & !fractional;
        let odd = (x.significand & unit).ne(0);
        let half = (format.bias - 1) << format.fraction_bits;
        // Just under a half is added to an even number, and a half to an odd one.
        ((fractional >> 1).replace_if(odd, unit >> 1), x.magnitude.above(half))
    } else {
        (away.select(fractional, 0), away & !x.zero)
    };
    let zero_or_one = rounds_to_one.select(count.constant(format.bias << format.fraction_bits), 0);
    let magnitude = ((x.magnitude + addend) & !fractional).field(0, format.bits - 1);
    let magnitude = magnitude.replace_if(x.exponent.below(format.bias), zero_or_one);
    with_sign(magnitude, x.negative, format).replace_if(x.nan, format.nan())
}

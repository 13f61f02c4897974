//! Division and square root, with one adder for each bit of the result.

use super::rounding::{Class, Unrounded};
use super::wide::Wide;
use crate::library::expr::{Expr, Int, low_bits};
use crate::library::fields::Fields;

pub struct Division<'a> {
    pub quotient: Int<'a>,
    pub remainder: Int<'a>,
}

/// Restoring division. After `n` steps the remainder has at most `n` bits, so early steps are narrow.
pub fn unsigned<'a>(dividend: Int<'a>, divisor: Int<'a>) -> Division<'a> {
    let width = dividend.width();
    let mut quotient = dividend.constant(0);
    let mut remainder = dividend.constant(0);
    for bits in 1..=width {
        let partial = (remainder << 1) | dividend.field(width - bits, 1);
        let difference = partial - divisor.field(0, bits);
        let fits = if bits < width {
            !difference.bit(bits) & (divisor >> bits).eq(0)
        } else {
            !partial.below(divisor)
        };
        remainder = fits.select(difference.field(0, bits), partial);
        quotient = (quotient << 1) | fits.to_int(width);
    }
    Division { quotient, remainder }
}

pub fn signed<'a>(dividend: Int<'a>, divisor: Int<'a>) -> Division<'a> {
    let top = dividend.width() - 1;
    let (dividend_negative, divisor_negative) = (dividend.bit(top), divisor.bit(top));
    let result =
        unsigned(dividend.negate_if(dividend_negative), divisor.negate_if(divisor_negative));
    Division {
        quotient: result.quotient.negate_if((dividend_negative ^ divisor_negative) & divisor.ne(0)),
        remainder: result.remainder.negate_if(dividend_negative),
    }
}

/// Non-restoring division: a negative remainder is corrected by adding in the next step.
pub fn divide_floats<'a>(a: Fields<'a>, b: Fields<'a>) -> Int<'a> {
    let format = a.format;
    let precision = format.precision();
    let (a, b) = (a.normalize(), b.normalize());
    let mut remainder = (a.significand - b.significand).field(0, precision + 1);
    let mut fits = !remainder.bit(precision);
    let mut quotient = fits.to_int(64);
    for _ in 0..=precision {
        let operand = (b.significand ^ fits.to_mask(64)).field(0, precision + 1);
        remainder = (((remainder << 1) | fits.to_int(64)) + operand).field(0, precision + 1);
        fits = !remainder.bit(precision);
        quotient = (quotient << 1) | fits.to_int(64);
    }
    // An exact quotient ends in a zero, so its remainder is still to be corrected.
    let inexact = (remainder + b.significand).field(0, precision + 1).ne(0);
    let zero = a.zero | b.special;
    let quotient = Wide::new(quotient.replace_if(zero, 0), precision + 2);
    let mut result =
        Unrounded::from_product(&quotient, a.exponent - b.exponent + format.bias, format);
    result.sticky = result.sticky | inexact;
    result.pack(Class {
        negative: a.negative ^ b.negative,
        special: a.special | b.zero | b.nan,
        nan: a.nan | b.nan | (a.zero & b.zero) | (a.special & b.special),
    })
}

/// The non-restoring square root, which takes two bits of the radicand in each step.
pub fn square_root(a: Fields<'_>) -> Int<'_> {
    let format = a.format;
    let precision = format.precision();
    let a = a.normalize();
    // The bias is odd, so an even exponent field is an odd exponent, which gives up a factor of 2.
    let radicand = a.exponent.bit(0).select(a.significand, a.significand << 1);
    let mut root = radicand.constant(0);
    let mut remainder = radicand.constant(0);
    let mut fits = a.zero.constant(true);
    for step in 0..=precision {
        let position = precision - 1 - 2 * step;
        let digits = match position {
            0.. => radicand.field(position, 2),
            -1 => radicand.field(0, 1) << 1,
            _ => radicand.constant(0),
        };
        // This subtracts `4 * root + 1` after a step that fitted, and otherwise adds `4 * root + 3`.
        let operand = ((root ^ fits.to_mask(64)) << 2) | 3;
        remainder = (((remainder << 2) | digits) + operand) & low_bits(step + 3);
        fits = !remainder.bit(step + 2);
        root = (root << 1) | fits.to_int(64);
    }
    let exponent = (a.exponent + format.bias).field(1, format.exponent_bits());
    let nan = a.nan | (a.negative & !a.zero);
    // A root is never halfway between two floats, so the sticky bit can always be set.
    let result = Unrounded { format, exponent, significand: root, sticky: nan.constant(true) };
    result.pack(Class { negative: a.negative, special: a.special | nan, nan })
}

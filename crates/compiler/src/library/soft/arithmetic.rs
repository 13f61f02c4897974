//! Floating-point addition, multiplication and fused multiply-add.

use super::rounding::{Class, Unrounded, wide_exponent_bits};
use super::wide::Wide;
use crate::library::expr::{Bool, Expr, Int};
use crate::library::fields::Fields;

/// Adds `small`, shifted right by `distance`, to `large`, or subtracts it.
///
/// The result has one more bit at the top, and below it two guard bits and a sticky bit.
fn aligned_sum<'a>(
    large: &Wide<'a>,
    small: &Wide<'a>,
    distance: Int<'a>,
    distance_bits: i64,
    subtract: Bool<'a>,
) -> Wide<'a> {
    let aligned = small.slice(-2, small.width + 2);
    let aligned = aligned.shift_right(distance, distance_bits);
    let addend = aligned.kept.join(&Wide::new(aligned.sticky.to_int(64), 1));
    // The 1 that completes the negation goes in the unused lowest bit of the other operand.
    let augend = large.join(&Wide::new(subtract.to_int(64), 3));
    let width = augend.width + 1;
    augend.slice(0, width).add(&addend.slice(0, width).invert_if(subtract))
}

pub fn add<'a>(a: Fields<'a>, b: Fields<'a>) -> Int<'a> {
    let format = a.format;
    let swap = a.magnitude.below(b.magnitude);
    let large = Fields::new(swap.select(b.magnitude, a.magnitude), format);
    let small = Fields::new(swap.select(a.magnitude, b.magnitude), format);
    let subtract = a.negative ^ b.negative;
    let sum = aligned_sum(
        &Wide::new(large.significand, format.precision()),
        &Wide::new(small.significand, format.precision()),
        large.exponent - small.exponent,
        format.exponent_bits(),
        subtract,
    );
    Unrounded::from_sum(&sum, large.exponent, format).pack(Class {
        negative: swap.select(b.negative, a.negative) & !(subtract & sum.is_zero()),
        special: large.special,
        nan: large.nan | (small.special & subtract),
    })
}

/// An exact product.
struct Product<'a> {
    significand: Wide<'a>,
    /// The exponent field that goes with the highest bit. It may be negative.
    exponent: Int<'a>,
    class: Class<'a>,
}

fn exact_product<'a>(a: Fields<'a>, b: Fields<'a>) -> Product<'a> {
    Product {
        significand: Wide::product(a.significand, b.significand, a.format.precision()),
        exponent: a.exponent + b.exponent - (a.format.bias - 1),
        class: Class {
            negative: a.negative ^ b.negative,
            special: a.special | b.special,
            nan: a.nan | b.nan | (a.special & b.zero) | (a.zero & b.special),
        },
    }
}

pub fn multiply<'a>(a: Fields<'a>, b: Fields<'a>) -> Int<'a> {
    let Product { significand, exponent, class } = exact_product(a, b);
    // With a subnormal factor, the product can have only as many bits as the precision.
    let extended = significand.slice(-1, significand.width + 1);
    Unrounded::from_product(&extended, exponent, a.format).pack(class)
}

/// Adds the exact product and `c` as two numbers of twice the precision.
///
/// Neither is normalised first. The guard bits are enough even so: if the product has the larger
/// exponent then one factor is normal, and the product has at least as many bits as the precision.
pub fn fma<'a>(a: Fields<'a>, b: Fields<'a>, c: Fields<'a>) -> Int<'a> {
    let format = a.format;
    let exponent_bits = wide_exponent_bits(format);
    let product = exact_product(a, b);
    let precision = format.precision();
    let addend = Wide::new(c.significand, precision).slice(-precision, 2 * precision);
    let gap = product.exponent - c.exponent;
    let swap = gap.bit(exponent_bits - 1) | a.zero | b.zero;
    let subtract = product.class.negative ^ c.negative;
    let sum = aligned_sum(
        &product.significand.replace_if(swap, &addend),
        &addend.replace_if(swap, &product.significand),
        gap.negate_if(swap),
        exponent_bits - 1,
        subtract,
    );
    let borrow = subtract & sum.top_bit();
    let negative = swap.select(c.negative, product.class.negative) ^ borrow;
    let negative = (negative & !(subtract & sum.is_zero()))
        .replace_if(c.special, c.negative)
        .replace_if(product.class.special, product.class.negative);
    let room = swap.select(c.exponent, product.exponent).field(0, exponent_bits - 1);
    Unrounded::from_sum(&sum.negate_if(borrow), room, format).pack(Class {
        negative,
        special: product.class.special | c.special,
        nan: product.class.nan | c.nan | (product.class.special & c.special & subtract),
    })
}

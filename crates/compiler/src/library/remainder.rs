//! The exact remainders of a division of floats. They are the only functions with a loop.

use super::expr::{Expr, Float, Int, Node};
use super::fields::Fields;
use super::float::from_exponent;
use super::format::power_of_two;

/// The result of dividing `|x|` by `|y|`.
struct Division<'a> {
    /// The low bits of the quotient, rounded toward zero.
    quotient: Int<'a>,
    /// NaN if `x` is not finite, or `y` is zero or NaN.
    remainder: Float<'a>,
}

/// Long division of the significands, by as many bits in each step as an integer has to spare.
fn divide<'a>(x: Float<'a>, y: Float<'a>) -> Division<'a> {
    let format = x.format();
    let dividend = Fields::new(x.bits(), format);
    let divisor = Fields::new(y.bits(), format);
    let zero = dividend.exponent.constant(0);
    let gap = (dividend.exponent - divisor.exponent).max(0);

    let [quotient, rest, _] = repeat_until_zero([zero, dividend.significand, gap], |state| {
        let [quotient, rest, gap] = state;
        let step = gap.min(format.exponent_bits());
        let digits = (rest << step) / divisor.significand;
        [(quotient << step) + digits, (rest << step) - digits * divisor.significand, gap - step]
    });

    let unit = from_exponent(divisor.exponent - format.bias);
    let remainder = rest.to_float(format) * power_of_two(-format.fraction_bits) * unit;
    let smaller = dividend.magnitude.below(divisor.magnitude);
    let undefined = dividend.special | divisor.zero | divisor.nan;
    Division {
        quotient: quotient.replace_if(smaller, 0),
        remainder: remainder.replace_if(smaller, x.abs()).replace_if(undefined, f64::NAN),
    }
}

/// Builds a loop that applies `step` to a state, at least once, until its last element is zero.
fn repeat_until_zero<'a>(
    initial: [Int<'a>; 3],
    step: impl FnOnce([Int<'a>; 3]) -> [Int<'a>; 3],
) -> [Int<'a>; 3] {
    let emitter = initial[0].0.emitter;
    let types = initial.map(|element| element.0.ty());
    let (header, parameters) = emitter.borrow_mut().add_block(&types);
    emitter.borrow_mut().jump(header, &initial.map(|element| element.0.value));
    emitter.borrow_mut().switch_to(header);
    let next = step(std::array::from_fn(|index| Int(Node { emitter, value: parameters[index] })));
    let finished = next[2].eq(0);

    let mut builder = emitter.borrow_mut();
    let [exit, latch] = builder.branch(finished.0.value);
    builder.switch_to(latch);
    builder.jump(header, &next.map(|element| element.0.value));
    builder.switch_to(exit);
    next
}

pub fn fmod<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    divide(x, y).remainder.copysign(x)
}

/// The remainder with the sign of `y`.
pub fn modulo<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    let remainder = divide(x, y).remainder;
    let opposite = (x.sign_bit() ^ y.sign_bit()) & remainder.gt(0.0);
    remainder.replace_if(opposite, y.abs() - remainder).copysign(y)
}

/// Returns the remainder of the quotient rounded to nearest, and that quotient's sign and 7 lowest bits.
pub fn remquo<'a>(x: Float<'a>, y: Float<'a>) -> (Float<'a>, Int<'a>) {
    let Division { quotient, remainder } = divide(x, y);
    let excess = y.abs() - remainder;
    let round_up = excess.lt(remainder) | (excess.eq(remainder) & quotient.bit(0));
    let quotient = (quotient.resize(32) + round_up.to_int(32)) & 0x7f;
    (
        remainder.replace_if(round_up, -excess).negate_if(x.sign_bit()),
        quotient.negate_if(x.sign_bit() ^ y.sign_bit()).replace_if(remainder.is_nan(), 0),
    )
}

//! Powers and roots.

use super::constants::INVERSE_CBRT;
use super::exp::Reduced;
use super::expr::{Bool, Expr, Float, Int};
use super::float::{decompose, from_exponent};
use super::log::extended_log;
use super::pair::Pair;

/// `x^y` as `exp(y log(x))`, whose special cases are those that `powr` is defined to have.
pub fn powr<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    Reduced::from_pair(extended_log(x) * y).value()
}

pub fn pow<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    // Squares are the commonest use, and the general form is some fifty operations.
    if y.is_constant(2.0) {
        return x * x;
    }
    let a = x.abs();
    let integer = y.is_integer();
    let odd = integer & !(y * 0.5).is_integer();
    powr(a, y)
        .replace_if(a.eq(1.0) & !y.is_nan(), 1.0)
        .negate_if(x.sign_bit() & odd)
        .replace_if(x.lt(0.0) & x.is_finite() & !integer, f64::NAN)
        .replace_if(x.eq(1.0) | y.eq(0.0), 1.0)
}

pub fn pown<'a>(x: Float<'a>, n: Int<'a>) -> Float<'a> {
    if n.is_constant(2) {
        return x * x;
    }
    // A float cannot hold every 32-bit integer, but a pair can.
    let y = Pair::ordered_sum((n & !0xff).to_float(x.format()), (n & 0xff).to_float(x.format()));
    let magnitude = Reduced::from_pair(extended_log(x.abs()) * y).value();
    magnitude.negate_if(x.sign_bit() & is_odd(n)).replace_if(n.eq(0), 1.0)
}

pub fn rootn<'a>(x: Float<'a>, n: Int<'a>) -> Float<'a> {
    let y = n.to_float(x.format());
    let inverse = 1.0 / y;
    let inverse = Pair { high: inverse, low: (-inverse).fma(y, 1.0) * inverse };
    let magnitude = Reduced::from_pair(extended_log(x.abs()) * inverse).value();
    let undefined = n.eq(0) | (x.lt(0.0) & !is_odd(n));
    magnitude.negate_if(x.sign_bit() & is_odd(n)).replace_if(undefined, f64::NAN)
}

fn is_odd(n: Int<'_>) -> Bool<'_> {
    n.bit(0)
}

pub fn cbrt(x: Float<'_>) -> Float<'_> {
    let parts = decompose(x);
    // The exponent is divided by 3 with a multiplication, which is exact from 0 to 32767.
    let third = (((parts.exponent + 3 * 400) * 21846) >> 16) - 400;
    let a = parts.significand * from_exponent(parts.exponent - third * 3);
    // Newton's iteration for the inverse root needs no division, and doubles the correct bits.
    let mut inverse = a.polynomial(&INVERSE_CBRT);
    let iterations = if x.format().bits == 32 { 2 } else { 3 };
    for _ in 0..iterations {
        let error = (a * inverse).fma(-(inverse * inverse), 1.0);
        inverse = (inverse * (1.0 / 3.0)).fma(error, inverse);
    }
    let inverse_square = inverse * inverse;
    let estimate = a * inverse_square;
    let residual = (estimate * estimate).fma(-estimate, a);
    let root = residual.fma(inverse_square * (1.0 / 3.0), estimate);
    (root * from_exponent(third)).copysign(x).replace_if(x.is_zero_or_not_finite(), x)
}

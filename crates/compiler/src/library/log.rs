//! Logarithms and inverse hyperbolic functions.
//!
//! Each writes its argument as `2^exponent * (1 + f)`, with `√½ ≤ 1 + f < √2`.

use std::f64::consts::FRAC_1_SQRT_2;

use super::constants::{ATANH, LN_2, LOG, LOG2_E, LOG10_2, LOG10_E, THIRD};
use super::expr::{Expr, Float};
use super::float::decompose_from;
use super::format::power_of_two;
use super::pair::Pair;

/// The number `2^exponent * (1 + f)`.
struct Reduced<'a> {
    exponent: Float<'a>,
    f: Float<'a>,
}

impl<'a> Reduced<'a> {
    fn new(x: Float<'a>) -> Self {
        let parts = decompose_from(x, FRAC_1_SQRT_2);
        let exponent = parts.exponent.resize(32).to_float(x.format());
        Reduced { exponent, f: parts.significand - 1.0 }
    }

    /// `log(1 + f) - f + addend`
    fn tail_plus(&self, addend: Float<'a>) -> Float<'a> {
        (self.f * self.f).fma(self.f.polynomial(&LOG), addend)
    }

    /// `log(1 + f) * factor + addend`
    fn scaled_log_plus(&self, factor: Pair<'a>, addend: Float<'a>) -> Float<'a> {
        let tail = self.f * self.f * self.f.polynomial(&LOG);
        self.f.fma(factor.high, tail.fma(factor.high, self.f.fma(factor.low, addend)))
    }
}

/// Corrects a logarithm of `x` where `x` is not positive and finite.
fn with_special_cases<'a>(logarithm: Float<'a>, x: Float<'a>) -> Float<'a> {
    logarithm
        .replace_if(x.eq(f64::INFINITY), f64::INFINITY)
        .replace_if(x.eq(0.0), f64::NEG_INFINITY)
        .replace_if(!x.ge(0.0), f64::NAN)
}

pub fn log(x: Float<'_>) -> Float<'_> {
    let reduced = Reduced::new(x);
    let ln_2 = Pair::constant(x, &LN_2);
    with_special_cases(reduced.exponent.fma(ln_2.high, reduced.tail_plus(reduced.f)), x)
}

pub fn log2(x: Float<'_>) -> Float<'_> {
    let reduced = Reduced::new(x);
    let fraction = reduced.tail_plus(reduced.f);
    with_special_cases(fraction.fma(Pair::constant(x, &LOG2_E).high, reduced.exponent), x)
}

/// This carries the low parts of its constants, so that powers of ten have exact logarithms.
pub fn log10(x: Float<'_>) -> Float<'_> {
    let reduced = Reduced::new(x);
    let log10_2 = Pair::constant(x, &LOG10_2);
    let small = reduced.exponent * log10_2.low;
    let fraction = reduced.scaled_log_plus(Pair::constant(x, &LOG10_E), small);
    with_special_cases(reduced.exponent.fma(log10_2.high, fraction), x)
}

/// `log(1 + x) + doublings * ln(2)`, without a sign for zero.
fn log1p_doubled<'a>(x: Float<'a>, doublings: Float<'a>) -> Float<'a> {
    let sum = x + 1.0;
    let rounding_error = (x - (sum - 1.0)) / sum;
    let reduced = Reduced::new(sum);
    let exponent = reduced.exponent + doublings;
    let ln_2 = Pair::constant(x, &LN_2);
    let fraction = reduced.f + reduced.tail_plus(exponent.fma(ln_2.low, rounding_error));
    with_special_cases(exponent.fma(ln_2.high, fraction), sum)
}

pub fn log1p(x: Float<'_>) -> Float<'_> {
    log1p_doubled(x, x.constant(0.0)).copysign(x)
}

/// `log(1 + excess)`, or `log(2x)` where `x` is so large that `excess` may have overflowed.
fn log1p_or_log_of_double<'a>(excess: Float<'a>, x: Float<'a>) -> Float<'a> {
    let large = x.gt(power_of_two(x.format().precision()));
    log1p_doubled(large.select(x, excess), large.select(x.constant(1.0), 0.0))
}

pub fn asinh(x: Float<'_>) -> Float<'_> {
    let a = x.abs();
    let excess = a.fma(a / (1.0 + a.fma(a, 1.0).sqrt()), a);
    log1p_or_log_of_double(excess, a).copysign(x)
}

pub fn acosh(x: Float<'_>) -> Float<'_> {
    let t = x - 1.0;
    log1p_or_log_of_double(t + x.fma(x, -1.0).sqrt(), x).replace_if(x.lt(1.0), f64::NAN)
}

pub fn atanh(x: Float<'_>) -> Float<'_> {
    let a = x.abs();
    (0.5 * log1p((a + a) / (1.0 - a))).copysign(x)
}

/// The natural logarithm of `x`, which must not be negative, with about 10 bits of extra precision.
///
/// It uses `log(1 + f) = 2 atanh(s)`, where `s = f / (2 + f)`.
pub fn extended_log(x: Float<'_>) -> Pair<'_> {
    let Reduced { exponent, f } = Reduced::new(x);
    let inverse = 1.0 / (f + 2.0);
    let estimate = f * inverse;
    let residual = (-estimate).fma(f, estimate.fma(-2.0, f));
    let s = Pair { high: estimate, low: residual * inverse };
    let square = s * s;
    let third = Pair::constant(x, &THIRD);
    let higher_terms = square.high.fma(square.high.polynomial(&ATANH), third.low);
    let atanh = s + square * s * Pair::ordered_sum(third.high, higher_terms);
    let fraction = Pair { high: atanh.high * 2.0, low: atanh.low * 2.0 };
    let sum = Pair::constant(x, &LN_2) * exponent + fraction;
    Pair { high: with_special_cases(sum.high, x), low: sum.low }
}

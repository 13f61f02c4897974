//! Exponential and hyperbolic functions.
//!
//! Each writes its result in terms of `2^n * exp(r)`, with an integer `n` and `|r| ≤ ln(2) / 2`.

use super::constants::{EXP, LN_2, LN_10, LOG2_10, LOG2_E, LOG10_2, Table};
use super::expr::{Expr, Float, Int};
use super::float::{from_exponent, scale, scale_limit};
use super::format::power_of_two;
use super::pair::Pair;

/// The number `2^n * exp(r)`.
pub struct Reduced<'a> {
    n: Int<'a>,
    r: Float<'a>,
}

impl<'a> Reduced<'a> {
    /// `exp(x)`
    fn new(x: Float<'a>) -> Self {
        let x = x.clamp(-argument_limit(x), argument_limit(x));
        Reduced::subtract_multiple(x, &LN_2, &LOG2_E)
    }

    /// `exp(x.high + x.low)`
    pub fn from_pair(x: Pair<'a>) -> Self {
        let Reduced { n, r } = Reduced::new(x.high);
        let in_range = x.high.abs().lt(argument_limit(x.high));
        Reduced { n, r: r + in_range.select(x.low, 0.0) }
    }

    /// Finds the nearest multiple `n` of `step` to `x`, and the rest `r`.
    fn subtract_multiple(x: Float<'a>, step: &Table, inverse_step: &Table) -> Self {
        let step = Pair::constant(x, step);
        let (multiple, n) = round_product(x, Pair::constant(x, inverse_step).high);
        Reduced { n, r: multiple.fma(-step.low, multiple.fma(-step.high, x)) }
    }

    /// `exp(r) - 1`
    fn expm1_of_rest(&self) -> Float<'a> {
        (self.r * self.r).fma(self.r.polynomial(&EXP), self.r)
    }

    pub fn value(&self) -> Float<'a> {
        scale(self.r.fma(self.r.fma(self.r.polynomial(&EXP), 1.0), 1.0), self.n)
    }

    /// The number times `factor`. It overflows or underflows only if that product does.
    pub fn times(&self, factor: Float<'a>) -> Float<'a> {
        scale(self.expm1_of_rest().fma(factor, factor), self.n)
    }
}

/// A bound on `|x|` that is far past the overflow of `exp(x)` and keeps `n` fit for [`scale`].
fn argument_limit(x: Float<'_>) -> f64 {
    (scale_limit(x) - 2) as f64 * std::f64::consts::LN_2
}

/// Rounds `x * factor` to the nearest integer, and returns that as a float and as an integer.
fn round_product<'a>(x: Float<'a>, factor: Float<'a>) -> (Float<'a>, Int<'a>) {
    // Floats near this one are 1 apart, so the addition rounds and the low bits hold the integer.
    let offset = x.constant(1.5 * power_of_two(x.format().fraction_bits));
    let sum = x.fma(factor, offset);
    (sum - offset, sum.bits() - offset.bits())
}

pub fn exp(x: Float<'_>) -> Float<'_> {
    Reduced::new(x).value()
}

pub fn exp2(x: Float<'_>) -> Float<'_> {
    let limit = scale_limit(x) as f64;
    let x = x.clamp(-limit, limit);
    let (integer, n) = round_product(x, x.constant(1.0));
    Reduced { n, r: (x - integer) * Pair::constant(x, &LN_2).high }.value()
}

pub fn exp10(x: Float<'_>) -> Float<'_> {
    let limit = argument_limit(x) / std::f64::consts::LN_10;
    let Reduced { n, r } = Reduced::subtract_multiple(x.clamp(-limit, limit), &LOG10_2, &LOG2_10);
    Reduced { n, r: r * Pair::constant(x, &LN_10).high }.value()
}

pub fn expm1(x: Float<'_>) -> Float<'_> {
    let overflow = (x.format().bias as f64 + 1.25) * std::f64::consts::LN_2;
    let reduced = Reduced::subtract_multiple(x.clamp(-64.0, overflow), &LN_2, &LOG2_E);
    let rest = reduced.expm1_of_rest();
    // Half the result is computed first, because 2^n can overflow where the result does not.
    let half_power = from_exponent(reduced.n - 1);
    let result = half_power.fma(rest, half_power - 0.5) * 2.0;
    result.replace_if(reduced.n.eq(0), rest).copysign(x)
}

/// `sinh(|x|)` and `cosh(x)`, both divided by `2^exponent`.
struct Hyperbolic<'a> {
    sinh: Float<'a>,
    cosh: Float<'a>,
    exponent: Int<'a>,
}

/// Applies the addition theorems to `n ln(2) + r`, which needs no division.
fn hyperbolic(x: Float<'_>) -> Hyperbolic<'_> {
    let Reduced { n, r } = Reduced::new(x.abs());
    let square = r * r;
    let coefficients = x.constants(&EXP);
    let even: Vec<Float> = coefficients.iter().copied().step_by(2).collect();
    let odd: Vec<Float> = coefficients.iter().copied().skip(1).step_by(2).collect();
    let cosh_r_minus_1 = square * square.horner(&even);
    let sinh_r = (square * r).fma(square.horner(&odd), r);
    // 2^-2n stops mattering long before it would underflow.
    let small = from_exponent(-(n.min(32) << 1));
    let (plus, minus) = (1.0 + small, 1.0 - small);
    Hyperbolic {
        sinh: minus + plus.fma(sinh_r, minus * cosh_r_minus_1),
        cosh: plus + minus.fma(sinh_r, plus * cosh_r_minus_1),
        exponent: n - 1,
    }
}

pub fn sinh(x: Float<'_>) -> Float<'_> {
    let parts = hyperbolic(x);
    scale(parts.sinh, parts.exponent).copysign(x)
}

pub fn cosh(x: Float<'_>) -> Float<'_> {
    let parts = hyperbolic(x);
    scale(parts.cosh, parts.exponent)
}

pub fn tanh(x: Float<'_>) -> Float<'_> {
    // The result is 1 from here on, in both precisions.
    let t = expm1(x.abs().at_most(20.0) * 2.0);
    (t / (t + 2.0)).copysign(x)
}

//! The error function and the gamma function.

use std::f64::consts::PI;

use super::constants::{ERF, ERFC, GAMMA, LGAMMA};
use super::exp::Reduced;
use super::expr::{Expr, Float, Int};
use super::format::power_of_two;
use super::log::{extended_log, log};
use super::pair::Pair;
use super::trig::Angle;

/// `erfc(|x|)`
fn erfc_of_magnitude(x: Float<'_>) -> Float<'_> {
    // The result is zero from here on, in both precisions.
    let a = x.abs().at_most(28.0);
    let inverse = 1.0 / (a + 2.0);
    let factor = ((a - 2.0) * inverse).polynomial(&ERFC) * inverse;
    Reduced::from_pair(Pair::product(a, -a)).times(factor)
}

pub fn erfc(x: Float<'_>) -> Float<'_> {
    let tail = erfc_of_magnitude(x);
    tail.replace_if(x.lt(0.0), 2.0 - tail).replace_if(x.abs().lt(epsilon(x) / 4.0), 1.0)
}

pub fn erf(x: Float<'_>) -> Float<'_> {
    x.abs().lt(1.0).select(x * (x * x).polynomial(&ERF), (1.0 - erfc_of_magnitude(x)).copysign(x))
}

/// Half the distance from 1 to the next float.
fn epsilon(x: Float<'_>) -> f64 {
    power_of_two(-x.format().precision())
}

/// `Γ(a + 1) = factor * exp(exponent)` for `a ≥ 0`: Stirling's formula with a fitted factor.
struct Factorial<'a> {
    exponent: Pair<'a>,
    factor: Float<'a>,
}

fn factorial(a: Float<'_>) -> Factorial<'_> {
    let base = Pair::sum(a, a.constant(2.0));
    let inverse = 1.0 / base.high;
    let logarithm = extended_log(base.high);
    // The base is at least 2, so subtracting 1 from its logarithm is exact.
    let log_base_over_e =
        Pair { high: logarithm.high - 1.0, low: base.low.fma(inverse, logarithm.low) };
    Factorial {
        exponent: log_base_over_e * Pair::sum(a, a.constant(0.5)),
        factor: ((a - 2.0) * inverse).polynomial(&GAMMA),
    }
}

/// Negative arguments use the reflection formula, `Γ(x) = π / (sin(πx) Γ(1 - x))`.
pub fn tgamma(x: Float<'_>) -> Float<'_> {
    // Beyond 200 the result overflows, or underflows if `x` is negative.
    let Factorial { exponent, factor } = factorial(x.abs().at_most(200.0));
    let negative = x.sign_bit();
    let exponent =
        Pair { high: exponent.high.negate_if(negative), low: exponent.low.negate_if(negative) };
    let sine = Angle::from_half_turns(x).sin();
    let tiny = x.abs().lt(epsilon(x));
    let numerator = factor.replace_if(negative, PI).replace_if(tiny, 1.0);
    let denominator = x.at_most(200.0).replace_if(negative & !tiny, sine * factor);
    let quotient = numerator / denominator;
    let result = Reduced::from_pair(exponent).times(quotient);
    // Rounding makes the small factorials exact.
    result
        .replace_if(x.is_integer(), result.rint())
        .replace_if(tiny, quotient)
        .replace_if(x.lt(0.0) & x.is_integer(), f64::NAN)
}

/// Returns `log |Γ(x)|` and the sign of `Γ(x)`, which is 0 at its poles.
///
/// Near the zeros at negative arguments, only the absolute error is small.
pub fn lgamma(x: Float<'_>) -> (Float<'_>, Int<'_>) {
    let a = x.abs();
    let Factorial { exponent, factor } = factorial(a);
    let sine = Angle::from_half_turns(x).sin();
    let tiny = a.lt(epsilon(x));
    let reflected = x.lt(0.0) & !tiny;
    let ratio = reflected.select(factor * sine.abs() * (1.0 / PI), factor / a);
    let logarithm = log(ratio.replace_if(tiny, a));
    let general = (exponent.high + (exponent.low + logarithm))
        .replace_if(exponent.high.is_infinite(), f64::INFINITY)
        .negate_if(reflected);
    let near_zeros = (x - 1.0) * (x - 2.0) * (x - 1.5).polynomial(&LGAMMA);
    let pole = x.le(0.0) & x.is_integer();
    let value = general
        .replace_if(tiny, -logarithm)
        .replace_if(x.ge(0.75) & x.le(2.25), near_zeros + 0.0)
        .replace_if(pole | x.is_infinite(), f64::INFINITY);
    let one = x.bits().resize(32).constant(1);
    (value, one.replace_if(x.lt(0.0) & sine.lt(0.0), -1).replace_if(pole, 0))
}

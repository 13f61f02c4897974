//! Functions that take floats apart, put them together, or choose between them.

use super::expr::{Expr, Float, Int};
use super::format::{Format, power_of_two};

/// The magnitude of a finite, non-zero float as `significand * 2^exponent`.
pub struct Decomposed<'a> {
    /// At least 1 and less than 2, also for a subnormal number.
    pub significand: Float<'a>,
    /// As wide as the float.
    pub exponent: Int<'a>,
}

pub fn decompose(x: Float<'_>) -> Decomposed<'_> {
    decompose_from(x.abs(), 1.0)
}

/// Like [`decompose`] for a positive `x`, with a significand from `lowest` up to twice that.
pub fn decompose_from(x: Float<'_>, lowest: f64) -> Decomposed<'_> {
    let format = x.format();
    let subnormal = x.lt(format.min_normal());
    let normal = x.replace_if(subnormal, x * power_of_two(format.precision()));
    let offset = normal.bits() - x.constant(lowest).bits();
    let significand = (offset & format.fraction_mask()) + x.constant(lowest).bits();
    let exponent = offset.shift_right_signed(format.fraction_bits);
    Decomposed {
        significand: significand.as_float(),
        exponent: exponent.replace_if(subnormal, exponent - format.precision()),
    }
}

/// `2^n` as a float of the width of `n`, which must be the exponent of a normal number.
pub fn from_exponent(n: Int<'_>) -> Float<'_> {
    let format = Format::of(n.0.ty());
    ((n + format.bias) << format.fraction_bits).as_float()
}

/// The largest `|n|` that [`scale`] takes.
pub fn scale_limit(x: Float<'_>) -> i64 {
    2 * (x.format().bias - 1)
}

/// `x * 2^n`, rounded once if `x` is near 1.
pub fn scale<'a>(x: Float<'a>, n: Int<'a>) -> Float<'a> {
    let half = n.shift_right_signed(1);
    x * from_exponent(half) * from_exponent(n - half)
}

pub fn ldexp<'a>(x: Float<'a>, n: Int<'a>) -> Float<'a> {
    let limit = scale_limit(x);
    let parts = decompose(x);
    // The first clamp keeps the sum from wrapping around.
    let n = n.clamp(-2 * limit, 2 * limit).sign_extend(x.format().bits);
    let exponent = (parts.exponent + n).clamp(-limit, limit);
    scale(parts.significand, exponent).copysign(x).replace_if(x.is_zero_or_not_finite(), x)
}

/// Returns the fraction and the 32-bit exponent.
pub fn frexp(x: Float<'_>) -> (Float<'_>, Int<'_>) {
    let parts = decompose_from(x.abs(), 0.5);
    let special = x.is_zero_or_not_finite();
    let fraction = parts.significand.copysign(x).replace_if(special, x);
    (fraction, parts.exponent.resize(32).replace_if(special, 0))
}

pub fn ilogb(x: Float<'_>) -> Int<'_> {
    // These are the values that clang's header gives FP_ILOGB0 and FP_ILOGBNAN.
    let exponent = decompose(x).exponent.resize(32);
    exponent.replace_if(x.eq(0.0), i32::MIN as i64).replace_if(!x.is_finite(), i32::MAX as i64)
}

pub fn logb(x: Float<'_>) -> Float<'_> {
    let exponent = decompose(x).exponent.resize(32).to_float(x.format());
    exponent.replace_if(x.eq(0.0), f64::NEG_INFINITY).replace_if(!x.is_finite(), x.abs())
}

pub fn nextafter<'a>(x: Float<'a>, toward: Float<'a>) -> Float<'a> {
    let bits = x.bits();
    let grows = x.lt(toward) ^ x.sign_bit();
    let next = (bits + grows.select(bits.constant(1), -1)).as_float();
    next.replace_if(x.eq(0.0), bits.constant(1).as_float().copysign(toward))
        .replace_if(x.eq(toward), toward)
        .replace_if(x.is_nan() | toward.is_nan(), f64::NAN)
}

pub fn fmin<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    x.replace_if(y.lt(x) | x.is_nan(), y)
}

pub fn fmax<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    x.replace_if(x.lt(y) | x.is_nan(), y)
}

pub fn minmag<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    fmin(x, y).replace_if(x.abs().lt(y.abs()), x).replace_if(y.abs().lt(x.abs()), y)
}

pub fn maxmag<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    fmax(x, y).replace_if(x.abs().gt(y.abs()), x).replace_if(y.abs().gt(x.abs()), y)
}

pub fn fdim<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    (x - y).replace_if(x.le(y), 0.0)
}

/// Rounds to an integer, with halves away from zero.
pub fn round(x: Float<'_>) -> Float<'_> {
    // Adding a full half would round the float just below 0.5 up to 1.
    let almost_half = 0.5 - power_of_two(-x.format().precision() - 1);
    (x + x.constant(almost_half).copysign(x)).trunc()
}

/// Returns `x - floor(x)`, kept below 1, and `floor(x)`.
pub fn fract(x: Float<'_>) -> (Float<'_>, Float<'_>) {
    let floor = x.floor();
    let fraction = (x - floor).at_most(1.0 - power_of_two(-x.format().precision()));
    (fraction.replace_if(x.is_infinite() | x.eq(0.0), x.constant(0.0).copysign(x)), floor)
}

/// Returns the fractional part and the integral part, both with the sign of `x`.
pub fn modf(x: Float<'_>) -> (Float<'_>, Float<'_>) {
    let integral = x.trunc();
    ((x - integral).replace_if(x.is_infinite(), 0.0).copysign(x), integral)
}

pub fn sign(x: Float<'_>) -> Float<'_> {
    x.constant(1.0).copysign(x).replace_if(x.eq(0.0), x).replace_if(x.is_nan(), 0.0)
}

pub fn step<'a>(edge: Float<'a>, x: Float<'a>) -> Float<'a> {
    x.lt(edge).select(x.constant(0.0), 1.0)
}

pub fn smoothstep<'a>(start: Float<'a>, end: Float<'a>, x: Float<'a>) -> Float<'a> {
    let t = ((x - start) / (end - start)).clamp(0.0, 1.0);
    t * t * t.fma(-2.0, 3.0)
}

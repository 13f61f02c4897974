//! Functions of whole vectors, and `hypot`. Every vector has at least one component.

use super::expr::{Expr, Float};
use super::float::fmax;
use super::format::power_of_two;

pub fn dot<'a>(p: &[Float<'a>], q: &[Float<'a>]) -> Float<'a> {
    let mut sum = p[0] * q[0];
    for (&x, &y) in p.iter().zip(q).skip(1) {
        sum = x.fma(y, sum);
    }
    sum
}

/// Both vectors have three or four components.
pub fn cross<'a>(p: &[Float<'a>], q: &[Float<'a>]) -> Vec<Float<'a>> {
    // Without a fused multiply-add, the cross product of a vector with itself is exactly zero.
    let minor = |i: usize, j: usize| p[i] * q[j] - p[j] * q[i];
    let mut result = vec![minor(1, 2), minor(2, 0), minor(0, 1)];
    result.resize(p.len(), p[0].constant(0.0));
    result
}

pub fn difference<'a>(p: &[Float<'a>], q: &[Float<'a>]) -> Vec<Float<'a>> {
    p.iter().zip(q).map(|(&x, &y)| x - y).collect()
}

/// A vector divided by a power of two, so that the sum of its squares stays in range.
struct Scaled<'a> {
    components: Vec<Float<'a>>,
    divisor: Float<'a>,
    /// The reciprocal of `divisor`.
    factor: Float<'a>,
    /// The largest magnitude among the original components that are not NaN.
    largest: Float<'a>,
}

fn scaled<'a>(p: &[Float<'a>]) -> Scaled<'a> {
    let mut largest = p[0].abs();
    for x in &p[1..] {
        largest = fmax(largest, x.abs());
    }
    let bias = largest.format().bias;
    let large = largest.gt(power_of_two(bias / 3));
    let small = largest.lt(power_of_two(-bias / 3));
    let step = power_of_two(bias * 3 / 4);
    let factor = largest.constant(1.0).replace_if(large, 1.0 / step).replace_if(small, step);
    let divisor = largest.constant(1.0).replace_if(large, step).replace_if(small, 1.0 / step);
    Scaled { components: p.iter().map(|&x| x * factor).collect(), divisor, factor, largest }
}

pub fn fast_length<'a>(p: &[Float<'a>]) -> Float<'a> {
    dot(p, p).sqrt()
}

pub fn length<'a>(p: &[Float<'a>]) -> Float<'a> {
    if let [x] = p {
        return x.abs();
    }
    let vector = scaled(p);
    fast_length(&vector.components) * vector.divisor
}

pub fn hypot<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    length(&[x, y]).replace_if(x.is_infinite() | y.is_infinite(), f64::INFINITY)
}

/// The reciprocal of a vector's length, or 1 for the zero vector.
fn normalizing_factor<'a>(p: &[Float<'a>]) -> Float<'a> {
    let length = fast_length(p);
    (1.0 / length).replace_if(length.eq(0.0), 1.0)
}

pub fn fast_normalize<'a>(p: &[Float<'a>]) -> Vec<Float<'a>> {
    let factor = normalizing_factor(p);
    p.iter().map(|&x| x * factor).collect()
}

pub fn normalize<'a>(p: &[Float<'a>]) -> Vec<Float<'a>> {
    let mut vector = scaled(p);
    // In a vector with infinite components, those count as 1 and the finite ones as 0.
    let infinite = vector.largest.is_infinite();
    for x in &mut vector.components {
        let unit = x.is_infinite().select(x.constant(1.0), 0.0).copysign(*x);
        *x = x.replace_if(infinite & !x.is_nan(), unit);
    }
    let factor = normalizing_factor(&vector.components);
    // A large vector is scaled down last, because its small components would lose bits before `factor` raises them.
    let is_large = vector.factor.lt(1.0) & !infinite;
    let last_factor = vector.factor.replace_if(!is_large, 1.0);
    let pairs = vector.components.iter().zip(p);
    pairs.map(|(scaled, &x)| scaled.replace_if(is_large, x) * factor * last_factor).collect()
}

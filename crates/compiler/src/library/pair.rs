//! Double-word arithmetic: a number kept as the sum of two floats, for about twice the precision.

use std::ops::{Add, Mul, Neg};

use super::constants::Table;
use super::expr::Float;

/// The sum `high + low`, where `low` is within a few units in the last place of `high`.
///
/// If `high` is infinite, `low` may be NaN.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub high: Float<'a>,
    pub low: Float<'a>,
}

impl<'a> Pair<'a> {
    /// A constant in the precision of `like`.
    pub fn constant(like: Float<'a>, table: &Table) -> Self {
        let parts = like.constants(table);
        Pair { high: parts[0], low: parts[1] }
    }

    /// The exact sum of two floats, of which the first is zero or has the larger exponent.
    pub fn ordered_sum(large: Float<'a>, small: Float<'a>) -> Self {
        let high = large + small;
        Pair { high, low: small - (high - large) }
    }

    /// The exact sum of any two floats.
    pub fn sum(x: Float<'a>, y: Float<'a>) -> Self {
        let swap = x.abs().lt(y.abs());
        Pair::ordered_sum(swap.select(y, x), swap.select(x, y))
    }

    /// The exact product of two floats.
    pub fn product(x: Float<'a>, y: Float<'a>) -> Self {
        let high = x * y;
        Pair { high, low: x.fma(y, -high) }
    }
}

/// The left operand must be zero or have the larger exponent.
impl<'a> Add for Pair<'a> {
    type Output = Self;

    fn add(self, smaller: Self) -> Self {
        let sum = Pair::ordered_sum(self.high, smaller.high);
        Pair { high: sum.high, low: sum.low + (self.low + smaller.low) }
    }
}

impl<'a> Mul for Pair<'a> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let partial = self * other.high;
        Pair { high: partial.high, low: self.high.fma(other.low, partial.low) }
    }
}

impl<'a> Mul<Float<'a>> for Pair<'a> {
    type Output = Self;

    fn mul(self, factor: Float<'a>) -> Self {
        let product = Pair::product(self.high, factor);
        Pair { high: product.high, low: self.low.fma(factor, product.low) }
    }
}

impl Neg for Pair<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Pair { high: -self.high, low: -self.low }
    }
}

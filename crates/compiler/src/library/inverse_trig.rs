//! Inverse sine, cosine and tangent.

use std::f64::consts::{FRAC_1_PI, PI};

use super::constants::{ASIN, ATAN, Table};
use super::expr::{Bool, Expr, Float};

/// The unit of a resulting angle.
#[derive(Clone, Copy)]
pub enum Unit {
    Radians,
    /// Multiples of π, as in `asinpi`.
    HalfTurns,
}

impl Unit {
    fn half_turn(self) -> f64 {
        match self {
            Unit::Radians => PI,
            Unit::HalfTurns => 1.0,
        }
    }

    /// The angle of `x + x³ P(x²)` radians in this unit.
    fn odd_series<'a>(self, x: Float<'a>, square: Float<'a>, table: &Table) -> Float<'a> {
        let radians = (x * square).fma(square.polynomial(table), x);
        match self {
            Unit::Radians => radians,
            Unit::HalfTurns => radians * FRAC_1_PI,
        }
    }
}

/// Returns `asin(|x|)` and true if `|x| ≤ ½`, and otherwise `acos(|x|) / 2` and false.
fn reduced_asin(x: Float<'_>, unit: Unit) -> (Float<'_>, Bool<'_>) {
    let a = x.abs();
    let small = a.le(0.5);
    let square = small.select(a * a, a.fma(-0.5, 0.5));
    (unit.odd_series(small.select(a, square.sqrt()), square, &ASIN), small)
}

pub fn asin(x: Float<'_>, unit: Unit) -> Float<'_> {
    let (angle, small) = reduced_asin(x, unit);
    small.select(angle, angle.fma(-2.0, unit.half_turn() / 2.0)).copysign(x)
}

pub fn acos(x: Float<'_>, unit: Unit) -> Float<'_> {
    let (angle, small) = reduced_asin(x, unit);
    let start = x.lt(0.0).select(x.constant(unit.half_turn()), 0.0);
    let start = start.replace_if(small, unit.half_turn() / 2.0);
    angle.copysign(x).fma(small.select(x.constant(-1.0), 2.0), start)
}

pub fn atan(x: Float<'_>, unit: Unit) -> Float<'_> {
    first_quadrant_angle(x.abs(), x.constant(1.0), unit).copysign(x)
}

pub fn atan2<'a>(y: Float<'a>, x: Float<'a>, unit: Unit) -> Float<'a> {
    let angle = first_quadrant_angle(y.abs(), x.abs(), unit).replace_if(y.eq(0.0) & x.eq(0.0), 0.0);
    angle.replace_if(x.sign_bit(), unit.half_turn() - angle).copysign(y)
}

fn first_quadrant_angle<'a>(y: Float<'a>, x: Float<'a>, unit: Unit) -> Float<'a> {
    let steep = y.gt(x);
    let ratio = steep.select(x, y) / steep.select(y, x);
    let angle = unit.odd_series(ratio, ratio * ratio, &ATAN);
    // The diagonal is a special case because two infinities have no ratio.
    angle
        .replace_if(steep, unit.half_turn() / 2.0 - angle)
        .replace_if(x.eq(y), unit.half_turn() / 4.0)
}

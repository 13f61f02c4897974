//! Sine, cosine and tangent, of radians and of half-turns.

use super::constants::{COS, PI, QUARTER_PI_BITS, SIN, TWO_OVER_PI_BITS};
use super::expr::{Expr, Float, Int};
use super::float::from_exponent;
use super::format::{Format, power_of_two};
use super::pair::Pair;

/// The angle `|x| = quadrant * π / 2 + rest`, where `|rest| ≤ π / 4`.
#[derive(Clone, Copy)]
pub struct Angle<'a> {
    /// The argument as given, for its sign.
    x: Float<'a>,
    /// Only the two lowest bits count.
    quadrant: Int<'a>,
    rest: Float<'a>,
}

impl<'a> Angle<'a> {
    /// Reduces any number of radians, by Payne and Hanek's method.
    ///
    /// The significand is multiplied, in integers, by just those bits of 2 / π that affect the
    /// quadrant and the rest. That is smaller in hardware than a reduction in floats would be.
    pub fn from_radians(x: Float<'a>) -> Self {
        let format = x.format();
        let width = format.bits;
        let a = x.abs();
        let significand = (a.bits() & format.fraction_mask()) | (1 << format.fraction_bits);
        let exponent = (a.bits() >> format.fraction_bits) - (format.bias + format.fraction_bits);
        let [first, second, third] = two_over_pi_window(exponent, format);

        // The product has two bits before the point. Its lowest word is not needed.
        let partial = significand * second;
        let low = partial + significand.mul_high(third);
        let carry = low.below(partial).to_int(width);
        let high = significand * first + significand.mul_high(second) + carry;
        let past_half = high.bit(width - 3);
        let quadrant = (high >> (width - 2)) + past_half.to_int(width);

        // No float is so near a multiple of π / 2 that the first word of the fraction is zero.
        let (high, low) = (high.shift_in(low, 2), low << 2);
        let (high, low) = (high.replace_if(past_half, !high), low.replace_if(past_half, !low));
        let zeros = high.leading_zeros();
        let quarter_pi = high.constant((QUARTER_PI_BITS >> (64 - width)) as i64);
        let rest = (high.shift_in(low, zeros).mul_high(quarter_pi) >> 1).to_float(format);
        let rest = (rest * from_exponent(-zeros + (2 - width))).negate_if(past_half);

        let small = a.le(std::f64::consts::FRAC_PI_4);
        let rest = rest.replace_if(small, a).replace_if(!x.is_finite(), f64::NAN);
        Angle { x, quadrant: quadrant.replace_if(small, 0), rest }
    }

    /// Reduces radians cheaply, for the `native_` functions. The absolute error of the
    /// rest is about `|x| * 2^-48`, and the result is meaningless for `|x|` above `2^22`.
    pub fn from_few_radians(x: Float<'a>) -> Self {
        let pi = Pair::constant(x, &PI);
        let a = x.abs();
        let turns = (a * std::f64::consts::FRAC_2_PI).rint();
        let rest = turns.fma(pi.low * -0.5, turns.fma(pi.high * -0.5, a));
        Angle { x, quadrant: turns.to_int(x.format().bits), rest }
    }

    /// Reduces `x * π`.
    pub fn from_half_turns(x: Float<'a>) -> Self {
        // All floats from this bound on are even integers.
        let whole_turns = x.abs().ge(power_of_two(x.format().precision())) & x.is_finite();
        let a = x.abs().replace_if(whole_turns, 0.0);
        let quarters = (a + a).rint();
        let fraction = quarters.fma(-0.5, a);
        let pi = Pair::constant(x, &PI);
        let rest = fraction.fma(pi.high, fraction * pi.low);
        Angle { x, quadrant: quarters.to_int(x.format().bits), rest }
    }

    /// The sine of `quadrant * π / 2 + rest`, in which a zero is positive.
    ///
    /// Selecting the coefficients lets one polynomial serve for the sine and the cosine of the rest.
    fn sine_in(self, quadrant: Int<'a>) -> Float<'a> {
        let use_cosine = quadrant.bit(0);
        let mut coefficients = self.x.constants(&SIN);
        for (sine, cosine) in coefficients.iter_mut().zip(self.x.constants(&COS)) {
            *sine = use_cosine.select(cosine, *sine);
        }
        let square = self.rest * self.rest;
        let first_term = self.rest.replace_if(use_cosine, 1.0);
        let value = (first_term * square).fma(square.horner(&coefficients), first_term);
        value.negate_if(quadrant.bit(1) & !value.eq(0.0))
    }

    pub fn sin(self) -> Float<'a> {
        self.sine_in(self.quadrant).negate_if(self.x.sign_bit())
    }

    pub fn cos(self) -> Float<'a> {
        self.sine_in(self.quadrant + 1)
    }

    pub fn tan(self) -> Float<'a> {
        self.sin() / self.cos()
    }
}

/// Three words of `2^exponent * 2 / π`, most significant first, starting at the bit that is worth 2.
///
/// The table is a tree of selects among constants, so that it needs no memory.
fn two_over_pi_window(exponent: Int<'_>, format: Format) -> [Int<'_>; 3] {
    let width = format.bits;
    // A word of zeros stands for the bits before the binary point.
    let mut words = vec![exponent.constant(0)];
    for bits in TWO_OVER_PI_BITS {
        for part in (0..64 / width).rev() {
            words.push(exponent.constant((bits >> (part * width)) as i64));
        }
    }
    let position = exponent + (width - 2);
    let last_start = ((format.bias - format.fraction_bits + width - 2) / width) as usize;
    words.truncate(last_start + 4);
    for level in (0..=last_start.ilog2()).rev() {
        let skip = 1 << level;
        let skipped = position.bit(i64::from(width.ilog2() + level));
        words.truncate(2 * skip + 3);
        for index in 0..words.len() - skip {
            words[index] = skipped.select(words[index + skip], words[index]);
        }
    }
    let shift = position & (width - 1);
    [0, 1, 2].map(|index| words[index].shift_in(words[index + 1], shift))
}

//! Unsigned integers of any width. Constant shifts and masks, which join and split them, are only wires.

use crate::library::expr::{Bool, Expr, Int, low_bits};

/// The bits in each `I64` of a wide integer. The rest is room for carries.
const LIMB: i64 = 60;

#[derive(Clone)]
pub struct Wide<'a> {
    /// Least significant first. Bits beyond `width` are zero.
    limbs: Vec<Int<'a>>,
    pub width: i64,
}

/// The upper part of a number, and whether any bit below that part is set.
pub struct Truncated<'a> {
    pub kept: Wide<'a>,
    pub sticky: Bool<'a>,
}

/// The number of bits that hold each count from 0 to `largest`.
pub fn bits_for(largest: i64) -> i64 {
    i64::from(largest.ilog2()) + 1
}

impl<'a> Wide<'a> {
    /// The `width` lowest bits of `x`.
    pub fn new(x: Int<'a>, width: i64) -> Self {
        Wide::from_limbs(width, |position| x.resize(64) >> position)
    }

    /// `limb` gives the bits from a position up, and may leave higher bits set.
    fn from_limbs(width: i64, mut limb: impl FnMut(i64) -> Int<'a>) -> Self {
        let positions = (0..width).step_by(LIMB as usize);
        let limbs = positions.map(|position| limb(position) & low_bits(LIMB.min(width - position)));
        Wide { limbs: limbs.collect(), width }
    }

    /// At least [`LIMB`] bits from `position` up. Bits outside the number, at either end, are zero.
    fn window(&self, position: i64) -> Int<'a> {
        let mut bits = self.limbs[0].constant(0);
        for (index, &limb) in self.limbs.iter().enumerate() {
            let offset = index as i64 * LIMB - position;
            if (0..LIMB).contains(&offset) {
                bits = bits | (limb << offset);
            } else if (1 - LIMB..0).contains(&offset) {
                bits = bits | (limb >> -offset);
            }
        }
        bits
    }

    /// The `width` bits from `start` up. A negative `start` appends zeros.
    pub fn slice(&self, start: i64, width: i64) -> Self {
        Wide::from_limbs(width, |position| self.window(start + position))
    }

    /// This number, followed by the bits of `low`.
    pub fn join(&self, low: &Self) -> Self {
        Wide::from_limbs(self.width + low.width, |position| {
            self.window(position - low.width) | low.window(position)
        })
    }

    /// The value, which must fit in one limb.
    pub fn to_int(&self) -> Int<'a> {
        self.limbs[0]
    }

    pub fn top_bit(&self) -> Bool<'a> {
        self.window(self.width - 1).bit(0)
    }

    pub fn is_zero(&self) -> Bool<'a> {
        self.limbs[1..].iter().fold(self.limbs[0].eq(0), |zero, limb| zero & limb.eq(0))
    }

    /// `replacement`, which has the same width, where `condition` holds.
    pub fn replace_if(&self, condition: Bool<'a>, replacement: &Self) -> Self {
        let pairs = self.limbs.iter().zip(&replacement.limbs);
        let limbs = pairs.map(|(old, &new)| old.replace_if(condition, new));
        Wide { limbs: limbs.collect(), width: self.width }
    }

    pub fn invert_if(&self, condition: Bool<'a>) -> Self {
        let mask = condition.to_mask(64);
        Wide::from_limbs(self.width, |position| self.window(position) ^ mask)
    }

    /// The sum, wrapped to this number's width.
    pub fn add(&self, other: &Self) -> Self {
        let mut carry: Option<Int> = None;
        Wide::from_limbs(self.width, |position| {
            let (a, b) = (self.window(position), other.window(position));
            // Feeding the carry in below both operands takes one adder, and not two.
            let sum = match carry {
                Some(carry) => (((a << 1) | carry) + ((b << 1) | carry)) >> 1,
                None => a + b,
            };
            carry = Some(sum.field(LIMB, 1));
            sum
        })
    }

    pub fn negate_if(&self, condition: Bool<'a>) -> Self {
        self.invert_if(condition).add(&Wide::new(condition.to_int(64), 1))
    }

    /// The product of two numbers of `width` bits each.
    pub fn product(a: Int<'a>, b: Int<'a>, width: i64) -> Self {
        if 2 * width <= LIMB {
            return Wide::new(a * b, 2 * width);
        }
        let half = width / 2;
        let [a_low, b_low] = [a, b].map(|x| x.field(0, half));
        let [a_high, b_high] = [a, b].map(|x| x.field(half, width - half));
        let low = a_low * b_low;
        let middle = a_low * b_high + a_high * b_low + (low >> half);
        let high = a_high * b_high + (middle >> half);
        Wide::new(high, 2 * (width - half))
            .join(&Wide::new(middle, half))
            .join(&Wide::new(low, half))
    }

    /// Zero gives the width.
    pub fn leading_zeros(&self) -> Int<'a> {
        if self.width > LIMB {
            // A power of two for the upper part makes adding its width to the other count cheap.
            let upper = self.slice(self.width - 32, 32);
            let lower_zeros = self.slice(0, self.width - 32).leading_zeros();
            return upper.is_zero().select(lower_zeros + 32, upper.leading_zeros());
        }
        let container = if self.width < 32 { 32 } else { 64 };
        let terminated =
            ((self.to_int().resize(container) << 1) | 1) << (container - 1 - self.width);
        terminated.leading_zeros().resize(64).field(0, bits_for(self.width))
    }

    /// Keeps the `width` highest bits.
    fn truncate(&self, width: i64, sticky: Bool<'a>) -> Truncated<'a> {
        let dropped = self.width - width;
        let sticky = if dropped > 0 { sticky | !self.slice(0, dropped).is_zero() } else { sticky };
        Truncated { kept: self.slice(dropped, width), sticky }
    }

    /// Shifts left by `count`, which is at most the width, and keeps the `keep` highest bits.
    pub fn shift_left(&self, count: Int<'a>, keep: i64) -> Truncated<'a> {
        let mut result = Truncated { kept: self.clone(), sticky: count.bit(0).constant(false) };
        for level in (0..bits_for(self.width)).rev() {
            let step = 1 << level;
            let x = result.kept;
            let shifted = x.replace_if(count.bit(level), &x.slice(-step, x.width));
            // Bits that the remaining steps cannot bring into the result leave the shifter here.
            result = shifted.truncate(x.width.min(keep + step - 1), result.sticky);
        }
        result.kept.truncate(keep, result.sticky)
    }

    /// Shifts right by `count`, which has `count_bits` bits and may be more than the width.
    pub fn shift_right(&self, count: Int<'a>, count_bits: i64) -> Truncated<'a> {
        let levels = bits_for(self.width);
        let too_far = count.field(levels, count_bits - levels).ne(0);
        let mut result = Truncated { kept: self.clone(), sticky: too_far.constant(false) };
        for level in (0..levels).rev() {
            let step = 1 << level;
            let shift = count.bit(level) | too_far;
            let x = result.kept;
            result = Truncated {
                kept: x.replace_if(shift, &x.slice(step, x.width)),
                sticky: result.sticky | (shift & !x.slice(0, step).is_zero()),
            };
        }
        result
    }
}

//! The layouts of IEEE 754's binary formats.

use crate::ir::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub bits: i64,
    /// The stored bits of the significand.
    pub fraction_bits: i64,
    /// The exponent field of 1.0, which is also the largest exponent.
    pub bias: i64,
}

impl Format {
    pub const HALF: Format = Format { bits: 16, fraction_bits: 10, bias: 15 };
    pub const SINGLE: Format = Format { bits: 32, fraction_bits: 23, bias: 127 };
    pub const DOUBLE: Format = Format { bits: 64, fraction_bits: 52, bias: 1023 };

    /// The format that is as wide as `ty`.
    pub fn of(ty: Type) -> Format {
        if ty.bits() == 64 { Format::DOUBLE } else { Format::SINGLE }
    }

    /// The bits of the significand, with the hidden one.
    pub fn precision(self) -> i64 {
        self.fraction_bits + 1
    }

    pub fn exponent_bits(self) -> i64 {
        self.bits - self.precision()
    }

    /// The exponent field of infinities and NaNs.
    pub fn special_exponent(self) -> i64 {
        2 * self.bias + 1
    }

    pub fn fraction_mask(self) -> i64 {
        (1 << self.fraction_bits) - 1
    }

    pub fn sign_mask(self) -> i64 {
        1 << (self.bits - 1)
    }

    pub fn infinity(self) -> i64 {
        self.special_exponent() << self.fraction_bits
    }

    /// The NaN that the IR's operations give.
    pub fn nan(self) -> i64 {
        self.infinity() | (1 << (self.fraction_bits - 1))
    }

    pub fn min_normal(self) -> f64 {
        power_of_two(1 - self.bias)
    }
}

/// `2^n`, for an `n` in the range of normal doubles.
pub fn power_of_two(n: i64) -> f64 {
    f64::from_bits(((n + 1023) as u64) << 52)
}

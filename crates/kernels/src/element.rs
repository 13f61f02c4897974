//! The types of scalars and of buffers' elements.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::Number;

const HALF_INFINITY: u64 = 0x7C00;
const HALF_NAN: u64 = 0x7E00;
const HALF_SIGN: u64 = 0x8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Element {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
}

impl Element {
    /// The size in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The value with all of this type's bits set. A scalar is passed as its bits, in a `u64`.
    pub fn all_bits(self) -> u64 {
        u64::MAX >> (64 - 8 * self.size())
    }

    /// The size of a scalar in a packet's arguments, where nothing is narrower than 32 bits.
    pub fn wire_size(self) -> usize {
        self.size().max(4)
    }

    /// The type's name in OpenCL C.
    pub fn c_name(self) -> &'static str {
        match self {
            Self::I8 => "char",
            Self::U8 => "uchar",
            Self::I16 => "short",
            Self::U16 => "ushort",
            Self::I32 => "int",
            Self::U32 => "uint",
            Self::U64 => "ulong",
            Self::I64 => "long",
            Self::F16 => "half",
            Self::F32 => "float",
            Self::F64 => "double",
        }
    }

    /// The type with this name in OpenCL C.
    pub fn from_c_name(name: &str) -> Option<Self> {
        use Element::*;
        [I8, U8, I16, U16, I32, U32, I64, U64, F16, F32, F64]
            .into_iter()
            .find(|it| it.c_name() == name)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// The number that these bits stand for, or `None` if the type is a float.
    pub fn integer(self, bits: u64) -> Option<i128> {
        match self {
            Self::I8 => Some((bits as i8).into()),
            Self::I16 => Some((bits as i16).into()),
            Self::I32 => Some((bits as i32).into()),
            Self::I64 => Some((bits as i64).into()),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some(bits.into()),
            Self::F16 | Self::F32 | Self::F64 => None,
        }
    }

    /// The number that these bits stand for, or `None` if the type is an integer.
    pub fn float(self, bits: u64) -> Option<f64> {
        match self {
            Self::F16 => Some(from_half(bits)),
            Self::F32 => Some(f32::from_bits(bits as u32).into()),
            Self::F64 => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// The bits of the float that is nearest to `value`, or `None` if the type is an integer.
    pub fn bits_of_float(self, value: f64) -> Option<u64> {
        match self {
            Self::F16 => Some(to_half(value)),
            Self::F32 => Some((value as f32).to_bits().into()),
            Self::F64 => Some(value.to_bits()),
            _ => None,
        }
    }

    /// The bits of a number, or `None` if this is an integer type that cannot hold it.
    pub fn bits_of(self, number: &Number) -> Option<u64> {
        if self.is_float() {
            return self.bits_of_float(number.as_f64()?);
        }
        let value = number.as_i128()?;
        let bits = value as u64 & self.all_bits();
        (self.integer(bits) == Some(value)).then_some(bits)
    }

    /// Writes a scalar's bits as the number that they stand for in this type.
    pub fn format_value(self, bits: u64) -> String {
        match self.float(bits) {
            Some(value) if self == Self::F64 => format!("{value:?}"),
            Some(value) => format!("{:?}", value as f32),
            None => self.integer(bits).unwrap_or_default().to_string(),
        }
    }

    /// Writes a range of bit patterns as the numbers that they stand for in this type. In a type with a
    /// sign, those can be two ranges: one of negative numbers and one of the others.
    pub fn format_range(self, bits: &RangeInclusive<u64>) -> String {
        let (first, last) = (*bits.start(), *bits.end());
        let span = |from, to| format!("{} to {}", self.format_value(from), self.format_value(to));
        let sign = self.all_bits() / 2 + 1;
        let is_whole_type = first == 0 && last == self.all_bits();
        let largest_magnitude = match self.bits_of_float(f64::INFINITY) {
            Some(_) if is_whole_type => return format!("any {}", self.c_name()),
            // The patterns above infinity's are NaNs, which have no place in a range of numbers.
            Some(infinity) => infinity,
            None if self.is_unsigned() => return span(first, last),
            None if is_whole_type => return span(sign, sign - 1),
            None => sign - 1,
        };
        let mut spans = Vec::new();
        let (low, high) = (first.max(sign), last.min(sign + largest_magnitude));
        if low <= high {
            // A negative float falls as its bits rise, while a negative integer rises with them.
            spans.push(if self.is_float() { span(high, low) } else { span(low, high) });
        }
        if first <= largest_magnitude {
            spans.push(span(first, last.min(largest_magnitude)));
        }
        if spans.is_empty() { "NaN".to_owned() } else { spans.join(", or ") }
    }
}

fn from_half(bits: u64) -> f64 {
    let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64);
    let magnitude = match exponent {
        0 => fraction / f64::from(1 << 24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * f64::from(1 << exponent) / f64::from(1 << 25),
    };
    if bits & HALF_SIGN == 0 { magnitude } else { -magnitude }
}

fn to_half(value: f64) -> u64 {
    if value.is_nan() {
        return HALF_NAN;
    }
    // Subnormal numbers have the spacing of the lowest normal exponent, which is 1 with its bias.
    let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023 + 15).clamp(1, 31);
    let spacing = f64::from_bits(((exponent - 25 + 1023) as u64) << 52);
    let significand = (value.abs() / spacing).round_ties_even() as u64;
    // The significand's leading 1 is added to the exponent, and so is a carry from its rounding.
    let magnitude = ((exponent as u64 - 1) << 10).saturating_add(significand).min(HALF_INFINITY);
    if value.is_sign_negative() { HALF_SIGN | magnitude } else { magnitude }
}

#[cfg(test)]
mod tests {
    use super::Element;

    #[test]
    fn halves_round_to_the_nearest_and_then_to_even() {
        let half = |value| Element::F16.bits_of_float(value).unwrap();
        let value = |bits| Element::F16.float(bits).unwrap();
        let known = [1.0, -2.0, 65504.0, 65520.0, 1e300, 6e-8, -0.0, 0.1].map(half);
        assert_eq!(known, [0x3C00, 0xC000, 0x7BFF, 0x7C00, 0x7C00, 1, 0x8000, 0x2E66]);
        for bits in 0..0x7BFF {
            assert_eq!(half(value(bits)), bits);
            assert_eq!(half((value(bits) + value(bits + 1)) / 2.0), bits + bits % 2);
        }
    }

    #[test]
    fn a_range_is_shown_in_its_own_type() {
        for (element, bits, expected) in [
            (Element::U8, 0..=255, "0 to 255"),
            (Element::U64, 1..=u64::MAX, "1 to 18446744073709551615"),
            (Element::I8, 0..=255, "-128 to 127"),
            (Element::I8, 3..=200, "-128 to -56, or 3 to 127"),
            (Element::I16, 0xFFF0..=0xFFFF, "-16 to -1"),
            (Element::I32, 0..=0xFFFF_FFFF, "-2147483648 to 2147483647"),
            (Element::I32, 1..=64, "1 to 64"),
            (Element::F16, 0..=0x3C00, "0.0 to 1.0"),
            (Element::F64, 0..=u64::MAX, "any double"),
            (Element::F32, 0..=0xFFFF_FFFF, "any float"),
            (Element::F32, 0..=0x3F80_0000, "0.0 to 1.0"),
            (Element::F32, 0x3F80_0000..=0xC000_0000, "-2.0 to -0.0, or 1.0 to inf"),
            (Element::F32, 0x7FC0_0000..=0x7FC0_0001, "NaN"),
        ] {
            assert_eq!(element.format_range(&bits), expected);
        }
    }
}

//! The types of scalars and of buffers' elements.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Element {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    U64,
    F32,
}

impl Element {
    /// The size in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::U64 => 8,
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
            Self::F32 => "float",
        }
    }

    /// Writes a scalar's bits as the number that they stand for in this type.
    pub fn format_value(self, bits: u64) -> String {
        match self {
            Self::I8 => (bits as i8).to_string(),
            Self::I16 => (bits as i16).to_string(),
            Self::I32 => (bits as i32).to_string(),
            Self::F32 => format!("{:?}", f32::from_bits(bits as u32)),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => bits.to_string(),
        }
    }

    /// Writes a range of bit patterns as the numbers that they stand for in this type. In a type with a
    /// sign, those can be two ranges: one of negative numbers and one of the others.
    pub fn format_range(self, bits: &RangeInclusive<u64>) -> String {
        let (first, last) = (*bits.start(), *bits.end());
        let span = |from, to| format!("{} to {}", self.format_value(from), self.format_value(to));
        let sign = self.all_bits() / 2 + 1;
        let is_whole_type = first == 0 && last == self.all_bits();
        let largest_magnitude = match self {
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => return span(first, last),
            Self::F32 if is_whole_type => return "any float".to_owned(),
            // The patterns above infinity's are NaNs, which have no place in a range of numbers.
            Self::F32 => u64::from(f32::INFINITY.to_bits()),
            _ if is_whole_type => return span(sign, sign - 1),
            _ => sign - 1,
        };
        let mut spans = Vec::new();
        let (low, high) = (first.max(sign), last.min(sign + largest_magnitude));
        if low <= high {
            // A negative float falls as its bits rise, while a negative integer rises with them.
            spans.push(if self == Self::F32 { span(high, low) } else { span(low, high) });
        }
        if first <= largest_magnitude {
            spans.push(span(first, last.min(largest_magnitude)));
        }
        if spans.is_empty() { "NaN".to_owned() } else { spans.join(", or ") }
    }
}

#[cfg(test)]
mod tests {
    use super::Element;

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
            (Element::F32, 0..=0xFFFF_FFFF, "any float"),
            (Element::F32, 0..=0x3F80_0000, "0.0 to 1.0"),
            (Element::F32, 0x3F80_0000..=0xC000_0000, "-2.0 to -0.0, or 1.0 to inf"),
            (Element::F32, 0x7FC0_0000..=0x7FC0_0001, "NaN"),
        ] {
            assert_eq!(element.format_range(&bits), expected);
        }
    }
}

//! The types of values.

use serde::{Deserialize, Serialize};

/// The type of a value. Integers have no sign; operations have.
///
/// Wherever a value is held in a `u64`, its bits are the low ones and the others are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Type {
    /// A truth value. It takes part in logic, equality, selects and casts, and is never in memory.
    I1,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Type {
    pub const ALL: [Type; 7] =
        [Type::I1, Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64];

    /// The integer type of this width, if there is one.
    pub fn integer(bits: u32) -> Option<Type> {
        Type::ALL.into_iter().find(|ty| ty.is_integer() && ty.bits() == bits)
    }

    /// The name in the text form.
    pub fn name(self) -> &'static str {
        ["i1", "i8", "i16", "i32", "i64", "f32", "f64"][self as usize]
    }

    /// The little-endian value at the start of `bytes`, if they are enough.
    pub fn read(self, bytes: &[u8]) -> Option<u64> {
        let bytes = bytes.get(..self.bytes() as usize)?;
        Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    pub fn bits(self) -> u32 {
        match self {
            Type::I1 => 1,
            Type::I8 => 8,
            Type::I16 => 16,
            Type::I32 | Type::F32 => 32,
            Type::I64 | Type::F64 => 64,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float()
    }

    /// The integer type of the same width.
    pub fn as_integer(self) -> Type {
        match self {
            Type::F32 => Type::I32,
            Type::F64 => Type::I64,
            integer => integer,
        }
    }

    /// The value with all bits set.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The value with only the highest bit set.
    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// Reads the bits of a value of this type as a signed number.
    pub fn signed(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        ((bits << unused) as i64) >> unused
    }
}

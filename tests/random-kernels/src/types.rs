//! The scalar types of OpenCL C.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    name: &'static str,
    pub kind: Kind,
    pub bytes: usize,
}

pub const INT: Type = Type { name: "int", kind: Kind::Signed, bytes: 4 };
pub const UINT: Type = Type { name: "uint", kind: Kind::Unsigned, bytes: 4 };
pub const ULONG: Type = Type { name: "ulong", kind: Kind::Unsigned, bytes: 8 };
pub const FLOAT: Type = Type { name: "float", kind: Kind::Float, bytes: 4 };
pub const DOUBLE: Type = Type { name: "double", kind: Kind::Float, bytes: 8 };

pub const INTEGERS: [Type; 8] = [
    Type { name: "char", kind: Kind::Signed, bytes: 1 },
    Type { name: "uchar", kind: Kind::Unsigned, bytes: 1 },
    Type { name: "short", kind: Kind::Signed, bytes: 2 },
    Type { name: "ushort", kind: Kind::Unsigned, bytes: 2 },
    INT,
    UINT,
    Type { name: "long", kind: Kind::Signed, bytes: 8 },
    ULONG,
];

impl Type {
    /// The unsigned type that holds this type's bits and is not promoted to `int`, so that
    /// arithmetic in it wraps.
    pub fn wrapping(self) -> Type {
        if self.bytes == 8 { ULONG } else { UINT }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

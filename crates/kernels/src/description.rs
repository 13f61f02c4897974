//! A kernel as data: its arguments, and the bytes of each that a launch touches.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    /// Names the kernel in a dispatch packet.
    pub id: u64,
    pub summary: String,
    pub shape: Shape,
    pub arguments: Vec<Argument>,
}

/// How a launch's global size is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// N independent items: a 1-D offset is allowed, and so is an output that is exactly an input.
    ElementWise,
    /// N items in order, whatever the dimensions.
    Sequence,
    /// W x H pixels.
    Picture,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    pub element: Element,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Kind {
    Buffer { access: Access, extent: Extent },
    Scalar { range: RangeInclusive<u64> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    /// Every byte of the extent is written, and none is read first.
    Write,
}

/// How many elements of a buffer a launch touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// One for each work-item. A slice writes only its own.
    PerItem,
    /// As an output, this is the state that is carried from one slice to the next.
    Fixed(u64),
    /// As many as the scalar argument with this index says.
    CountedBy(usize),
}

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
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::U64 => 8,
        }
    }

    /// A scalar is its bits, whatever its type, and this is the largest.
    pub fn all_bits(self) -> u64 {
        u64::MAX >> (64 - 8 * self.size())
    }

    /// The size of a scalar in a packet's arguments, where nothing is narrower than 32 bits.
    pub fn wire_size(self) -> usize {
        self.size().max(4)
    }

    fn c_name(self) -> &'static str {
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
}

impl Argument {
    pub fn input(name: &str, element: Element, extent: Extent) -> Self {
        Self { name: name.to_owned(), element, kind: Kind::Buffer { access: Access::Read, extent } }
    }

    pub fn output(name: &str, element: Element, extent: Extent) -> Self {
        Self {
            name: name.to_owned(),
            element,
            kind: Kind::Buffer { access: Access::Write, extent },
        }
    }

    pub fn scalar(name: &str, element: Element, range: RangeInclusive<u64>) -> Self {
        Self { name: name.to_owned(), element, kind: Kind::Scalar { range } }
    }

    /// `None` for a scalar.
    pub fn access(&self) -> Option<Access> {
        match self.kind {
            Kind::Buffer { access, .. } => Some(access),
            Kind::Scalar { .. } => None,
        }
    }

    /// The type as C would spell it, such as `short*`.
    pub fn type_name(&self) -> String {
        format!("{}{}", self.element.c_name(), if self.access().is_some() { "*" } else { "" })
    }
}

/// A kernel's name with underscores for dots, for languages that want an identifier.
pub fn alias(name: &str) -> String {
    name.replace('.', "_")
}

impl Description {
    /// Whether `name` is this kernel's name, or its [`alias`]. It allocates nothing.
    pub fn answers_to(&self, name: &str) -> bool {
        let alias = self.name.chars().map(|c| if c == '.' { '_' } else { c });
        self.name == name || alias.eq(name.chars())
    }
}

//! Describes a kernel as data: its arguments, and which bytes of each a launch touches.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::element::Element;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    /// The number that identifies the kernel in a dispatch packet.
    pub id: u64,
    /// One line on what the kernel does, such as "adds two arrays, wrapping".
    pub summary: String,
    /// Further words and phrases by which a search of the catalogue finds the kernel.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    pub shape: Shape,
    pub arguments: Vec<Argument>,
}

/// How a launch's global size is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// N independent items. A launch may have a 1-D offset, and may write an output over an input.
    ElementWise,
    /// N items in order, where N is the product of the global sizes.
    Sequence,
    /// W x H pixels.
    Picture,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    /// One line on what the argument means. It may be empty for a kernel that a database describes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub element: Element,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Kind {
    Buffer {
        access: Access,
        extent: Extent,
    },
    /// `range` bounds the scalar's bits as an unsigned number, whatever its type.
    Scalar {
        range: RangeInclusive<u64>,
    },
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
    /// One element for each work-item. A slice writes only the elements of its own items.
    PerItem,
    /// This many elements. An output of this kind carries a reduction's state from one slice to the next.
    Fixed(u64),
    /// As many elements as the value of the scalar argument with this index.
    CountedBy(usize),
}

impl Argument {
    pub fn input(name: &str, element: Element, extent: Extent) -> Self {
        Self::new(name, element, Kind::Buffer { access: Access::Read, extent })
    }

    pub fn output(name: &str, element: Element, extent: Extent) -> Self {
        Self::new(name, element, Kind::Buffer { access: Access::Write, extent })
    }

    pub fn scalar(name: &str, element: Element, range: RangeInclusive<u64>) -> Self {
        Self::new(name, element, Kind::Scalar { range })
    }

    fn new(name: &str, element: Element, kind: Kind) -> Self {
        Self { name: name.to_owned(), description: String::new(), element, kind }
    }

    /// Sets the line that tells users what the argument means.
    pub fn described(self, description: &str) -> Self {
        Self { description: description.to_owned(), ..self }
    }

    /// How a launch uses the buffer, or `None` if the argument is a scalar.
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

    /// Whether the two descriptions are equal apart from their documentation, which is the summary,
    /// the keywords and the arguments' descriptions.
    pub fn has_same_interface(&self, other: &Self) -> bool {
        let is_same_argument = |(ours, theirs): (&Argument, &Argument)| {
            ours.name == theirs.name && ours.element == theirs.element && ours.kind == theirs.kind
        };
        self.id == other.id
            && self.shape == other.shape
            && self.name == other.name
            && self.arguments.len() == other.arguments.len()
            && self.arguments.iter().zip(&other.arguments).all(is_same_argument)
    }
}

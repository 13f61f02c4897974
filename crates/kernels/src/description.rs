//! Describes a kernel as data: its arguments, and which bytes of each a launch touches.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::element::Element;
use crate::expression::Expression;
use crate::rules::Rules;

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
    #[serde(flatten)]
    pub rules: Rules,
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
    /// W x H x D items. A side that the launch leaves out is 1.
    Volume,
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
    /// Any byte of the extent may be read, and any may be written.
    ReadWrite,
}

/// How many elements of a buffer a launch touches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// One element for each work-item. A slice writes only the elements of its own items.
    PerItem,
    /// This many elements. An output of this kind carries a reduction's state from one slice to the next.
    Fixed(u64),
    /// As many elements as the value of the scalar argument with this index.
    CountedBy(usize),
    /// As `Fixed`, with as many elements as this expression says.
    Sized(Expression),
    /// Index `i` of the split axis has `length` elements, from the element `i * pitch` on. Without a pitch,
    /// they follow each other. A slice writes only the elements of its own indices.
    PerIndex {
        length: Expression,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pitch: Option<Expression>,
    },
}

impl Shape {
    /// How many sides of the global size the kernel tells apart.
    pub fn dimensions(self) -> usize {
        match self {
            Self::ElementWise | Self::Sequence => 1,
            Self::Picture => 2,
            Self::Volume => 3,
        }
    }
}

impl Access {
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    pub fn writes(self) -> bool {
        self != Self::Read
    }
}

/// The constructors take expressions that are written in almacl's own source, and panic if one is wrong.
impl Extent {
    pub fn sized(count: &str) -> Self {
        Self::Sized(Expression::literal(count))
    }

    pub fn per_index(length: &str) -> Self {
        Self::PerIndex { length: Expression::literal(length), pitch: None }
    }

    pub fn pitched(length: &str, pitch: &str) -> Self {
        let pitch = Some(Expression::literal(pitch));
        Self::PerIndex { length: Expression::literal(length), pitch }
    }

    /// Whether each slice has its own part of the buffer.
    pub fn follows_slices(&self) -> bool {
        matches!(self, Self::PerItem | Self::PerIndex { .. })
    }
}

impl Argument {
    pub fn input(name: &str, element: Element, extent: Extent) -> Self {
        Self::new(name, element, Kind::Buffer { access: Access::Read, extent })
    }

    pub fn output(name: &str, element: Element, extent: Extent) -> Self {
        Self::new(name, element, Kind::Buffer { access: Access::Write, extent })
    }

    /// A buffer that is both read and written.
    pub fn in_place(name: &str, element: Element, extent: Extent) -> Self {
        Self::new(name, element, Kind::Buffer { access: Access::ReadWrite, extent })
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

    pub fn is_written(&self) -> bool {
        self.access().is_some_and(Access::writes)
    }

    /// The expressions that give the buffer's size.
    pub(crate) fn expressions(&self) -> Vec<&Expression> {
        match &self.kind {
            Kind::Buffer { extent: Extent::Sized(count), .. } => vec![count],
            Kind::Buffer { extent: Extent::PerIndex { length, pitch }, .. } => {
                [length].into_iter().chain(pitch).collect()
            }
            _ => Vec::new(),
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
    pub fn scalar_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.access().is_none())
    }

    pub fn buffer_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.access().is_some())
    }

    /// Every expression in the description, apart from those of the derived values.
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let Rules { split, requires, work, .. } = &self.rules;
        let of_rules = split.iter().map(|split| &split.along).chain(requires).chain(work);
        of_rules.chain(self.arguments.iter().flat_map(Argument::expressions))
    }

    /// Whether it takes more than a global size and scalars within their ranges to make a valid launch.
    pub fn has_expressions(&self) -> bool {
        !self.rules.derived.is_empty() || self.expressions().next().is_some()
    }

    /// Whether `name` is this kernel's name, or its [`alias`]. It allocates nothing.
    pub fn answers_to(&self, name: &str) -> bool {
        let alias = self.name.chars().map(|c| if c == '.' { '_' } else { c });
        self.name == name || alias.eq(name.chars())
    }

    /// Whether the two descriptions are equal apart from their documentation, which is the summary,
    /// the keywords, the arguments' descriptions, the measure of work and the examples.
    pub fn has_same_interface(&self, other: &Self) -> bool {
        let is_same_argument = |(ours, theirs): (&Argument, &Argument)| {
            ours.name == theirs.name && ours.element == theirs.element && ours.kind == theirs.kind
        };
        self.id == other.id
            && self.shape == other.shape
            && self.name == other.name
            && self.rules.has_same_interface(&other.rules)
            && self.arguments.len() == other.arguments.len()
            && self.arguments.iter().zip(&other.arguments).all(is_same_argument)
    }
}

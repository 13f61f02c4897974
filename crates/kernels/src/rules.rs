//! The part of a kernel's description that is about a launch as a whole, and not about one argument.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use crate::expression::Expression;

/// The names by which an expression refers to the launch's size.
pub const SIZE_NAMES: [&str; 4] = ["width", "height", "depth", "items"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// Without it, a launch can be split between any two work-items.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
    /// Conditions that a launch must meet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Expression>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub derived: Vec<Derived>,
    /// How much a launch has to do, in whatever the kernel's speed counts. Without it, that is work-items.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Expression>,
    /// Launches that meet the rules. The catalogue shows the first, and a build times the last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
}

/// The axis along which a launch is cut into slices. A slice is a range of that axis's indices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// The number of indices.
    pub along: Expression,
    /// Every slice starts at a multiple of this.
    pub step: u32,
}

/// A 32-bit number that the host computes, and passes to the kernel after its arguments. An expression
/// may name any derived value, and a derived value may name those before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Derived {
    pub name: String,
    pub value: Expression,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    /// The global size.
    pub size: [u32; 3],
    /// The value of each scalar argument, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scalars: BTreeMap<String, Number>,
}

impl Rules {
    /// Whether the two allow the same launches, and give a kernel the same packets.
    pub(crate) fn has_same_interface(&self, other: &Self) -> bool {
        self.split == other.split
            && self.requires == other.requires
            && self.derived == other.derived
    }
}

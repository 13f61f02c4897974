//! What the description of a kernel in OpenCL C uses.

use crate::builtin::DefinitionOf;
use crate::expression::Expression;
use crate::program::Program;
use crate::rules::Rules;

pub(super) type Definition = DefinitionOf<Program>;

/// These kernels hold a picture's coordinates in an `int` or a `float`.
pub(super) const MAX_SIDE: u64 = 1 << 24;

/// The rules of a kernel for pictures, which is told their size and is split between their rows.
pub(super) fn picture_rules() -> Rules {
    let rules = Rules::default().derive("columns", "width").derive("rows", "height");
    rules.require(&format!("max(width, height) <= {MAX_SIDE}")).split("height", 1)
}

/// The rules of a kernel with a work-item for each element, which is told how many those are.
pub(super) fn counted_rules(scalars: &[f64]) -> Rules {
    let rules = Rules::default().derive("count", "items");
    rules.example([12, 1, 1], scalars).example([1 << 15, 1, 1], scalars)
}

impl Program {
    /// Takes expressions that are written in almacl's own source, and panics if one is wrong.
    pub(super) fn with_size(self, size: [&str; 3]) -> Self {
        Self { size: Some(size.map(Expression::literal)), ..self }
    }

    /// The compiler expects the worst of addresses that it cannot predict, and so may choose one lane for
    /// a kernel whose neighbouring work-items nearly always turn out to read neighbouring elements.
    pub(super) fn with_lanes(self, lanes: u32) -> Self {
        Self { lanes: Some(lanes), ..self }
    }
}

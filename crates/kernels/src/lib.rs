//! The kernel registry: for each built-in kernel, the bytes that a launch touches and what it computes.
//!
//! A [`Description`] is plain data, so a database can describe further kernels. From it come the sizes
//! ([`Geometry`]) and the bounds checks of a launch ([`Plan`]), and the rules for splitting a launch into slices ([`Slice`]).

mod builtin;
mod bundles;
mod description;
mod element;
mod entry;
mod expression;
mod float;
mod fourier;
mod geometry;
mod kernel;
mod matrix_product;
mod opencl;
mod plan;
mod program;
mod refusal;
mod registry;
mod rules;
mod simd;
mod slice;
mod stencil;
#[cfg(test)]
mod tests;
mod validate;

pub use bundles::bundles;
pub use description::{Access, Argument, Description, Extent, Kind, Shape, alias};
pub use element::Element;
pub use expression::{Expression, Operator, Term};
pub use geometry::{Few, Geometry, Grid, Rows, Span};
pub use kernel::{Family, Implementation, Kernel};
pub use plan::{Binding, Operand, Plan};
pub use program::{Program, WorkGroups};
pub use refusal::Refusal;
pub use registry::{all, by_id, by_name, families};
pub use rules::{Derived, Example, Rules, SIZE_NAMES, Split};
pub use slice::{CpuFunction, Slice};

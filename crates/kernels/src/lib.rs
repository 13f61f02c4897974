//! The kernel registry: for each built-in kernel, the bytes that a launch touches and what it computes.
//!
//! A [`Description`] is plain data, so a database can describe further kernels. From it come the bounds
//! checks of a launch ([`Plan`]), and the rules for splitting a launch into slices ([`Slice`]).

mod builtin;
mod description;
mod element;
mod kernel;
mod plan;
mod registry;
mod slice;
mod stencil;
#[cfg(test)]
mod tests;
mod validate;

pub use description::{Access, Argument, Description, Extent, Kind, Shape, alias};
pub use element::Element;
pub use kernel::{Family, Kernel};
pub use plan::{Binding, Few, Grid, Operand, Plan, Refusal};
pub use registry::{all, by_id, by_name, families};
pub use slice::{CpuFunction, Slice};

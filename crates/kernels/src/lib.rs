//! The kernel registry: what each built-in kernel touches, and what it computes.

mod builtin;
mod description;
mod plan;
mod slice;
mod stencil;
#[cfg(test)]
mod tests;
mod validate;

use std::sync::{Arc, LazyLock};

pub use description::{Access, Argument, Description, Element, Extent, Kind, Shape, alias};
pub use plan::{Binding, Few, Grid, Operand, Plan, Refusal};
pub use slice::{CpuFunction, Slice};

#[derive(Debug)]
pub struct Kernel {
    pub description: Description,
    pub cpu: Option<CpuFunction>,
}

impl Kernel {
    /// Whether a launch of the one is a launch of the other. Their summaries may differ.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other]
            .map(|Self { description: it, .. }| (it.id, it.shape, &it.name, &it.arguments));
        std::ptr::eq(self, other) || ours == theirs
    }
}

/// The kernels of one source file, which share a starter image.
pub struct Family {
    pub name: &'static str,
    pub kernels: Vec<Arc<Kernel>>,
}

static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(builtin::families);

pub fn families() -> &'static [Family] {
    &FAMILIES
}

pub fn all() -> impl Iterator<Item = &'static Arc<Kernel>> {
    families().iter().flat_map(|family| &family.kernels)
}

/// Finds a kernel by its dotted name or its alias.
pub fn by_name(name: &str) -> Option<&'static Arc<Kernel>> {
    all().find(|kernel| kernel.description.answers_to(name))
}

pub fn by_id(id: u64) -> Option<&'static Arc<Kernel>> {
    all().find(|kernel| kernel.description.id == id)
}

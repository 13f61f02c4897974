//! A kernel: its description, and its implementation for the CPU.

use std::sync::Arc;

use crate::description::Description;
use crate::slice::CpuFunction;

#[derive(Debug)]
pub struct Kernel {
    pub description: Description,
    /// `None` for a kernel that a database describes, which runs only on a board.
    pub cpu: Option<CpuFunction>,
}

impl Kernel {
    /// Whether the two are the same kernel, even if their documentation differs.
    pub fn is_same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.description.has_same_interface(&other.description)
    }
}

/// The kernels of one source file. By default, `almacl build` makes one image for each family.
pub struct Family {
    pub name: &'static str,
    pub kernels: Vec<Arc<Kernel>>,
}

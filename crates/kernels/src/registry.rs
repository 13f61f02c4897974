//! Looks up the built-in kernels.

use std::sync::{Arc, LazyLock};

use crate::kernel::{Family, Kernel};
use crate::{builtin, opencl};

static FAMILIES: LazyLock<Vec<Family>> =
    LazyLock::new(|| builtin::families().into_iter().chain(opencl::families()).collect());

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

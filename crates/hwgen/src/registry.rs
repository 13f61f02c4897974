//! Looks up the registry's kernels and families by name.

use std::sync::Arc;

use almacl_kernels::{self as kernels, Family, Kernel};
use anyhow::{Context, Result};

/// Finds a family of the registry. The error lists all of them.
pub fn family(name: &str) -> Result<&'static Family> {
    kernels::families().iter().find(|family| family.name == name.trim()).with_context(|| {
        let known: Vec<_> = kernels::families().iter().map(|family| family.name).collect();
        format!("no family is named {name:?}; the families are {}", known.join(", "))
    })
}

/// Finds a kernel of the registry. The error lists all of them.
pub fn kernel(name: &str) -> Result<&'static Arc<Kernel>> {
    kernels::by_name(name.trim()).with_context(|| {
        let known: Vec<_> = kernels::all().map(|kernel| kernel.description.name.as_str()).collect();
        format!("no kernel is named {name:?}; the kernels are {}", known.join(", "))
    })
}

//! Looks up the registry's kernels by name, and makes their images for the virtual board.

use std::slice;
use std::sync::Arc;

use almacl::boards::virtual_board::{MAX_REGIONS, image};
use almacl_kernels::{self as kernels, Kernel};
use anyhow::{Context, Result};
use bitstream_db::BitstreamEntry;
use semver::Version;

/// Makes one image for each kernel in `names` or, if there are none, one for each family of kernels.
pub fn virtual_images(names: &[String]) -> Result<Vec<BitstreamEntry<Vec<u8>>>> {
    let version = &Version::new(1, 0, 0);
    if names.is_empty() {
        return Ok(image::starters(version, MAX_REGIONS));
    }
    names
        .iter()
        .map(|name| Ok(image::build(name, slice::from_ref(kernel(name)?), version, MAX_REGIONS)))
        .collect()
}

/// Finds a kernel of the registry. The error lists all of them.
pub fn kernel(name: &str) -> Result<&'static Arc<Kernel>> {
    kernels::by_name(name.trim()).with_context(|| {
        let known: Vec<_> = kernels::all().map(|kernel| kernel.description.name.as_str()).collect();
        format!("no kernel is named {name:?}; the kernels are {}", known.join(", "))
    })
}

//! A bundle is one image with several of the registry's kernels, so that no load comes between them.

use std::sync::Arc;

use almacl_kernels::{self as kernels, Kernel};
use anyhow::{Context, Result, ensure};

use crate::manifest::{Area, Manifest};
use crate::registry;

/// The bundle's name with its kernels. Without `members`, it must be one of almacl's own.
pub fn group(name: &str, members: &[String]) -> Result<(String, Vec<Arc<Kernel>>)> {
    if members.is_empty() {
        let own = kernels::bundles().iter().find(|bundle| bundle.name == name);
        let own = own.with_context(|| {
            let known = Vec::from_iter(kernels::bundles().iter().map(|bundle| bundle.name));
            format!("name the kernels of {name:?}, or one of the bundles {}", known.join(", "))
        })?;
        return Ok((name.to_owned(), own.kernels.clone()));
    }
    // A database keeps only the newest image of a name in use.
    ensure!(
        registry::family(name).is_err() && kernels::by_name(name).is_none(),
        "the bundle would replace the image {name}; give it another name"
    );
    ensure!(members.len() > 1, "a bundle has at least two kernels");
    let mut found: Vec<Arc<Kernel>> = Vec::new();
    for member in members {
        let kernel = registry::kernel(member)?;
        ensure!(!found.iter().any(|it| it.is_same_as(kernel)), "the bundle has {member} twice");
        found.push(kernel.clone());
    }
    Ok((name.to_owned(), found))
}

/// Joins manifests of almacl's own, which have no defines, include folders or memory on the chip. The
/// area counts the template once for each, so it is too large rather than too small.
pub fn join(name: &str, parts: Vec<Manifest>) -> Option<Manifest> {
    let mut joined = parts.into_iter().reduce(|mut joined, part| {
        for source in part.sources {
            if !joined.sources.contains(&source) {
                joined.sources.push(source);
            }
        }
        joined.kernels.extend(part.kernels);
        joined.area = sum(joined.area, part.area);
        joined
    })?;
    name.clone_into(&mut joined.name);
    Some(joined)
}

fn sum(first: Option<Area>, second: Option<Area>) -> Option<Area> {
    let (first, second) = (first?, second?);
    Some(Area {
        luts: first.luts + second.luts,
        dsps: first.dsps + second.dsps,
        block_rams: first.block_rams + second.block_rams,
    })
}

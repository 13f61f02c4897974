//! Which images a build is to make.

use std::path::PathBuf;
use std::sync::Arc;

use almacl::boards::virtual_board::{MAX_REGIONS, image};
use almacl_kernels::{self as kernels, Kernel};
use anyhow::{Context, Result, ensure};
use bitstream_db::BitstreamEntry;
use semver::Version;

use crate::{bundle, described, registry};

/// With nothing in it, it chooses an image for each family of the registry.
#[derive(Clone, Copy, Default)]
pub struct Choice<'a> {
    /// An image for each of these, in place of the registry's.
    pub manifests: &'a [PathBuf],
    /// An image for each of these kernels alone.
    pub kernels: &'a [String],
    /// An image for each of these families of the registry.
    pub families: &'a [String],
    /// Only one image, of this name, with all of `kernels`. Without any, it is one of almacl's own bundles.
    pub bundle: Option<&'a str>,
    /// No kernel's hardware gets more lanes than this.
    pub most_lanes: Option<usize>,
}

/// An image's name, and its kernels.
pub(crate) type Group = (String, Vec<Arc<Kernel>>);

impl Choice<'_> {
    /// The chosen images of the registry's kernels. There must be no manifests.
    pub(crate) fn of_registry(&self) -> Result<Vec<Group>> {
        if let Some(name) = self.bundle {
            return Ok(vec![bundle::group(name, self.kernels)?]);
        }
        let mut groups = Vec::new();
        for name in self.kernels {
            let kernel = registry::kernel(name)?;
            groups.push((kernel.description.name.clone(), vec![kernel.clone()]));
        }
        let mut families = Vec::new();
        for name in self.families {
            families.push(registry::family(name)?);
        }
        if self.kernels.is_empty() && self.families.is_empty() {
            families.extend(kernels::families());
        }
        groups.extend(families.iter().map(|it| (it.name.to_owned(), it.kernels.clone())));
        Ok(groups)
    }

    pub fn virtual_images(&self) -> Result<Vec<BitstreamEntry<Vec<u8>>>> {
        let mut groups =
            if self.manifests.is_empty() { self.of_registry()? } else { self.of_manifests()? };
        // A card's bundle takes hours to build, so only here do almacl's own come unasked.
        if let Self { manifests: [], kernels: [], families: [], bundle: None, .. } = self {
            groups.extend(kernels::bundles().iter().map(|it| (it.name.into(), it.kernels.clone())));
        }
        let mut images = Vec::new();
        for (name, kernels) in &groups {
            for kernel in kernels {
                ensure!(
                    kernel.cpu.is_some(),
                    "the virtual board can run {} only if its `reference` is a file of OpenCL C",
                    kernel.description.name
                );
            }
            images.push(image::build(name, kernels, &Version::new(1, 0, 0), MAX_REGIONS));
        }
        Ok(images)
    }

    fn of_manifests(&self) -> Result<Vec<Group>> {
        let mut groups = Vec::new();
        for path in self.manifests {
            let image = described::read(path)?;
            let name = image.name.with_context(|| format!("{} has no `name`", path.display()))?;
            groups.push((name, Vec::from_iter(image.kernels.into_iter().map(|it| it.kernel))));
        }
        if self.kernels.is_empty() {
            return Ok(groups);
        }
        let mut singles = Vec::new();
        for name in self.kernels {
            let mut all = groups.iter().flat_map(|(_, kernels)| kernels);
            let kernel = all.find(|kernel| kernel.description.answers_to(name));
            let kernel = kernel.with_context(|| format!("no manifest has the kernel {name}"))?;
            singles.push((name.clone(), vec![kernel.clone()]));
        }
        Ok(singles)
    }
}

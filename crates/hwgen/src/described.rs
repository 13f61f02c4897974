//! Reads only the kernels of a manifest, for an image that is not built from its datapaths: one for the virtual
//! board, or one from somebody's own tool flow.

use std::path::Path;
use std::sync::Arc;

use almacl::config::stored;
use almacl_kernels::{Expression, Kernel};
use anyhow::{Context, Error, Result};
use bitstream_db::Limits;
use serde::Deserialize;

use crate::manifest;
use crate::new_kernel::NewKernel;
use crate::registry;

/// The keys that are only about datapaths may be there or not, and are passed over.
#[derive(Deserialize)]
struct File {
    name: Option<String>,
    #[serde(rename = "kernel")]
    kernels: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    name: String,
    /// A limit that is passed over would give wrong results, so its likeliest misspelling counts too.
    #[serde(alias = "max_width")]
    max_width: Option<u64>,
    #[serde(default)]
    requires: Vec<Expression>,
    new: Option<NewKernel>,
}

pub struct DescribedImage {
    pub name: Option<String>,
    pub kernels: Vec<DescribedKernel>,
}

pub struct DescribedKernel {
    pub kernel: Arc<Kernel>,
    /// Whether it has a `[kernel.new]` table, and so is not the registry's.
    pub is_new: bool,
    max_width: Option<u64>,
    requires: Vec<Expression>,
}

/// `path` is the manifest itself, or a folder with an `image.toml`.
pub fn read(path: &Path) -> Result<DescribedImage> {
    let path = manifest::locate(path)?;
    let File { name, kernels: entries } = stored::read(&path)?;
    let mut kernels = Vec::new();
    for Entry { name, max_width, requires, mut new } in entries {
        let kernel = match &mut new {
            Some(new) => {
                new.compile_reference(&name, &path)?;
                new.kernel(&name).map(Arc::new)
            }
            None => registry::kernel(&name).cloned().context("it has no [kernel.new] table"),
        };
        let kernel = kernel.with_context(|| format!("the kernel {name}"))?;
        kernels.push(DescribedKernel { kernel, is_new: new.is_some(), max_width, requires });
    }
    Ok(DescribedImage { name, kernels })
}

impl DescribedKernel {
    /// The limits of the manifest's datapath. Its lanes are not known here, so no condition may name them.
    pub fn limits(&self) -> Result<Limits> {
        let description = &self.kernel.description;
        for condition in &self.requires {
            let checked = description.check_image_condition(condition).map_err(Error::msg);
            checked.with_context(|| format!("`requires` of {}", description.name))?;
        }
        let requires = self.requires.iter().map(Expression::to_string).collect();
        Ok(Limits { max_width: self.max_width, requires, ..Limits::default() })
    }
}

//! An image's manifest, as its author writes it. `docs/new-kernel.md` describes the keys.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use almacl::config::stored;
use almacl_kernels::Expression;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::new_kernel::NewKernel;
use crate::sources::{self, Source};

pub const FILE: &str = "image.toml";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Manifest {
    #[serde(rename = "version")]
    _version: u32,
    pub name: String,
    sources: Vec<String>,
    pub on_chip_memory: Option<String>,
    pub licence: Option<String>,
    /// What the image takes on a bus of 512 bits.
    pub area: Option<Area>,
    #[serde(rename = "kernel")]
    pub kernels: Vec<KernelEntry>,
    /// The folder that holds the manifest, or `None` for one of almacl's own, which are embedded.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

/// An amount of an FPGA's logic, counted in AMD's 6-input LUTs, DSP slices and 36 Kb block RAMs.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Area {
    pub luts: u64,
    pub dsps: u64,
    pub block_rams: u64,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KernelEntry {
    pub name: String,
    pub module: String,
    pub lanes: usize,
    #[serde(default)]
    pub parameters: BTreeMap<String, i32>,
    pub max_width: Option<u32>,
    /// Conditions on the launches that this datapath can take. They may name `lanes`.
    #[serde(default)]
    pub requires: Vec<Expression>,
    #[serde(default)]
    pub before: Halo,
    #[serde(default)]
    pub after: Halo,
    #[serde(default)]
    pub random_access: Vec<String>,
    #[serde(default)]
    pub burst_reads: Vec<String>,
    #[serde(default)]
    pub burst_writes: Vec<String>,
    pub new: Option<NewKernel>,
}

/// How far, in one direction, an item's inputs can lie from the item itself. Each row counts as the
/// picture's width plus one item, so that it includes the diagonal neighbour.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Halo {
    pub rows: u8,
    pub items: u16,
}

impl Manifest {
    /// Reads a manifest. `path` is the file itself, or a folder with an `image.toml`.
    pub fn read(path: &Path) -> Result<Self> {
        let path = locate(path)?;
        let mut manifest =
            Self { folder: path.parent().map(Path::to_owned), ..stored::read(&path)? };
        for entry in &mut manifest.kernels {
            if let Some(new) = &mut entry.new {
                new.compile_reference(&entry.name, &path)?;
            }
        }
        Ok(manifest)
    }

    /// The manifests of the registry's kernels, from almaif-rtl/datapaths.
    pub fn built_in() -> Result<Vec<Self>> {
        let mut manifests = Vec::new();
        for source in sources::folder("datapaths") {
            if source.name.ends_with(".toml") {
                manifests.push(stored::parse(Path::new(&source.name), &source.text)?);
            }
        }
        Ok(manifests)
    }

    /// Reads the source files that the manifest lists.
    pub fn sources(&self) -> Result<Vec<Source>> {
        let read = |name: &String| match &self.folder {
            Some(folder) => read_source(&folder.join(name)),
            None => sources::file("datapaths", name).context("it is missing"),
        };
        self.sources.iter().map(read).collect()
    }
}

/// The absolute path of a manifest that is given as the file itself, or as a folder with an `image.toml`.
pub fn locate(path: &Path) -> Result<PathBuf> {
    Ok(std::path::absolute(if path.is_dir() { path.join(FILE) } else { path.to_owned() })?)
}

fn read_source(path: &Path) -> Result<Source> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    // The name ends up in the tools' command lines and scripts.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    ensure!(
        is_plain && [".sv", ".v", ".svh"].iter().any(|end| name.ends_with(end)),
        "{name:?} must end in .sv, .v or .svh, and have only letters, digits and ._-"
    );
    // The tools do not accept a byte order mark.
    Ok(Source::new(name, text.trim_start_matches('\u{FEFF}')))
}

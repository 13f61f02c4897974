//! An image's manifest, as its author writes it. `docs/new-kernel.md` describes the keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use almacl::config::stored;
use almacl_kernels::Expression;
use anyhow::Result;
use serde::Deserialize;

use crate::new_kernel::NewKernel;
use crate::sources;

pub const FILE: &str = "image.toml";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Manifest {
    #[serde(rename = "version")]
    _version: u32,
    pub name: String,
    pub sources: Vec<String>,
    #[serde(default)]
    pub include_folders: Vec<String>,
    #[serde(default)]
    pub defines: BTreeMap<String, Define>,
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
    #[serde(default = "one")]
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
    /// For how many cycles the check lets the datapath move no data.
    pub max_quiet_cycles: Option<u64>,
    pub core: Option<CoreEntry>,
    pub new: Option<NewKernel>,
}

fn one() -> usize {
    1
}

/// The `[kernel.core]` table, which says that the module is an existing core.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CoreEntry {
    pub ports: BTreeMap<String, PortValue>,
    pub clock: Option<String>,
    pub reset: Option<String>,
    pub reset_n: Option<String>,
    pub registers: BTreeMap<String, u32>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or a name in quotes")]
pub enum PortValue {
    Number(i64),
    Name(String),
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected true, false, a whole number, or text in quotes")]
pub enum Define {
    Flag(bool),
    Number(i64),
    Text(String),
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
}

/// The absolute path of a manifest that is given as the file itself, or as a folder with an `image.toml`.
pub fn locate(path: &Path) -> Result<PathBuf> {
    Ok(std::path::absolute(if path.is_dir() { path.join(FILE) } else { path.to_owned() })?)
}

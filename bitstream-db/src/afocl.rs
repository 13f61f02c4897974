//! Database folders in AFOCL's layout. They have no hashes, so they count only as the user's own files.

use std::path::{Component, Path, PathBuf};

use semver::Version;
use serde::Deserialize;

use crate::error::Error;
use crate::files;
use crate::image::{ANY_SHELL_BUILD, About, BitstreamEntry, MAX_IMAGE_SIZE, RegionFiles, Served};
use crate::index::{self, ROOT_FILE};

const MANIFEST: &str = "db.json";
const MAX_MANIFEST_SIZE: u64 = 16 << 20;

/// One shell's subfolder.
pub struct Overlay {
    /// The manifest's `device`, in lower case.
    pub shell: String,
    /// There is one image for each firmware of each accelerator.
    pub images: Vec<BitstreamEntry<PathBuf>>,
}

impl Overlay {
    /// Whether the overlay serves a shell. AFOCL names only the FPGA, so it serves all of its shells.
    pub fn is_for(&self, shell: &str) -> bool {
        let (shell, ours) = (shell.to_lowercase(), self.shell.as_str());
        let card = shell.strip_prefix("xilinx_").and_then(|rest| rest.split('_').next());
        shell == ours
            || card.is_some_and(|card| ours.strip_prefix("alveo") == Some(card))
            || (ours == "arria10" && shell.contains("a10"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Manifest {
    device: String,
    external_memory: Option<String>,
    accelerators: Vec<Accelerator>,
}

#[derive(Deserialize)]
struct Accelerator {
    name: String,
    filename: String,
    firmwares: Vec<Firmware>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Firmware {
    filename: String,
    builtin_kernels: Vec<u64>,
}

pub fn is_layout_of(folder: &Path) -> bool {
    !folder.join(ROOT_FILE).exists()
        && overlay_folders(folder).is_ok_and(|folders| !folders.is_empty())
}

/// Reads every overlay of a folder. `kernel` turns a kernel's id into its entry, and an id for which it
/// returns `None` is left out.
pub fn read(folder: &Path, kernel: impl Fn(u64) -> Option<Served>) -> Result<Vec<Overlay>, Error> {
    let mut overlays = Vec::new();
    for subfolder in overlay_folders(folder)? {
        let path = subfolder.join(MANIFEST);
        let text = files::read_text(&path, MAX_MANIFEST_SIZE)?;
        let overlay = parse_overlay(&subfolder, &text, &kernel)
            .map_err(|cause| Error::Afocl { file: path.display().to_string(), cause })?;
        overlays.push(overlay);
    }
    Ok(overlays)
}

/// Reads one of the files that `read` names.
pub fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    Ok(files::read_whole(path, MAX_IMAGE_SIZE)?)
}

fn overlay_folders(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let is_overlay = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().contains("overlay"))
            && path.is_dir()
    };
    let mut folders: Vec<_> =
        files::list(folder)?.into_iter().map(|(path, _)| path).filter(is_overlay).collect();
    folders.sort();
    Ok(folders)
}

fn parse_overlay(
    folder: &Path,
    text: &str,
    kernel: impl Fn(u64) -> Option<Served>,
) -> Result<Overlay, String> {
    let manifest: Manifest = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let shell = manifest.device.trim().to_lowercase();
    index::check_name(&shell).map_err(|error| error.to_string())?;
    if shell == "rtl" {
        return Err(
            "images for the shell rtl are native code, so they come only from a signed database"
                .to_owned(),
        );
    }
    let mut images = Vec::new();
    for Accelerator { name, filename, firmwares } in &manifest.accelerators {
        let home = within(&folder.join("accelerators"), name)?;
        let mut about = About::default();
        about.properties.insert(About::IP.to_owned(), format!("{name}:{name}_1"));
        if let Some(memory) = &manifest.external_memory {
            about.properties.insert("external-memory".to_owned(), memory.clone());
        }
        for firmware in firmwares {
            let name = if firmwares.len() == 1 {
                name.clone()
            } else {
                format!("{name}+{}", firmware.filename)
            };
            index::check_name(&name).map_err(|error| error.to_string())?;
            images.push(BitstreamEntry {
                name,
                version: Version::new(1, 0, 0),
                shell_build: ANY_SHELL_BUILD.to_owned(),
                bitstream: RegionFiles::Regions([(0, within(&home, filename)?)].into()),
                firmware: Some(within(&home.join("firmwares"), &firmware.filename)?),
                kernels: firmware.builtin_kernels.iter().filter_map(|&id| kernel(id)).collect(),
                about: about.clone(),
                programs: Vec::new(),
                yanked: None,
            });
        }
    }
    Ok(Overlay { shell, images })
}

/// Joins a file name from a manifest to a folder, refusing a name that could lead out of it.
fn within(folder: &Path, name: &str) -> Result<PathBuf, String> {
    match Path::new(name).components().collect::<Vec<_>>()[..] {
        [Component::Normal(name)] => Ok(folder.join(name)),
        _ => Err(format!("{name:?} is not a plain file name")),
    }
}

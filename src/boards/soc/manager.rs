//! Loading through Linux's FPGA manager: directly, as AMD's kernel allows, or by an overlay.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use bitstream_db::formats::bit::Words;
use bitstream_db::formats::overlay::{FIRMWARE_FOLDER, Overlay};
use bitstream_db::{Digest, files};

use crate::boards::BoardError;
use crate::boards::card::machine::{self, NodeError};

const CLASS: &str = "/sys/class/fpga_manager";
const OVERLAYS: &str = "/sys/kernel/config/device-tree/overlays";

pub(super) struct Manager {
    folder: PathBuf,
    pub is_64_bit: bool,
}

/// A file in the system's firmware folder, which is deleted when the load is over.
struct Firmware(PathBuf);

impl Manager {
    /// Lists the FPGA managers of Zynq and ZynqMP parts. The others take formats that are not known here.
    pub(super) fn all() -> Vec<Self> {
        let known = |folder: PathBuf| {
            let name =
                machine::read(&folder.join("name")).ok().filter(|name| name.contains("Zynq"))?;
            Some(Self { folder, is_64_bit: name.contains("ZynqMP") })
        };
        machine::list(&machine::path(CLASS), "fpga").into_iter().filter_map(known).collect()
    }

    pub(super) fn name(&self) -> String {
        machine::name_of(&self.folder)
    }

    /// Takes away the overlay that this or an earlier process applied, since a region has only one.
    pub(super) fn remove_overlay(&self, region: usize) -> Result<(), NodeError> {
        let folder = self.overlay_folder(region);
        match fs::remove_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(NodeError::at(&folder)),
        }
    }

    pub(super) fn load(&self, words: Words, is_partial: bool) -> Result<(), BoardError> {
        if !self.folder.join("firmware").exists() {
            let why =
                "the image: this kernel loads only by overlays, and it was published without one";
            return Err(BoardError::Refused(why.to_owned()));
        }
        let bytes = swapped(words);
        let name = format!("{:.32}.bin", Digest::of(&bytes).to_string());
        let _file = Firmware::place(&name, &bytes)?;
        self.set_flags(is_partial)?;
        machine::write(&self.folder.join("firmware"), format!("{FIRMWARE_FOLDER}/{name}"))?;
        self.check_state()
    }

    pub(super) fn apply(
        &self,
        region: usize,
        overlay: &Overlay,
        words: Words,
        is_partial: bool,
    ) -> Result<(), BoardError> {
        let _file = Firmware::place(overlay.file_name, &swapped(words))?;
        self.set_flags(is_partial)?;
        let folder = self.overlay_folder(region);
        fs::create_dir(&folder).map_err(NodeError::at(&folder))?;
        let path = folder.join("dtbo");
        machine::write(&path, overlay.tree)?;
        // The write succeeds, and `status` can say "applied", even if the kernel refuses the overlay.
        // Only an applied one can be read back, which must be done in a single call. Its bytes may
        // differ, because older kernels resolve its references in place.
        let mut found = vec![0; overlay.tree.len() + 1];
        let length = File::open(&path).and_then(|mut file| file.read(&mut found));
        if length.map_err(NodeError::at(&path))? != overlay.tree.len() {
            let why = "the kernel did not apply the overlay; another may hold the region, and dmesg says more";
            return Err(BoardError::Failed(why.to_owned()));
        }
        self.check_state()
    }

    /// AMD's kernel keeps the flags that the last user left, and prefers them to an overlay's own.
    /// Other kernels have no such file.
    fn set_flags(&self, is_partial: bool) -> Result<(), NodeError> {
        let path = self.folder.join("flags");
        if !path.exists() {
            return Ok(());
        }
        machine::write(&path, if is_partial { "1" } else { "0" })
    }

    fn check_state(&self) -> Result<(), BoardError> {
        match machine::read(&self.folder.join("state"))?.as_str() {
            "operating" => Ok(()),
            state => Err(BoardError::Failed(format!("the FPGA manager's state is {state:?}"))),
        }
    }

    fn overlay_folder(&self, region: usize) -> PathBuf {
        machine::path(OVERLAYS).join(format!("almacl-{}-{region}", self.name()))
    }
}

/// Converts a bitstream to the form that Bootgen makes, and that both families need: no header, and each
/// word's bytes reversed. The kernel does not check this for a partial bitstream.
fn swapped(words: Words) -> Vec<u8> {
    words.values().flat_map(u32::to_le_bytes).collect()
}

impl Firmware {
    fn place(name: &str, bytes: &[u8]) -> Result<Self, BoardError> {
        let folder = machine::path("/lib/firmware").join(FIRMWARE_FOLDER);
        fs::create_dir_all(&folder).map_err(NodeError::at(&folder))?;
        let path = folder.join(name);
        files::replace(&path, bytes).map_err(|error| BoardError::Failed(error.to_string()))?;
        Ok(Self(path))
    }
}

impl Drop for Firmware {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

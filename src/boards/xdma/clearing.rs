//! On UltraScale parts, a module's clearing bitstream must be sent before the next module. It is kept
//! in a file, since the next may come from another process.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use bitstream_db::files;

use crate::boards::BoardError;
use crate::boards::card::machine::{self, NodeError};

/// The folder for the files. The udev rules create it, and let only the card's users write there.
const FOLDER: &str = "/run/almacl";

pub(super) struct ClearingFile(PathBuf);

impl ClearingFile {
    pub(super) fn of(card: &str, region: usize) -> Self {
        Self(machine::path(FOLDER).join(format!("{card}-{region}.clear.bit")))
    }

    pub(super) fn read(&self) -> Result<Option<Vec<u8>>, NodeError> {
        match fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some).map_err(NodeError::at(&self.0)),
        }
    }

    /// Refuses a module that could not be cleared afterwards.
    pub(super) fn check_room(&self) -> Result<(), BoardError> {
        let folder = machine::path(FOLDER);
        nix::unistd::access(&folder, nix::unistd::AccessFlags::W_OK).map_err(|errno| {
            let cause = NodeError::at(&folder)(errno.into());
            BoardError::Refused(format!(
                "the image, as its clearing bitstream cannot be kept in {cause}"
            ))
        })
    }

    pub(super) fn keep(&self, file: &[u8]) -> Result<(), BoardError> {
        files::replace(&self.0, file).map_err(|error| BoardError::Failed(error.to_string()))
    }

    pub(super) fn discard(&self) -> Result<(), NodeError> {
        fs::remove_file(&self.0).map_err(NodeError::at(&self.0))
    }
}

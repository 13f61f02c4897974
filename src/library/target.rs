//! What the choice of images needs to know about a board.

use bitstream_db::{BitstreamEntry, fits_shell_build};

use crate::boards::BoardInfo;

/// A board, real or supposed, for which images are chosen.
#[derive(Clone, Debug)]
pub struct Target {
    pub shell: String,
    pub shell_build: String,
    pub regions: usize,
    /// Whether images whose results may differ from the registry's can be used.
    pub allow_inexact: bool,
}

impl Target {
    pub fn of(board: &BoardInfo, allow_inexact: bool) -> Self {
        Self {
            shell: board.shell.clone(),
            shell_build: board.shell_build.clone(),
            regions: board.regions,
            allow_inexact,
        }
    }

    /// Why the board cannot load an image of its shell, if it cannot.
    pub(super) fn why_unfit(&self, image: &BitstreamEntry) -> Option<String> {
        if !fits_shell_build(&image.shell_build, &self.shell_build) {
            return Some(format!(
                "expected shell build {} but found {}",
                self.shell_build, image.shell_build
            ));
        }
        if (0..self.regions).all(|region| image.bitstream.for_region(region).is_none()) {
            return Some(format!(
                "image {} has no file for any of its {} regions",
                image.name, self.regions
            ));
        }
        None
    }
}

//! A lock file: the exact images that a program is to use.

use std::path::PathBuf;

use bitstream_db::{BitstreamEntry, Digest, fits_shell_build};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::target::Target;

#[derive(Clone)]
pub struct Lock {
    pub path: PathBuf,
    pub pins: Vec<Pin>,
}

/// One pinned image. A pin names no database, so that it holds for a mirror too.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pin {
    pub shell: String,
    pub shell_build: String,
    pub name: String,
    pub version: Version,
    pub sha256: Digest,
    pub kernels: Vec<String>,
}

impl Pin {
    pub fn of(image: &BitstreamEntry, shell: &str) -> Self {
        Self {
            shell: shell.to_owned(),
            shell_build: image.shell_build.clone(),
            name: image.name.clone(),
            version: image.version.clone(),
            sha256: image.digest(),
            kernels: image.kernels.iter().map(|kernel| kernel.name.clone()).collect(),
        }
    }

    pub fn is_for(&self, board: &Target) -> bool {
        self.shell == board.shell && fits_shell_build(&self.shell_build, &board.shell_build)
    }
}

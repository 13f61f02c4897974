//! Finds a clang and a SPIR-V translator of the same version.

use crate::error::{BuildError, ErrorKind};
use std::path::{Path, PathBuf};

/// The oldest version of LLVM that works.
const OLDEST: u32 = 15;

/// The search for programs whose names end in a version stops here.
const NEWEST: u32 = 40;

/// Where the search goes on after `PATH`, which a service may lack.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/local/bin", "/usr/bin"];

/// The two programs that compile OpenCL C.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Toolchain {
    pub clang: PathBuf,
    pub translator: PathBuf,
    /// The major version of LLVM.
    pub version: u32,
}

impl Toolchain {
    /// Looks in the folder that `ALMACL_LLVM` names, or else in `PATH` and in the system's folders. It starts no
    /// process. The error names the packages to install.
    pub fn find() -> Result<Toolchain, BuildError> {
        if let Some(folder) = std::env::var_os("ALMACL_LLVM").filter(|folder| !folder.is_empty()) {
            let folder = std::path::absolute(&folder).unwrap_or_else(|_| folder.into());
            let hint = format!("note: ALMACL_LLVM confines the search to {}\n", folder.display());
            return Toolchain::find_in([folder])
                .map_err(|error| BuildError { log: error.log + &hint, ..error });
        }
        let path = std::env::var_os("PATH").unwrap_or_default();
        // A relative folder would let the working directory decide what the driver runs.
        let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
        Toolchain::find_in(folders.chain(SYSTEM_FOLDERS.map(PathBuf::from)))
    }

    /// Takes the newest pair from the first folder that has one.
    pub fn find_in(folders: impl IntoIterator<Item = PathBuf>) -> Result<Toolchain, BuildError> {
        folders.into_iter().find_map(|folder| in_folder(&folder)).ok_or_else(|| {
            let log = format!(
                "error: compiling OpenCL C needs clang and llvm-spirv of the same version, {OLDEST} or later, and none \
                 were found. Install the packages clang-15 and llvm-spirv-15 on Debian 12, clang-19 and llvm-spirv-19 \
                 on Debian 13, or clang-18 and llvm-spirv-18 on Ubuntu 24.04.\n"
            );
            BuildError { kind: ErrorKind::NoCompiler, log }
        })
    }
}

fn in_folder(folder: &Path) -> Option<Toolchain> {
    for version in (OLDEST..=NEWEST).rev() {
        let clang = folder.join(format!("clang-{version}"));
        if !clang.is_file() {
            continue;
        }
        // Distributions that have only one LLVM give the translator no suffix.
        let is_default = folder
            .join("clang")
            .canonicalize()
            .is_ok_and(|default| clang.canonicalize().is_ok_and(|this| this == default));
        let suffixed = folder.join(format!("llvm-spirv-{version}"));
        let plain = folder.join("llvm-spirv");
        if suffixed.is_file() {
            return Some(Toolchain { clang, translator: suffixed, version });
        } else if is_default && plain.is_file() {
            return Some(Toolchain { clang, translator: plain, version });
        }
    }
    None
}

//! The machine's device nodes and sysfs files.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{env, error, fmt};

use crate::boards::{BoardError, SpecError};

/// Where an absolute path really is: under `ALMACL_ROOT` if that is set, and otherwise where it says.
pub fn path(absolute: &str) -> PathBuf {
    let root = env::var_os("ALMACL_ROOT").filter(|root| !root.is_empty());
    Path::new(&root.unwrap_or("/".into())).join(absolute.trim_start_matches('/'))
}

/// A folder's entries whose names start with `prefix`, in order. An absent folder has none.
pub fn list(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = entries.filter(|path| name_of(path).starts_with(prefix)).collect();
    paths.sort();
    paths
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether the PCI address that the user typed, perhaps without its domain, is `address` from sysfs.
pub fn is_same_slot(typed: &str, address: &str) -> bool {
    [address, address.trim_start_matches("0000:")].iter().any(|it| it.eq_ignore_ascii_case(typed))
}

pub fn read(path: &Path) -> Result<String, NodeError> {
    Ok(fs::read_to_string(path).map_err(NodeError::at(path))?.trim().to_owned())
}

/// Reads a file that holds a whole number, in hexadecimal if it starts with `0x`.
pub fn read_number(path: &Path) -> Result<u64, NodeError> {
    let not_a_number = || NodeError::at(path)(io::Error::other("it does not hold a number"));
    crate::boards::spec::parse_number(&read(path)?).ok_or_else(not_a_number)
}

pub fn read_measure(path: &Path) -> Option<f64> {
    read(path).ok()?.parse().ok()
}

/// Writes a value to an existing file in one call, as sysfs requires.
pub fn write(path: &Path, value: impl AsRef<[u8]>) -> Result<(), NodeError> {
    let write = |mut file: File| file.write_all(value.as_ref());
    OpenOptions::new().write(true).open(path).and_then(write).map_err(NodeError::at(path))
}

pub fn open(path: &Path, flags: i32) -> Result<File, NodeError> {
    let file = OpenOptions::new().read(true).write(true).custom_flags(flags).open(path);
    file.map_err(NodeError::at(path))
}

#[derive(Debug)]
pub struct NodeError(PathBuf, io::Error);

impl NodeError {
    /// Returns a function for `map_err`, which adds the path to an I/O error.
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self(path.to_owned(), cause)
    }

    fn is_denied(&self) -> bool {
        self.1.kind() == io::ErrorKind::PermissionDenied
    }
}

impl fmt::Display for NodeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let remedy = "; install almacl's udev rules and join the group almacl, or be root";
        write!(f, "{}: {}{}", self.0.display(), self.1, if self.is_denied() { remedy } else { "" })
    }
}

impl error::Error for NodeError {}

impl From<NodeError> for BoardError {
    fn from(error: NodeError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<NodeError> for SpecError {
    fn from(error: NodeError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

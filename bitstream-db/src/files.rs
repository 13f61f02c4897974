//! File access that names the path in its errors, caps what it reads and survives a crash.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

/// For `map_err`: adds the action and the path to an I/O error.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> FileError {
    move |cause| FileError { action, path: path.to_owned(), cause }
}

/// Reads at most one byte more than `limit`, so that the caller can tell a file that is too long.
pub(crate) fn read_capped(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    let read = || {
        // Opening a FIFO would wait for ever.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(usize::try_from(metadata.len().min(limit)).unwrap_or(usize::MAX))?;
        File::open(path)?.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    read().map_err(cannot("read", path))
}

/// Opens a file for reading and writing, keeping its content, and makes it and its folder if need be.
pub(crate) fn open_or_create(path: &Path) -> Result<File, FileError> {
    fs::create_dir_all(folder_of(path))
        .and_then(|()| {
            OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)
        })
        .map_err(cannot("write", path))
}

/// After a crash, `path` has either its old content or all of `bytes`.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    let write = || {
        fs::create_dir_all(folder_of(path))?;
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder_of(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        sync_folder_of(path)
    };
    write().map_err(cannot("write", path))
}

pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

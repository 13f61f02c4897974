//! File access that names the path in its errors, caps what it reads and survives a crash.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

/// Who may read a file that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// Whoever the umask allows, and the file that is replaced allowed.
    Shared,
    /// Only its owner.
    Private,
}

const SHARED_MODE: u32 = 0o666;
const PRIVATE_MODE: u32 = 0o600;

impl FileError {
    #[cfg(feature = "publish")]
    pub(crate) fn is_not_found(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }
}

/// For `map_err`: adds the action and the path to an I/O error.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> FileError {
    move |cause| FileError { action, path: path.to_owned(), cause }
}

/// Reads at most one byte more than `limit`, so that the caller can tell a file that is too long.
pub fn read_capped(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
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

/// Refuses a file that is longer than `limit`, without reading it.
pub fn read_whole(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    if fs::metadata(path).is_ok_and(|about| about.len() > limit) {
        let why = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(cannot("read", path)(io::Error::other(why)));
    }
    read_capped(path, limit)
}

/// Opens a file for reading and writing, keeping its content. The file and its folder are made if need be.
pub(crate) fn open_or_create(path: &Path, visibility: Visibility) -> Result<File, FileError> {
    let mode = if visibility == Visibility::Private { PRIVATE_MODE } else { SHARED_MODE };
    let open = || {
        fs::create_dir_all(folder_of(path))?;
        let mut options = OpenOptions::new();
        let file =
            options.read(true).write(true).create(true).truncate(false).mode(mode).open(path)?;
        restrict(&file, visibility)?;
        Ok(file)
    };
    open().map_err(cannot("write", path))
}

/// If a file is to be private and others can read it, takes that permission away.
pub(crate) fn restrict(file: &File, visibility: Visibility) -> io::Result<()> {
    if visibility == Visibility::Private && is_open_to_others(&file.metadata()?) {
        file.set_permissions(Permissions::from_mode(PRIVATE_MODE))?;
    }
    Ok(())
}

/// Whether a file's group, or everyone, has any permission on it.
pub fn is_open_to_others(metadata: &Metadata) -> bool {
    metadata.permissions().mode() & 0o077 != 0
}

/// Writes a file so that after a crash it has either its old content or all of `bytes`.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    replace_as(path, bytes, Visibility::Shared)
}

/// Like [`replace`], with a choice of who may read the new file.
pub fn replace_as(path: &Path, bytes: &[u8], visibility: Visibility) -> Result<(), FileError> {
    let write = || {
        if fs::metadata(path).is_ok_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        fs::create_dir_all(folder_of(path))?;
        let mut file = temporary_beside(path, visibility)?;
        file.as_file_mut().write_all(bytes)?;
        persist(file, path)
    };
    write().map_err(cannot("write", path))
}

/// Makes a temporary file that is to become `path`.
pub(crate) fn temporary_beside(path: &Path, visibility: Visibility) -> io::Result<NamedTempFile> {
    let permissions = match (visibility, fs::metadata(path)) {
        (Visibility::Private, _) => Permissions::from_mode(PRIVATE_MODE),
        (Visibility::Shared, Ok(replaced)) => replaced.permissions(),
        (Visibility::Shared, Err(_)) => Permissions::from_mode(SHARED_MODE),
    };
    tempfile::Builder::new().permissions(permissions).tempfile_in(folder_of(path))
}

/// Gives a temporary file its final name, once its content is on disk.
pub(crate) fn persist(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_folder_of(path)
}

/// The files in a folder, with their metadata. A folder that does not exist has none.
pub(crate) fn list(folder: &Path) -> Result<Vec<(PathBuf, Metadata)>, FileError> {
    match fs::read_dir(folder) {
        // Another process may remove a file meanwhile.
        Ok(entries) => Ok(entries
            .flatten()
            .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)))
            .collect()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(cannot("read", folder)(error)),
    }
}

/// Removes a file. It is no error if the file has gone already.
pub(crate) fn remove(path: &Path) -> Result<(), FileError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(cannot("remove", path)(error)),
        _ => Ok(()),
    }
}

pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Reads a text file, without its byte order mark if it has one.
pub fn read_text(path: &Path, limit: u64) -> Result<String, FileError> {
    Ok(String::from_utf8_lossy(&read_whole(path, limit)?).trim_start_matches('\u{FEFF}').to_owned())
}

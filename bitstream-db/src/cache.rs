//! The cache folder, shared between processes.
//!
//! Nothing in it is trusted, so readers take no lock. A writer holds one lock at a time, and a file
//! gets its final name only when it is whole and on disk.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::blob::{Blob, Digest};
use crate::error::Error;
use crate::files::{self, FileError, cannot};
use crate::index::MAX_ROOT_SIZE;
use crate::listing;

const LOCK_POLL: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(crate) struct Cache {
    folder: PathBuf,
}

/// Held until it is dropped or its process dies.
pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a forked child may hold a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

impl Cache {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.join("v1") }
    }

    /// The blob's verified content.
    pub(crate) fn read(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        listing::read_blob(&self.folder, blob)
    }

    /// Waits for the lock named `name`. Gives up when its holder has added nothing to the partial
    /// file of that name for `patience`, as a stopped process would.
    pub(crate) fn lock(&self, name: Digest, patience: Duration) -> Result<Lock, FileError> {
        let path = self.folder.join(format!("locks/{name}"));
        let file = files::open_or_create(&path)?;
        let (mut length, mut since) = (0, Instant::now());
        while since.elapsed() < patience {
            match file.try_lock() {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::Error(error)) => return Err(cannot("lock", &path)(error)),
                Err(TryLockError::WouldBlock) => thread::sleep(LOCK_POLL),
            }
            let grown = fs::metadata(self.partial_path(name)).map_or(0, |partial| partial.len());
            if grown > length {
                (length, since) = (grown, Instant::now());
            }
        }
        Err(cannot("lock", &path)(io::Error::other("another process holds it and is stuck")))
    }

    /// The file that a download of `blob` goes to, with whatever an earlier one left there.
    pub(crate) fn partial(&self, blob: &Blob, _held: &Lock) -> Result<File, FileError> {
        files::open_or_create(&self.partial_path(blob.sha256))
    }

    pub(crate) fn keep(&self, blob: &Blob, partial: &File) -> Result<(), FileError> {
        let path = self.folder.join(blob.path());
        (partial.sync_all())
            .and_then(|()| fs::create_dir_all(files::folder_of(&path)))
            .and_then(|()| fs::rename(self.partial_path(blob.sha256), &path))
            .and_then(|()| files::sync_folder_of(&path))
            .map_err(cannot("write", &path))
    }

    pub(crate) fn read_root(&self, name: Digest) -> Option<Vec<u8>> {
        files::read_capped(&self.root_path(name), MAX_ROOT_SIZE).ok()
    }

    pub(crate) fn write_root(
        &self,
        name: Digest,
        file: &[u8],
        _held: &Lock,
    ) -> Result<(), FileError> {
        files::replace(&self.root_path(name), file)
    }

    fn partial_path(&self, name: Digest) -> PathBuf {
        self.folder.join(format!("partial/{name}"))
    }

    fn root_path(&self, name: Digest) -> PathBuf {
        self.folder.join(format!("indexes/{name}.json"))
    }
}

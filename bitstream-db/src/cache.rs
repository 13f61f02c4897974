//! The cache folder, shared between processes.
//!
//! Nothing in it is trusted, and a reader takes a file in one go, so readers need no lock even against
//! eviction. A writer holds one lock at a time, and a file gets its final name only when it is whole
//! and on disk. A file's modification time is when it was last used. The files of a database that is
//! read with a secret can be read only by their owner.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use crate::blob::{BLOBS, Blob, Digest};
use crate::error::Error;
use crate::files::{self, FileError, Visibility, cannot};
use crate::index::ROOT_FILE;
use crate::listing::{self, Listing};
use crate::stopwatch::Stopwatch;

const LOCK_POLL: Duration = Duration::from_millis(5);
const PARTIAL: &str = "partial";
const INDEXES: &str = "indexes";

#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    /// The most bytes of images to keep. Indexes do not count and are never evicted, because a cached
    /// index is what lets a client refuse an older one.
    pub cap: u64,
}

#[derive(Debug)]
pub struct CachedFile {
    pub path: PathBuf,
    pub sha256: Digest,
    pub size: u64,
    pub last_used: SystemTime,
    /// False for a download that has not finished.
    pub is_whole: bool,
}

/// A lock on one name in the cache. It is held until it is dropped or its process dies.
pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a forked child may hold a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

impl Cache {
    pub const DEFAULT_CAP: u64 = 10 << 30;

    pub fn new(folder: &Path, cap: u64) -> Self {
        Self { folder: folder.join("v1"), cap }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where tools keep what they have compiled. It does not count towards the cap.
    pub fn builds(&self) -> PathBuf {
        self.folder.join("builds")
    }

    /// The images' files, least recently used first.
    pub fn files(&self) -> Result<Vec<CachedFile>, FileError> {
        let mut found = Vec::new();
        for folder in [BLOBS, PARTIAL] {
            for (path, metadata) in files::list(&self.folder.join(folder))? {
                let name = path.file_name().and_then(|name| name.to_str());
                let Some(sha256) = name.and_then(Digest::in_file_name) else { continue };
                let Ok(last_used) = metadata.modified() else { continue };
                let is_whole = folder == BLOBS;
                found.push(CachedFile { path, sha256, size: metadata.len(), last_used, is_whole });
            }
        }
        found.sort_by_key(|file| file.last_used);
        Ok(found)
    }

    /// Describes each file that a cached index names. No signature is checked, so the descriptions
    /// are only for display.
    pub fn labels(&self) -> Result<HashMap<Digest, String>, FileError> {
        let mut labels = HashMap::new();
        for (folder, _) in files::list(&self.folder.join(INDEXES))? {
            let Ok(root) = listing::read_root(&folder, None) else { continue };
            for shell in root.shell_names() {
                let Ok(listing) = Listing::in_folder(&folder, root.clone(), shell) else {
                    continue;
                };
                for image in listing.images {
                    let label = format!("{} {} for {shell}", image.name, image.version);
                    for file in image.bitstream.files() {
                        labels.insert(file.sha256, label.clone());
                    }
                    if let Some(firmware) = image.firmware {
                        labels.insert(firmware.sha256, format!("firmware of {label}"));
                    }
                    for program in image.programs {
                        labels.insert(program.binary.sha256, format!("a program of {label}"));
                    }
                }
            }
        }
        Ok(labels)
    }

    /// Evicts the least recently used files until at most `size` bytes are left, and returns them.
    pub fn trim_to(&self, size: u64) -> Result<Vec<CachedFile>, FileError> {
        let present = self.files()?;
        let mut total: u64 = present.iter().map(|file| file.size).sum();
        let mut evicted = Vec::new();
        for file in present {
            // A size of zero asks for every file to go, empty ones too.
            if total <= size && size > 0 {
                break;
            }
            if file.is_whole {
                files::remove(&file.path)?;
            } else if let Ok(_lock) = self.lock(file.sha256, Duration::ZERO) {
                files::remove(&file.path)?;
            } else {
                // Another process is downloading it.
                continue;
            }
            total -= file.size;
            evicted.push(file);
        }
        Ok(evicted)
    }

    /// The blob's verified content.
    pub(crate) fn read(&self, blob: &Blob, visibility: Visibility) -> Result<Vec<u8>, Error> {
        let content = listing::read_blob(&self.folder, blob)?;
        self.open_and_mark_used(blob, visibility);
        Ok(content)
    }

    /// Whether there is an intact copy of the blob. It is read, but not held in memory.
    pub(crate) fn has(&self, blob: &Blob, visibility: Visibility) -> bool {
        self.open_and_mark_used(blob, visibility).is_some_and(|file| blob.verify(file).is_ok())
    }

    /// Waits for the lock on `name`. It gives up when the holder has added nothing to the partial file
    /// of that name for `timeout`, which happens if the holder has been stopped.
    pub(crate) fn lock(&self, name: Digest, timeout: Duration) -> Result<Lock, FileError> {
        let path = self.folder.join(format!("locks/{name}"));
        let file = files::open_or_create(&path, Visibility::Shared)?;
        let mut longest_seen = 0;
        let mut since_progress = Stopwatch::start();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::Error(error)) => return Err(cannot("lock", &path)(error)),
                Err(TryLockError::WouldBlock) => {}
            }
            if since_progress.running_time() >= timeout {
                let cause = io::Error::other("another process holds it and is stuck");
                return Err(cannot("lock", &path)(cause));
            }
            thread::sleep(LOCK_POLL);
            let length = fs::metadata(self.partial_path(name)).map_or(0, |partial| partial.len());
            if length > longest_seen {
                longest_seen = length;
                since_progress = Stopwatch::start();
            }
        }
    }

    /// Opens the file that a download of `blob` goes to, with whatever an earlier download left there.
    pub(crate) fn open_partial(
        &self,
        blob: &Blob,
        visibility: Visibility,
        _held: &Lock,
    ) -> Result<File, FileError> {
        files::open_or_create(&self.partial_path(blob.sha256), visibility)
    }

    /// Moves a download that has been verified to its final name.
    pub(crate) fn complete_partial(&self, blob: &Blob, partial: &File) -> Result<(), FileError> {
        let path = self.folder.join(blob.path());
        let complete = || {
            partial.sync_all()?;
            fs::create_dir_all(files::folder_of(&path))?;
            fs::rename(self.partial_path(blob.sha256), &path)?;
            files::sync_folder_of(&path)
        };
        complete().map_err(cannot("write", &path))
    }

    /// The folder of a cached index. It is laid out as a database, with a root and one shell's indexes.
    pub(crate) fn index_folder(&self, name: Digest) -> PathBuf {
        self.folder.join(INDEXES).join(name.to_string())
    }

    /// Replaces a cached index. `indexes` are compressed, as the database stores them. The root is
    /// written after them, so that a root never names an index that is not there.
    pub(crate) fn write_index(
        &self,
        name: Digest,
        root: &[u8],
        indexes: &[Vec<u8>],
        visibility: Visibility,
        _held: &Lock,
    ) -> Result<(), FileError> {
        let folder = self.index_folder(name);
        let mut current = Vec::new();
        for index in indexes {
            let path = folder.join(Digest::of(index).path());
            files::replace_as(&path, index, visibility)?;
            current.push(path);
        }
        files::replace_as(&folder.join(ROOT_FILE), root, visibility)?;
        for (path, _) in files::list(&folder.join(BLOBS))? {
            if !current.contains(&path) {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    fn open_and_mark_used(&self, blob: &Blob, visibility: Visibility) -> Option<File> {
        let path = self.folder.join(blob.path());
        if !path.is_file() {
            return None;
        }
        let file = File::open(path).ok()?;
        // Both may fail in a cache that is read-only or another user's, which still serves.
        let _ = file.set_modified(SystemTime::now());
        let _ = files::restrict(&file, visibility);
        Some(file)
    }

    fn partial_path(&self, name: Digest) -> PathBuf {
        self.folder.join(format!("{PARTIAL}/{name}.zst"))
    }
}

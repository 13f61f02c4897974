//! The cache folder, shared between processes.
//!
//! Nothing in it is trusted, and a reader takes a file in one go, so readers need no lock even against
//! eviction. A writer holds one lock at a time, and a file gets its final name only when it is whole
//! and on disk. A file's modification time is when it was last used.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use crate::blob::{BLOBS, Blob, Digest};
use crate::error::Error;
use crate::files::{self, FileError, cannot};
use crate::index::ROOT_FILE;
use crate::listing::{self, Listing};

const LOCK_POLL: Duration = Duration::from_millis(5);
const PARTIAL: &str = "partial";
const INDEXES: &str = "indexes";

#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    /// Bytes of images. Indexes do not count and are never evicted: they are what refuses a replay.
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

/// Held until it is dropped or its process dies.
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
            found.extend(files::list(&self.folder.join(folder))?.into_iter().filter_map(
                |(path, metadata)| {
                    let sha256 = Digest::in_file_name(path.file_name()?.to_str()?)?;
                    Some(CachedFile {
                        path,
                        sha256,
                        size: metadata.len(),
                        last_used: metadata.modified().ok()?,
                        is_whole: folder == BLOBS,
                    })
                },
            ));
        }
        found.sort_by_key(|file| file.last_used);
        Ok(found)
    }

    /// What the cached indexes call each file. They are not verified, so this is only for show.
    pub fn labels(&self) -> Result<HashMap<Digest, String>, FileError> {
        let mut labels = HashMap::new();
        for (folder, _) in files::list(&self.folder.join(INDEXES))? {
            let Ok(root) = listing::read_root(&folder, None) else { continue };
            for shell in root.shells.keys() {
                for image in Listing::in_folder(&folder, root.clone(), shell)
                    .into_iter()
                    .flat_map(|listing| listing.images)
                {
                    let label = format!("{} {} for {shell}", image.name, image.version);
                    labels.extend(
                        image
                            .bitstream
                            .files()
                            .into_iter()
                            .map(|file| (file.sha256, label.clone())),
                    );
                    labels.extend(
                        image.firmware.map(|file| (file.sha256, format!("firmware of {label}"))),
                    );
                }
            }
        }
        Ok(labels)
    }

    /// Evicts the least recently used files until at most `size` bytes are left, and returns them.
    pub fn trim_to(&self, size: u64) -> Result<Vec<CachedFile>, FileError> {
        let (present, mut evicted) = (self.files()?, Vec::new());
        let mut total: u64 = present.iter().map(|file| file.size).sum();
        for file in present {
            if total <= size && size > 0 {
                break;
            }
            // A download under way holds its lock.
            let lock = if file.is_whole {
                Ok(None)
            } else {
                self.lock(file.sha256, Duration::ZERO).map(Some)
            };
            if lock.is_ok() {
                files::remove(&file.path)?;
                total -= evicted.push_mut(file).size;
            }
        }
        Ok(evicted)
    }

    /// The blob's verified content.
    pub(crate) fn read(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        let content = listing::read_blob(&self.folder, blob)?;
        self.open_for_use(blob);
        Ok(content)
    }

    /// Whether there is a sound copy, which is read but not held in memory.
    pub(crate) fn has(&self, blob: &Blob) -> bool {
        self.open_for_use(blob).is_some_and(|file| blob.verify(file).is_ok())
    }

    /// Waits for the lock named `name`. Gives up when its holder has added nothing to the partial
    /// file of that name for `patience`, as a stopped process would.
    pub(crate) fn lock(&self, name: Digest, patience: Duration) -> Result<Lock, FileError> {
        let path = self.folder.join(format!("locks/{name}"));
        let file = files::open_or_create(&path)?;
        let (mut length, mut since) = (0, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::Error(error)) => return Err(cannot("lock", &path)(error)),
                Err(_) if since.elapsed() >= patience => {
                    return Err(cannot("lock", &path)(io::Error::other(
                        "another process holds it and is stuck",
                    )));
                }
                Err(_) => thread::sleep(LOCK_POLL),
            }
            let grown = fs::metadata(self.partial_path(name)).map_or(0, |partial| partial.len());
            if grown > length {
                (length, since) = (grown, Instant::now());
            }
        }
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

    /// A cached index is a database folder of its own, with a root and one shell's index in it.
    pub(crate) fn index_folder(&self, name: Digest) -> PathBuf {
        self.folder.join(INDEXES).join(name.to_string())
    }

    /// `shell_index` is a stored file. The root goes last, so that it always has its index beside it.
    pub(crate) fn write_index(
        &self,
        name: Digest,
        root: &[u8],
        shell_index: &[u8],
        _held: &Lock,
    ) -> Result<(), FileError> {
        let folder = self.index_folder(name);
        let current = folder.join(Digest::of(shell_index).path());
        files::replace(&current, shell_index)?;
        files::replace(&folder.join(ROOT_FILE), root)?;
        files::list(&folder.join(BLOBS))?
            .iter()
            .filter(|(path, _)| *path != current)
            .try_for_each(|(path, _)| files::remove(path))
    }

    fn open_for_use(&self, blob: &Blob) -> Option<File> {
        let path = Some(self.folder.join(blob.path())).filter(|path| path.is_file())?;
        // A cache that is read-only still serves.
        File::open(path).inspect(|file| drop(file.set_modified(SystemTime::now()))).ok()
    }

    fn partial_path(&self, name: Digest) -> PathBuf {
        self.folder.join(format!("{PARTIAL}/{name}.zst"))
    }
}

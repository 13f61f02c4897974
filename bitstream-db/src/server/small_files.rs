//! Keeps small files, the root among them, in memory for as long as they are unchanged on disk.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use axum::body::Bytes;

use crate::blob::Digest;

/// Once this many bytes are kept, all are dropped and the cache starts again.
const MAX_TOTAL_SIZE: usize = 64 << 20;
/// A younger file is not kept. File times are coarse, so it could change again and look the same.
const MIN_AGE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct SmallFiles(RwLock<Contents>);

#[derive(Clone)]
pub(super) struct SmallFile {
    pub content: Bytes,
    pub digest: Digest,
}

#[derive(Default)]
struct Contents {
    files: HashMap<FileVersion, SmallFile>,
    total_size: usize,
}

/// Identifies a file on disk, and differs after any change to it.
#[derive(PartialEq, Eq, Hash)]
struct FileVersion {
    device: u64,
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl SmallFiles {
    /// Returns the file, or `None` if it is longer than `limit`.
    pub(super) fn read(&self, path: &Path, limit: u64) -> io::Result<Option<SmallFile>> {
        let metadata = fs::metadata(path)?;
        if metadata.len() > limit {
            return Ok(None);
        }
        if let Some(file) = self.get(&FileVersion::of(&metadata)) {
            return Ok(Some(file));
        }
        // The path may lead to another file by now, so the metadata is read again from the open one.
        let opened = File::open(path)?;
        let metadata = opened.metadata()?;
        let mut content = Vec::with_capacity(metadata.len().min(limit) as usize);
        opened.take(limit).read_to_end(&mut content)?;
        let file = SmallFile { digest: Digest::of(&content), content: content.into() };
        if metadata.modified()?.elapsed().is_ok_and(|age| age > MIN_AGE) {
            self.insert(FileVersion::of(&metadata), file.clone());
        }
        Ok(Some(file))
    }

    fn get(&self, version: &FileVersion) -> Option<SmallFile> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).files.get(version).cloned()
    }

    fn insert(&self, version: FileVersion, file: SmallFile) {
        let mut contents = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if contents.total_size > MAX_TOTAL_SIZE {
            *contents = Contents::default();
        }
        contents.total_size += file.content.len();
        contents.files.insert(version, file);
    }
}

impl FileVersion {
    fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            changed_seconds: metadata.ctime(),
            changed_nanoseconds: metadata.ctime_nsec(),
        }
    }
}

//! Where a database's files are kept. Everything but the root is content-addressed, so all that
//! publishers need to agree on is one atomic compare-and-swap of the root.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::PublishError;
use super::web_store::WebStore;
use crate::Error;
use crate::blob::{BLOBS, Blob, Digest};
use crate::files::{self, cannot};
use crate::index::{MAX_ROOT_SIZE, ROOT_FILE};
use crate::location::{Access, Location};

const LOCK_FILE: &str = ".lock";
/// What `tempfile` begins its names with.
const TEMPORARY: &str = ".tmp";

pub(crate) type Result<T> = std::result::Result<T, PublishError>;

/// The root's file, and what identifies this version of it.
pub(crate) struct StoredRoot {
    pub file: Vec<u8>,
    pub tag: Option<String>,
}

/// A blob, or what an interrupted write has left.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct StoredFile {
    /// Within the blobs' folder.
    pub name: String,
    pub size: u64,
    pub written: SystemTime,
}

pub(crate) trait Store: Send + Sync {
    fn name(&self) -> String;
    fn root(&self) -> Result<Option<StoredRoot>>;
    /// Writes the root unless it is no longer the `expected` one. Returns whether it did.
    fn swap_root(&self, expected: Option<&StoredRoot>, file: &[u8]) -> Result<bool>;
    /// The blob's file as it is stored, verified.
    fn get(&self, blob: &Blob) -> Result<Vec<u8>>;
    fn has(&self, blob: &Blob) -> Result<bool>;
    fn put(&self, blob: &Blob, stored: &[u8]) -> Result<()>;
    fn list(&self) -> Result<Vec<StoredFile>>;
    fn remove(&self, name: &str) -> Result<()>;
}

pub(crate) fn open(access: &Access) -> Box<dyn Store> {
    match &access.location {
        Location::Folder(folder) => Box::new(FolderStore(folder.clone())),
        _ => Box::new(WebStore::new(access.clone())),
    }
}

pub(crate) struct FolderStore(pub PathBuf);

impl FolderStore {
    /// Only names that a store makes itself are listed or removed.
    pub(crate) fn is_own(name: &str) -> bool {
        Digest::in_file_name(name).is_some()
            || name
                .strip_prefix(TEMPORARY)
                .is_some_and(|rest| rest.chars().all(|c| c.is_ascii_alphanumeric()))
    }

    pub(crate) fn blobs(&self) -> PathBuf {
        self.0.join(BLOBS)
    }
}

impl Store for FolderStore {
    fn name(&self) -> String {
        self.0.display().to_string()
    }

    fn root(&self) -> Result<Option<StoredRoot>> {
        match files::read_capped(&self.0.join(ROOT_FILE), MAX_ROOT_SIZE) {
            Ok(file) => Ok(Some(StoredRoot { tag: Some(Digest::of(&file).etag()), file })),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn swap_root(&self, expected: Option<&StoredRoot>, file: &[u8]) -> Result<bool> {
        let path = self.0.join(LOCK_FILE);
        let lock = files::open_or_create(&path)?;
        lock.lock().map_err(cannot("lock", &path))?;
        if self.root()?.map(|root| root.file).as_ref() != expected.map(|root| &root.file) {
            return Ok(false);
        }
        files::replace(&self.0.join(ROOT_FILE), file)?;
        Ok(true)
    }

    fn get(&self, blob: &Blob) -> Result<Vec<u8>> {
        let path = self.0.join(blob.path());
        let stored = files::read_capped(&path, blob.size)?;
        blob.verify(&stored[..])
            .map_err(|cause| Error::Blob { file: path.display().to_string(), cause })?;
        Ok(stored)
    }

    fn has(&self, blob: &Blob) -> Result<bool> {
        Ok(self.0.join(blob.path()).metadata().is_ok_and(|about| about.len() == blob.size))
    }

    fn put(&self, blob: &Blob, stored: &[u8]) -> Result<()> {
        Ok(files::replace(&self.0.join(blob.path()), stored)?)
    }

    fn list(&self) -> Result<Vec<StoredFile>> {
        let describe = |(path, about): (PathBuf, std::fs::Metadata)| {
            let name = file_name(&path).filter(|name| Self::is_own(name))?.to_owned();
            Some(StoredFile { name, size: about.len(), written: about.modified().ok()? })
        };
        Ok(files::list(&self.blobs())?.into_iter().filter_map(describe).collect())
    }

    fn remove(&self, name: &str) -> Result<()> {
        Ok(files::remove(&self.blobs().join(name))?)
    }
}

fn file_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}

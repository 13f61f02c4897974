//! A store in a local folder. A lock file makes the swap of the root atomic.

use std::path::PathBuf;

use super::error::Result;
use super::store::{Store, StoredFile, StoredRoot, is_own_file};
use crate::blob::{BLOBS, Blob, Digest};
use crate::error::Error;
use crate::files::{self, Visibility, cannot};
use crate::index::{MAX_ROOT_SIZE, ROOT_FILE};

const LOCK_FILE: &str = ".lock";

pub(crate) struct FolderStore {
    pub folder: PathBuf,
}

impl FolderStore {
    pub(crate) fn blobs(&self) -> PathBuf {
        self.folder.join(BLOBS)
    }
}

impl Store for FolderStore {
    fn name(&self) -> String {
        self.folder.display().to_string()
    }

    fn root(&self) -> Result<Option<StoredRoot>> {
        match files::read_capped(&self.folder.join(ROOT_FILE), MAX_ROOT_SIZE) {
            Ok(file) => Ok(Some(StoredRoot { etag: Some(Digest::of(&file).etag()), file })),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn swap_root(&self, expected: Option<&StoredRoot>, file: &[u8]) -> Result<bool> {
        let path = self.folder.join(LOCK_FILE);
        let lock = files::open_or_create(&path, Visibility::Shared)?;
        lock.lock().map_err(cannot("lock", &path))?;
        if self.root()?.map(|root| root.file).as_ref() != expected.map(|root| &root.file) {
            return Ok(false);
        }
        files::replace(&self.folder.join(ROOT_FILE), file)?;
        Ok(true)
    }

    fn get(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        let path = self.folder.join(blob.path());
        let stored = files::read_capped(&path, blob.size)?;
        blob.verify(&stored[..])
            .map_err(|cause| Error::Blob { file: path.display().to_string(), cause })?;
        Ok(stored)
    }

    fn has(&self, blob: &Blob) -> Result<bool> {
        let metadata = self.folder.join(blob.path()).metadata();
        Ok(metadata.is_ok_and(|metadata| metadata.len() == blob.size))
    }

    fn put(&self, blob: &Blob, stored: &[u8]) -> Result<()> {
        Ok(files::replace(&self.folder.join(blob.path()), stored)?)
    }

    fn list(&self) -> Result<Vec<StoredFile>> {
        let mut found = Vec::new();
        for (path, metadata) in files::list(&self.blobs())? {
            if let Some(name) = path.file_name().and_then(|name| name.to_str())
                && is_own_file(name)
                && let Ok(written) = metadata.modified()
            {
                found.push(StoredFile { name: name.to_owned(), size: metadata.len(), written });
            }
        }
        Ok(found)
    }

    fn remove(&self, name: &str) -> Result<()> {
        Ok(files::remove(&self.blobs().join(name))?)
    }
}

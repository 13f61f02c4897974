//! Where a database's files are kept. Everything but the root is content-addressed, so all that
//! publishers need to agree on is one atomic compare-and-swap of the root.

use std::time::SystemTime;

use super::error::Result;
use crate::blob::{Blob, Digest};
use crate::error::Error;

/// The `Cache-Control` of a blob, whose content never changes.
pub(crate) const IMMUTABLE: &str = "max-age=31536000, immutable";
/// What the names of `tempfile`'s files begin with.
const TEMPORARY_PREFIX: &str = ".tmp";

/// The root's file, and the ETag of this version of it.
pub(crate) struct StoredRoot {
    pub file: Vec<u8>,
    pub etag: Option<String>,
}

/// A blob, or what an interrupted write has left.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct StoredFile {
    /// The name within the blobs' folder.
    pub name: String,
    pub size: u64,
    pub written: SystemTime,
}

pub(crate) trait Store: Send + Sync {
    /// The store's place, for messages.
    fn name(&self) -> String;
    /// The root, or `None` if there is no database yet.
    fn root(&self) -> Result<Option<StoredRoot>>;
    /// Writes the root, unless another publisher has replaced the `expected` one. Returns whether it did.
    fn swap_root(&self, expected: Option<&StoredRoot>, file: &[u8]) -> Result<bool>;
    /// The blob's file as it is stored, verified.
    fn get(&self, blob: &Blob) -> Result<Vec<u8>, Error>;
    fn has(&self, blob: &Blob) -> Result<bool>;
    fn put(&self, blob: &Blob, stored: &[u8]) -> Result<()>;
    /// The files in the blobs' folder that a store has made itself.
    fn list(&self) -> Result<Vec<StoredFile>>;
    /// Deletes a file that `list` has named.
    fn remove(&self, name: &str) -> Result<()>;
}

/// Whether a store could have made a file of this name. No other file is ever listed or removed.
pub(crate) fn is_own_file(name: &str) -> bool {
    let is_temporary = name
        .strip_prefix(TEMPORARY_PREFIX)
        .is_some_and(|rest| rest.chars().all(|c| c.is_ascii_alphanumeric()));
    is_temporary || Digest::in_file_name(name).is_some()
}

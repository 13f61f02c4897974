//! From a root index to one shell's images, wherever the files are.

use std::path::Path;

use crate::blob::Blob;
use crate::error::Error;
use crate::files;
use crate::image::BitstreamEntry;
use crate::index::{IndexError, MAX_ROOT_SIZE, ROOT_FILE, RootIndex, ShellIndex};
use crate::key::PublicKey;

/// What a database offers one shell.
pub(crate) struct Listing {
    pub root: RootIndex,
    pub images: Vec<BitstreamEntry>,
}

impl Listing {
    /// Reads one shell's images. `database` names the database in messages, and `read` returns a blob's
    /// verified content.
    pub(crate) fn read(
        database: &str,
        root: RootIndex,
        shell: &str,
        read: impl FnOnce(&Blob) -> Result<Vec<u8>, Error>,
    ) -> Result<Self, Error> {
        let Some(blob) = root.shells.get(shell) else {
            return Err(Error::no_shell(database, shell, root.shells.keys()));
        };
        let index = ShellIndex::open(&read(blob)?, shell).map_err(refused(database))?;
        Ok(Self { root, images: index.images })
    }

    pub(crate) fn in_folder(folder: &Path, root: RootIndex, shell: &str) -> Result<Self, Error> {
        Self::read(&folder.display().to_string(), root, shell, |blob| read_blob(folder, blob))
    }
}

pub(crate) fn read_root(folder: &Path, key: Option<&PublicKey>) -> Result<RootIndex, Error> {
    let file = files::read_capped(&folder.join(ROOT_FILE), MAX_ROOT_SIZE)?;
    RootIndex::open(&file, key).map_err(refused(&folder.display().to_string()))
}

pub(crate) fn read_blob(folder: &Path, blob: &Blob) -> Result<Vec<u8>, Error> {
    let path = folder.join(blob.path());
    (blob.unpack(&files::read_capped(&path, blob.size)?))
        .map_err(|cause| Error::Blob { file: path.display().to_string(), cause })
}

/// For `map_err`: says whose index was refused.
pub(crate) fn refused(database: &str) -> impl FnOnce(IndexError) -> Error {
    move |cause| Error::Index { database: database.to_owned(), cause }
}

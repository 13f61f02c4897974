//! From a root index to one shell's images, wherever the files are.

use std::collections::HashSet;
use std::path::Path;

use crate::blob::Blob;
use crate::delegation::Delegation;
use crate::error::Error;
use crate::files;
use crate::image::BitstreamEntry;
use crate::index::{IndexError, MAX_ROOT_SIZE, ROOT_FILE, RootIndex, ShellIndex};
use crate::key::PublicKey;

/// What a database offers one shell.
pub(crate) struct Listing {
    pub root: RootIndex,
    pub images: Vec<BitstreamEntry>,
    /// For each image, its publisher's place among the root's delegations. `None` stands for the root key.
    pub owners: Vec<Option<usize>>,
    /// Why the images of some publishers are missing.
    pub faults: Vec<String>,
}

impl Listing {
    /// Reads one shell's images. `database` names the database in messages, and `read` returns a blob's
    /// verified content. A publisher whose index cannot be read is left out, so that it cannot take the
    /// others' images away.
    pub(crate) fn read(
        database: &str,
        root: RootIndex,
        shell: &str,
        mut read: impl FnMut(&Blob) -> Result<Vec<u8>, Error>,
    ) -> Result<Self, Error> {
        let indexes = root.indexes_of(shell);
        if indexes.is_empty() {
            let mut publishers = root.delegations.iter().filter(|it| it.scope.has_shell(shell));
            if let Some(Delegation { name, .. }) = publishers.find(|it| it.has_expired()) {
                let (database, shell) = (database.to_owned(), shell.to_owned());
                let found =
                    format!("none; the key or the index of its publisher {name} has expired");
                return Err(Error::NoShell { database, shell, found });
            }
            return Err(Error::no_shell(database, shell, root.shell_names().into_iter()));
        }
        let mut listing = Self { root, images: Vec::new(), owners: Vec::new(), faults: Vec::new() };
        for (owner, blob) in indexes {
            let index =
                read(&blob).and_then(|it| ShellIndex::open(&it, shell).map_err(refused(database)));
            match (index, owner) {
                (Ok(index), None) => listing.images = index.images,
                (Err(error), None) => return Err(error),
                (Ok(index), Some(place)) => listing.add_delegated(place, index.images),
                (Err(error), Some(place)) => {
                    let name = &listing.root.delegations[place].name;
                    listing
                        .faults
                        .push(format!("the images of the publisher {name} are left out: {error}"));
                }
            }
            listing.owners.resize(listing.images.len(), owner);
        }
        Ok(listing)
    }

    /// Adds the images that are within a publisher's scope, and that do not repeat a version that is listed already.
    fn add_delegated(&mut self, place: usize, mut images: Vec<BitstreamEntry>) {
        let Delegation { name, scope, .. } = &self.root.delegations[place];
        let listed: HashSet<_> = self.images.iter().map(BitstreamEntry::identity).collect();
        images.retain(|image| {
            if let Some(outsider) = scope.outsider(image) {
                log::info!(
                    "{} is left out, since the publisher {name} may not publish {outsider}",
                    image.name
                );
                return false;
            }
            !listed.contains(&image.identity())
        });
        self.images.extend(images);
    }

    /// A publisher whose expiry forbids the download of a file, if there is one.
    pub(crate) fn expired_owner(&self, file: &Blob) -> Option<&Delegation> {
        let owners = self
            .images
            .iter()
            .zip(&self.owners)
            .filter(|(image, _)| image.files().any(|it| it == file));
        let mut expired = None;
        for (_, owner) in owners {
            match owner.map(|place| &self.root.delegations[place]) {
                Some(delegation) if delegation.has_expired() => expired = Some(delegation),
                _ => return None,
            }
        }
        expired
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

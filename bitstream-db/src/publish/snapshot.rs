//! A whole database as it is at one moment, read without a cache: to list, verify or mirror it.

use std::collections::HashSet;
use std::sync::Arc;

use super::PublishError;
use super::store::{self, Result, Store, StoredRoot};
use crate::Error;
use crate::blob::Blob;
use crate::envelope::Envelope;
use crate::image::Image;
use crate::index::RootIndex;
use crate::key::PublicKey;
use crate::listing::{Listing, refused};
use crate::location::{Access, Location};

pub struct Snapshot {
    pub(super) store: Arc<dyn Store>,
    pub(super) stored: StoredRoot,
    pub root: RootIndex,
    /// The key that the snapshot was opened with, which may since have been replaced.
    trusted: Option<PublicKey>,
}

/// Told of each file before it is read.
pub type Progress<'a> = &'a dyn Fn(&Blob);

impl Snapshot {
    /// A folder without a key is checked against the key that its index names.
    pub fn open(access: &Access) -> Result<Self> {
        if access.key.is_none() && !matches!(access.location, Location::Folder(_)) {
            return Err(Error::NoKey(access.location.to_string()).into());
        }
        Self::read(store::open(access).into(), access.key)
    }

    pub(crate) fn read(store: Arc<dyn Store>, key: Option<PublicKey>) -> Result<Self> {
        let stored = store.root()?.ok_or_else(|| PublishError::Absent(store.name()))?;
        let trusted = key.or_else(|| Envelope::parse(&stored.file).ok()?.claimed_signer());
        let root =
            RootIndex::open(&stored.file, trusted.as_ref()).map_err(refused(&store.name()))?;
        Ok(Self { store, stored, root, trusted })
    }

    pub fn name(&self) -> String {
        self.store.name()
    }

    /// The shells that are there. A mirror of some shells lists the others too, but lacks their files.
    pub fn shells(&self) -> Result<Vec<String>> {
        let present = self
            .root
            .shells
            .iter()
            .map(|(shell, index)| Ok(self.store.has(index)?.then(|| shell.clone())));
        present.filter_map(Result::transpose).collect()
    }

    pub fn images(&self, shell: &str) -> Result<Vec<Image>> {
        let stored = self
            .root
            .shells
            .get(shell)
            .map(|index| self.store.get(index))
            .transpose()?
            .unwrap_or_default();
        Ok(Listing::read(&self.name(), self.root.clone(), shell, |index| {
            self.unpack(index, &stored)
        })?
        .images)
    }

    /// To a publisher, a shell that is not there yet has no images.
    pub(super) fn images_if_any(&self, shell: &str) -> Result<Vec<Image>> {
        if self.root.shells.contains_key(shell) { self.images(shell) } else { Ok(Vec::new()) }
    }

    pub(super) fn content(&self, blob: &Blob) -> Result<Vec<u8>> {
        Ok(self.unpack(blob, &self.store.get(blob)?)?)
    }

    /// Reads and unpacks every file of these shells. Returns how many there are, and each fault.
    pub fn verify(&self, shells: &[String], progress: Progress) -> (usize, Vec<String>) {
        let (mut seen, mut faults) = (HashSet::new(), Vec::new());
        for shell in shells {
            for image in self
                .images(shell)
                .inspect_err(|error| faults.push(format!("shell {shell}: {error}")))
                .unwrap_or_default()
            {
                for file in image.files().filter(|file| seen.insert(**file)) {
                    progress(file);
                    if let Err(error) = self
                        .is_kept(&image, file)
                        .and_then(|is_kept| is_kept.then(|| self.content(file)).transpose())
                    {
                        faults
                            .push(format!("{} {} for {shell}: {error}", image.name, image.version));
                    }
                }
            }
        }
        (seen.len(), faults)
    }

    /// Copies these shells, and those that the target has already, with the signed root as it is.
    /// Returns how many files were copied.
    pub fn mirror(&self, target: &Access, shells: &[String], progress: Progress) -> Result<usize> {
        if self.root.has_expired() {
            return Err(Error::Expired { database: self.name(), at: self.root.expiry() }.into());
        }
        let (target, mut shells): (Arc<dyn Store>, _) =
            (store::open(target).into(), shells.to_vec());
        let before = match Self::read(target.clone(), None) {
            Err(PublishError::Absent(_)) => None,
            before => Some(before?),
        };
        if let Some(before) = &before {
            // The target's own key must lead to ours, or it is another database, or we are behind it.
            RootIndex::open(&self.stored.file, before.trusted.as_ref())
                .map_err(|_| PublishError::Exists(target.name()))?;
            if self.root.sequence < before.root.sequence {
                return Err(Error::Older {
                    database: self.name(),
                    seen: before.root.sequence,
                    found: self.root.sequence,
                }
                .into());
            }
            shells.extend(
                before.shells()?.into_iter().filter(|shell| self.root.shells.contains_key(shell)),
            );
        }
        let mut copied = 0;
        let mut copy = |file: &Blob| {
            progress(file);
            copied += 1;
            target.put(file, &self.store.get(file)?)
        };
        for shell in shells.iter().collect::<HashSet<_>>() {
            for image in self.images(shell)? {
                for file in image.files() {
                    if !target.has(file)? && self.is_kept(&image, file)? {
                        copy(file)?;
                    }
                }
            }
            // Last, since having a shell's index is what having the shell means.
            if !target.has(&self.root.shells[shell])? {
                copy(&self.root.shells[shell])?;
            }
        }
        if !target.swap_root(before.as_ref().map(|before| &before.stored), &self.stored.file)? {
            return Err(PublishError::Contended(target.name()));
        }
        Ok(copied)
    }

    /// The files of a yanked image may have been collected.
    fn is_kept(&self, image: &Image, file: &Blob) -> Result<bool> {
        Ok(image.yanked.is_none() || self.store.has(file)?)
    }

    fn unpack(&self, blob: &Blob, stored: &[u8]) -> std::result::Result<Vec<u8>, Error> {
        blob.unpack(stored).map_err(|cause| Error::Blob {
            file: format!("{} of {}", blob.path(), self.name()),
            cause,
        })
    }
}

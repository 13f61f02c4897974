//! A whole database as it is at one moment, read without a cache: to list, verify or mirror it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::error::{PublishError, Result};
use super::open::open_store;
use super::store::{Store, StoredRoot};
use crate::blob::Blob;
use crate::envelope::Envelope;
use crate::error::Error;
use crate::image::BitstreamEntry;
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

/// A function that is called for each file before it is read.
pub type Progress<'a> = &'a dyn Fn(&Blob);

impl Snapshot {
    /// Reads and verifies the root. A folder without a key is checked against the key that its index names.
    pub fn open(access: &Access) -> Result<Self> {
        if access.key.is_none() && !matches!(access.location, Location::Folder(_)) {
            return Err(Error::NoKey(access.location.to_string()).into());
        }
        Self::read(open_store(access), access.key)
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
        let mut present = Vec::new();
        for (shell, index) in &self.root.shells {
            if self.store.has(index)? {
                present.push(shell.clone());
            }
        }
        Ok(present)
    }

    /// Every version of every image of a shell, yanked ones too.
    pub fn images(&self, shell: &str) -> Result<Vec<BitstreamEntry>> {
        let stored = match self.root.shells.get(shell) {
            Some(index) => self.store.get(index)?,
            None => Vec::new(),
        };
        let unpack = |index: &Blob| self.unpack(index, &stored);
        Ok(Listing::read(&self.name(), self.root.clone(), shell, unpack)?.images)
    }

    /// Returns a shell's images, or none if the database does not have that shell yet.
    pub(super) fn images_if_any(&self, shell: &str) -> Result<Vec<BitstreamEntry>> {
        if self.root.shells.contains_key(shell) { self.images(shell) } else { Ok(Vec::new()) }
    }

    /// The verified content of a file.
    pub fn content(&self, blob: &Blob) -> Result<Vec<u8>> {
        Ok(self.unpack(blob, &self.store.get(blob)?)?)
    }

    /// Reads and unpacks every file of these shells. Returns how many there are, and each fault.
    pub fn verify(&self, shells: &[String], progress: Progress) -> (usize, Vec<String>) {
        let mut seen = HashSet::new();
        let mut faults = Vec::new();
        for shell in shells {
            let images = self.images(shell).unwrap_or_else(|error| {
                faults.push(format!("shell {shell}: {error}"));
                Vec::new()
            });
            for image in images {
                for file in image.files() {
                    if !seen.insert(*file) {
                        continue;
                    }
                    progress(file);
                    if let Err(error) = self.verify_file(&image, file) {
                        let BitstreamEntry { name, version, .. } = &image;
                        faults.push(format!("{name} {version} for {shell}: {error}"));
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
        let target = open_store(target);
        let old_copy = match Self::read(target.clone(), None) {
            Err(PublishError::Absent(_)) => None,
            outcome => Some(outcome?),
        };
        let mut shells: BTreeSet<String> = shells.iter().cloned().collect();
        if let Some(old_copy) = &old_copy {
            self.check_succeeds(old_copy)?;
            let copied_before = old_copy.shells()?.into_iter();
            shells.extend(copied_before.filter(|shell| self.root.shells.contains_key(shell)));
        }

        let mut copied = 0;
        let mut copy = |file: &Blob| {
            progress(file);
            copied += 1;
            target.put(file, &self.store.get(file)?)
        };
        for shell in &shells {
            for image in self.images(shell)? {
                for file in image.files() {
                    if !target.has(file)? && !self.is_collected(&image, file)? {
                        copy(file)?;
                    }
                }
            }
            // The index goes last, since a mirror that has it counts as having the whole shell.
            let index = &self.root.shells[shell];
            if !target.has(index)? {
                copy(index)?;
            }
        }
        let old_root = old_copy.as_ref().map(|old_copy| &old_copy.stored);
        if !target.swap_root(old_root, &self.stored.file)? {
            return Err(PublishError::Contended(target.name()));
        }
        Ok(copied)
    }

    /// Checks that this is the same database as `older`, at the same or a later state.
    fn check_succeeds(&self, older: &Self) -> Result<()> {
        if RootIndex::open(&self.stored.file, older.trusted.as_ref()).is_err() {
            return Err(PublishError::Exists(older.name()));
        }
        if self.root.sequence < older.root.sequence {
            let seen = older.root.sequence;
            return Err(
                Error::Older { database: self.name(), seen, found: self.root.sequence }.into()
            );
        }
        Ok(())
    }

    fn verify_file(&self, image: &BitstreamEntry, file: &Blob) -> Result<()> {
        if !self.is_collected(image, file)? {
            self.content(file)?;
        }
        Ok(())
    }

    /// Whether a file is missing with good reason: its image is yanked, so it may have been collected.
    fn is_collected(&self, image: &BitstreamEntry, file: &Blob) -> Result<bool> {
        Ok(image.yanked.is_some() && !self.store.has(file)?)
    }

    fn unpack(&self, blob: &Blob, stored: &[u8]) -> Result<Vec<u8>, Error> {
        blob.unpack(stored).map_err(|cause| Error::Blob {
            file: format!("{} of {}", blob.path(), self.name()),
            cause,
        })
    }
}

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
use crate::index::{RootIndex, ShellIndex};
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
        let stored = Self::stored_root(&*store)?;
        Self::of(store, stored, key)
    }

    pub(super) fn stored_root(store: &dyn Store) -> Result<StoredRoot> {
        store.root()?.ok_or_else(|| PublishError::Absent(store.name()))
    }

    pub(super) fn of(
        store: Arc<dyn Store>,
        stored: StoredRoot,
        key: Option<PublicKey>,
    ) -> Result<Self> {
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
        for shell in self.root.shell_names() {
            for (_, index) in self.root.indexes_of(shell) {
                if self.store.has(&index)? {
                    present.push(shell.clone());
                    break;
                }
            }
        }
        Ok(present)
    }

    /// Every version of every image of a shell, yanked ones too. A publisher whose index cannot be read is left out,
    /// with a warning.
    pub fn images(&self, shell: &str) -> Result<Vec<BitstreamEntry>> {
        Ok(self.images_with_publishers(shell)?.into_iter().map(|(image, _)| image).collect())
    }

    /// The same images, each with the name of its publisher unless that is the root key.
    pub fn images_with_publishers(
        &self,
        shell: &str,
    ) -> Result<Vec<(BitstreamEntry, Option<&str>)>> {
        let Listing { images, owners, faults, .. } = self.listing(&self.root, shell)?;
        for fault in faults {
            log::warn!("{fault}");
        }
        let name = |owner: Option<usize>| Some(self.root.delegations[owner?].name.as_str());
        Ok(images.into_iter().zip(owners.into_iter().map(name)).collect())
    }

    /// Returns a shell's images, or none if the database does not have that shell yet.
    pub(super) fn images_if_any(&self, shell: &str) -> Result<Vec<BitstreamEntry>> {
        if self.root.indexes_of(shell).is_empty() { Ok(Vec::new()) } else { self.images(shell) }
    }

    /// The whole index that the publisher in the place `owner` has for a shell, or else the root key's.
    pub(super) fn images_of(
        &self,
        owner: Option<usize>,
        shell: &str,
    ) -> Result<Vec<BitstreamEntry>> {
        match self.root.indexes_of(shell).iter().find(|(other, _)| *other == owner) {
            Some((_, index)) => self.images_in(index, shell),
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn images_in(&self, index: &Blob, shell: &str) -> Result<Vec<BitstreamEntry>> {
        Ok(ShellIndex::open(&self.content(index)?, shell).map_err(refused(&self.name()))?.images)
    }

    /// The places of the publishers that have such an image for a shell. `None` stands for the root key.
    pub(super) fn owners(
        &self,
        shell: &str,
        is_wanted: impl Fn(&BitstreamEntry) -> bool,
    ) -> Result<BTreeSet<Option<usize>>> {
        if self.root.indexes_of(shell).is_empty() {
            return Ok(BTreeSet::new());
        }
        let Listing { images, owners, .. } = self.listing(&self.root, shell)?;
        Ok(images
            .iter()
            .zip(owners)
            .filter(|(image, _)| is_wanted(image))
            .map(|(_, owner)| owner)
            .collect())
    }

    /// What `root` offers a shell, read from this database's files.
    fn listing(&self, root: &RootIndex, shell: &str) -> Result<Listing> {
        let read = |index: &Blob| self.unpack(index, &self.store.get(index)?);
        Ok(Listing::read(&self.name(), root.clone(), shell, read)?)
    }

    /// The verified content of a file.
    pub fn content(&self, blob: &Blob) -> Result<Vec<u8>> {
        Ok(self.unpack(blob, &self.store.get(blob)?)?)
    }

    /// Reads and unpacks every file of these shells. Returns how many there are, and each fault.
    pub fn verify(&self, shells: &[String], progress: Progress) -> (usize, Vec<String>) {
        let mut seen = HashSet::new();
        let mut faults = self.root.refusals.clone();
        for shell in shells {
            let (images, problems) = match self.listing(&self.root, shell) {
                Ok(listing) => (listing.images, listing.faults),
                Err(error) => (Vec::new(), vec![error.to_string()]),
            };
            faults.extend(problems.iter().map(|problem| format!("shell {shell}: {problem}")));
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
    /// The target takes each publication as a client would, and otherwise keeps the one that it has.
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
            shells.extend(copied_before.filter(|shell| self.root.shell_names().contains(shell)));
        }
        let mut merged = self.root.clone();
        // The publications that the target keeps have their files there already.
        let mut to_copy = self.root.clone();
        for (delegation, source) in merged.delegations.iter_mut().zip(&mut to_copy.delegations) {
            let known =
                old_copy.as_ref().and_then(|old_copy| old_copy.root.counterpart(delegation));
            if let Err(why) = delegation.accept_or_keep(known) {
                log::warn!("{}: {why}, so it is not copied", self.name());
                source.publication = None;
            }
        }
        shells.retain(|shell| {
            to_copy.shell_names().contains(shell) || !self.root.shell_names().contains(shell)
        });

        let mut copied = 0;
        let mut copy = |file: &Blob| {
            progress(file);
            copied += 1;
            target.put(file, &self.store.get(file)?)
        };
        for shell in &shells {
            let mut listing = self.listing(&to_copy, shell)?;
            if let Some(fault) = listing.faults.pop() {
                return Err(PublishError::Publication(fault));
            }
            for image in listing.images {
                for file in image.files() {
                    if !target.has(file)? && !self.is_collected(&image, file)? {
                        copy(file)?;
                    }
                }
            }
            // The indexes go last, since a mirror that has one counts as having the whole shell.
            for (_, index) in to_copy.indexes_of(shell) {
                if !target.has(&index)? {
                    copy(&index)?;
                }
            }
        }
        let old_root = old_copy.as_ref().map(|old_copy| &old_copy.stored);
        if !target.swap_root(old_root, &merged.file_from(&self.stored.file)?)? {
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

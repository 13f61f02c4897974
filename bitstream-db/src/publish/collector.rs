//! Deletes the files that a database has not needed for some time.
//!
//! Caches and running programs go on using an old root for a while, so what counts is how long ago a
//! file was last needed, and not how long ago it was written. Stores do not know that. Each collection
//! therefore records which files it found unneeded and since when, in a blob that the root names, and
//! the next collection reads that record.
//!
//! While it deletes, a collection holds a lease in the root. Other publishers wait for it, since one of
//! them could otherwise make a file needed again just before it is deleted.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::root_writer::{Committed, RootWriter, unix_seconds};
use super::snapshot::Snapshot;
use super::store::StoredFile;
use crate::blob::Digest;
use crate::delegation::Delegation;
use crate::index::{self, FORMAT, RootIndex};

/// For how long other publishers are held off at a time. Files are deleted only in its first half, to
/// leave room for clocks that differ.
const LEASE: Duration = Duration::from_secs(60);

/// What a collection leaves for the next one.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    format: u32,
    /// By file name: the Unix time since which no current image has needed the file.
    since: BTreeMap<String, u64>,
}

/// The files that a root names.
#[derive(Default)]
struct References {
    /// The shells' indexes, and the files of the images that are not yanked.
    needed: HashSet<Digest>,
    /// The files of yanked images, which lock files may still ask for.
    yanked: HashSet<Digest>,
}

pub(super) struct Collector<'a> {
    pub writer: &'a RootWriter,
    /// For how long a file must have been unneeded.
    pub age: Duration,
    /// Whether the files of yanked images go too.
    pub includes_yanked: bool,
}

impl Collector<'_> {
    /// Returns the sizes of the files that it deleted.
    pub(super) fn run(&self) -> Result<Vec<u64>> {
        let mut sizes = Vec::new();
        loop {
            let mut garbage = Vec::new();
            let mut old_record = None;
            let mut lease_start = Instant::now();
            let leased = self.writer.update(&self.writer.key, |snapshot, root| {
                old_record = root.unreferenced;
                garbage = self.find_garbage(snapshot, root)?;
                lease_start = Instant::now();
                if !garbage.is_empty() {
                    root.collecting_until = Some(unix_seconds(SystemTime::now() + LEASE));
                }
                Ok(())
            })?;
            if garbage.is_empty() {
                return Ok(sizes);
            }
            let mut outcome = Ok(());
            while outcome.is_ok()
                && lease_start.elapsed() < LEASE / 2
                && let Some(file) = garbage.pop()
            {
                outcome = self.writer.store.remove(&file.name);
                // The collector's own record is none of the user's files.
                if !old_record.is_some_and(|record| is_file_of(&file, record.sha256)) {
                    sizes.push(file.size);
                }
            }
            self.release_lease(leased)?;
            outcome?;
            if garbage.is_empty() {
                return Ok(sizes);
            }
        }
    }

    /// Returns the files to delete now, and gives `root` a record of those that are not old enough yet.
    fn find_garbage(&self, snapshot: &Snapshot, root: &mut RootIndex) -> Result<Vec<StoredFile>> {
        let files = self.writer.store.list()?;
        let references = References::of(snapshot)?;
        let old_record = read_record(snapshot)?;
        let now = unix_seconds(SystemTime::now());
        // Whatever this root does not need has been unneeded since it or a publication was last signed.
        let root_signed_at =
            root.lifetime.map_or(now, |lifetime| root.expires.saturating_sub(lifetime));
        let publications = root.delegations.iter().filter_map(Delegation::contents);
        let signed_at = publications
            .map(|it| it.expires.saturating_sub(it.lifetime).min(now))
            .fold(root_signed_at, u64::max);

        let mut record = Record { format: FORMAT, since: BTreeMap::new() };
        let mut garbage = Vec::new();
        for file in files {
            let digest = Digest::in_file_name(&file.name);
            let is_among = |set: &HashSet<Digest>| digest.is_some_and(|it| set.contains(&it));
            if is_among(&references.needed) {
                continue;
            }
            // No client reads a record, so the old one can go at once.
            if root.unreferenced.is_some_and(|old| is_file_of(&file, old.sha256)) {
                garbage.push(file);
                continue;
            }
            let recorded = old_record.since.get(&file.name).copied().unwrap_or(signed_at);
            // A file that was written later has been needed again, or belongs to a publisher at work.
            let since = recorded.max(unix_seconds(file.written));
            let is_old = now.saturating_sub(since) >= self.age.as_secs();
            if is_old && (self.includes_yanked || !is_among(&references.yanked)) {
                garbage.push(file);
            } else {
                record.since.insert(file.name, since);
            }
        }

        root.unreferenced = None;
        if !record.since.is_empty() {
            let blob = self.writer.put_document(&record)?;
            garbage.retain(|file| !is_file_of(file, blob.sha256));
            root.unreferenced = Some(blob);
        }
        Ok(garbage)
    }

    fn release_lease(&self, leased: Committed) -> Result<()> {
        // If the root has changed, the lease has run out and another publisher has cleared it.
        if let Some(stored) = self.writer.store.root()?
            && stored.file == leased.file
        {
            let root = RootIndex { collecting_until: None, ..leased.root };
            self.writer.commit(Some(&stored), root, &self.writer.key)?;
        }
        Ok(())
    }
}

impl References {
    fn of(snapshot: &Snapshot) -> Result<Self> {
        let mut references = Self::default();
        // What has expired or is out of scope counts too, since the root key may allow it again.
        let publications = snapshot.root.delegations.iter().filter_map(Delegation::contents);
        for (shell, index) in
            snapshot.root.shells.iter().chain(publications.flat_map(|it| &it.shells))
        {
            references.needed.insert(index.sha256);
            for image in snapshot.images_in(index, shell)? {
                let set = match image.yanked {
                    Some(_) => &mut references.yanked,
                    None => &mut references.needed,
                };
                set.extend(image.files().map(|file| file.sha256));
            }
        }
        Ok(references)
    }
}

/// The last collection's record. Without one, as in a mirror, files only stay longer.
fn read_record(snapshot: &Snapshot) -> Result<Record> {
    match &snapshot.root.unreferenced {
        Some(blob) if snapshot.store.has(blob)? => Ok(index::parse(&snapshot.content(blob)?)?),
        _ => Ok(Record::default()),
    }
}

fn is_file_of(file: &StoredFile, digest: Digest) -> bool {
    Digest::in_file_name(&file.name) == Some(digest)
}

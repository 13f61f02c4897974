//! The changes that a publisher can make to a database. Each writes its content first, and then swaps
//! in a new signed root.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, SystemTime};

use semver::Version;

use super::collector::Collector;
use super::error::{PublishError, Result};
use super::open::open_store;
use super::root_writer::RootWriter;
use super::rules;
use super::signing_key::SigningKey;
use super::snapshot::Snapshot;
use crate::blob::{Blob, Digest};
use crate::envelope::{Envelope, ROTATION};
use crate::image::BitstreamEntry;
use crate::index::{self, FORMAT, IndexError, RootIndex, Rotation, ShellIndex};
use crate::location::Access;

pub struct Publisher {
    writer: RootWriter,
    /// The kernels that a new version of an image may lack although the last version has them.
    droppable_kernels: Vec<String>,
}

/// A file that is ready to be uploaded.
struct PackedFile {
    stored: Vec<u8>,
    /// The hash of the file before compression.
    content_digest: Digest,
}

impl Publisher {
    /// `lifetime` is for how long clients accept from the network what this publisher signs. Without
    /// one, it is as long as for the index before.
    pub fn new(access: &Access, key: SigningKey, lifetime: Option<Duration>) -> Self {
        let writer = RootWriter { store: open_store(access), key, lifetime };
        Self { writer, droppable_kernels: Vec::new() }
    }

    /// Lets new versions of images leave out these kernels, which `publish` otherwise refuses.
    pub fn allow_dropping(mut self, kernels: Vec<String>) -> Self {
        self.droppable_kernels = kernels;
        self
    }

    /// Fails if there is a database already.
    pub fn check_vacant(access: &Access) -> Result<()> {
        let store = open_store(access);
        match store.root()? {
            Some(_) => Err(PublishError::Exists(store.name())),
            None => Ok(()),
        }
    }

    /// Fails unless this key is the one that signs the database now.
    pub fn check_key(&self) -> Result<()> {
        self.writer.snapshot()?;
        Ok(())
    }

    /// Every version of every image that the shell has now, if it has any.
    pub fn images(&self, shell: &str) -> Result<Vec<BitstreamEntry>> {
        self.writer.snapshot()?.images_if_any(shell)
    }

    /// Whether `image` equals a published one in all but its version.
    pub fn holds_same(
        &self,
        published: &BitstreamEntry,
        image: &BitstreamEntry<Vec<u8>>,
    ) -> Result<bool> {
        let store = &self.writer.store;
        let renumbered = BitstreamEntry { version: image.version.clone(), ..published.clone() };
        rules::is_same_image(&renumbered, image, |old, new| {
            Ok(store.has(old)? && old.unpack(&store.get(old)?).is_ok_and(|old| old == *new))
        })
    }

    /// Makes an empty database.
    pub fn init(&self) -> Result<()> {
        let root = RootIndex {
            format: FORMAT,
            sequence: 0,
            expires: 0,
            lifetime: None,
            shells: BTreeMap::new(),
            rotations: Vec::new(),
            collecting_until: None,
            unreferenced: None,
            signer: None,
        };
        match self.writer.commit(None, root, &self.writer.key)? {
            Some(_) => Ok(()),
            None => Err(PublishError::Exists(self.writer.store.name())),
        }
    }

    /// Adds images for a shell, all or none. Returns how many were new.
    pub fn publish(&self, shell: &str, images: Vec<BitstreamEntry<Vec<u8>>>) -> Result<usize> {
        index::check_name(shell)?;
        // A wrong key should be reported before the compression, which can take minutes.
        self.check_key()?;
        let mut files = HashMap::new();
        let mut entries = Vec::new();
        for image in images {
            entries.push(image.map_files(|content| {
                let (blob, stored) = self.writer.pack(&content)?;
                files.insert(blob, PackedFile { stored, content_digest: Digest::of(&content) });
                Ok::<_, PublishError>(blob)
            })?);
        }

        let store = &self.writer.store;
        let mut added = 0;
        let mut uploaded = HashSet::new();
        self.update_shell(shell, |snapshot, _, listed| {
            added = self.add_entries(snapshot, listed, &entries, &files)?;
            // Each file is written once even if it is there, which mends a damaged copy. After a lost
            // swap it is written again only if a collection has deleted it meanwhile.
            for (blob, file) in &files {
                if uploaded.insert(*blob) || !store.has(blob)? {
                    store.put(blob, &file.stored)?;
                }
            }
            Ok(())
        })?;
        Ok(added)
    }

    /// Withdraws a version for a reason, or with `None` restores it. It does so for every build of the
    /// shell.
    pub fn yank(
        &self,
        shell: &str,
        name: &str,
        version: &Version,
        reason: Option<&str>,
    ) -> Result<()> {
        let label = format!("{name} {version} for {shell}");
        let is_named = |image: &BitstreamEntry| image.name == name && image.version == *version;
        self.update_shell(shell, |_, root, listed| {
            if !listed.iter().any(is_named) {
                return Err(PublishError::Unknown(label.clone()));
            }
            for image in listed.iter_mut().filter(|image| is_named(image)) {
                if reason.is_none() {
                    if !self.has_every_file(image)? {
                        return Err(PublishError::Collected(label.clone()));
                    }
                    // The collector's record says that these files are not needed, which is now false.
                    root.unreferenced = None;
                }
                image.yanked = reason.map(str::to_owned);
            }
            Ok(ShellIndex::check_images(listed)?)
        })
    }

    /// Signs the index again, and returns its new expiry.
    pub fn refresh(&self) -> Result<SystemTime> {
        Ok(self.writer.update(&self.writer.key, |_, _| Ok(()))?.root.expiry())
    }

    /// Replaces the database's key by `next`. The old key signs the change, so clients follow it.
    pub fn rotate_key(&self, next: &SigningKey) -> Result<()> {
        let rotation = Rotation { format: FORMAT, next_key: next.public() };
        let signed =
            Envelope::seal(ROTATION, &rotation, &self.writer.key.0).map_err(IndexError::from)?;
        self.writer.update(next, |_, root| {
            root.rotations.push(signed.clone());
            if root.rotations.iter().any(|it| it.claimed_signer() == Some(next.public())) {
                return Err(PublishError::KeyReused);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Deletes the files that no index has named for at least `age`, and with `includes_yanked` those
    /// of the images that have been yanked for that long. Returns their sizes.
    pub fn collect(&self, age: Duration, includes_yanked: bool) -> Result<Vec<u64>> {
        Collector { writer: &self.writer, age, includes_yanked }.run()
    }

    /// Appends to `listed` those of `entries` that it lacks. Returns how many those are.
    fn add_entries(
        &self,
        snapshot: &Snapshot,
        listed: &mut Vec<BitstreamEntry>,
        entries: &[BitstreamEntry],
        files: &HashMap<Blob, PackedFile>,
    ) -> Result<usize> {
        // Another release of zstd may pack the same content differently.
        let have_same_content = |old: &Blob, new: &Blob| {
            Ok(old == new || Digest::of(&snapshot.content(old)?) == files[new].content_digest)
        };
        // A kernel that moves to another image of this batch is not lost to anyone.
        let may_drop = |name: &str| {
            self.droppable_kernels.iter().any(|kernel| kernel == name)
                || entries.iter().flat_map(|it| &it.kernels).any(|kernel| kernel.name == name)
        };
        let old_count = listed.len();
        let mut indexes: HashMap<_, _> = listed.iter().map(identity).zip(0..).collect();
        for entry in entries {
            if let Some(&index) = indexes.get(&identity(entry)) {
                if !rules::is_same_image(&listed[index], entry, have_same_content)? {
                    return Err(PublishError::Changed(format!("{} {}", entry.name, entry.version)));
                }
                continue;
            }
            rules::check_part(listed, entry)?;
            rules::check_kernels_kept(&listed[..old_count], entry, may_drop)?;
            indexes.insert(identity(entry), listed.len());
            listed.push(entry.clone());
        }
        ShellIndex::check_images(listed)?;
        Ok(listed.len() - old_count)
    }

    fn has_every_file(&self, image: &BitstreamEntry) -> Result<bool> {
        for file in image.files() {
            if !self.writer.store.has(file)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Lets `change` edit the list of a shell's images, and publishes the result as its index.
    fn update_shell(
        &self,
        shell: &str,
        mut change: impl FnMut(&Snapshot, &mut RootIndex, &mut Vec<BitstreamEntry>) -> Result<()>,
    ) -> Result<()> {
        self.writer.update(&self.writer.key, |snapshot, root| {
            let mut images = snapshot.images_if_any(shell)?;
            change(snapshot, root, &mut images)?;
            let index = ShellIndex { format: FORMAT, shell: shell.to_owned(), images };
            root.shells.insert(shell.to_owned(), self.writer.put_document(&index)?);
            Ok(())
        })?;
        Ok(())
    }
}

/// The name, version and shell build, which no two of a shell's images share.
fn identity(image: &BitstreamEntry) -> (String, Version, String) {
    (image.name.clone(), image.version.clone(), image.shell_build.clone())
}

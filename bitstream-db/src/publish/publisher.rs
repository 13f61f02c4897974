//! The changes that a publisher can make to a database. Each writes its content first, and then swaps
//! in a new signed root.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, SystemTime};

use semver::Version;

use super::collector::Collector;
use super::delegating::{self, Grant};
use super::error::{PublishError, Result};
use super::open::open_store;
use super::root_writer::RootWriter;
use super::rules;
use super::signing_key::SigningKey;
use super::snapshot::Snapshot;
use crate::blob::{Blob, Digest};
use crate::delegation::Delegation;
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
    /// one, it is as long as for the index before. `key` is the root key or a publisher's.
    pub fn new(access: &Access, key: SigningKey, lifetime: Option<Duration>) -> Self {
        let writer =
            RootWriter { store: open_store(access), key, access: access.clone(), lifetime };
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

    /// Fails unless this key is the one that signs the database's root now.
    pub fn check_root_key(&self) -> Result<()> {
        self.writer.require_root_key(&self.writer.snapshot()?.root)
    }

    /// Every version of every image that the shell has now, if it has any. Fails if this key may not publish for it.
    pub fn images(&self, shell: &str) -> Result<Vec<BitstreamEntry>> {
        let snapshot = self.writer.snapshot()?;
        self.check_scope::<Blob>(&snapshot.root, shell, &[])?;
        snapshot.images_if_any(shell)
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
            if store.has(old)? {
                return Ok(old.unpack(&store.get(old)?).is_ok_and(|old| old == *new));
            }
            // A yanked image's files may have been collected, and it must not come back as a new version.
            Ok(published.yanked.is_some() && self.writer.pack(new)?.0 == *old)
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
            delegations: Vec::new(),
            revoked: Vec::new(),
            refusals: Vec::new(),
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
        self.check_scope(&self.writer.snapshot()?.root, shell, &images)?;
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
        self.writer.update_images(|snapshot, root| {
            self.check_scope(root, shell, &entries)?;
            let owner = self.writer.own_place(root);
            let mut own = snapshot.images_of(owner, shell)?;
            let new = self.new_entries(snapshot, shell, &own, &entries, &files)?;
            added = new.len();
            own.extend(new);
            ShellIndex::check_images(&own)?;
            // Each file is written once even if it is there, which mends a damaged copy. After a lost
            // swap it is written again only if a collection has deleted it meanwhile.
            for (blob, file) in &files {
                if uploaded.insert(*blob) || !store.has(blob)? {
                    store.put(blob, &file.stored)?;
                }
            }
            self.replace_index(root, owner, shell, own)
        })?;
        Ok(added)
    }

    /// Withdraws a version for a reason, or with `None` restores it. It does so for every build of the
    /// shell. A publisher can do that to its own images, and the root key to all.
    pub fn yank(
        &self,
        shell: &str,
        name: &str,
        version: &Version,
        reason: Option<&str>,
    ) -> Result<()> {
        let label = format!("{name} {version} for {shell}");
        let is_named = |image: &BitstreamEntry| image.name == name && image.version == *version;
        self.writer.update_images(|snapshot, root| {
            self.check_scope::<Blob>(root, shell, &[])?;
            let own_place = self.writer.own_place(root);
            let mut owners = snapshot.owners(shell, is_named)?;
            if owners.is_empty() {
                let similar = similar_images(&snapshot.images_if_any(shell)?, name);
                return Err(PublishError::Unknown { image: label.clone(), similar });
            }
            owners.retain(|&owner| own_place.is_none() || owner == own_place);
            if owners.is_empty() {
                return Err(PublishError::NotOwned(label.clone()));
            }
            for owner in owners {
                let mut listed = snapshot.images_of(owner, shell)?;
                for image in listed.iter_mut().filter(|image| is_named(image)) {
                    if reason.is_none() {
                        self.keep_files(image, root, &label)?;
                    }
                    image.yanked = reason.map(str::to_owned);
                }
                ShellIndex::check_images(&listed)?;
                self.replace_index(root, owner, shell, listed)?;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Signs the root again, or with a publisher's key its publication. Returns the new expiry.
    pub fn refresh(&self) -> Result<SystemTime> {
        let committed = self.writer.update_images(|_, root| match self.writer.own_place(root) {
            Some(place) => self.sign_again(&mut root.delegations[place], &self.writer.key),
            None => Ok(()),
        })?;
        let own = committed.root.delegation_to(&self.writer.key.public());
        Ok(own.map_or(committed.root.expiry(), Delegation::expiry))
    }

    /// Replaces the database's key by `next`. The old key signs the change, so clients follow it.
    pub fn rotate_key(&self, next: &SigningKey) -> Result<()> {
        let rotation = Rotation { format: FORMAT, next_key: next.public() };
        let signed =
            Envelope::seal(ROTATION, &rotation, &self.writer.key.0).map_err(IndexError::from)?;
        self.writer.update(next, |_, root| {
            delegating::check_unused(root, next.public())?;
            root.rotations.push(signed.clone());
            for delegation in &mut root.delegations {
                let signer =
                    delegation.publication.as_ref().and_then(|it| it.envelope.claimed_signer());
                if signer == Some(self.writer.key.public()) {
                    self.sign_again(delegation, next)?;
                }
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Lets another key publish, or changes what it may do. Returns the new root.
    pub fn delegate(&self, grant: &Grant) -> Result<RootIndex> {
        let change = |_: &_, root: &mut _| delegating::delegate(&self.writer, root, grant);
        Ok(self.writer.update(&self.writer.key, change)?.root)
    }

    /// Takes a publisher's key and all its images out of the database.
    pub fn revoke(&self, name: &str) -> Result<()> {
        self.writer.update(&self.writer.key, |_, root| delegating::revoke(root, name))?;
        Ok(())
    }

    /// Deletes the files that no index has named for at least `age`, and with `includes_yanked` those
    /// of the images that have been yanked for that long. Returns their sizes.
    pub fn collect(&self, age: Duration, includes_yanked: bool) -> Result<Vec<u64>> {
        Collector { writer: &self.writer, age, includes_yanked }.run()
    }

    /// Fails unless this key may publish these images for the shell.
    fn check_scope<F>(
        &self,
        root: &RootIndex,
        shell: &str,
        images: &[BitstreamEntry<F>],
    ) -> Result<()> {
        let Some(Delegation { name, scope, .. }) = root.delegation_to(&self.writer.key.public())
        else {
            return Ok(());
        };
        let outsider = match images.iter().find_map(|image| scope.outsider(image)) {
            _ if !scope.has_shell(shell) => format!("for the shell {shell}"),
            Some(outsider) => outsider.to_owned(),
            None => return Ok(()),
        };
        Err(PublishError::OutOfScope { name: name.clone(), scope: scope.to_string(), outsider })
    }

    /// Checks `entries` against all of a shell's images, and returns those that are new. `own` is this key's index.
    fn new_entries(
        &self,
        snapshot: &Snapshot,
        shell: &str,
        own: &[BitstreamEntry],
        entries: &[BitstreamEntry],
        files: &HashMap<Blob, PackedFile>,
    ) -> Result<Vec<BitstreamEntry>> {
        // Another release of zstd may pack the same content differently.
        let have_same_content = |old: &Blob, new: &Blob| {
            Ok(old == new || Digest::of(&snapshot.content(old)?) == files[new].content_digest)
        };
        // A kernel that moves to another image of this batch is not lost to anyone.
        let may_drop = |name: &str| {
            self.droppable_kernels.iter().any(|kernel| kernel == name)
                || entries.iter().flat_map(|it| &it.kernels).any(|kernel| kernel.name == name)
        };
        let mut listed = own.to_vec();
        if !snapshot.root.delegations.is_empty() {
            listed.extend(snapshot.images_if_any(shell)?);
        }
        let old_count = listed.len();
        let mut indexes: HashMap<_, _> =
            listed.iter().map(BitstreamEntry::identity).zip(0..).collect();
        for entry in entries {
            if let Some(&index) = indexes.get(&entry.identity()) {
                if !rules::is_same_image(&listed[index], entry, have_same_content)? {
                    return Err(PublishError::Changed(format!("{} {}", entry.name, entry.version)));
                }
                continue;
            }
            rules::check_part(&listed, entry)?;
            rules::check_kernels_kept(&listed[..old_count], entry, may_drop)?;
            indexes.insert(entry.identity(), listed.len());
            listed.push(entry.clone());
        }
        Ok(listed.split_off(old_count))
    }

    /// Makes sure that a yanked image's files are there, and that the collector forgets that they were not needed.
    fn keep_files(&self, image: &BitstreamEntry, root: &mut RootIndex, label: &str) -> Result<()> {
        let store = &self.writer.store;
        for file in image.files() {
            if !store.has(file)? {
                return Err(PublishError::Collected(label.to_owned()));
            }
            // A publisher cannot take the record out of the root, but a file that is written again counts as new.
            if root.unreferenced.is_some() && self.writer.own_place(root).is_some() {
                store.put(file, &store.get(file)?)?;
            }
        }
        if self.writer.own_place(root).is_none() {
            root.unreferenced = None;
        }
        Ok(())
    }

    /// Makes `images` the index of a shell, for the publisher in the place `owner`, or else for the root key.
    fn replace_index(
        &self,
        root: &mut RootIndex,
        owner: Option<usize>,
        shell: &str,
        images: Vec<BitstreamEntry>,
    ) -> Result<()> {
        let index = self.writer.put_document(&ShellIndex {
            format: FORMAT,
            shell: shell.to_owned(),
            images,
        })?;
        let Some(place) = owner else {
            root.shells.insert(shell.to_owned(), index);
            return Ok(());
        };
        let delegation = &mut root.delegations[place];
        let mut shells = published_shells(delegation);
        shells.insert(shell.to_owned(), index);
        self.writer.sign_publication(delegation, shells, &self.writer.key)
    }

    fn sign_again(&self, delegation: &mut Delegation, signer: &SigningKey) -> Result<()> {
        let shells = published_shells(delegation);
        self.writer.sign_publication(delegation, shells, signer)
    }
}

/// A clause that lists the newest images which have this name, or a kernel of this name.
fn similar_images(images: &[BitstreamEntry], name: &str) -> String {
    const MOST: usize = 8;
    let has_name = |image: &&BitstreamEntry| {
        image.name.contains(name) || image.kernels.iter().any(|kernel| kernel.name == name)
    };
    let similar = images.iter().rev().filter(has_name).take(MOST);
    let labels = Vec::from_iter(similar.map(|image| format!("{} {}", image.name, image.version)));
    if labels.is_empty() {
        "`almacl db list` shows the images".to_owned()
    } else {
        format!("similar ones are {}", labels.join(", "))
    }
}

fn published_shells(delegation: &Delegation) -> BTreeMap<String, Blob> {
    delegation.contents().map(|contents| contents.shells.clone()).unwrap_or_default()
}

//! Changing a database: content first, then one compare-and-swap of the signed root. A publisher that
//! loses the swap starts again from the root that won it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use semver::Version;

use super::header::same_part;
use super::store::{self, Result, Store, StoredRoot};
use super::{PublishError, SigningKey, Snapshot};
use crate::blob::{Blob, Digest};
use crate::envelope::{Envelope, INDEX, ROTATION};
use crate::files::cannot;
use crate::image::Image;
use crate::index::{self, FORMAT, IndexError, RootIndex, Rotation, ShellIndex};
use crate::location::Access;

const COMPRESSION_LEVEL: i32 = 9;
const DEFAULT_LIFETIME: Duration = Duration::from_hours(90 * 24);
/// How long a publisher keeps trying, beyond its own uploads, while others win.
const PATIENCE: Duration = Duration::from_mins(5);
/// How long a collection holds off other publishers at a time. It deletes only in the first half, to
/// leave room for clocks that differ.
const LEASE: Duration = Duration::from_secs(60);

pub struct Publisher {
    store: Arc<dyn Store>,
    key: SigningKey,
    lifetime: Option<Duration>,
}

impl Publisher {
    /// `lifetime` is how long clients accept from the network what this publisher signs. Without one,
    /// it is as long as for the index before.
    pub fn new(access: &Access, key: SigningKey, lifetime: Option<Duration>) -> Self {
        Self { store: store::open(access).into(), key, lifetime }
    }

    /// Fails if there is a database already.
    pub fn check_vacant(access: &Access) -> Result<()> {
        let store = store::open(access);
        store.root()?.map_or(Ok(()), |_| Err(PublishError::Exists(store.name())))
    }

    /// Fails unless this key is the one that signs the database now.
    pub fn check_key(&self) -> Result<()> {
        self.snapshot().map(drop)
    }

    /// Every version of every image that the shell has now, if it has any.
    pub fn images(&self, shell: &str) -> Result<Vec<Image>> {
        self.snapshot()?.images_if_any(shell)
    }

    /// Whether an image is a published one in all but its version.
    pub fn holds_same(&self, published: &Image, image: &Image<Vec<u8>>) -> Result<bool> {
        let renumbered = Image { version: image.version.clone(), ..published.clone() };
        is_same(&renumbered, image, |old, new| {
            Ok(self.store.has(old)?
                && old.unpack(&self.store.get(old)?).is_ok_and(|old| old == *new))
        })
    }

    /// Makes an empty database.
    pub fn init(&self) -> Result<()> {
        let (shells, rotations) = (BTreeMap::new(), Vec::new());
        let root = RootIndex {
            format: FORMAT,
            sequence: 0,
            expires: 0,
            lifetime: None,
            shells,
            rotations,
            collecting_until: None,
            signer: None,
        };
        self.commit(None, root, &self.key)?
            .map(drop)
            .ok_or_else(|| PublishError::Exists(self.store.name()))
    }

    /// Adds images for a shell, all or none. Returns how many were new.
    pub fn publish(&self, shell: &str, images: Vec<Image<Vec<u8>>>) -> Result<usize> {
        index::check_name(shell)?;
        // Before the compression, which can take minutes.
        self.check_key()?;
        let mut packed = HashMap::new();
        let mut pack = |content: Vec<u8>| {
            let (blob, stored) = self.pack(&content)?;
            packed.insert(blob, (stored, Digest::of(&content)));
            Ok::<_, PublishError>(blob)
        };
        let images = images
            .into_iter()
            .map(|image| image.map_files(&mut pack))
            .collect::<Result<Vec<_>>>()?;
        let (mut added, mut written) = (0, HashSet::new());
        self.update_shell(shell, |snapshot, listed| {
            let mut places: HashMap<_, _> =
                listed.iter().enumerate().map(|(place, image)| (key_of(image), place)).collect();
            let before = listed.len();
            // Another zstd may pack the same bytes differently.
            let have_same_content = |old: &Blob, new: &Blob| {
                Ok(old == new || Digest::of(&snapshot.content(old)?) == packed[new].1)
            };
            for image in &images {
                let place = *places.entry(key_of(image)).or_insert(listed.len());
                match listed.get(place) {
                    Some(twin) if is_same(twin, image, have_same_content)? => {}
                    Some(_) => {
                        return Err(PublishError::Changed(format!(
                            "{} {}",
                            image.name, image.version
                        )));
                    }
                    None => listed.push(check_part(listed, image)?.clone()),
                }
            }
            added = listed.len() - before;
            ShellIndex::check_images(listed)?;
            // Writing a file again mends a damaged copy. After a lost swap it is enough that it is
            // still there: only a collection removes files, and that changes the root.
            for (blob, (stored, _)) in &packed {
                if written.insert(*blob) || !self.store.has(blob)? {
                    self.store.put(blob, stored)?;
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
        let label = || format!("{name} {version} for {shell}");
        self.update_shell(shell, |_, listed| {
            let mut named = listed
                .iter_mut()
                .filter(|image| image.name == name && image.version == *version)
                .peekable();
            named.peek().ok_or_else(|| PublishError::Unknown(label()))?;
            for image in named {
                for file in image.files().filter(|_| reason.is_none()) {
                    self.store
                        .has(file)?
                        .then_some(())
                        .ok_or_else(|| PublishError::Collected(label()))?;
                }
                image.yanked = reason.map(str::to_owned);
            }
            Ok(ShellIndex::check_images(listed)?)
        })
    }

    /// Signs the index again, and returns its new expiry.
    pub fn refresh(&self) -> Result<SystemTime> {
        Ok(self.update(&self.key, |_, _| Ok(()))?.0.expiry())
    }

    /// Hands the database over to another key. Clients follow on this key's word.
    pub fn rotate_key(&self, next: &SigningKey) -> Result<()> {
        let rotation = Rotation { format: FORMAT, next_key: next.public() };
        let word = Envelope::seal(ROTATION, &rotation, &self.key.0).map_err(IndexError::from)?;
        let append = |_: &Snapshot, root: &mut RootIndex| {
            root.rotations.push(word.clone());
            let is_reused =
                root.rotations.iter().any(|word| word.claimed_signer() == Some(next.public()));
            if is_reused { Err(PublishError::KeyReused) } else { Ok(()) }
        };
        self.update(next, append).map(drop)
    }

    /// Deletes the files that no index names and that are at least `age` old, and with `yanked` those
    /// of yanked images too. Returns their sizes.
    pub fn collect(&self, age: Duration, yanked: bool) -> Result<Vec<u64>> {
        let mut removed = Vec::new();
        loop {
            // While the root says so, no other publisher can make a file that is here live again.
            let (mut doomed, mut leased) = (Vec::new(), Instant::now());
            let held = self.update(&self.key, |snapshot, root| {
                doomed = self.store.list()?;
                let live = live_files(snapshot, yanked)?;
                let is_live = |name: &str| {
                    Digest::in_file_name(name).is_some_and(|digest| live.contains(&digest))
                };
                doomed.retain(|file| {
                    !is_live(&file.name) && file.written.elapsed().unwrap_or_default() >= age
                });
                leased = Instant::now();
                root.collecting_until =
                    (!doomed.is_empty()).then(|| unix_seconds(SystemTime::now() + LEASE));
                Ok(())
            })?;
            if doomed.is_empty() {
                return Ok(removed);
            }
            let mut outcome = Ok(());
            while let Some(file) =
                doomed.pop_if(|_| outcome.is_ok() && leased.elapsed() < LEASE / 2)
            {
                outcome = self.store.remove(&file.name).map(|()| removed.push(file.size));
            }
            // If this swap is lost, the lease has run out and another publisher has cleared it.
            if let Some(stored) = self.store.root()?.filter(|stored| stored.file == held.1) {
                self.commit(
                    Some(&stored),
                    RootIndex { collecting_until: None, ..held.0 },
                    &self.key,
                )?;
            }
            outcome?;
            if doomed.is_empty() {
                return Ok(removed);
            }
        }
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = Snapshot::read(self.store.clone(), Some(self.key.public()))?;
        match snapshot.root.signer.filter(|current| *current != self.key.public()) {
            Some(current) => Err(PublishError::Rotated(current.to_string())),
            None => Ok(snapshot),
        }
    }

    fn update_shell(
        &self,
        shell: &str,
        mut change: impl FnMut(&Snapshot, &mut Vec<Image>) -> Result<()>,
    ) -> Result<()> {
        let rewrite = |snapshot: &Snapshot, root: &mut RootIndex| {
            let mut images = snapshot.images_if_any(shell)?;
            change(snapshot, &mut images)?;
            let index = ShellIndex { format: FORMAT, shell: shell.to_owned(), images };
            let (blob, stored) =
                self.pack(&serde_json::to_vec(&index).map_err(IndexError::from)?)?;
            root.shells.insert(shell.to_owned(), blob);
            self.store.put(&blob, &stored)
        };
        self.update(&self.key, rewrite).map(drop)
    }

    /// Applies `change` to the current root until the swap is won. Returns the new root and its file.
    fn update(
        &self,
        signer: &SigningKey,
        mut change: impl FnMut(&Snapshot, &mut RootIndex) -> Result<()>,
    ) -> Result<(RootIndex, Vec<u8>)> {
        let mut waited = Duration::ZERO;
        while waited < PATIENCE {
            let snapshot = self.snapshot()?;
            if snapshot
                .root
                .collecting_until
                .is_none_or(|until| until <= unix_seconds(SystemTime::now()))
            {
                let mut root = RootIndex { collecting_until: None, ..snapshot.root.clone() };
                let outcome = change(&snapshot, &mut root)
                    .and_then(|()| self.commit(Some(&snapshot.stored), root, signer));
                // A failure may only mean that the snapshot's files have been collected since.
                let has_moved_on = || {
                    self.store
                        .root()
                        .is_ok_and(|now| now.is_some_and(|now| now.file != snapshot.stored.file))
                };
                match outcome {
                    Ok(Some(committed)) => return Ok(committed),
                    Err(error) if !has_moved_on() => return Err(error),
                    _ => {}
                }
            } else if waited.is_zero() {
                log::warn!("waiting for a collection in {} to end", self.store.name());
            }
            // A random pause keeps two publishers from losing to each other in step.
            let pause = Duration::from_millis(10 + getrandom::u64().unwrap_or(0) % 90);
            thread::sleep(pause);
            waited += pause;
        }
        Err(PublishError::Contended(self.store.name()))
    }

    /// Signs `root` as the successor of `expected`. `None` means that the swap was lost.
    fn commit(
        &self,
        expected: Option<&StoredRoot>,
        mut root: RootIndex,
        signer: &SigningKey,
    ) -> Result<Option<(RootIndex, Vec<u8>)>> {
        let lifetime = self.lifetime.map(|lifetime| lifetime.as_secs()).or(root.lifetime);
        root.expires = unix_seconds(SystemTime::now())
            .saturating_add(*root.lifetime.insert(lifetime.unwrap_or(DEFAULT_LIFETIME.as_secs())));
        root.sequence = root.sequence.saturating_add(1);
        let file = (Envelope::seal(INDEX, &root, &signer.0)
            .and_then(|envelope| serde_json::to_vec_pretty(&envelope)))
        .map_err(IndexError::from)?;
        // Never publish what a client would refuse.
        RootIndex::open(&file, Some(&self.key.public()))?;
        Ok(self.store.swap_root(expected, &file)?.then_some((root, file)))
    }

    fn pack(&self, content: &[u8]) -> Result<(Blob, Vec<u8>)> {
        Ok(Blob::pack(content, COMPRESSION_LEVEL)
            .map_err(cannot("compress a file for", self.store.name().as_ref()))?)
    }
}

fn key_of(image: &Image) -> (String, Version, String) {
    (image.name.clone(), image.version.clone(), image.shell_build.clone())
}

fn is_same<F: Clone>(
    old: &Image,
    new: &Image<F>,
    have_same_content: impl Fn(&Blob, &F) -> Result<bool>,
) -> Result<bool> {
    fn outline<F: Clone>(image: &Image<F>) -> Result<Image<()>> {
        Image { yanked: None, ..image.clone() }.map_files(|_| Ok(()))
    }
    let mut is_same = outline(old)? == outline(new)?;
    for (old, new) in old.files().zip(new.files()) {
        is_same = is_same && have_same_content(old, new)?;
    }
    Ok(is_same)
}

/// A shell is for one part.
fn check_part<'i>(listed: &[Image], image: &'i Image) -> Result<&'i Image> {
    let Some(found) = &image.about.part else { return Ok(image) };
    match listed
        .iter()
        .filter(|other| other.yanked.is_none())
        .find_map(|other| other.about.part.as_ref())
    {
        Some(expected) if !same_part(expected, found) => {
            Err(PublishError::Part { expected: expected.clone(), found: found.clone() })
        }
        _ => Ok(image),
    }
}

fn live_files(snapshot: &Snapshot, without_yanked: bool) -> Result<HashSet<Digest>> {
    let mut live = HashSet::new();
    for (shell, index) in &snapshot.root.shells {
        let images = snapshot.images(shell)?;
        let kept = images.iter().filter(|image| !(without_yanked && image.yanked.is_some()));
        live.extend(kept.flat_map(Image::files).chain([index]).map(|file| file.sha256));
    }
    Ok(live)
}

fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

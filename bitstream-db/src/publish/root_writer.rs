//! Signs a new root, or a new publication beside the root, and swaps it in. A writer that loses the swap
//! starts again from the file that won it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use super::error::{PublishError, Result};
use super::signing_key::SigningKey;
use super::snapshot::Snapshot;
use super::store::{Store, StoredRoot};
use crate::blob::Blob;
use crate::delegation::{Contents, Delegation, Publication};
use crate::envelope::{Envelope, EnvelopeError, INDEX, PUBLICATION};
use crate::error::Error;
use crate::files::cannot;
use crate::index::{DELEGATING_FORMAT, FORMAT, IndexError, RootIndex};
use crate::key::PublicKey;
use crate::location::{Access, Location};

const COMPRESSION_LEVEL: i32 = 9;
const DEFAULT_LIFETIME: Duration = Duration::from_hours(90 * 24);
/// How long a publisher pauses in all, while others win the swap, before it gives up.
const MAX_TOTAL_PAUSE: Duration = Duration::from_mins(5);
/// After this many lost swaps, the user is told what the wait is for.
const LOSSES_BEFORE_WARNING: u32 = 20;

pub(super) struct RootWriter {
    pub store: Arc<dyn Store>,
    /// The key that signs the database now, or a publisher's.
    pub key: SigningKey,
    /// With a publisher's key, the root is checked with the public key that this has.
    pub access: Access,
    /// For how long what is signed is valid. If it is `None`, for as long as the one before.
    pub lifetime: Option<Duration>,
}

/// A root that has been swapped in, and its signed file.
pub(super) struct Committed {
    pub root: RootIndex,
    pub file: Vec<u8>,
}

impl RootWriter {
    /// Reads the database, and fails unless this writer's key may sign for it now.
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        let own = self.key.public();
        let stored = Snapshot::stored_root(&*self.store)?;
        let is_publisher = RootIndex::open(&stored.file, None).is_ok_and(|claimed| {
            claimed.revoked.contains(&own) || claimed.delegation_to(&own).is_some()
        });
        let trusted = if is_publisher { self.root_key()? } else { Some(own) };
        let snapshot = match Snapshot::of(self.store.clone(), stored, trusted) {
            Err(PublishError::Read(Error::Index {
                database,
                cause: cause @ IndexError::Envelope(EnvelopeError::Untrusted { .. }),
            })) if !is_publisher => return Err(PublishError::ForeignKey { database, cause }),
            outcome => outcome?,
        };
        match (snapshot.root.delegation_to(&own), snapshot.root.signer) {
            (Some(delegation), _) if delegation.key_expiry() <= SystemTime::now() => {
                Err(PublishError::KeyExpired {
                    name: delegation.name.clone(),
                    at: delegation.key_expiry(),
                })
            }
            (None, _) if is_publisher => Err(PublishError::Revoked),
            (None, Some(current)) if current != own => {
                Err(PublishError::Rotated(current.to_string()))
            }
            _ => Ok(snapshot),
        }
    }

    /// A publisher signs again whatever the root key has signed in its place, so it must know the real root key. A
    /// folder is the user's own, and may name its key itself.
    fn root_key(&self) -> Result<Option<PublicKey>> {
        if self.access.key.is_none() && !matches!(self.access.location, Location::Folder(_)) {
            return Err(PublishError::RootKeyUnknown(self.store.name()));
        }
        Ok(self.access.key)
    }

    /// The place of this writer's delegation in `root`, or `None` if it has the root key.
    pub(super) fn own_place(&self, root: &RootIndex) -> Option<usize> {
        root.delegations.iter().position(|delegation| delegation.key == self.key.public())
    }

    /// Fails if this writer has a publisher's key.
    pub(super) fn require_root_key(&self, root: &RootIndex) -> Result<()> {
        match self.own_place(root) {
            Some(place) => Err(PublishError::NeedsRootKey(root.delegations[place].name.clone())),
            None => Ok(()),
        }
    }

    /// Applies `change` to the current root and has `signer` sign it, until the swap is won.
    pub(super) fn update(
        &self,
        signer: &SigningKey,
        mut change: impl FnMut(&Snapshot, &mut RootIndex) -> Result<()>,
    ) -> Result<Committed> {
        self.until_swapped(|snapshot, mut root| {
            self.require_root_key(&root)?;
            change(snapshot, &mut root)?;
            self.commit(Some(&snapshot.stored), root, signer)
        })
    }

    /// Like [`Self::update`], for either kind of key. With a publisher's, only the changes to publications count.
    pub(super) fn update_images(
        &self,
        mut change: impl FnMut(&Snapshot, &mut RootIndex) -> Result<()>,
    ) -> Result<Committed> {
        self.until_swapped(|snapshot, mut root| {
            change(snapshot, &mut root)?;
            if self.own_place(&root).is_none() {
                return self.commit(Some(&snapshot.stored), root, &self.key);
            }
            if root.has_expired() {
                log::warn!(
                    "the index of {} has expired, and only its root key can renew it",
                    self.store.name()
                );
            }
            self.swap(Some(&snapshot.stored), root, &snapshot.stored.file, snapshot.root.signer)
        })
    }

    /// Has `signer` sign that a publisher's images are those in `shells`.
    pub(super) fn sign_publication(
        &self,
        delegation: &mut Delegation,
        shells: BTreeMap<String, Blob>,
        signer: &SigningKey,
    ) -> Result<()> {
        let now = unix_seconds(SystemTime::now());
        let last = delegation.contents();
        let lifetime = match self.lifetime {
            Some(lifetime) if signer.public() == delegation.key => lifetime.as_secs(),
            _ => last.map_or(DEFAULT_LIFETIME.as_secs(), |last| last.lifetime),
        };
        let contents = Contents {
            format: FORMAT,
            delegation: delegation.id.clone(),
            // The count starts from the time, so that a publisher whose publication was lost can start again.
            sequence: last.map_or(now, |last| last.sequence.saturating_add(1)),
            expires: now.saturating_add(lifetime),
            lifetime,
            shells,
        };
        let envelope =
            Envelope::seal(PUBLICATION, &contents, &signer.0).map_err(IndexError::from)?;
        delegation.publication = Some(Publication { contents, envelope });
        Ok(())
    }

    /// Calls `attempt` with the current root until it wins the swap. It returns `None` if it has lost.
    fn until_swapped(
        &self,
        mut attempt: impl FnMut(&Snapshot, RootIndex) -> Result<Option<Committed>>,
    ) -> Result<Committed> {
        let mut total_pause = Duration::ZERO;
        let mut losses = 0;
        while total_pause < MAX_TOTAL_PAUSE {
            let snapshot = self.snapshot()?;
            let now = unix_seconds(SystemTime::now());
            if snapshot.root.collecting_until.is_none_or(|until| until <= now) {
                let root = RootIndex { collecting_until: None, ..snapshot.root.clone() };
                match attempt(&snapshot, root) {
                    Ok(Some(committed)) => return Ok(committed),
                    // If the root has changed, a collection may just have deleted the snapshot's files.
                    Err(error) if !self.has_root_changed(&snapshot.stored) => return Err(error),
                    Ok(None) | Err(_) => losses += 1,
                }
                if losses == LOSSES_BEFORE_WARNING {
                    log::warn!("other publishers keep changing {}; trying on", self.store.name());
                }
            } else if total_pause.is_zero() {
                log::warn!("waiting for a collection in {} to end", self.store.name());
            }
            // A random pause keeps two publishers from losing to each other in step.
            let pause = Duration::from_millis(10 + getrandom::u64().unwrap_or(0) % 90);
            thread::sleep(pause);
            total_pause += pause;
        }
        Err(PublishError::Contended(self.store.name()))
    }

    /// Signs `root` as the successor of `expected`. Returns `None` if the swap was lost.
    pub(super) fn commit(
        &self,
        expected: Option<&StoredRoot>,
        mut root: RootIndex,
        signer: &SigningKey,
    ) -> Result<Option<Committed>> {
        let lifetime = match self.lifetime {
            Some(lifetime) => lifetime.as_secs(),
            None => root.lifetime.unwrap_or(DEFAULT_LIFETIME.as_secs()),
        };
        root.lifetime = Some(lifetime);
        root.expires = unix_seconds(SystemTime::now()).saturating_add(lifetime);
        root.sequence = root.sequence.saturating_add(1);
        if !root.delegations.is_empty() {
            root.format = DELEGATING_FORMAT;
        }
        let envelope = Envelope::seal(INDEX, &root, &signer.0).map_err(IndexError::from)?;
        let file = serde_json::to_vec_pretty(&envelope).map_err(IndexError::from)?;
        self.swap(expected, root, &file, Some(self.key.public()))
    }

    /// Swaps in the signed root of `signed_file`, with the publications that `root` has.
    fn swap(
        &self,
        expected: Option<&StoredRoot>,
        root: RootIndex,
        signed_file: &[u8],
        root_key: Option<PublicKey>,
    ) -> Result<Option<Committed>> {
        let file = root.file_from(signed_file)?;
        // Never publish what a client would refuse.
        if let Some(why) = RootIndex::open(&file, root_key.as_ref())?.refusals.pop() {
            return Err(PublishError::Publication(why));
        }
        Ok(self.store.swap_root(expected, &file)?.then_some(Committed { root, file }))
    }

    /// Compresses a file's content. Returns its blob and the bytes to store.
    pub(super) fn pack(&self, content: &[u8]) -> Result<(Blob, Vec<u8>)> {
        Ok(Blob::pack(content, COMPRESSION_LEVEL)
            .map_err(cannot("compress a file for", self.store.name().as_ref()))?)
    }

    /// Stores a JSON document as a blob, for a root to name.
    pub(super) fn put_document(&self, document: &impl serde::Serialize) -> Result<Blob> {
        let (blob, stored) = self.pack(&serde_json::to_vec(document).map_err(IndexError::from)?)?;
        self.store.put(&blob, &stored)?;
        Ok(blob)
    }

    fn has_root_changed(&self, seen: &StoredRoot) -> bool {
        matches!(self.store.root(), Ok(Some(current)) if current.file != seen.file)
    }
}

pub(super) fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

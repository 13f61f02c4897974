//! Signs a new root and swaps it in. A publisher that loses the swap starts again from the root that
//! won it.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use super::error::{PublishError, Result};
use super::signing_key::SigningKey;
use super::snapshot::Snapshot;
use super::store::{Store, StoredRoot};
use crate::blob::Blob;
use crate::envelope::{Envelope, INDEX};
use crate::files::cannot;
use crate::index::{IndexError, RootIndex};

const COMPRESSION_LEVEL: i32 = 9;
const DEFAULT_LIFETIME: Duration = Duration::from_hours(90 * 24);
/// How long a publisher pauses in all, while others win the swap, before it gives up.
const MAX_TOTAL_PAUSE: Duration = Duration::from_mins(5);
/// After this many lost swaps, the user is told what the wait is for.
const LOSSES_BEFORE_WARNING: u32 = 20;

pub(super) struct RootWriter {
    pub store: Arc<dyn Store>,
    /// The key that signs the database now.
    pub key: SigningKey,
    /// For how long a new root is valid. If it is `None`, for as long as the one before.
    pub lifetime: Option<Duration>,
}

/// A root that has been swapped in, and its signed file.
pub(super) struct Committed {
    pub root: RootIndex,
    pub file: Vec<u8>,
}

impl RootWriter {
    /// Reads the database, and fails unless this writer's key is the one that signs it now.
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = Snapshot::read(self.store.clone(), Some(self.key.public()))?;
        match snapshot.root.signer {
            Some(current) if current != self.key.public() => {
                Err(PublishError::Rotated(current.to_string()))
            }
            _ => Ok(snapshot),
        }
    }

    /// Applies `change` to the current root and has `signer` sign it, until the swap is won.
    pub(super) fn update(
        &self,
        signer: &SigningKey,
        mut change: impl FnMut(&Snapshot, &mut RootIndex) -> Result<()>,
    ) -> Result<Committed> {
        let mut total_pause = Duration::ZERO;
        let mut losses = 0;
        while total_pause < MAX_TOTAL_PAUSE {
            let snapshot = self.snapshot()?;
            let now = unix_seconds(SystemTime::now());
            if snapshot.root.collecting_until.is_none_or(|until| until <= now) {
                let mut root = RootIndex { collecting_until: None, ..snapshot.root.clone() };
                let outcome = change(&snapshot, &mut root)
                    .and_then(|()| self.commit(Some(&snapshot.stored), root, signer));
                match outcome {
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
        let envelope = Envelope::seal(INDEX, &root, &signer.0).map_err(IndexError::from)?;
        let file = serde_json::to_vec_pretty(&envelope).map_err(IndexError::from)?;
        // Never publish what a client would refuse.
        RootIndex::open(&file, Some(&self.key.public()))?;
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

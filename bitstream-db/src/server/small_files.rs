//! Small files, the root among them, kept in memory for as long as they are unchanged on disk.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use axum::body::Bytes;

use crate::blob::Digest;

const BUDGET: usize = 64 << 20;
/// File times are coarse, so a file that is younger may change again and look the same.
const SETTLED: Duration = Duration::from_secs(1);

/// Where a file is on disk.
type Place = (u64, u64);
/// Its size, and when it last changed.
type Stamp = (u64, i64, i64);

#[derive(Default)]
pub(super) struct SmallFiles(RwLock<Held>);

#[derive(Default)]
struct Held {
    files: HashMap<Place, (Stamp, Bytes, Digest)>,
    size: usize,
}

impl SmallFiles {
    /// The file's content and its hash, or `None` if it is longer than `limit`.
    pub(super) fn read(&self, path: &Path, limit: u64) -> io::Result<Option<(Bytes, Digest)>> {
        let about = fs::metadata(path)?;
        if about.len() > limit {
            return Ok(None);
        }
        let (place, stamp) = identify(&about);
        let held = self.0.read().unwrap_or_else(PoisonError::into_inner).files.get(&place).cloned();
        if let Some((_, content, digest)) = held.filter(|(known, ..)| *known == stamp) {
            return Ok(Some((content, digest)));
        }
        // The name may lead to another file by now.
        let (file, mut content) = (File::open(path)?, Vec::with_capacity(about.len() as usize));
        let about = file.metadata()?;
        file.take(limit).read_to_end(&mut content)?;
        let (digest, content) = (Digest::of(&content), Bytes::from(content));
        if about.modified()?.elapsed().is_ok_and(|age| age > SETTLED) {
            let ((place, stamp), mut held) =
                (identify(&about), self.0.write().unwrap_or_else(PoisonError::into_inner));
            if held.size > BUDGET {
                *held = Held::default();
            }
            held.size += content.len();
            held.files.insert(place, (stamp, content.clone(), digest));
        }
        Ok(Some((content, digest)))
    }
}

fn identify(about: &Metadata) -> (Place, Stamp) {
    ((about.dev(), about.ino()), (about.len(), about.ctime(), about.ctime_nsec()))
}

//! Remembers, across programs, that a cached index could not be refreshed in time.
//!
//! A program waits only briefly for a newer index, and a short one exits before a slow server has
//! answered. If every program did so, none would ever learn of a yank. So every third program in a
//! row that would give up waits for the answer instead. The history is two marker files beside the
//! cached index.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Of this many programs in a row whose refresh is late, the last waits for it.
const RUNS_PER_FULL_WAIT: u64 = 3;
/// For how long no program waits in full after a server has given no answer at all. Without this
/// pause, a network that drops packets would hold up every third program.
const PAUSE_AFTER_SILENCE: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub(crate) struct RefreshHistory {
    /// Has one byte for each late refresh, so that programs can count without a lock.
    late_refreshes: PathBuf,
    /// Its modification time is when a full wait last got no answer.
    silence: PathBuf,
}

impl RefreshHistory {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        Self { late_refreshes: folder.join("late-refreshes"), silence: folder.join("silence") }
    }

    /// Counts a refresh that is late, and returns whether this program must wait for it.
    pub(crate) fn record_late_refresh(&self) -> bool {
        if self.was_recently_silent() {
            return false;
        }
        // Where nothing can be recorded, no later program would wait in this one's place.
        let count = append_byte(&self.late_refreshes).unwrap_or(RUNS_PER_FULL_WAIT);
        if count < RUNS_PER_FULL_WAIT {
            return false;
        }
        let _ = fs::remove_file(&self.late_refreshes);
        true
    }

    pub(crate) fn record_silence(&self) {
        let _ = fs::write(&self.silence, "\n");
    }

    pub(crate) fn record_success(&self) {
        let _ = fs::remove_file(&self.late_refreshes);
        let _ = fs::remove_file(&self.silence);
    }

    fn was_recently_silent(&self) -> bool {
        let Ok(recorded) = fs::metadata(&self.silence).and_then(|file| file.modified()) else {
            return false;
        };
        recorded.elapsed().is_ok_and(|age| age < PAUSE_AFTER_SILENCE)
    }
}

/// Returns the file's new length.
fn append_byte(path: &Path) -> io::Result<u64> {
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    file.write_all(b"\n")?;
    Ok(file.metadata()?.len())
}

//! One process at a time on a card.
//!
//! It is a POSIX record lock, which names its holder, ends with its process and is not inherited by a
//! forked child. The file has a byte for each region, which is `1` while its accelerator has work.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use parking_lot::Mutex;

use super::machine::{self, NodeError};
use crate::boards::BoardError;

const POLL: Duration = Duration::from_millis(20);
const MAX_REGIONS: usize = 8;

pub struct CardLock {
    card: String,
    path: PathBuf,
    held: OnceLock<File>,
    /// Closing any descriptor of the file would end the process's lock, so only one is ever open.
    opening: Mutex<()>,
}

impl CardLock {
    /// Makes the lock of a card. `card` must be the same in every process, however its user names the card.
    pub(in crate::boards) fn new(card: &str) -> Self {
        let path = machine::path("/run/lock").join(format!("almacl-{}", card.replace('/', "-")));
        Self { card: card.to_owned(), path, held: OnceLock::new(), opening: Mutex::new(()) }
    }

    pub fn card(&self) -> &str {
        &self.card
    }

    pub fn is_held(&self) -> bool {
        self.held.get().is_some()
    }

    /// Takes the card for the rest of the process's life. Returns the regions whose accelerators the previous
    /// holder left running.
    pub fn acquire(&self, timeout: Duration) -> Result<Vec<usize>, BoardError> {
        let (start, mut has_warned) = (Instant::now(), false);
        loop {
            let opening = self.opening.lock();
            if self.is_held() {
                return Ok(Vec::new());
            }
            let holder = match self.try_lock()? {
                Ok(file) => return Ok(left_busy(self.held.get_or_init(|| file))),
                Err(holder) => format!("the card {} is in use by {holder}", self.card),
            };
            drop(opening);
            if start.elapsed() >= timeout {
                let limit = timeout.as_millis();
                let cause = format!("{holder}; waited {limit} ms (the board option wait-ms)");
                return Err(BoardError::Failed(cause));
            } else if !has_warned {
                has_warned = true;
                log::warn!("{holder}; waiting for it");
            }
            thread::sleep(POLL);
        }
    }

    /// Runs `body` with the card held, unless another process has it.
    pub(in crate::boards) fn if_free<T>(&self, body: impl FnOnce() -> T) -> Option<T> {
        let _opening = self.opening.lock();
        let _file = if self.is_held() { None } else { Some(self.try_lock().ok()?.ok()?) };
        Some(body())
    }

    /// Tells the next holder whether this region must be stopped, should this process end now.
    pub fn mark_busy(&self, region: usize, is_busy: bool) {
        if let Some(file) = self.held.get() {
            let _ = file.write_at(if is_busy { b"1" } else { b"0" }, region as u64);
        }
    }

    /// Tries the lock once. Returns the locked file, or else a description of the process that holds it.
    fn try_lock(&self) -> Result<Result<File, String>, NodeError> {
        let file = self.open().map_err(NodeError::at(&self.path))?;
        let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
        let mut whole = libc::flock { l_type, l_whence, l_start: 0, l_len: 0, l_pid: 0 };
        match fcntl(&file, FcntlArg::F_SETLK(&whole)) {
            Ok(_) => Ok(Ok(file)),
            Err(Errno::EAGAIN | Errno::EACCES) => {
                let _ = fcntl(&file, FcntlArg::F_GETLK(&mut whole));
                let pid = Some(whole.l_pid).filter(|&pid| pid > 0);
                Ok(Err(pid.map_or("another process".to_owned(), |pid| format!("process {pid}"))))
            }
            Err(errno) => Err(NodeError::at(&self.path)(errno.into())),
        }
    }

    /// Opens or creates the lock file. Anyone may write in its folder, so a link there is never followed.
    fn open(&self) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = match options.clone().create_new(true).open(&self.path) {
            Ok(new) => new.set_permissions(Permissions::from_mode(0o666)).map(|()| new),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => options.open(&self.path),
            Err(error) => Err(error),
        }?;
        let about = file.metadata()?;
        let is_plain = about.is_file() && about.nlink() == 1;
        is_plain.then_some(file).ok_or_else(|| io::Error::other("it is not a plain file"))
    }
}

fn left_busy(file: &File) -> Vec<usize> {
    let mut marks = [0; MAX_REGIONS];
    let _ = file.read_at(&mut marks, 0);
    (0..MAX_REGIONS).filter(|&region| marks[region] == b'1').collect()
}

//! Keeps the signals that a failed write raises away from the application.

use std::io::{self, ErrorKind};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// Runs `write`, which writes to a file or a pipe or makes a file longer, so that a failure is only an error.
///
/// Otherwise a file that passes `ulimit -f` raises SIGXFSZ, and a pipe without a reader SIGPIPE, and either
/// would end the application. The driver's own threads block both for good, so this is needed only in code
/// that an application's thread can run. `write` must return the error of any write that fails.
#[expect(unsafe_code)]
pub fn without_write_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let both = SigSet::from_iter([Signal::SIGPIPE, Signal::SIGXFSZ]);
    let before = both.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let result = write();
    let raised = match result.as_ref().map_err(io::Error::kind) {
        Err(ErrorKind::BrokenPipe) => Some(Signal::SIGPIPE),
        Err(ErrorKind::FileTooLarge) => Some(Signal::SIGXFSZ),
        _ => None,
    };
    // If the application blocks the signal itself, a pending one may be its own, and is left for it.
    if let Some(signal) = raised.filter(|&signal| !before.contains(signal)) {
        // SAFETY: a timespec of zeros is valid, and the pointer for the signal's details may be null.
        unsafe {
            let no_wait = std::mem::zeroed();
            libc::sigtimedwait(SigSet::from(signal).as_ref(), std::ptr::null_mut(), &no_wait);
        }
    }
    before.thread_set_mask()?;
    result
}

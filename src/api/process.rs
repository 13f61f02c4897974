//! The driver's hooks into its host process: standard error, panics, fork and exit.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use almacl_host::{guest, without_write_signals};

/// Installs the logger and the panic hook. They belong to this library's own copies of `log` and `std`, so
/// the application's are not affected.
pub(super) fn start_logging() {
    let _ = crate::logger(crate::USUAL_LOG)
        .target(env_logger::Target::Pipe(Box::new(StandardError)))
        .try_init();
    std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
}

pub(super) fn watch_fork_and_exit() {
    extern "C" fn in_child() {
        guest::note_fork();
    }
    extern "C" fn at_exit() {
        guest::note_exit();
        // A forked child has a copy of its parent's counts.
        if !guest::is_orphan() {
            let _ = guest::contain(|| StandardError.write_all(crate::summary::text().as_bytes()));
        }
    }
    // SAFETY: both handlers are sound at any time, and the library is linked never to be unloaded.
    unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
        libc::atexit(at_exit);
    }
}

/// Says once why calls fail in a forked child. It bypasses the logger, whose lock may be held for ever.
pub(super) fn explain_fork() {
    static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    if !IS_EXPLAINED.swap(true, Relaxed) && log::max_level() >= log::Level::Warn {
        let _ = StandardError.write_all(
            b"almacl: warn: OpenCL was in use before this process was forked, so it works only in the \
              parent; fork before creating a context, or start a new program\n",
        );
    }
}

/// Standard error, without a lock, and without the signal that would end the application if
/// nothing reads it any more or it has reached `ulimit -f`.
struct StandardError;

impl Write for StandardError {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        without_write_signals(|| {
            // SAFETY: the pointer and the length are a slice's.
            let written =
                unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
            usize::try_from(written).map_err(|_| io::Error::last_os_error())
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

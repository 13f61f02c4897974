//! A thread that turns a device node's events into calls of a board's interrupt handler.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};

use almacl_host::guest;
use almacl_host::sync::thread::JoinHandle;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::boards::InterruptHandler;

pub type Bell = Arc<OnceLock<InterruptHandler>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Masking {
    Never,
    /// Each interrupt masks the next, until a 1 is written to the node. UIO devices work like this.
    AfterEach,
}

/// The thread that reads one node. Dropping this stops the thread and closes the node.
pub struct Listener {
    stop: PipeWriter,
    /// Kept so that the write to `stop` always has a reader.
    _stopped: Arc<PipeReader>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Listener {
    /// Starts the thread. This fails if the node has no interrupt to unmask.
    pub fn start(node: File, masking: Masking, bell: Bell) -> io::Result<Self> {
        unmask(&node, masking)?;
        let (stopped, stop) = io::pipe()?;
        let stopped = Arc::new(stopped);
        let watched = stopped.clone();
        let thread = guest::spawn("events", move || listen(&node, masking, &watched, &bell))?;
        Ok(Self { stop, _stopped: stopped, thread: Some(thread) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Closing the pipe would not do: a forked child may have it open too.
        if self.stop.write_all(&[0]).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

fn listen(mut node: &File, masking: Masking, stopped: &PipeReader, bell: &Bell) -> io::Result<()> {
    loop {
        let mut waited =
            [node.as_fd(), stopped.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut waited, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            outcome => outcome?,
        };
        if waited.map(|fd| fd.revents()) != [Some(PollFlags::POLLIN), Some(PollFlags::empty())] {
            return Ok(());
        }
        node.read_exact(&mut [0; 4])?;
        // The interrupt is unmasked first, so that a packet which completes during the call is not missed.
        unmask(node, masking)?;
        if let Some(handler) = bell.get() {
            handler();
        }
    }
}

fn unmask(mut node: &File, masking: Masking) -> io::Result<()> {
    if masking == Masking::AfterEach { node.write_all(&1_u32.to_ne_bytes()) } else { Ok(()) }
}

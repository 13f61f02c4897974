//! The simulator's process.
//!
//! Its standard output is the board's memory, and its standard input a socket. A request there is an
//! operation, a region, an offset and a length, as 32-bit words, and then any bytes. A message back is
//! a kind and a length, and then its bytes. Each request gets one reply. The process ends after a
//! failure, or when the socket is closed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use almacl_host::guest;
use almaif::wire::{guard, register};

use crate::boards::memory_file::memory_file;
use crate::boards::{BoardError, InterruptHandler};

const TIMEOUT: Duration = Duration::from_secs(60);
/// The limit for an access of at most `QUICK_SIZE` bytes that does not have to wait for the memory bus.
const QUICK_TIMEOUT: Duration = Duration::from_millis(1900);
const QUICK_SIZE: u32 = 256;
const WAIT: Duration = Duration::from_millis(100);
const MAX_MESSAGE_SIZE: u32 = 16 << 20;
const REPLY: u32 = 0;
const INTERRUPT: u32 = 1;

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Read { offset: u32, length: u32 },
    Write { offset: u32, bytes: &'a [u8] },
    Load(&'a [u8]),
    Blank,
    Revision,
}

pub(super) struct Simulator {
    socket: UnixStream,
    replies: Receiver<Vec<u8>>,
    has_ended: Arc<AtomicBool>,
}

impl Simulator {
    /// Starts the simulator. It runs from memory, so the bytes that run are the ones that were verified.
    pub(super) fn start(
        program: &[u8],
        command: impl FnOnce(&mut Command),
        memory: &File,
        interrupt: Arc<OnceLock<InterruptHandler>>,
    ) -> io::Result<Self> {
        let mut file = memory_file("almacl-rtl")?;
        let (socket, theirs) = UnixStream::pair()?;
        file.write_all(program)?;
        let mut process = Command::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
        command(process.stdin(OwnedFd::from(theirs)).stdout(memory.try_clone()?));
        // The simulator forks, and its first process exits at once. The wait fails if the application has
        // reaped it.
        let _ = process.spawn()?.wait();
        drop(process);
        socket.set_write_timeout(Some(TIMEOUT))?;
        let (sender, replies) = mpsc::channel();
        let inbox = socket.try_clone()?;
        let has_ended = Arc::new(AtomicBool::new(false));
        let end_is_known = has_ended.clone();
        guest::spawn("rtl", move || {
            let raise_interrupt = || {
                if let Some(handler) = interrupt.get() {
                    handler();
                }
            };
            let why = listen(inbox, &sender, raise_interrupt)
                .unwrap_or_else(|_| "its process has ended".to_owned());
            if !end_is_known.swap(true, SeqCst) {
                log::error!("the rtl board has stopped: {why}");
                raise_interrupt();
            }
        })?;
        Ok(Self { socket, replies, has_ended })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    /// The simulator's revision, which rises with each new setting.
    pub(super) fn revision(&mut self) -> Result<u8, BoardError> {
        // Revision 0 does not know this request, and gives an empty reply.
        Ok(self.ask(0, Request::Revision)?.first().copied().unwrap_or(0))
    }

    pub(super) fn ask(&mut self, region: usize, request: Request) -> Result<Vec<u8>, BoardError> {
        let (operation, offset, bytes, reply_length) = match request {
            Request::Read { offset, length } => (0, offset, &[][..], length),
            Request::Write { offset, bytes } => (1, offset, bytes, 0),
            Request::Load(library) => (2, 0, library, 0),
            Request::Blank => (3, 0, &[][..], 0),
            Request::Revision => (4, 0, &[][..], 0),
        };
        let head = [operation, region as u32, offset, bytes.len() as u32 + reply_length]
            .map(u32::to_le_bytes);
        self.socket
            .write_all(&[head.as_flattened(), bytes].concat())
            .map_err(|_| BoardError::Lost)?;
        // The reply is awaited in short steps, so that time during which this process was stopped does not
        // count.
        let is_quick = match request {
            Request::Read { offset, length } => {
                length <= QUICK_SIZE && u64::from(offset) != guard::CAUSE
            }
            Request::Write { offset, bytes } => {
                bytes.len() <= QUICK_SIZE as usize && u64::from(offset) != register::COMMAND
            }
            _ => false,
        };
        let count = if is_quick { QUICK_TIMEOUT } else { TIMEOUT }.div_duration_f32(WAIT) as u32;
        let mut waits = (0..count).map(|_| self.replies.recv_timeout(WAIT));
        let reply = waits
            .find(|outcome| *outcome != Err(mpsc::RecvTimeoutError::Timeout))
            .and_then(Result::ok);
        let is_whole = |reply: &Vec<u8>| {
            matches!(request, Request::Revision) || reply.len() == reply_length as usize
        };
        reply.filter(is_whole).ok_or(BoardError::Lost)
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.has_ended.store(true, SeqCst);
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// Passes on replies and interrupts until the simulator stops. Returns the reason that it gives.
fn listen(
    mut socket: UnixStream,
    replies: &Sender<Vec<u8>>,
    interrupt: impl Fn(),
) -> io::Result<String> {
    loop {
        let mut head = [[0; 4]; 2];
        socket.read_exact(head.as_flattened_mut())?;
        let [kind, length] = head.map(u32::from_le_bytes);
        let mut bytes = vec![0; length.min(MAX_MESSAGE_SIZE) as usize];
        socket.read_exact(&mut bytes)?;
        match kind {
            REPLY => drop(replies.send(bytes)),
            INTERRUPT => interrupt(),
            _ => return Ok(String::from_utf8_lossy(&bytes).replace(char::is_control, " ")),
        }
    }
}

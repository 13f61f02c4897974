//! A session's shared memory: a control page, a ring of frames each way, and the arena.
//!
//! A socket beside it wakes a side that sleeps, and shows when the other side has gone. The other side
//! can write all of the memory at any moment, so each side keeps its own counts, and copies a frame out
//! before it looks at it.

use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::time::Duration;

use almacl_host::{HostSpan, SharedMemory};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use serde::Serialize;

use crate::frame::{self, ChannelError, Header};
use crate::messages::{ARENA_SIZE, MAX_BODY};

/// Room for a window of the longest frames, and as much again for notices, which may be left out.
const RING_SIZE: u64 = 1 << 20;
const CONTROL_SIZE: u64 = 4096;
const SIZE: u64 = CONTROL_SIZE + 2 * RING_SIZE + ARENA_SIZE;
/// The distance between control words. Processors fetch cache lines in pairs.
const WORD_SPACING: u64 = 128;

/// The control words of one ring.
#[derive(Clone, Copy)]
enum Word {
    /// The number of bytes that have ever been written, modulo 2^32.
    Written,
    /// The same for the bytes that have been read.
    Read,
    /// Not zero while the reader wants a byte on the socket after the next frame.
    WantsWakeup,
}

#[derive(Clone, Copy)]
pub enum Side {
    Client,
    Daemon,
}

/// One side of a session. One thread at a time may send, and one may receive.
pub struct Channel {
    memory: Arc<SharedMemory>,
    arena: HostSpan,
    outgoing: Ring,
    incoming: Ring,
    socket: UnixStream,
    /// How many wake-up bytes this side has asked for and not yet got. Any more are a flood.
    wakeups_due: AtomicU64,
}

struct Ring {
    bytes: HostSpan,
    /// Where its words are in the control page.
    control: u64,
    /// How many bytes this side has written or read. The shared word only publishes it.
    position: AtomicU32,
}

/// A frame that has been copied out of its ring.
pub struct Frame<'a> {
    pub body: &'a [u8],
    /// The part of the arena that belongs to it.
    pub payload: Range<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wakeup {
    Woken,
    TimedOut,
}

impl Channel {
    /// Makes the memory of a session between two processes. Its size is sealed, so that the other side
    /// cannot make an access to it fault.
    pub fn new_memory() -> io::Result<File> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(memfd_create("almacl-session", flags)?);
        file.set_len(SIZE)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok(file)
    }

    pub fn open(memory: &File, socket: &UnixStream, side: Side) -> io::Result<Self> {
        if memory.metadata()?.len() != SIZE {
            return Err(io::Error::other("the shared memory has the wrong size"));
        }
        Self::over(Arc::new(SharedMemory::of_file(memory)?), socket, side)
    }

    /// The client's side and the daemon's side of a channel within this process.
    pub fn pair() -> io::Result<(Self, Self)> {
        let memory = Arc::new(SharedMemory::zeroed(SIZE)?);
        let (client, daemon) = UnixStream::pair()?;
        Ok((
            Self::over(memory.clone(), &client, Side::Client)?,
            Self::over(memory, &daemon, Side::Daemon)?,
        ))
    }

    fn over(memory: Arc<SharedMemory>, socket: &UnixStream, side: Side) -> io::Result<Self> {
        let whole = memory.mapping();
        let ring = |index: u64| {
            let start = CONTROL_SIZE + index * RING_SIZE;
            Ring {
                bytes: whole.part(start..start + RING_SIZE),
                control: 3 * WORD_SPACING * index,
                position: AtomicU32::new(0),
            }
        };
        let (outgoing, incoming) = match side {
            Side::Client => (ring(0), ring(1)),
            Side::Daemon => (ring(1), ring(0)),
        };
        Ok(Self {
            arena: whole.part(SIZE - ARENA_SIZE..SIZE),
            memory,
            outgoing,
            incoming,
            // Cloning moves the descriptor above 2, since the application may have closed its standard
            // streams.
            socket: socket.try_clone()?,
            wakeups_due: AtomicU64::new(0),
        })
    }

    pub fn arena(&self) -> &HostSpan {
        &self.arena
    }

    /// Whether the other side is so far behind that frames which it can do without should be left out.
    pub fn is_half_full(&self) -> bool {
        self.unread_bytes() > RING_SIZE / 2
    }

    /// Puts a message in the ring. The other side sees it when it next looks, or after `notify`.
    pub fn send(&self, message: &impl Serialize, payload: Range<u64>) -> Result<(), ChannelError> {
        let mut room = [0; MAX_BODY];
        self.send_frame(Frame { body: frame::encode(message, &mut room)?, payload })
    }

    pub fn send_frame(&self, Frame { body, payload }: Frame) -> Result<(), ChannelError> {
        if self.unread_bytes() + (Header::SIZE + body.len()) as u64 > RING_SIZE {
            return Err(ChannelError::broken("it has stopped reading"));
        }
        let ring = &self.outgoing;
        let header = Header { body_size: body.len(), payload }.encode();
        let body_start = ring.write(ring.position.load(Relaxed), &header);
        let end = ring.write(body_start, body);
        ring.position.store(end, Relaxed);
        self.word(ring, Word::Written).store(end, Release);
        Ok(())
    }

    /// Wakes the other side, if it has asked for that.
    pub fn notify(&self) {
        let wants_wakeup = self.word(&self.outgoing, Word::WantsWakeup);
        // Pairs with the fence in `set_wants_wakeup`: it sees our frame, or we see its flag.
        fence(SeqCst);
        if wants_wakeup.load(Relaxed) != 0 && wants_wakeup.swap(0, SeqCst) != 0 {
            // If the socket is full its reader wakes anyway, and if it is closed our reader notices.
            let _ = net::send(&self.socket, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }

    pub fn has_frame(&self) -> bool {
        let ring = &self.incoming;
        self.word(ring, Word::Written).load(Acquire) != ring.position.load(Relaxed)
    }

    /// Copies the next frame's body into `room`, where the other side can no longer change it.
    pub fn receive<'a>(
        &self,
        room: &'a mut [u8; MAX_BODY],
    ) -> Result<Option<Frame<'a>>, ChannelError> {
        let ring = &self.incoming;
        let start = ring.position.load(Relaxed);
        let available = self.word(ring, Word::Written).load(Acquire).wrapping_sub(start) as usize;
        if available == 0 {
            return Ok(None);
        }
        let bad_count =
            || ChannelError::Broken(format!("its ring claims to hold {available} bytes"));
        if available > RING_SIZE as usize || available < Header::SIZE {
            return Err(bad_count());
        }
        let mut header = [0; Header::SIZE];
        let body_start = ring.read(start, &mut header);
        let Header { body_size, payload } = Header::decode(&header)?;
        if available < Header::SIZE + body_size {
            return Err(bad_count());
        }
        let end = ring.read(body_start, &mut room[..body_size]);
        ring.position.store(end, Relaxed);
        self.word(ring, Word::Read).store(end, Release);
        Ok(Some(Frame { body: &room[..body_size], payload }))
    }

    /// Asks to be woken, or stops asking. Once this side has asked, any frame is either seen by the next
    /// `has_frame` or `receive`, or ends the next `sleep`.
    pub fn set_wants_wakeup(&self, wants_wakeup: bool) {
        let word = self.word(&self.incoming, Word::WantsWakeup);
        if word.load(Relaxed) != u32::from(wants_wakeup) {
            self.wakeups_due.fetch_add(wants_wakeup.into(), Relaxed);
            word.store(wants_wakeup.into(), SeqCst);
        }
        fence(SeqCst);
    }

    /// Waits until the other side wakes this one, or the descriptor `also` has one of its events.
    pub fn sleep(
        &self,
        also: Option<(BorrowedFd, PollFlags)>,
        timeout: Option<Duration>,
    ) -> Result<Wakeup, ChannelError> {
        let (other, events) = also.unwrap_or((self.socket.as_fd(), PollFlags::empty()));
        let mut files =
            [PollFd::new(&self.socket, PollFlags::IN), PollFd::from_borrowed_fd(other, events)];
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        match poll(&mut files, timeout.as_ref()) {
            Ok(0) => Ok(Wakeup::TimedOut),
            Ok(_) if !files[0].revents().is_empty() => self.read_wakeups().map(|()| Wakeup::Woken),
            Ok(_) | Err(Errno::INTR) => Ok(Wakeup::Woken),
            Err(error) => Err(ChannelError::broken(error)),
        }
    }

    /// Ends the session. From now on `sleep` returns an error, on both sides.
    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    fn read_wakeups(&self) -> Result<(), ChannelError> {
        let count = match net::recv(&self.socket, &mut [0; 256], RecvFlags::DONTWAIT) {
            Ok((0, _)) | Err(Errno::CONNRESET) => return Err(ChannelError::Closed),
            Ok((count, _)) => count as u64,
            Err(Errno::AGAIN | Errno::INTR) => 0,
            Err(error) => return Err(ChannelError::broken(error)),
        };
        match self.wakeups_due.fetch_update(Relaxed, Relaxed, |due| due.checked_sub(count)) {
            Ok(_) => Ok(()),
            Err(_) => Err(ChannelError::broken("it floods the socket")),
        }
    }

    /// How many of the bytes that this side has sent the other side has yet to read.
    fn unread_bytes(&self) -> u64 {
        let ring = &self.outgoing;
        let read = self.word(ring, Word::Read).load(Acquire);
        ring.position.load(Relaxed).wrapping_sub(read).into()
    }

    fn word(&self, ring: &Ring, word: Word) -> &AtomicU32 {
        let offset = ring.control + WORD_SPACING * word as u64;
        &self.memory.words(offset, 1).expect("the control page has all the words")[0]
    }
}

impl Ring {
    /// Writes bytes at a position, and returns the position after them.
    fn write(&self, position: u32, bytes: &[u8]) -> u32 {
        let (start, before_end) = Self::locate(position, bytes.len());
        let (first, wrapped) = bytes.split_at(before_end);
        self.bytes.view_mut(start..start + first.len() as u64).copy_from(first);
        if !wrapped.is_empty() {
            self.bytes.view_mut(0..wrapped.len() as u64).copy_from(wrapped);
        }
        position.wrapping_add(bytes.len() as u32)
    }

    /// Reads bytes at a position, and returns the position after them.
    fn read(&self, position: u32, bytes: &mut [u8]) -> u32 {
        let (start, before_end) = Self::locate(position, bytes.len());
        let (first, wrapped) = bytes.split_at_mut(before_end);
        self.bytes.view(start..start + first.len() as u64).copy_to(first);
        if !wrapped.is_empty() {
            self.bytes.view(0..wrapped.len() as u64).copy_to(wrapped);
        }
        position.wrapping_add(bytes.len() as u32)
    }

    /// The offset of a position, and how many of `length` bytes from there fit before the ring's end.
    fn locate(position: u32, length: usize) -> (u64, usize) {
        let start = u64::from(position) % RING_SIZE;
        (start, length.min((RING_SIZE - start) as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_of_every_size_survive_the_end_of_the_ring() {
        let (client, daemon) = Channel::pair().expect("there is room for a channel");
        let mut room = [0; MAX_BODY];
        for round in 0..10_000_usize {
            let body = Vec::from_iter((0..round % (MAX_BODY + 1)).map(|byte| (byte + round) as u8));
            assert_eq!(client.send_frame(Frame { body: &body, payload: 5..9 }), Ok(()));
            let frame = daemon.receive(&mut room).ok().flatten().expect("a frame was sent");
            assert_eq!((frame.body, frame.payload), (&body[..], 5..9));
        }
        assert!(!daemon.has_frame() && !client.has_frame());
    }
}

//! A session's shared memory: a ring of frames each way, and the arena. A socket wakes a side that
//! sleeps, and shows when the other has gone. Nothing that the other side can write is trusted.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::time::Duration;

use almacl_host::{HostSpan, SharedMemory};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;

use super::protocol::{self, ARENA_SIZE, Header, MAX_BODY};

/// Room for a window of the longest frames, and as much again for replies that may be dropped.
const RING_SIZE: u32 = 1 << 20;
const CONTROL_SIZE: u64 = 4096;
const SIZE: u64 = CONTROL_SIZE + 2 * RING_SIZE as u64 + ARENA_SIZE;

/// Each ring has these, a pair of cache lines apart.
#[derive(Clone, Copy)]
enum Word {
    Written,
    Read,
    /// Its reader wants a byte on the socket after the next frame.
    IsArmed,
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Client,
    Daemon,
}

/// One thread at a time may send, and one receive.
pub(super) struct Channel {
    memory: SharedMemory,
    socket: UnixStream,
    /// The ring that this side writes; it reads the other.
    outgoing: u64,
    /// This side's own counts of bytes. The shared ones are only published.
    written: AtomicU32,
    read: AtomicU32,
    /// How many bytes the other side has been asked to send on the socket, and has not.
    bells_due: AtomicU64,
}

/// A message's bytes, and where in the arena its cargo lies.
pub(super) type Frame<'a> = (&'a [u8], Range<u64>);

pub(super) enum Waking {
    Woken,
    TimedOut,
}

impl Channel {
    pub(super) const GONE: &str = "it has gone";

    /// It is sealed, so that the other side cannot make an access to it fault.
    pub(super) fn new_memory() -> io::Result<File> {
        let file = File::from(memfd_create(
            "almacl-session",
            MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
        )?);
        file.set_len(SIZE)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok(file)
    }

    pub(super) fn open(memory: &File, socket: UnixStream, side: Side) -> io::Result<Self> {
        if memory.metadata()?.len() != SIZE {
            return Err(io::Error::other("the shared memory has the wrong size"));
        }
        let (written, read, bells_due) = Default::default();
        // A clone is numbered above the standard streams, which the application may have closed.
        Ok(Self {
            memory: SharedMemory::of_file(memory)?,
            socket: socket.try_clone()?,
            outgoing: side as u64,
            written,
            read,
            bells_due,
        })
    }

    /// Both sides, within this process.
    pub(super) fn pair() -> io::Result<(Self, Self)> {
        let (memory, (client, daemon)) = (Self::new_memory()?, UnixStream::pair()?);
        Ok((Self::open(&memory, client, Side::Client)?, Self::open(&memory, daemon, Side::Daemon)?))
    }

    pub(super) fn arena(&self) -> HostSpan {
        self.memory.mapping().part(SIZE - ARENA_SIZE..SIZE)
    }

    /// Whether a frame that is not needed should be left out.
    pub(super) fn is_half_full(&self) -> bool {
        self.backlog() > RING_SIZE / 2
    }

    /// It wakes nobody.
    pub(super) fn send(&self, message: &impl Serialize, cargo: Range<u64>) -> Result<(), String> {
        let mut room = [0; MAX_BODY];
        self.send_body(protocol::encode(message, &mut room).ok_or("a message is too long")?, cargo)
    }

    pub(super) fn send_body(&self, body: &[u8], cargo: Range<u64>) -> Result<(), String> {
        if self.backlog() > RING_SIZE - (Header::SIZE + body.len()) as u32 {
            return Err("it has stopped reading".to_owned());
        }
        let mut position = self.written.load(Relaxed);
        for mut bytes in [&Header { body_size: body.len(), cargo }.encode()[..], body] {
            for piece in self.pieces(self.outgoing, position, bytes.len()) {
                let own = bytes.split_off(..piece.size() as usize).unwrap_or_default();
                piece.bytes_mut(0..piece.size()).copy_from_slice(own);
                position = position.wrapping_add(own.len() as u32);
            }
        }
        self.written.store(position, Relaxed);
        self.word(self.outgoing, Word::Written).store(position, Release);
        Ok(())
    }

    /// Wakes the other side, if it has asked for that.
    pub(super) fn ring(&self) {
        let is_armed = self.word(self.outgoing, Word::IsArmed);
        fence(SeqCst);
        if is_armed.load(Relaxed) != 0 && is_armed.swap(0, SeqCst) != 0 {
            // A full socket wakes its reader too, and a closed one is noticed by ours.
            let _ = net::send(&self.socket, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }

    pub(super) fn has_frame(&self) -> bool {
        self.word(1 - self.outgoing, Word::Written).load(Acquire) != self.read.load(Relaxed)
    }

    /// Copies the next frame's body out, where the other side can no longer change it.
    pub(super) fn receive<'a>(
        &self,
        room: &'a mut [u8; MAX_BODY],
    ) -> Result<Option<Frame<'a>>, String> {
        let (incoming, start) = (1 - self.outgoing, self.read.load(Relaxed));
        let available = self.word(incoming, Word::Written).load(Acquire).wrapping_sub(start);
        if available == 0 {
            return Ok(None);
        }
        let fetch = |skip: usize, mut bytes: &mut [u8]| {
            if available > RING_SIZE || (available as usize) < skip + bytes.len() {
                return Err(format!("its ring claims to hold {available} bytes"));
            }
            for piece in self.pieces(incoming, start.wrapping_add(skip as u32), bytes.len()) {
                let own = bytes.split_off_mut(..piece.size() as usize).unwrap_or_default();
                own.copy_from_slice(piece.bytes(0..piece.size()));
            }
            Ok(())
        };
        let mut header = [0; Header::SIZE];
        fetch(0, &mut header)?;
        let Header { body_size, cargo } = Header::decode(&header)?;
        fetch(Header::SIZE, &mut room[..body_size])?;
        let end = start.wrapping_add((Header::SIZE + body_size) as u32);
        self.read.store(end, Relaxed);
        self.word(incoming, Word::Read).store(end, Release);
        Ok(Some((&room[..body_size], cargo)))
    }

    /// Whatever is sent after this is seen by the next `has_frame`, or ends the next `sleep`.
    pub(super) fn set_armed(&self, is_armed: bool) {
        let word = self.word(1 - self.outgoing, Word::IsArmed);
        if word.load(Relaxed) != u32::from(is_armed) {
            self.bells_due.fetch_add(is_armed.into(), Relaxed);
            word.store(is_armed.into(), SeqCst);
        }
        fence(SeqCst);
    }

    pub(super) fn is_armed(&self) -> bool {
        self.word(1 - self.outgoing, Word::IsArmed).load(SeqCst) != 0
    }

    /// Waits for the other side, or for `also`.
    pub(super) fn sleep(
        &self,
        also: Option<(BorrowedFd, PollFlags)>,
        patience: Option<Duration>,
    ) -> Result<Waking, String> {
        let (other, events) = also.unwrap_or((self.socket.as_fd(), PollFlags::empty()));
        let mut files =
            [PollFd::new(&self.socket, PollFlags::IN), PollFd::from_borrowed_fd(other, events)];
        match poll(
            &mut files,
            patience.and_then(|patience| Timespec::try_from(patience).ok()).as_ref(),
        ) {
            Ok(0) => return Ok(Waking::TimedOut),
            Ok(_) if !files[0].revents().is_empty() => {}
            Ok(_) | Err(Errno::INTR) => return Ok(Waking::Woken),
            Err(error) => return Err(error.to_string()),
        }
        match net::recv(&self.socket, &mut [0; 256], RecvFlags::DONTWAIT) {
            Ok((0, _)) | Err(Errno::CONNRESET) => Err(Self::GONE.to_owned()),
            Ok((count, _)) => {
                let paid = self
                    .bells_due
                    .fetch_update(Relaxed, Relaxed, |due| due.checked_sub(count as u64));
                paid.map(|_| Waking::Woken).map_err(|_| "it floods the socket".to_owned())
            }
            Err(Errno::AGAIN | Errno::INTR) => Ok(Waking::Woken),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Ends both sides' sleep, now and from now on.
    pub(super) fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    fn backlog(&self) -> u32 {
        self.written.load(Relaxed).wrapping_sub(self.word(self.outgoing, Word::Read).load(Acquire))
    }

    fn word(&self, ring: u64, word: Word) -> &AtomicU32 {
        &self
            .memory
            .words(128 * (3 * ring + word as u64), 1)
            .expect("the control page has them all")[0]
    }

    /// Bytes of a ring, before its end and after it.
    fn pieces(&self, ring: u64, position: u32, length: usize) -> [HostSpan; 2] {
        let (start, size) = (CONTROL_SIZE + ring * u64::from(RING_SIZE), u64::from(RING_SIZE));
        let (first, end) =
            (u64::from(position % RING_SIZE), u64::from(position % RING_SIZE) + length as u64);
        [first..end.min(size), 0..end.saturating_sub(size)]
            .map(|part| self.memory.mapping().part(start + part.start..start + part.end))
    }
}

pub(super) fn send_file(socket: &UnixStream, file: &File) -> io::Result<()> {
    let (mut room, files) =
        ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [file.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&files));
    Ok(net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL).map(drop)?)
}

pub(super) fn receive_file(socket: &UnixStream) -> io::Result<File> {
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut room);
    rustix::io::retry_on_intr(|| {
        net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut [0])],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.map(File::from).ok_or_else(|| io::Error::other("it sent no shared memory"))
}

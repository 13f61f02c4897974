//! Carries a session over TLS.
//!
//! At each end of the connection, a relay plays the other side of a channel that is private to its
//! process. So neither the client nor the daemon has to know that there is a network.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::net::sockopt;
use rustls::Connection;

use crate::channel::{Channel, Frame, Wakeup};
use crate::deadline_socket::DeadlineSocket;
use crate::frame::{ChannelError, Header};
use crate::messages::MAX_BODY;

/// After this long without traffic, the kernel checks that the peer's machine is still there. It gives up
/// after three more such periods.
const KEEPALIVE: Duration = Duration::from_secs(8);
/// A segment that has been sent again this often has gone unacknowledged for at least 25 s.
const MAX_RETRANSMISSIONS: u8 = 7;
/// How long a relay that has finished waits for its peer to finish too.
const LINGER: Duration = Duration::from_secs(1);
/// How many bytes are carried in one direction before the other has its turn.
const BATCH_SIZE: usize = 64 << 10;

pub struct Relay {
    channel: Channel,
    tls: Connection,
    stream: TcpStream,
    /// Bytes from the network that do not yet make a whole frame.
    received: Vec<u8>,
    /// Where a payload is copied on its way out of the arena.
    scratch: Vec<u8>,
}

impl From<io::Error> for ChannelError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Self::Closed,
            _ => Self::broken(error),
        }
    }
}

impl Relay {
    pub fn new(channel: Channel, tls: Connection, stream: TcpStream) -> Self {
        Self { channel, tls, stream, received: Vec::new(), scratch: vec![0; BATCH_SIZE] }
    }

    /// Carries frames until either side ends the session. Then it calls `on_end` with the reason, which
    /// can still send a last frame on the channel.
    pub fn run(mut self, on_end: impl FnOnce(&Channel, ChannelError)) {
        let Err(error) = self.carry();
        // The last frames of this side may say why it has ended the session.
        if self.encrypt_frames().is_ok() {
            let _ = self.write();
        }
        on_end(&self.channel, error);
        self.channel.hang_up();
        // Closing with bytes unread would reset the connection, and the peer could lose those frames.
        if self.stream.shutdown(Shutdown::Write).is_ok()
            && self.stream.set_nonblocking(false).is_ok()
        {
            let _ = io::copy(&mut DeadlineSocket::new(&self.stream, LINGER), &mut io::sink());
        }
    }

    fn carry(&mut self) -> Result<std::convert::Infallible, ChannelError> {
        self.configure()?;
        loop {
            let has_more_to_read = self.read()?;
            self.channel.set_wants_wakeup(true);
            // Frames wait in their ring while the network is behind, which bounds what is held here.
            if !self.tls.wants_write() {
                self.encrypt_frames()?;
            }
            self.write()?;
            let is_blocked = self.tls.wants_write();
            if has_more_to_read || (!is_blocked && self.channel.has_frame()) {
                continue;
            }
            let events = if is_blocked { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
            let wakeup =
                self.channel.sleep(Some((self.stream.as_fd(), events)), Some(KEEPALIVE))?;
            if (wakeup == Wakeup::TimedOut || is_blocked)
                && retransmissions(&self.stream) >= MAX_RETRANSMISSIONS
            {
                return Err(ChannelError::broken("its machine acknowledges nothing"));
            }
        }
    }

    fn configure(&mut self) -> io::Result<()> {
        self.stream.set_nonblocking(true)?;
        self.stream.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&self.stream, true)?;
        sockopt::set_tcp_keepidle(&self.stream, KEEPALIVE)?;
        sockopt::set_tcp_keepintvl(&self.stream, KEEPALIVE)?;
        sockopt::set_tcp_keepcnt(&self.stream, 3)?;
        self.tls.set_buffer_limit(None);
        Ok(())
    }

    /// Moves a batch of frames from the channel to the TLS connection's buffer.
    fn encrypt_frames(&mut self) -> Result<(), ChannelError> {
        let mut room = [0; MAX_BODY];
        let mut taken = 0;
        while taken < BATCH_SIZE
            && let Some(Frame { body, payload }) = self.channel.receive(&mut room)?
        {
            let header = Header { body_size: body.len(), payload: payload.clone() };
            self.tls.writer().write_all(&[&header.encode(), body].concat())?;
            for start in payload.clone().step_by(BATCH_SIZE) {
                let end = payload.end.min(start + BATCH_SIZE as u64);
                let bytes = &mut self.scratch[..(end - start) as usize];
                self.channel.arena().view(start..end).copy_to(bytes);
                self.tls.writer().write_all(bytes)?;
            }
            taken += Header::SIZE + body.len() + header.payload_size();
        }
        Ok(())
    }

    /// Writes as much as the socket takes without blocking.
    fn write(&mut self) -> Result<(), ChannelError> {
        while self.tls.wants_write() {
            match self.tls.write_tls(&mut self.stream) {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Reads a batch from the socket, and passes on its whole frames. Returns whether there may be more.
    fn read(&mut self) -> Result<bool, ChannelError> {
        let result = self.decrypt_batch();
        // The frames that came just before the connection ended may say why it did.
        self.forward_frames()?;
        result
    }

    fn decrypt_batch(&mut self) -> Result<bool, ChannelError> {
        let enough = self.received.len() + BATCH_SIZE;
        loop {
            // This comes first, because the greeting's last read may have brought frames with it.
            let state = self.tls.process_new_packets().map_err(ChannelError::broken)?;
            let ready = state.plaintext_bytes_to_read() as u64;
            self.tls.reader().take(ready).read_to_end(&mut self.received)?;
            if self.received.len() >= enough {
                return Ok(true);
            }
            match self.tls.read_tls(&mut self.stream) {
                Ok(0) => return Err(ChannelError::Closed),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn forward_frames(&mut self) -> Result<(), ChannelError> {
        let mut rest = &self.received[..];
        while let Some((header, after_header)) = rest.split_first_chunk() {
            let header = Header::decode(header)?;
            let size = header.body_size + header.payload_size();
            let Some((frame, after_frame)) = after_header.split_at_checked(size) else { break };
            let (body, payload) = frame.split_at(header.body_size);
            self.channel.arena().view_mut(header.payload.clone()).copy_from(payload);
            self.channel.send_frame(Frame { body, payload: header.payload })?;
            rest = after_frame;
        }
        let forwarded = self.received.len() - rest.len();
        if forwarded > 0 {
            self.received.drain(..forwarded);
            self.channel.notify();
        }
        Ok(())
    }
}

/// How often the oldest unacknowledged segment has been sent again.
///
/// TCP_USER_TIMEOUT would be the simpler way to notice a machine that has gone. But it also ends the
/// connection when the peer's process is merely stopped, and its receive buffer is full.
#[expect(unsafe_code)]
fn retransmissions(stream: &TcpStream) -> u8 {
    // `struct tcp_info` begins with three bytes: the state, the congestion state, and this count.
    let mut info = [0_u8; 4];
    let mut size = info.len() as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes. If the call fails, the count stays zero.
    unsafe {
        let info = info.as_mut_ptr().cast();
        libc::getsockopt(stream.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, info, &mut size);
    }
    info[2]
}

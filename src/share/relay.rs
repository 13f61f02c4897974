//! Carries a session over TLS. At each end a relay stands in for the other side of a private channel, so
//! neither the client nor the daemon knows of the network.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::net::sockopt;
use rustls::Connection;

use super::channel::Channel;
use super::greeting::DeadlineSocket;
use super::protocol::{Header, MAX_BODY};

/// A peer that acknowledges nothing for this long has gone.
const SILENCE: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(1);
const READ_SIZE: usize = 64 << 10;

pub(super) struct Relay {
    pub channel: Channel,
    pub tls: Connection,
    pub stream: TcpStream,
}

impl Relay {
    /// When it ends, `explain` can leave a last frame that says why.
    pub(super) fn run(mut self, explain: impl FnOnce(&Channel, String)) {
        let Err(why) = self.carry();
        // The last frames say why.
        let _ = self.take_frames().and_then(|()| self.write());
        explain(&self.channel, why.to_string());
        self.channel.hang_up();
        // Closing with bytes unread would reset the connection, and the peer could lose those frames.
        if self.stream.shutdown(Shutdown::Write).and(self.stream.set_nonblocking(false)).is_ok() {
            let _ = io::copy(&mut DeadlineSocket::new(&self.stream, LINGER), &mut io::sink());
        }
    }

    fn carry(&mut self) -> io::Result<std::convert::Infallible> {
        self.stream.set_nonblocking(true)?;
        self.stream.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&self.stream, true)?;
        sockopt::set_tcp_keepidle(&self.stream, SILENCE)?;
        sockopt::set_tcp_user_timeout(&self.stream, SILENCE.as_millis() as u32)?;
        self.tls.set_buffer_limit(None);
        let mut received = Vec::new();
        loop {
            let has_more = self.read(&mut received)?;
            self.channel.set_armed(true);
            // Frames wait in their ring while the network is behind, which bounds what is held here.
            if !self.tls.wants_write() {
                self.take_frames()?;
            }
            self.write()?;
            let is_blocked = self.tls.wants_write();
            if !has_more && (is_blocked || !self.channel.has_frame()) {
                let events =
                    if is_blocked { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
                self.channel
                    .sleep(Some((self.stream.as_fd(), events)), None)
                    .map_err(io::Error::other)?;
            }
        }
    }

    fn take_frames(&mut self) -> io::Result<()> {
        let (mut room, mut taken) = ([0; MAX_BODY], 0);
        while taken < READ_SIZE
            && let Some((body, cargo)) =
                self.channel.receive(&mut room).map_err(io::Error::other)?
        {
            let header = Header { body_size: body.len(), cargo: cargo.clone() }.encode();
            self.tls.writer().write_all(&[&header, body].concat())?;
            taken += header.len()
                + body.len()
                + self.tls.writer().write(self.channel.arena().bytes(cargo))?;
        }
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        while self.tls.wants_write() {
            match self.tls.write_tls(&mut self.stream) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }

    /// Passes on the whole frames that have come. Returns whether there may be more to read.
    fn read(&mut self, received: &mut Vec<u8>) -> io::Result<bool> {
        let (before, mut has_more) = (received.len(), true);
        while has_more && received.len() < before + READ_SIZE {
            match self.tls.read_tls(&mut self.stream) {
                Err(error) if error.kind() == ErrorKind::ConnectionReset => {
                    return Err(io::Error::other(Channel::GONE));
                }
                Ok(0) => {
                    has_more = self.deliver(received).and(Err(io::Error::other(Channel::GONE)))?
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => has_more = false,
                outcome => drop(outcome?),
            }
            let ready =
                self.tls.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
            self.tls.reader().take(ready as u64).read_to_end(received)?;
        }
        self.deliver(received).map(|()| has_more)
    }

    fn deliver(&self, received: &mut Vec<u8>) -> io::Result<()> {
        let mut rest = &received[..];
        while let Some((header, after)) = rest.split_first_chunk() {
            let Header { body_size, cargo } = Header::decode(header).map_err(io::Error::other)?;
            let Some((frame, after)) =
                after.split_at_checked(body_size + (cargo.end - cargo.start) as usize)
            else {
                break;
            };
            self.channel.arena().bytes_mut(cargo.clone()).copy_from_slice(&frame[body_size..]);
            self.channel.send_body(&frame[..body_size], cargo).map_err(io::Error::other)?;
            rest = after;
        }
        if received.drain(..received.len() - rest.len()).len() > 0 {
            self.channel.ring();
        }
        Ok(())
    }
}

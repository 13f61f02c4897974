//! A session with a board, which makes reads and writes reliable over UDP.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{SocketAddrV4, UdpSocket};
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, setsockopt, socket, sockopt};

use super::send_window::SendWindow;
use super::wire::{Header, MAX_REPLY_SIZE, Operation, Reply, Span};

/// The limits of the wait for a reply before a request is repeated.
const SHORTEST_WAIT: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_millis(200);
const ROUTE_POLL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(super) enum LinkError {
    #[error("no interface of this machine reaches it directly: {0}")]
    NoRoute(io::Error),
    #[error("it has not answered for {} ms", .0.as_millis())]
    Silent(Duration),
    #[error("it is in another session")]
    OtherSession,
}

/// After an error, the board may have carried out any number of the requests, so the link must be dropped.
pub(super) struct Link {
    socket: UdpSocket,
    session: u32,
    next_write: u32,
    next_read: u32,
    /// How long the board may be silent.
    timeout: Duration,
    /// The longest time that a recent reply has taken.
    slowest_reply: Duration,
    /// How long to wait before a request is repeated.
    wait: Duration,
}

impl Link {
    /// Opens the one session that a board allows after each load. The cable may take `start_timeout` to come
    /// up, and from then on the board must answer within `timeout`.
    pub fn open(
        address: SocketAddrV4,
        start_timeout: Duration,
        timeout: Duration,
    ) -> Result<Self, LinkError> {
        // Some network managers take an interface's address away while its cable is down.
        let start = Instant::now();
        let socket = loop {
            match connect_directly(address) {
                Ok(socket) => break socket,
                Err(error) if start.elapsed() >= start_timeout => {
                    return Err(LinkError::NoRoute(error));
                }
                Err(_) => thread::sleep(ROUTE_POLL),
            }
        };
        let mut link = Self {
            socket,
            // A board without a session has 0.
            session: RandomState::new().hash_one(()) as u32 | 1,
            next_write: 0,
            next_read: 0,
            timeout: start_timeout,
            slowest_reply: Duration::ZERO,
            wait: SHORTEST_WAIT,
        };
        let header = Header { session: 0, ..link.next_header(Operation::Open) };
        link.exchange(Operation::Open, header.number, &[header.open(link.session)], |_, _| true)?;
        Ok(Self { timeout, wait: SHORTEST_WAIT, ..link })
    }

    /// Writes each run of bytes at its address. The board carries them out in order, and exactly once.
    pub fn write(&mut self, operation: Operation, runs: &[(u32, &[u8])]) -> Result<(), LinkError> {
        let first_number = self.next_write;
        let mut requests = Vec::new();
        for &(address, bytes) in runs {
            for span in (Span { address, length: bytes.len() }).split() {
                let data = &bytes[(span.address - address) as usize..][..span.length];
                requests.push(self.next_header(operation).access(span, data));
            }
        }
        self.exchange(operation, first_number, &requests, |_, _| true)
    }

    pub fn read(
        &mut self,
        operation: Operation,
        address: u32,
        bytes: &mut [u8],
    ) -> Result<(), LinkError> {
        let first_number = self.next_read;
        let spans = Vec::from_iter(Span { address, length: bytes.len() }.split());
        let requests =
            Vec::from_iter(spans.iter().map(|&span| self.next_header(operation).access(span, &[])));
        self.exchange(operation, first_number, &requests, |index, words| {
            let span = spans[index];
            let Some(data) = span.bytes_in(words) else { return false };
            bytes[(span.address - address) as usize..][..span.length].copy_from_slice(data);
            true
        })
    }

    fn next_header(&mut self, operation: Operation) -> Header {
        let counter =
            if operation.is_sequenced() { &mut self.next_write } else { &mut self.next_read };
        let number = *counter;
        *counter = number.wrapping_add(1);
        Header { operation, session: self.session, number }
    }

    /// Sends requests with consecutive numbers until the board has answered all. `take_data` gets a request's
    /// index and the data of its reply, and says whether that data is well-formed.
    fn exchange(
        &mut self,
        operation: Operation,
        first_number: u32,
        requests: &[Vec<u8>],
        mut take_data: impl FnMut(usize, &[u8]) -> bool,
    ) -> Result<(), LinkError> {
        let mut window = SendWindow::new(requests.len(), operation.is_sequenced());
        // One byte more shows that a datagram is too long.
        let mut buffer = [0; MAX_REPLY_SIZE + 1];
        let mut waiting_since = Instant::now();
        // This adds up the waits rather than reading the clock, so a process that was stopped does not give up.
        let mut silence = Duration::ZERO;
        while !window.is_done() {
            while let Some(index) = window.next_to_send() {
                // A datagram that cannot be sent is as good as lost, and the timeout deals with it.
                let _ = self.socket.send(&requests[index]);
            }
            let Some(length) = self.receive(&mut buffer, waiting_since + self.wait) else {
                silence += self.wait;
                if silence >= self.timeout {
                    return Err(LinkError::Silent(self.timeout));
                }
                self.wait = LONGEST_WAIT.min(2 * self.wait);
                waiting_since = Instant::now();
                window.on_timeout();
                continue;
            };

            let Some(reply) = Reply::parse(&buffer[..length], operation) else { continue };
            let index = reply.number.wrapping_sub(first_number) as usize;
            let written = reply.expected.wrapping_sub(first_number) as usize;
            if index >= requests.len() {
                // It is a late reply to an earlier exchange.
                continue;
            } else if reply.session != self.session {
                return Err(LinkError::OtherSession);
            }
            let answered = if operation.is_sequenced() { 0..written } else { index..index + 1 };
            if answered.end <= requests.len()
                && take_data(index, reply.data)
                && window.on_reply(index, answered)
            {
                // After a repeat, it is not known which copy was answered, or how long that took.
                if silence.is_zero() {
                    self.adapt_wait(waiting_since.elapsed());
                }
                (waiting_since, silence) = (Instant::now(), Duration::ZERO);
            }
        }
        Ok(())
    }

    fn adapt_wait(&mut self, reply_time: Duration) {
        self.slowest_reply = reply_time.max(self.slowest_reply * 7 / 8).min(LONGEST_WAIT);
        self.wait = (2 * self.slowest_reply).clamp(SHORTEST_WAIT, LONGEST_WAIT);
    }

    /// Returns the length of the next datagram, or `None` at the deadline.
    fn receive(&self, buffer: &mut [u8], deadline: Instant) -> Option<usize> {
        loop {
            let left = deadline.checked_duration_since(Instant::now())?;
            // Besides "would block", the errors are reports that an earlier datagram has not arrived.
            if let Ok(length) = self.socket.recv(buffer) {
                return Some(length);
            }
            let milliseconds = u8::try_from(left.as_millis() + 1).unwrap_or(u8::MAX);
            let mut readable = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
            if poll(&mut readable, PollTimeout::from(milliseconds)).is_ok_and(|ready| ready > 0)
                && let Ok(length) = self.socket.recv(buffer)
            {
                return Some(length);
            }
        }
    }
}

/// Makes a socket that talks to `address` alone, and never through a router. Without the right address on the
/// cable's interface, the user's data would otherwise go to the default gateway.
fn connect_directly(address: SocketAddrV4) -> io::Result<UdpSocket> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    // Cloning moves the descriptor above 2, since the application may have closed its standard streams.
    let socket = socket(AddressFamily::Inet, SockType::Datagram, flags, None)?.try_clone()?;
    setsockopt(&socket, sockopt::DontRoute, &true)?;
    let socket = UdpSocket::from(socket);
    socket.connect(address)?;
    Ok(socket)
}

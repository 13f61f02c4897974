//! A blocking socket on which all reads and writes together have a time limit.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, SendFlags};

/// The longest that one system call waits, and so the most that one counts for. If the process is stopped
/// in the middle of a call, as by a debugger, the time until it goes on is not held against the peer.
const LONGEST_CALL: Duration = Duration::from_secs(1);

/// A write to it never raises SIGPIPE.
pub struct DeadlineSocket<S> {
    pub socket: S,
    pub time_left: Duration,
}

impl<S: AsFd> DeadlineSocket<S> {
    pub fn new(socket: S, time_left: Duration) -> Self {
        Self { socket, time_left }
    }

    /// Repeats a blocking call until it has a result, or the time is used up.
    pub(crate) fn call<T>(
        &mut self,
        direction: Timeout,
        mut call: impl FnMut(&S) -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        while !self.time_left.is_zero() {
            let timeout = self.time_left.min(LONGEST_CALL);
            set_socket_timeout(&self.socket, direction, Some(timeout))?;
            let start = Instant::now();
            let result = call(&self.socket);
            self.time_left -= start.elapsed().min(timeout);
            if !matches!(result, Err(Errno::AGAIN | Errno::INTR)) {
                return Ok(result?);
            }
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, "it did not answer in time"))
    }
}

impl<S: AsFd> Read for DeadlineSocket<S> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.call(Timeout::Recv, |socket| rustix::io::read(socket, &mut *bytes))
    }
}

impl<S: AsFd> Write for DeadlineSocket<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.call(Timeout::Send, |socket| net::send(socket, bytes, SendFlags::NOSIGNAL))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_pause_in_a_call_counts_for_one_call_at_most() {
        let (socket, _peer) = UnixStream::pair().expect("there is room for a socket");
        let mut socket = DeadlineSocket::new(socket, LONGEST_CALL + Duration::from_millis(10));
        let mut is_first = true;
        let result = socket.call(Timeout::Recv, |_| {
            if std::mem::take(&mut is_first) {
                std::thread::sleep(LONGEST_CALL + Duration::from_millis(50));
                return Err(Errno::INTR);
            }
            Ok("an answer")
        });
        assert_eq!(result.ok(), Some("an answer"));
        assert_eq!(
            socket.read(&mut [0]).map_err(|error| error.kind()),
            Err(io::ErrorKind::TimedOut)
        );
    }
}

//! Sends a file from the page cache to a plain socket without copying it.
//!
//! hyper has no call for that, but it hands a body's buffers to the socket as they are. So the body
//! yields stretches of one placeholder, and the socket, which knows them by their address, sends as
//! many bytes of the file in their stead.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use axum::body::Bytes;
use rustix::net::SendFlags;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

pub(super) const MAX_STRETCH: u64 = 2 << 20;
/// Never read, so it takes no memory.
static PLACEHOLDER: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; MAX_STRETCH as usize]);

type Stretches = VecDeque<(Arc<File>, Range<u64>)>;

/// What the placeholders that one connection has yet to write stand for, in order.
#[derive(Clone, Default)]
pub(super) struct Outbox(Arc<Mutex<Stretches>>);

pub(super) struct Socket {
    pub stream: TcpStream,
    pub outbox: Outbox,
}

impl Outbox {
    /// A body's next buffer, for at most `MAX_STRETCH` bytes of a file.
    pub(super) fn stand_in(&self, file: Arc<File>, range: Range<u64>) -> Bytes {
        let length = (range.end - range.start) as usize;
        self.stretches().push_back((file, range));
        Bytes::from_static(&PLACEHOLDER[..length])
    }

    fn send(&self, stream: &TcpStream) -> io::Result<usize> {
        let mut stretches = self.stretches();
        let (file, range) = stretches.front_mut().ok_or(io::ErrorKind::InvalidInput)?;
        let length = (range.end - range.start) as usize;
        // It moves the range's start on.
        let sent = rustix::fs::sendfile(stream, &**file, Some(&mut range.start), length)?;
        stretches.pop_front_if(|(_, range)| range.is_empty());
        if sent == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(sent) }
    }

    fn stretches(&self) -> MutexGuard<'_, Stretches> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsyncWrite for Socket {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffers: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let is_real = |buffer: &&IoSlice| !PLACEHOLDER.as_ptr_range().contains(&buffer.as_ptr());
        let real = buffers.iter().take_while(is_real).count();
        if real == buffers.len() {
            return Pin::new(&mut self.stream).poll_write_vectored(context, buffers);
        }
        let send = || match buffers[..real].iter().find(|buffer| !buffer.is_empty()) {
            // The head waits for the file, so that the client wakes once.
            Some(head) => {
                Ok(rustix::net::send(&self.stream, head, SendFlags::MORE | SendFlags::NOSIGNAL)?)
            }
            None => self.outbox.send(&self.stream),
        };
        loop {
            ready!(self.stream.poll_write_ready(context))?;
            match self.stream.try_io(Interest::WRITABLE, send) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buffer)])
    }

    /// Otherwise hyper would copy the buffers into one of its own.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

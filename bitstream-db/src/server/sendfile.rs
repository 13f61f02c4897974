//! Sends a file from the page cache to a plain socket with sendfile(2), which does not copy it.
//!
//! hyper has no call for that, so this file works around it:
//!
//! 1. For each segment of a file, the response's body yields a slice of one static placeholder, and
//!    queues the segment on the connection's [`SegmentQueue`].
//! 2. hyper is set to pass a body's buffers to the socket without copying them (`writev(true)`).
//! 3. [`SendfileSocket`] recognises the placeholder by its address, and sends the next queued segment
//!    in its place.
//!
//! docs/benchmarks.md has the measurement that justifies this. If hyper ever copied the buffers, zeros
//! would go out in place of the file. The socket then breaks the connection at the next flush, and the
//! tests of large files in tests/python/test_server.py fail.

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

pub(super) const MAX_SEGMENT_SIZE: u64 = 2 << 20;
/// Its pages are never touched, so it takes no memory.
static PLACEHOLDER: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; MAX_SEGMENT_SIZE as usize]);

/// A part of a file that has yet to be sent.
struct Segment {
    file: Arc<File>,
    range: Range<u64>,
}

/// The segments whose placeholders one connection has yet to write, in order.
#[derive(Clone, Default)]
pub(super) struct SegmentQueue(Arc<Mutex<VecDeque<Segment>>>);

/// A TCP stream that sends file segments in place of placeholders.
pub(super) struct SendfileSocket {
    pub stream: TcpStream,
    pub queue: SegmentQueue,
}

impl SegmentQueue {
    /// Queues at most [`MAX_SEGMENT_SIZE`] bytes of a file. Returns the placeholder for the body to yield.
    pub(super) fn push(&self, file: Arc<File>, range: Range<u64>) -> Bytes {
        let length = (range.end - range.start) as usize;
        self.segments().push_back(Segment { file, range });
        Bytes::from_static(&PLACEHOLDER[..length])
    }

    /// Sends as much of the first segment as the socket takes. Returns how many bytes that was.
    fn send_first(&self, stream: &TcpStream) -> io::Result<usize> {
        let mut segments = self.segments();
        let Segment { file, range } = segments.front_mut().ok_or(io::ErrorKind::InvalidInput)?;
        let length = (range.end - range.start) as usize;
        // The call advances the range's start by what it sends.
        let sent = rustix::fs::sendfile(stream, &**file, Some(&mut range.start), length)?;
        if sent == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if range.is_empty() {
            segments.pop_front();
        }
        Ok(sent)
    }

    fn segments(&self) -> MutexGuard<'_, VecDeque<Segment>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_placeholder(buffer: &IoSlice) -> bool {
    PLACEHOLDER.as_ptr_range().contains(&buffer.as_ptr())
}

impl AsyncWrite for SendfileSocket {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffers: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let Some(first_placeholder) = buffers.iter().position(is_placeholder) else {
            return Pin::new(&mut self.stream).poll_write_vectored(context, buffers);
        };
        let send = || match buffers[..first_placeholder].iter().find(|buffer| !buffer.is_empty()) {
            // `MORE` holds the response's head back until the file follows, so the client wakes once.
            Some(head) => {
                Ok(rustix::net::send(&self.stream, head, SendFlags::MORE | SendFlags::NOSIGNAL)?)
            }
            None => self.queue.send_first(&self.stream),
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

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes once it has written all its buffers, so no segment can be left by then.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if !self.queue.segments().is_empty() {
            let why = "a placeholder was sent in place of a file";
            log::error!("{why}; this is a bug in almacl");
            return Poll::Ready(Err(io::Error::other(why)));
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for SendfileSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

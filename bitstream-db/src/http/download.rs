//! Downloads that stream, resume, retry, and always end.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};

use reqwest::blocking::Response;
use reqwest::header::{CONTENT_RANGE, ETAG};
use reqwest::{Method, StatusCode};

use super::endpoint::Endpoint;
use super::error::{Cause, HttpError};
use super::request::Request;
use super::retry::Attempt;
use crate::blob::Blob;

const CHUNK_SIZE: usize = 256 << 10;

/// Where a download goes. It may hold the start of the file already.
pub(crate) trait Sink: Read + Write + Seek {
    fn truncate(&mut self) -> io::Result<()>;
}

impl Sink for File {
    fn truncate(&mut self) -> io::Result<()> {
        self.set_len(0)?;
        self.rewind()
    }
}

impl Sink for Cursor<Vec<u8>> {
    fn truncate(&mut self) -> io::Result<()> {
        self.get_mut().clear();
        self.rewind()
    }
}

/// Fetches something that changes, such as the root, and its ETag. It reads at most one byte more
/// than `limit`, so that the caller can tell that it is too long.
pub(crate) fn read_latest(
    endpoint: &Endpoint,
    request: Request,
    limit: u64,
) -> Result<(Vec<u8>, Option<String>), HttpError> {
    let request = request.with_header("cache-control", "no-cache");
    endpoint.with_retries(&request, limit, |attempt| {
        let response = endpoint.send(&request)?;
        let etag = response.headers().get(ETAG).and_then(|etag| etag.to_str().ok());
        let etag = etag.map(str::to_owned);
        let mut bytes = Vec::new();
        copy(response.take(limit + 1), &mut bytes, attempt, |_| {})?;
        Ok((bytes, etag))
    })
}

/// Fetches the stored file of a blob into memory, and verifies it.
pub(crate) fn read_blob(endpoint: &Endpoint, blob: &Blob) -> Result<Vec<u8>, HttpError> {
    let mut stored = Vec::new();
    let capacity = usize::try_from(blob.size + 1).unwrap_or(usize::MAX);
    if let Err(error) = stored.try_reserve_exact(capacity) {
        let cause = Cause::Storage(error.into());
        return Err(endpoint.error(&Request::new(Method::GET, &blob.path()), cause));
    }
    let mut sink = Cursor::new(stored);
    write_blob_to(endpoint, blob, &mut sink, &|_| {})?;
    Ok(sink.into_inner())
}

/// Completes `sink` to exactly `blob`, telling `progress` how many bytes have arrived. Bytes that fail
/// verification are thrown away.
pub(crate) fn write_blob_to(
    endpoint: &Endpoint,
    blob: &Blob,
    sink: &mut impl Sink,
    progress: &dyn Fn(u64),
) -> Result<(), HttpError> {
    endpoint.with_retries(&Request::new(Method::GET, &blob.path()), blob.size, |attempt| {
        let outcome =
            receive_rest(endpoint, blob, sink, attempt, progress).and_then(|()| verify(blob, sink));
        attempt.bytes_received = sink.stream_position()?;
        outcome
    })
}

/// Appends to `sink` the part of the file that it lacks.
fn receive_rest(
    endpoint: &Endpoint,
    blob: &Blob,
    sink: &mut impl Sink,
    attempt: &Attempt,
    progress: &dyn Fn(u64),
) -> Result<(), Cause> {
    let mut offset = sink.seek(SeekFrom::End(0))?;
    if offset >= blob.size {
        return Ok(());
    }
    let path = blob.path();
    let mut request = Request::new(Method::GET, &path);
    if offset > 0 {
        request = request.with_header("range", format!("bytes={offset}-"));
    }
    let response = match endpoint.send(&request) {
        Err(Cause::Status(error)) if error.status == StatusCode::RANGE_NOT_SATISFIABLE => {
            return discard_for_wrong_range(sink);
        }
        outcome => outcome?,
    };
    if response.status() != StatusCode::PARTIAL_CONTENT {
        // The server has ignored the range, and sends the whole file.
        sink.truncate()?;
        offset = 0;
    } else if !starts_at(&response, offset) {
        return discard_for_wrong_range(sink);
    }
    copy(response.take(blob.size - offset + 1), sink, attempt, |count| progress(offset + count))
}

fn discard_for_wrong_range(sink: &mut impl Sink) -> Result<(), Cause> {
    sink.truncate()?;
    Err(Cause::Network("the server sent the wrong range".to_owned()))
}

fn verify(blob: &Blob, sink: &mut impl Sink) -> Result<(), Cause> {
    let length = sink.stream_position()?;
    sink.rewind()?;
    let Err(mismatch) = blob.verify(&mut *sink) else { return Ok(()) };
    // A short file is kept, since the connection may just have closed early.
    if length >= blob.size {
        sink.truncate()?;
    }
    Err(Cause::Content(mismatch))
}

fn copy(
    mut body: impl Read,
    sink: &mut impl Write,
    attempt: &Attempt,
    progress: impl Fn(u64),
) -> Result<(), Cause> {
    let mut chunk = vec![0; CHUNK_SIZE];
    let mut total = 0;
    while !attempt.is_overdue() {
        let count = body.read(&mut chunk).map_err(|error| Cause::network(&error))?;
        if count == 0 {
            return Ok(());
        }
        sink.write_all(&chunk[..count])?;
        total += count as u64;
        progress(total);
    }
    Err(Cause::TooSlow)
}

fn starts_at(response: &Response, offset: u64) -> bool {
    let range = response.headers().get(CONTENT_RANGE).and_then(|value| value.to_str().ok());
    range.is_some_and(|range| range.starts_with(&format!("bytes {offset}-")))
}

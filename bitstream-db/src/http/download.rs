//! Downloads that stream, resume, retry, and always end.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::time::Instant;

use reqwest::blocking::Response;
use reqwest::header::{CONTENT_RANGE, ETAG};
use reqwest::{Method, StatusCode};

use super::{Cause, Endpoint, HttpError, expect};
use crate::blob::Blob;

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

impl Endpoint {
    /// Fetches a file that changes, and its ETag. It reads at most one byte more than `limit`.
    pub(crate) fn read(
        &self,
        path: &str,
        limit: u64,
    ) -> Result<(Vec<u8>, Option<String>), HttpError> {
        self.retry(Method::GET, path, limit, |attempt| {
            let response = expect(
                self.send(Method::GET, path, &[("cache-control", "no-cache")], None)?,
                StatusCode::OK,
            )?;
            let tag =
                response.headers().get(ETAG).and_then(|tag| Some(tag.to_str().ok()?.to_owned()));
            let mut bytes = Vec::new();
            copy(response.take(limit + 1), &mut bytes, attempt.deadline, |_| {})?;
            Ok((bytes, tag))
        })
    }

    /// The stored file of a blob, verified.
    pub(crate) fn read_blob(&self, blob: &Blob) -> Result<Vec<u8>, HttpError> {
        let mut stored = Vec::new();
        (stored.try_reserve_exact(usize::try_from(blob.size + 1).unwrap_or(usize::MAX))).map_err(
            |error| self.error(&Method::GET, &blob.path(), io::Error::from(error).into()),
        )?;
        let mut sink = Cursor::new(stored);
        self.download(blob, &mut sink, &|_| {})?;
        Ok(sink.into_inner())
    }

    /// Completes `sink` to exactly `blob`, telling `progress` how many bytes are in hand. Bytes that
    /// fail verification are thrown away.
    pub(crate) fn download(
        &self,
        blob: &Blob,
        sink: &mut impl Sink,
        progress: &dyn Fn(u64),
    ) -> Result<(), HttpError> {
        self.retry(Method::GET, &blob.path(), blob.size, |attempt| {
            let outcome = self.resume(blob, sink, attempt.deadline, progress);
            attempt.reached = sink.stream_position()?;
            outcome
        })
    }

    fn resume(
        &self,
        blob: &Blob,
        sink: &mut impl Sink,
        deadline: Instant,
        progress: &dyn Fn(u64),
    ) -> Result<(), Cause> {
        let mut have = sink.seek(SeekFrom::End(0))?;
        if have < blob.size {
            let range = format!("bytes={have}-");
            let headers: &[_] = if have > 0 { &[("range", &*range)] } else { &[] };
            let response = self.send(Method::GET, &blob.path(), headers, None)?;
            match response.status().as_u16() {
                206 if continues_from(&response, have) => {}
                200 => {
                    sink.truncate()?;
                    have = 0;
                }
                206 | 416 => {
                    sink.truncate()?;
                    return Err(Cause::Network("the server sent the wrong range".to_owned()));
                }
                _ => return Err(Cause::Status(response.status())),
            }
            copy(response.take(blob.size - have + 1), sink, deadline, |count| {
                progress(have + count)
            })?;
        }
        let length = sink.stream_position()?;
        sink.rewind()?;
        let Err(mismatch) = blob.verify(&mut *sink) else { return Ok(()) };
        // A short body may be a clean cut, which the next attempt takes up.
        if length >= blob.size {
            sink.truncate()?;
        }
        Err(Cause::Content(mismatch))
    }
}

fn copy(
    mut body: impl Read,
    sink: &mut impl Write,
    deadline: Instant,
    progress: impl Fn(u64),
) -> Result<(), Cause> {
    let (mut chunk, mut total) = (vec![0; 256 << 10], 0);
    while Instant::now() <= deadline {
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

fn continues_from(response: &Response, offset: u64) -> bool {
    let range = response.headers().get(CONTENT_RANGE).and_then(|value| value.to_str().ok());
    range.is_some_and(|range| range.starts_with(&format!("bytes {offset}-")))
}

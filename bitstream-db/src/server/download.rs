//! Sending a file, with ranges and ETags.
//!
//! Files are read on the connection's own thread, as nginx reads them: they are nearly always in the
//! page cache, and a hop to another thread would cost more than the read.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_NONE_MATCH,
    IF_RANGE, RANGE,
};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::Response;
use futures_util::stream;

use super::sendfile::{MAX_SEGMENT_SIZE, SegmentQueue};

/// How much of a file is read at a time where sendfile cannot be used.
const CHUNK_SIZE: u64 = 256 << 10;

pub(super) enum Content {
    Memory(Bytes),
    File { file: File, size: u64, segments: Option<SegmentQueue> },
}

pub(super) struct Download<'a> {
    pub content: Content,
    pub content_type: &'static str,
    pub etag: String,
    pub caching: &'a str,
}

impl Download<'_> {
    /// The response to a request with these headers: the whole content, a range of it, or none.
    pub(super) fn answer(self, request: &HeaderMap) -> Result<Response, axum::http::Error> {
        let size = match &self.content {
            Content::Memory(bytes) => bytes.len() as u64,
            Content::File { size, .. } => *size,
        };
        let header = |name: HeaderName| request.get(name).and_then(|value| value.to_str().ok());
        let client_has_it = header(IF_NONE_MATCH).is_some_and(|tags| {
            tags.split(',')
                .any(|tag| ["*", &self.etag].contains(&tag.trim().trim_start_matches("W/")))
        });
        let requested_range = header(RANGE)
            .filter(|_| header(IF_RANGE).is_none_or(|tag| tag == self.etag))
            .and_then(|range| parse_range(range, size));

        let mut response = Response::builder()
            .header(ETAG, self.etag)
            .header(CACHE_CONTROL, self.caching)
            .header(ACCEPT_RANGES, "bytes");
        if client_has_it {
            return response.status(StatusCode::NOT_MODIFIED).body(Body::empty());
        }
        if let Some(range) = &requested_range {
            if range.is_empty() {
                return Response::builder()
                    .status(StatusCode::RANGE_NOT_SATISFIABLE)
                    .header(CONTENT_RANGE, format!("bytes */{size}"))
                    .body(Body::empty());
            }
            let part = format!("bytes {}-{}/{size}", range.start, range.end - 1);
            response = response.status(StatusCode::PARTIAL_CONTENT).header(CONTENT_RANGE, part);
        }
        let range = requested_range.unwrap_or(0..size);
        let response = response
            .header(CONTENT_TYPE, self.content_type)
            .header(CONTENT_LENGTH, range.end - range.start);
        response.body(match self.content {
            Content::Memory(bytes) => bytes.slice(range.start as usize..range.end as usize).into(),
            Content::File { file, segments, .. } => stream_file(Arc::new(file), range, segments),
        })
    }
}

fn stream_file(file: Arc<File>, range: Range<u64>, segments: Option<SegmentQueue>) -> Body {
    let step = if segments.is_some() { MAX_SEGMENT_SIZE } else { CHUNK_SIZE };
    let starts = range.clone().step_by(step as usize);
    let buffer_at = move |start: u64| -> io::Result<Bytes> {
        let end = range.end.min(start + step);
        if let Some(segments) = &segments {
            return Ok(segments.push(file.clone(), start..end));
        }
        let mut chunk = vec![0; (end - start) as usize];
        file.read_exact_at(&mut chunk, start)?;
        Ok(chunk.into())
    };
    Body::from_stream(stream::iter(starts.map(buffer_at)))
}

/// Parses a `Range` header. An empty result cannot be satisfied. `None` is for a header that a server
/// may ignore, such as one with several ranges.
fn parse_range(header: &str, size: u64) -> Option<Range<u64>> {
    let number = |text: &str| text.parse::<u64>().ok();
    match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", length) => Some(size.saturating_sub(number(length)?)..size),
        (first, "") => Some(number(first)?..size),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..size.min(last.saturating_add(1)))
        }
    }
}

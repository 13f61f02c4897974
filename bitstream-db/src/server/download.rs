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

use super::sendfile::{MAX_STRETCH, Outbox};

const CHUNK: u64 = 256 << 10;

pub(super) enum Content {
    Memory(Bytes),
    /// With its size, and the connection's outbox unless it uses TLS.
    File(File, u64, Option<Outbox>),
}

pub(super) struct Download<'a> {
    pub content: Content,
    pub content_type: &'static str,
    pub tag: String,
    pub caching: &'a str,
}

impl Download<'_> {
    pub(super) fn answer(self, request: &HeaderMap) -> Result<Response, axum::http::Error> {
        let size = match &self.content {
            Content::Memory(bytes) => bytes.len() as u64,
            Content::File(_, size, _) => *size,
        };
        let header = |name: HeaderName| request.get(name).and_then(|value| value.to_str().ok());
        let is_current = header(IF_NONE_MATCH).is_some_and(|tags| {
            tags.split(',')
                .any(|tag| ["*", &self.tag].contains(&tag.trim().trim_start_matches("W/")))
        });
        let asked = header(RANGE)
            .filter(|_| header(IF_RANGE).is_none_or(|tag| tag == self.tag))
            .and_then(|range| parse_range(range, size));
        let response = Response::builder()
            .header(ETAG, self.tag)
            .header(CACHE_CONTROL, self.caching)
            .header(ACCEPT_RANGES, "bytes");
        let (response, range) = match asked {
            _ if is_current => {
                return response.status(StatusCode::NOT_MODIFIED).body(Body::empty());
            }
            Some(range) if range.is_empty() => {
                let refusal = Response::builder().status(StatusCode::RANGE_NOT_SATISFIABLE);
                return refusal
                    .header(CONTENT_RANGE, format!("bytes */{size}"))
                    .body(Body::empty());
            }
            Some(range) => {
                let part = format!("bytes {}-{}/{size}", range.start, range.end - 1);
                (response.status(StatusCode::PARTIAL_CONTENT).header(CONTENT_RANGE, part), range)
            }
            None => (response, 0..size),
        };
        let response = response
            .header(CONTENT_TYPE, self.content_type)
            .header(CONTENT_LENGTH, range.end - range.start);
        response.body(match self.content {
            Content::Memory(bytes) => bytes.slice(range.start as usize..range.end as usize).into(),
            Content::File(file, _, outbox) => stream_file(Arc::new(file), range, outbox),
        })
    }
}

fn stream_file(file: Arc<File>, range: Range<u64>, outbox: Option<Outbox>) -> Body {
    let step = if outbox.is_some() { MAX_STRETCH } else { CHUNK };
    Body::from_stream(stream::iter(range.clone().step_by(step as usize).map(move |start| {
        let end = range.end.min(start + step);
        if let Some(outbox) = &outbox {
            return Ok::<_, io::Error>(outbox.stand_in(file.clone(), start..end));
        }
        let mut chunk = vec![0; (end - start) as usize];
        file.read_exact_at(&mut chunk, start).map(|()| chunk.into())
    })))
}

/// An empty range cannot be satisfied. `None` is for what may be ignored, such as a list of ranges.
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

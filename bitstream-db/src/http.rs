//! Downloads that stream, resume, retry, and always end.

use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{error, fs::File, iter, thread};

use reqwest::StatusCode;
use reqwest::blocking::{Client, Response};
use reqwest::header::{CACHE_CONTROL, CONTENT_RANGE, RANGE};
use url::Url;

use crate::blob::{Blob, BlobError};
use crate::location::without_secrets;

/// Attempts in a row that may fail without getting further than any before them.
const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Bytes a second. Bounds a download from a server that trickles without ever stalling.
const SLOWEST_RATE: u64 = 16 << 10;

#[derive(Debug, thiserror::Error)]
#[error("cannot download {url}: {cause}")]
pub struct HttpError {
    url: String,
    pub(crate) cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    Network(String),
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("the server is too slow")]
    TooSlow,
    #[error("{0}")]
    Content(BlobError),
    #[error("cannot store it: {0}")]
    Storage(#[from] io::Error),
}

impl Cause {
    /// The innermost error is the one that says what happened.
    fn network(error: &(dyn error::Error + 'static)) -> Self {
        let innermost = iter::successors(Some(error), |error| error.source()).last();
        Self::Network(innermost.unwrap_or(error).to_string())
    }

    fn may_pass(&self) -> bool {
        match self {
            Self::Network(_) | Self::Content(_) => true,
            Self::Status(status) => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 429)
            }
            Self::TooSlow | Self::Storage(_) => false,
        }
    }
}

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

/// A web server with a database on it.
pub(crate) struct Server {
    base: Url,
    /// How long the server may be silent.
    pub stall: Duration,
    /// It owns a thread and reads the trust roots, so it is made only when a download is due.
    client: OnceLock<reqwest::Result<Client>>,
}

pub(crate) struct Download<'a> {
    client: &'a Client,
    url: Url,
    deadline: Instant,
}

impl Server {
    pub(crate) fn new(base: Url, stall: Duration) -> Self {
        Self { base, stall, client: OnceLock::new() }
    }

    pub(crate) fn name(&self) -> String {
        without_secrets(&self.base)
    }

    /// `size` is the most that will be read.
    pub(crate) fn download(&self, path: &str, size: u64) -> Result<Download<'_>, HttpError> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        let builder = || {
            Client::builder()
                .timeout(self.stall)
                .user_agent(concat!("almacl/", env!("CARGO_PKG_VERSION")))
        };
        // A machine with no trust roots at all can still use plain HTTP.
        match self
            .client
            .get_or_init(|| builder().build().or_else(|_| builder().tls_certs_only([]).build()))
        {
            Ok(client) => {
                Ok(Download { client, url, deadline: Instant::now() + allowance(size, self.stall) })
            }
            Err(error) => {
                Err(HttpError { url: without_secrets(&url), cause: Cause::network(error) })
            }
        }
    }
}

impl Download<'_> {
    /// Fetches a file that changes, reading at most one byte more than `limit`.
    pub(crate) fn current(&self, limit: u64) -> Result<Vec<u8>, HttpError> {
        let mut bytes = Vec::new();
        self.retry(|| {
            bytes.clear();
            let outcome = self.request(CACHE_CONTROL.as_str(), "no-cache").and_then(|response| {
                self.copy(expect(response, StatusCode::OK)?.take(limit + 1), &mut bytes)
            });
            (outcome, 0)
        })?;
        Ok(bytes)
    }

    /// Completes `sink` to exactly `blob`. Bytes that fail verification are thrown away.
    pub(crate) fn blob(&self, blob: &Blob, sink: &mut impl Sink) -> Result<(), HttpError> {
        self.retry(|| (self.resume(blob, sink), sink.stream_position().unwrap_or(0)))
    }

    fn resume(&self, blob: &Blob, sink: &mut impl Sink) -> Result<(), Cause> {
        let mut have = sink.seek(SeekFrom::End(0))?;
        if have < blob.size {
            let response = match have {
                0 => expect(self.request(CACHE_CONTROL.as_str(), "no-transform")?, StatusCode::OK)?,
                _ => self.request(RANGE.as_str(), &format!("bytes={have}-"))?,
            };
            if response.status() == StatusCode::OK {
                sink.truncate()?;
                have = 0;
            } else if !continues_from(&response, have) {
                if matches!(response.status().as_u16(), 206 | 416) {
                    sink.truncate()?;
                    return Err(Cause::Network("the server sent the wrong range".to_owned()));
                }
                return Err(Cause::Status(response.status()));
            }
            self.copy(response.take(blob.size - have + 1), sink)?;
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

    /// `attempt` returns its outcome and how many bytes are in hand.
    fn retry(
        &self,
        mut attempt: impl FnMut() -> (Result<(), Cause>, u64),
    ) -> Result<(), HttpError> {
        let (mut failures, mut furthest) = (0, 0);
        loop {
            let (outcome, reached) = attempt();
            let Err(cause) = outcome else { return Ok(()) };
            failures = if reached > furthest { 0 } else { failures + 1 };
            furthest = furthest.max(reached);
            let error = HttpError { url: without_secrets(&self.url), cause };
            if !error.cause.may_pass() || failures == ATTEMPTS || Instant::now() > self.deadline {
                return Err(error);
            }
            log::debug!("{error}; trying again");
            thread::sleep(FIRST_PAUSE * failures * failures);
        }
    }

    fn request(&self, header: &str, value: &str) -> Result<Response, Cause> {
        let request = self.client.get(self.url.clone()).header(header, value);
        request.send().map_err(|error| Cause::network(&error.without_url()))
    }

    fn copy(&self, mut body: impl Read, sink: &mut impl Write) -> Result<(), Cause> {
        let mut chunk = vec![0; 256 << 10];
        while Instant::now() <= self.deadline {
            match body.read(&mut chunk).map_err(|error| Cause::network(&error))? {
                0 => return Ok(()),
                count => sink.write_all(&chunk[..count])?,
            }
        }
        Err(Cause::TooSlow)
    }
}

/// The longest that a download of `size` bytes may take, retries included.
pub(crate) fn allowance(size: u64, stall: Duration) -> Duration {
    stall * (ATTEMPTS + 1) + Duration::from_secs(size / SLOWEST_RATE)
}

fn expect(response: Response, status: StatusCode) -> Result<Response, Cause> {
    if response.status() != status {
        return Err(Cause::Status(response.status()));
    }
    Ok(response)
}

fn continues_from(response: &Response, offset: u64) -> bool {
    let range = response.headers().get(CONTENT_RANGE).and_then(|value| value.to_str().ok());
    response.status() == StatusCode::PARTIAL_CONTENT
        && range.is_some_and(|range| range.starts_with(&format!("bytes {offset}-")))
}

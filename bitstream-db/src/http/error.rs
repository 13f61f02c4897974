//! Why a request failed, and whether that is worth another attempt.

use std::io::{self, Read};
use std::time::{Duration, SystemTime};
use std::{error, fmt};

use reqwest::blocking::Response;
use reqwest::header::{CONTENT_TYPE, DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Method, StatusCode};
use serde::Deserialize;

use crate::blob::BlobError;

/// The pause after a server has said that it is throttling, but not for how long.
const DEFAULT_THROTTLE_PAUSE: Duration = Duration::from_secs(1);
/// An error's body is read with at most this many reads of this size, so that no server can prolong it.
const BODY_READS: usize = 4;
const BODY_READ_SIZE: usize = 16 << 10;
/// The most characters of a server's own text that go into a message.
const MAX_TEXT_LENGTH: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {url}: {cause}")]
pub struct HttpError {
    action: &'static str,
    url: String,
    pub(crate) cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    /// The server could not be reached, or the connection broke.
    #[error("{0}")]
    Network(String),
    #[error(
        "{0}; a certificate that the system does not trust must be in the file that SSL_CERT_FILE names"
    )]
    Certificate(String),
    #[error("{0}")]
    Status(Box<ErrorResponse>),
    #[error("the server is too slow")]
    TooSlow,
    #[error("{0}")]
    Content(BlobError),
    #[error("cannot store it: {0}")]
    Storage(#[from] io::Error),
    /// The settings or the credentials are unusable, so nothing was sent.
    #[error("{0}")]
    Settings(String),
}

/// A response whose status is not a success.
#[derive(Debug)]
pub(crate) struct ErrorResponse {
    pub status: StatusCode,
    /// S3's name for the error, such as `AccessDenied`.
    pub code: Option<String>,
    /// The server's own explanation.
    message: Option<String>,
    /// Where S3 says that the bucket is.
    pub bucket_region: Option<String>,
    retry_after: Option<Duration>,
    /// What we know of the request that may explain the response.
    pub hints: Vec<String>,
}

/// The body of an error from S3.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct S3Error {
    code: String,
    message: String,
    region: String,
}

impl HttpError {
    pub(crate) fn new(method: &Method, url: String, cause: Cause) -> Self {
        let action = match *method {
            Method::PUT => "upload",
            Method::DELETE => "delete",
            _ => "download",
        };
        Self { action, url, cause }
    }

    /// Whether the server or this client said no, as opposed to the server being absent or busy.
    pub fn is_refusal(&self) -> bool {
        match &self.cause {
            Cause::Status(response) => !response.is_transient(),
            Cause::Certificate(_) | Cause::Content(_) | Cause::Settings(_) => true,
            Cause::Network(_) | Cause::TooSlow | Cause::Storage(_) => false,
        }
    }

    pub fn status(&self) -> Option<u16> {
        self.cause.response().map(|response| response.status.as_u16())
    }

    /// Whether the server has said that it has no such file. A missing bucket is another matter.
    #[cfg(feature = "publish")]
    pub(crate) fn is_missing_file(&self) -> bool {
        self.cause.response().is_some_and(|response| {
            response.status == StatusCode::NOT_FOUND && !response.has_code("NoSuchBucket")
        })
    }

    /// Whether the file may not exist. S3 hides that behind `AccessDenied` from callers who may not
    /// list the bucket.
    pub(crate) fn may_be_missing(&self) -> bool {
        self.cause.response().is_some_and(|response| {
            response.status == StatusCode::NOT_FOUND || response.has_code("AccessDenied")
        })
    }
}

impl Cause {
    /// Describes a failed connection by its innermost error, which says what happened and holds no URL.
    pub(crate) fn network(error: &(dyn error::Error + 'static)) -> Self {
        let mut innermost = error;
        while let Some(inner) = inner_error(innermost) {
            innermost = inner;
        }
        match innermost.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(_)) => Self::Certificate(innermost.to_string()),
            _ => Self::Network(innermost.to_string()),
        }
    }

    pub(crate) fn response(&self) -> Option<&ErrorResponse> {
        match self {
            Self::Status(response) => Some(response),
            _ => None,
        }
    }

    /// Whether another attempt might succeed.
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Network(_) | Self::Content(_) => true,
            Self::Status(response) => response.is_transient(),
            Self::Certificate(_) | Self::TooSlow | Self::Storage(_) | Self::Settings(_) => false,
        }
    }
}

impl From<ErrorResponse> for Cause {
    fn from(response: ErrorResponse) -> Self {
        Self::Status(Box::new(response))
    }
}

impl ErrorResponse {
    pub(super) fn read(mut response: Response) -> Self {
        let body = start_of_body(&mut response);
        let headers = response.headers();
        let s3_error: S3Error = quick_xml::de::from_str(&body).unwrap_or_default();
        let is_plain_text = header(headers, CONTENT_TYPE.as_str())
            .is_some_and(|content_type| content_type.starts_with("text/plain"));
        let message =
            if s3_error.code.is_empty() && is_plain_text { &body } else { &s3_error.message };
        Self {
            status: response.status(),
            code: printable(&s3_error.code),
            message: printable(message),
            bucket_region: printable(
                header(headers, "x-amz-bucket-region").unwrap_or(&s3_error.region),
            ),
            retry_after: retry_after(headers),
            hints: Vec::new(),
        }
    }

    pub(super) fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    /// How long to wait before the next attempt, if the server is throttling.
    pub(super) fn throttle_pause(&self) -> Option<Duration> {
        let is_throttled =
            self.status == StatusCode::TOO_MANY_REQUESTS || self.has_code("SlowDown");
        self.retry_after.or(is_throttled.then_some(DEFAULT_THROTTLE_PAUSE))
    }

    fn is_transient(&self) -> bool {
        let is_busy_or_late =
            matches!(self.status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        // S3 reports a slow upload with the status 400.
        self.status.is_server_error() || is_busy_or_late || self.has_code("RequestTimeout")
    }
}

impl fmt::Display for ErrorResponse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the server answered {}", self.status)?;
        match (&self.code, &self.message) {
            (Some(code), Some(message)) => write!(f, " ({code}: {message})")?,
            (Some(text), None) | (None, Some(text)) => write!(f, " ({text})")?,
            (None, None) => {}
        }
        if let Some(pause) = self.retry_after {
            write!(f, ", and asks for a pause of {} s", pause.as_secs())?;
        }
        for hint in &self.hints {
            write!(f, "; {hint}")?;
        }
        Ok(())
    }
}

/// The error that `error` wraps. `source` would skip the one that an `io::Error` holds.
fn inner_error<'a>(
    error: &'a (dyn error::Error + 'static),
) -> Option<&'a (dyn error::Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(io_error) => Some(io_error.get_ref()?),
        None => error.source(),
    }
}

fn start_of_body(response: &mut Response) -> String {
    let mut body = Vec::new();
    let mut chunk = vec![0; BODY_READ_SIZE];
    for _ in 0..BODY_READS {
        match response.read(&mut chunk) {
            Ok(0) | Err(_) => break,
            Ok(count) => body.extend_from_slice(&chunk[..count]),
        }
    }
    String::from_utf8_lossy(&body).into_owned()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Reads `Retry-After`, which holds either seconds or a date on the server's clock.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = header(headers, RETRY_AFTER.as_str())?.trim();
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let until = httpdate::parse_http_date(value).ok()?;
    let server_time =
        header(headers, DATE.as_str()).and_then(|date| httpdate::parse_http_date(date).ok());
    Some(until.duration_since(server_time.unwrap_or_else(SystemTime::now)).unwrap_or_default())
}

/// Shortens another program's text to one line that cannot control a terminal. `None` if it is blank.
pub(super) fn printable(text: &str) -> Option<String> {
    let characters = text.trim().chars().take(MAX_TEXT_LENGTH);
    let line: String = characters.map(|c| if c.is_control() { ' ' } else { c }).collect();
    (!line.is_empty()).then_some(line)
}

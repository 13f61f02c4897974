//! Requests to a web server or an S3 bucket. Each is retried, and each has a deadline.

mod download;
pub(crate) mod s3;
pub(crate) mod tls;

use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{error, io, iter, thread};

use reqwest::blocking::{Client, Response};
use reqwest::header::LOCATION;
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode};
use url::{Host, Url};

use crate::blob::BlobError;
use crate::location::{Access, Location};

/// Attempts in a row that may fail without getting further than any before them.
const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Bytes a second. Bounds a transfer that trickles without ever stalling.
const SLOWEST_RATE: u64 = 16 << 10;
const MAX_REDIRECTS: usize = 5;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {url}: {cause}")]
pub struct HttpError {
    action: &'static str,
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
    /// Nothing was sent.
    #[error("{0}")]
    Settings(String),
}

impl HttpError {
    /// Whether the server, or the settings for it, said no, rather than not being there.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status(), Some(401 | 403))
            || matches!(self.cause, Cause::Settings(_) | Cause::Content(_))
    }

    pub fn status(&self) -> Option<u16> {
        if let Cause::Status(status) = self.cause { Some(status.as_u16()) } else { None }
    }
}

impl Cause {
    /// The innermost error is the one that says what happened, and it has no URL in it.
    pub(crate) fn network(error: &(dyn error::Error + 'static)) -> Self {
        let innermost = iter::successors(Some(error), |error| error.source()).last();
        Self::Network(innermost.unwrap_or(error).to_string())
    }

    fn may_pass(&self) -> bool {
        match self {
            Self::Network(_) | Self::Content(_) => true,
            Self::Status(status) => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 429)
            }
            Self::TooSlow | Self::Storage(_) | Self::Settings(_) => false,
        }
    }
}

/// A remote database's files.
pub(crate) struct Endpoint {
    pub access: Access,
    /// Both are made only when a request is due: one owns a thread, and the other reads files.
    client: OnceLock<reqwest::Result<Client>>,
    bucket: OnceLock<Result<s3::Bucket, String>>,
}

pub(crate) struct Attempt {
    pub deadline: Instant,
    /// How many bytes are in hand. An attempt that gets further than any before it is not counted.
    pub reached: u64,
}

/// A URL to request, and whether it carries a secret.
pub(crate) struct Target {
    pub url: Url,
    pub has_secret: bool,
}

impl Endpoint {
    pub(crate) fn new(access: Access) -> Self {
        Self { access, client: OnceLock::new(), bucket: OnceLock::new() }
    }

    pub(crate) fn name(&self) -> String {
        self.access.location.to_string()
    }

    /// The longest that a transfer of `size` bytes may take, retries included.
    pub(crate) fn allowance(&self, size: u64) -> Duration {
        self.access.stall * (ATTEMPTS + 1) + Duration::from_secs(size / SLOWEST_RATE)
    }

    pub(crate) fn retry<T>(
        &self,
        method: Method,
        path: &str,
        size: u64,
        mut try_once: impl FnMut(&mut Attempt) -> Result<T, Cause>,
    ) -> Result<T, HttpError> {
        let mut attempt = Attempt { deadline: Instant::now() + self.allowance(size), reached: 0 };
        let (mut failures, mut furthest) = (0, 0);
        loop {
            let error = match try_once(&mut attempt) {
                Ok(value) => return Ok(value),
                Err(cause) => self.error(&method, path, cause),
            };
            failures = if attempt.reached > furthest { 0 } else { failures + 1 };
            furthest = furthest.max(attempt.reached);
            if !error.cause.may_pass() || failures == ATTEMPTS || Instant::now() > attempt.deadline
            {
                return Err(error);
            }
            log::debug!("{error}; trying again");
            thread::sleep(FIRST_PAUSE * failures * failures);
        }
    }

    /// Header names are in lower case.
    pub(crate) fn send(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&[u8]>,
    ) -> Result<Response, Cause> {
        let target = match &self.access.location {
            Location::Web(base) => {
                let mut url = base.clone();
                url.set_path(&format!("{}{path}", base.path()));
                Target { has_secret: self.access.token.is_some() || url.password().is_some(), url }
            }
            _ => self.bucket()?.sign(&method, path, headers)?,
        };
        self.send_to(method, target, headers, body)
    }

    /// Follows redirects itself, so that the token goes to the first origin and to no other.
    pub(crate) fn send_to(
        &self,
        method: Method,
        target: Target,
        headers: &[(&str, &str)],
        body: Option<&[u8]>,
    ) -> Result<Response, Cause> {
        let client = self.client(&target)?;
        let token =
            self.access.token.as_ref().filter(|_| matches!(self.access.location, Location::Web(_)));
        let mut url = target.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = client.request(method.clone(), url.clone());
            request =
                headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
            if let Some(token) = token.filter(|_| url.origin() == target.url.origin()) {
                request = request.bearer_auth(&token.0);
            }
            if let Some(body) = body {
                request = request.body(body.to_vec()).timeout(self.allowance(body.len() as u64));
            }
            let response = request.send().map_err(|error| Cause::network(&error.without_url()))?;
            let next = response
                .headers()
                .get(LOCATION)
                .and_then(|next| url.join(next.to_str().ok()?).ok());
            match next.filter(|_| response.status().is_redirection() && method.is_safe()) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Cause::Network("the server redirects without end".to_owned()))
    }

    pub(crate) fn bucket(&self) -> Result<&s3::Bucket, Cause> {
        self.bucket
            .get_or_init(|| s3::Bucket::new(&self.access))
            .as_ref()
            .map_err(|why| Cause::Settings(why.clone()))
    }

    fn client(&self, target: &Target) -> Result<&Client, Cause> {
        let is_in_the_clear = target.is_secret_in_the_clear()?;
        let build = || {
            let builder = Client::builder()
                .timeout(self.access.stall)
                .redirect(Policy::none())
                .user_agent(concat!("almacl/", env!("CARGO_PKG_VERSION")))
                .tls_backend_preconfigured(tls::client_config());
            // A proxy would carry the secret off this machine.
            if is_in_the_clear { builder.no_proxy() } else { builder }.build()
        };
        self.client.get_or_init(build).as_ref().map_err(|error| Cause::network(error))
    }

    pub(crate) fn error(&self, method: &Method, path: &str, cause: Cause) -> HttpError {
        let action = match *method {
            Method::PUT => "upload",
            Method::DELETE => "delete",
            _ => "download",
        };
        HttpError { action, url: format!("{}{path}", self.name()), cause }
    }
}

impl Target {
    /// That is an error unless it stays on this machine.
    fn is_secret_in_the_clear(&self) -> Result<bool, Cause> {
        let is_loopback = match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        match self.has_secret && self.url.scheme() != "https" {
            true if !is_loopback => Err(Cause::Settings(
                "a token is never sent over plain HTTP beyond loopback; use https://".to_owned(),
            )),
            is_in_the_clear => Ok(is_in_the_clear),
        }
    }
}

pub(crate) fn expect(response: Response, status: StatusCode) -> Result<Response, Cause> {
    if response.status() != status {
        return Err(Cause::Status(response.status()));
    }
    Ok(response)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_travels_in_the_clear_only_on_loopback() {
        let judge = |url: &str, has_secret| {
            Target { url: url.parse().unwrap(), has_secret }.is_secret_in_the_clear().ok()
        };
        for url in ["http://127.0.0.1/", "http://[::1]:80/", "http://LOCALHOST:8420/"] {
            assert_eq!(judge(url, true), Some(true), "{url}");
        }
        for url in [
            "http://db.invalid/",
            "http://localhost.invalid/",
            "http://127.0.0.1@db.invalid/",
            "http://192.0.2.1/",
        ] {
            assert_eq!((judge(url, true), judge(url, false)), (None, Some(false)), "{url}");
        }
        assert_eq!(judge("https://db.invalid/", true), Some(false));
    }
}

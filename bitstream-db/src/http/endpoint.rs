//! Sends requests to one remote database, with its token or its S3 signature.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::header::LOCATION;
use url::Url;

use super::client::{self, Route};
use super::error::{Cause, ErrorResponse, HttpError};
use super::request::Request;
use super::retry::{self, Attempt};
use super::s3::Bucket;
use crate::files::Visibility;
use crate::location::{Access, Location, Token};

const MAX_REDIRECTS: usize = 5;

pub(crate) struct Endpoint {
    pub access: Access,
    /// Made at the first request, since it starts a thread.
    client: OnceLock<reqwest::Result<Client>>,
    /// Made when it is first needed, since it reads AWS's files.
    bucket: OnceLock<Result<Bucket, String>>,
    has_answered: AtomicBool,
}

impl Endpoint {
    pub(crate) fn new(access: Access) -> Self {
        Self {
            access,
            client: OnceLock::new(),
            bucket: OnceLock::new(),
            has_answered: AtomicBool::new(false),
        }
    }

    pub(crate) fn name(&self) -> String {
        self.access.location.to_string()
    }

    /// Whether the server has begun to answer any request.
    pub(crate) fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    /// Who may read copies of the database's files: only their owner, if it is read with a secret.
    pub(crate) fn visibility(&self) -> Visibility {
        let is_public = match &self.access.location {
            Location::S3 { .. } => self.bucket().is_ok_and(Bucket::is_anonymous),
            location => self.access.token.is_none() && !location.has_secret(),
        };
        if is_public { Visibility::Shared } else { Visibility::Private }
    }

    /// The longest that a transfer of `size` bytes may take, retries included.
    pub(crate) fn time_limit(&self, size: u64) -> Duration {
        retry::time_limit(self.access.stall, size)
    }

    /// Runs attempts at `request`, which moves at most `size` bytes, under the retry policy.
    pub(crate) fn with_retries<T>(
        &self,
        request: &Request,
        size: u64,
        try_once: impl FnMut(&mut Attempt) -> Result<T, Cause>,
    ) -> Result<T, HttpError> {
        retry::with_retries(self.time_limit(size), try_once)
            .map_err(|cause| self.error(request, cause))
    }

    pub(crate) fn error(&self, request: &Request, cause: Cause) -> HttpError {
        HttpError::new(&request.method, format!("{}{}", self.name(), request.path()), cause)
    }

    /// Sends a request once. A response whose status is not a success is an error.
    pub(crate) fn send(&self, request: &Request) -> Result<Response, Cause> {
        let Location::Web(base) = &self.access.location else {
            return self.send_to_bucket(request);
        };
        let mut url = base.clone();
        url.set_path(&format!("{}{}", base.path(), request.path()));
        let token = self.access.token.as_ref();
        let has_secret = token.is_some() || url.password().is_some();
        self.follow_redirects(request, &url, token, has_secret)
    }

    fn send_to_bucket(&self, request: &Request) -> Result<Response, Cause> {
        let bucket = self.bucket()?;
        let mut has_changed_region = false;
        loop {
            let signed = bucket.sign(request)?;
            let outcome = self.follow_redirects(request, &signed.url, None, signed.has_secret);
            let Err(Cause::Status(mut response)) = outcome else { return outcome };
            if has_changed_region || !bucket.adopt_region(&response, &signed.region) {
                bucket.add_hints(request, &mut response);
                return Err(Cause::Status(response));
            }
            has_changed_region = true;
        }
    }

    /// Redirects are followed here, so that the token goes to the first origin and to no other.
    fn follow_redirects(
        &self,
        request: &Request,
        first_url: &Url,
        token: Option<&Token>,
        has_secret: bool,
    ) -> Result<Response, Cause> {
        let route =
            if has_secret { client::route_for_secret(first_url)? } else { Route::ProxyAllowed };
        let client = self.client.get_or_init(|| client::build(route, self.access.stall));
        let client = client.as_ref().map_err(|error| Cause::network(error))?;

        let mut url = first_url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut builder = client.request(request.method.clone(), url.clone());
            for (name, value) in &request.headers {
                builder = builder.header(*name, value);
            }
            if let Some(token) = token
                && url.origin() == first_url.origin()
            {
                builder = builder.bearer_auth(token.reveal());
            }
            if let Some(body) = request.body {
                builder = builder.body(body.to_vec()).timeout(self.time_limit(body.len() as u64));
            }
            let response = builder.send().map_err(|error| Cause::network(&error.without_url()))?;
            self.has_answered.store(true, Relaxed);
            if response.status().is_success() {
                return Ok(response);
            }
            match redirect_target(&url, &response) {
                Some(next) if request.method.is_safe() => url = next,
                _ => return Err(ErrorResponse::read(response).into()),
            }
        }
        Err(Cause::Network("the server redirects without end".to_owned()))
    }

    fn bucket(&self) -> Result<&Bucket, Cause> {
        let bucket = self.bucket.get_or_init(|| Bucket::new(&self.access));
        bucket.as_ref().map_err(|why| Cause::Settings(why.clone()))
    }
}

fn redirect_target(url: &Url, response: &Response) -> Option<Url> {
    let headers = response.headers();
    // A request for a bucket in another region must be signed again, whatever `Location` says.
    if !response.status().is_redirection() || headers.contains_key("x-amz-bucket-region") {
        return None;
    }
    url.join(headers.get(LOCATION)?.to_str().ok()?).ok()
}

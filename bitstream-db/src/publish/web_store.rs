//! A store behind HTTP: an S3 bucket, `almacl db serve`, or any server that takes a conditional PUT.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest as _, Md5};
use reqwest::Method;
use serde::Deserialize;

use super::error::{PublishError, Result};
use super::store::{IMMUTABLE, Store, StoredFile, StoredRoot, is_own_file};
use crate::blob::{BLOBS, Blob, Digest};
use crate::error::Error;
use crate::http::download;
use crate::http::endpoint::Endpoint;
use crate::http::error::{Cause, HttpError};
use crate::http::request::{Request, Resource};
use crate::index::{MAX_ROOT_SIZE, ROOT_FILE};
use crate::location::{Access, Location};

const MAX_LISTING_SIZE: u64 = 256 << 20;
const NOT_FOUND: u16 = 404;
/// S3's answer while another conditional write to the same file is under way.
const CONFLICT: u16 = 409;
const PRECONDITION_FAILED: u16 = 412;
/// How many times, and after what pause, a write that met a conflict is sent again.
const CONFLICT_RETRIES: u32 = 5;
const CONFLICT_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct WebStore {
    endpoint: Endpoint,
    /// Whether the server has shown that it evaluates `If-Match`.
    honours_conditions: AtomicBool,
}

/// One page of S3's answer to ListObjectsV2.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BucketPage {
    #[serde(default)]
    contents: Vec<BucketObject>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BucketObject {
    key: String,
    #[serde(default)]
    size: u64,
    #[serde(default)]
    last_modified: String,
}

impl WebStore {
    pub(super) fn new(access: Access) -> Self {
        Self { endpoint: Endpoint::new(access), honours_conditions: AtomicBool::new(false) }
    }

    fn is_bucket(&self) -> bool {
        matches!(self.endpoint.access.location, Location::S3 { .. })
    }

    /// Sends a request whose response has no body of interest.
    fn send(&self, request: &Request) -> Result<(), HttpError> {
        let size = request.body.map_or(0, |body| body.len() as u64);
        self.endpoint.with_retries(request, size, |_| self.endpoint.send(request).map(drop))
    }

    fn put_request<'a>(&self, path: &'a str, body: &'a [u8]) -> Request<'a> {
        let request = Request { body: Some(body), ..Request::new(Method::PUT, path) };
        if !self.is_bucket() {
            return request;
        }
        // A bucket with Object Lock takes no upload without a checksum. Every S3 server knows this one.
        request.with_header("content-md5", STANDARD.encode(Md5::digest(body)))
    }

    /// Makes sure that the server refuses a PUT whose condition is false. Many servers, nginx among
    /// them, take it regardless.
    fn check_conditions(&self) -> Result<()> {
        if self.honours_conditions.load(Relaxed) {
            return Ok(());
        }
        let probe = Digest::of(b"").path();
        match self.send(&self.put_request(&probe, b"").with_header("if-match", "\"no such tag\"")) {
            Ok(()) => {
                let _ = self.send(&Request::new(Method::DELETE, &probe));
                Err(PublishError::Unconditional(self.name()))
            }
            Err(error) if matches!(error.status(), Some(NOT_FOUND | PRECONDITION_FAILED)) => {
                self.honours_conditions.store(true, Relaxed);
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Writes the root on a condition. Returns whether it was written, or else, if the root has not
    /// changed and the write was refused all the same, that refusal.
    fn put_root_if(
        &self,
        (header, value): (&'static str, &str),
        expected: Option<&StoredRoot>,
        file: &[u8],
    ) -> Result<Result<bool, HttpError>> {
        let request = self
            .put_request(ROOT_FILE, file)
            .with_header(header, value)
            .with_header("cache-control", "no-cache")
            .with_header("content-type", "application/json");
        let mut conflicts = 0;
        loop {
            let refusal = match self.send(&request) {
                Ok(()) => return Ok(Ok(true)),
                Err(error) if matches!(error.status(), Some(CONFLICT | PRECONDITION_FAILED)) => {
                    error
                }
                Err(error) => return Err(error.into()),
            };
            let current = self.root()?.map(|root| root.file);
            if current.as_ref() != expected.map(|root| &root.file) {
                // The refusal may be the answer to a retry of a write that went through.
                return Ok(Ok(current.as_deref() == Some(file)));
            }
            if refusal.status() != Some(CONFLICT) || conflicts == CONFLICT_RETRIES {
                return Ok(Err(refusal));
            }
            conflicts += 1;
            thread::sleep(CONFLICT_PAUSE * conflicts);
        }
    }

    fn list_bucket(&self) -> Result<Vec<StoredFile>> {
        let mut found = Vec::new();
        let mut continuation = None;
        loop {
            let page: BucketPage = self.read_listing(continuation.as_deref(), |text| {
                quick_xml::de::from_str(text).map_err(|error| error.to_string())
            })?;
            for object in page.contents {
                let name = object.key.rsplit('/').next().unwrap_or_default().to_owned();
                // A file of unknown age counts as new, so that it is not collected.
                let written = humantime::parse_rfc3339_weak(&object.last_modified)
                    .unwrap_or_else(|_| SystemTime::now());
                found.push(StoredFile { name, size: object.size, written });
            }
            let next = page.next_continuation_token.filter(|token| !token.is_empty());
            if next.is_none() || next == continuation {
                return Ok(found);
            }
            continuation = next;
        }
    }

    /// Fetches one page of the list of blobs, and parses it.
    fn read_listing<T>(
        &self,
        continuation: Option<&str>,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, HttpError> {
        let request = || Request {
            resource: Resource::Listing { folder: BLOBS, continuation },
            ..Request::new(Method::GET, BLOBS)
        };
        let (body, _) = download::read_latest(&self.endpoint, request(), MAX_LISTING_SIZE)?;
        parse(&String::from_utf8_lossy(&body)).map_err(|why| {
            let cause = Cause::Network(format!("the answer is not a list of files: {why}"));
            self.endpoint.error(&request(), cause)
        })
    }
}

impl Store for WebStore {
    fn name(&self) -> String {
        self.endpoint.name()
    }

    fn root(&self) -> Result<Option<StoredRoot>> {
        let request = Request::new(Method::GET, ROOT_FILE);
        match download::read_latest(&self.endpoint, request, MAX_ROOT_SIZE) {
            Ok((file, etag)) => Ok(Some(StoredRoot { file, etag })),
            Err(error) if error.is_missing_file() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn swap_root(&self, expected: Option<&StoredRoot>, file: &[u8]) -> Result<bool> {
        self.check_conditions()?;
        let condition = match expected.map(|root| root.etag.as_deref()) {
            Some(Some(etag)) => ("if-match", etag),
            Some(None) => return Err(PublishError::Unconditional(self.name())),
            None => ("if-none-match", "*"),
        };
        let mut outcome = self.put_root_if(condition, expected, file)?;
        // Some Ceph gateways quote an ETag in their answers, but match it only without the quotes.
        let (header, value) = condition;
        let unquoted = value.trim_start_matches("W/").trim_matches('"');
        if outcome.is_err() && unquoted != value {
            outcome = self.put_root_if((header, unquoted), expected, file)?;
        }
        outcome.map_err(PublishError::ConditionRefused)
    }

    fn get(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        Ok(download::read_blob(&self.endpoint, blob)?)
    }

    fn has(&self, blob: &Blob) -> Result<bool> {
        let path = blob.path();
        let mut outcome = self.send(&Request::new(Method::HEAD, &path));
        // The answer to a HEAD has no body, so only a GET can tell why it was refused.
        if outcome.as_ref().is_err_and(|error| error.is_refusal() && !error.is_missing_file()) {
            outcome =
                self.send(&Request::new(Method::GET, &path).with_header("range", "bytes=0-0"));
        }
        match outcome {
            Ok(()) => Ok(true),
            Err(error) if error.is_missing_file() => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn put(&self, blob: &Blob, stored: &[u8]) -> Result<()> {
        self.check_conditions()?;
        let path = blob.path();
        Ok(self.send(&self.put_request(&path, stored).with_header("cache-control", IMMUTABLE))?)
    }

    fn list(&self) -> Result<Vec<StoredFile>> {
        let mut found = if self.is_bucket() {
            self.list_bucket()?
        } else {
            self.read_listing(None, |text| serde_json::from_str(text).map_err(|it| it.to_string()))?
        };
        found.retain(|file| is_own_file(&file.name));
        Ok(found)
    }

    fn remove(&self, name: &str) -> Result<()> {
        match self.send(&Request::new(Method::DELETE, &format!("{BLOBS}/{name}"))) {
            Err(error) if !error.is_missing_file() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

//! A store behind HTTP: an S3 bucket, `almacl db serve`, or any server that takes a conditional PUT.

use std::io::{self, Read};
use std::sync::OnceLock;
use std::time::SystemTime;

use reqwest::{Method, StatusCode};
use rusty_s3::actions::ListObjectsV2;

use super::PublishError;
use super::store::{FolderStore, Result, Store, StoredFile, StoredRoot};
use crate::blob::{BLOBS, Blob, Digest};
use crate::http::{Cause, Endpoint, expect};
use crate::index::{MAX_ROOT_SIZE, ROOT_FILE};
use crate::location::{Access, Location};

const MAX_LISTING_SIZE: u64 = 256 << 20;
pub(crate) const IMMUTABLE: &str = "max-age=31536000, immutable";

pub(super) struct WebStore {
    endpoint: Endpoint,
    honours_conditions: OnceLock<()>,
}

impl WebStore {
    pub(super) fn new(access: Access) -> Self {
        Self { endpoint: Endpoint::new(access), honours_conditions: OnceLock::new() }
    }

    /// Returns whether the request succeeded. Only the statuses in `refusals` may be the reason if not.
    fn request(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&[u8]>,
        refusals: &[u16],
    ) -> Result<bool> {
        let size = body.map_or(0, |body| body.len() as u64);
        Ok(self.endpoint.retry(method.clone(), path, size, |_| {
            match self.endpoint.send(method.clone(), path, headers, body)?.status() {
                status if status.is_success() || refusals.contains(&status.as_u16()) => {
                    Ok(status.is_success())
                }
                status => Err(Cause::Status(status)),
            }
        })?)
    }

    /// Many servers, nginx among them, take a PUT whatever its condition says.
    fn check_conditions(&self) -> Result<()> {
        if self.honours_conditions.get().is_none() {
            let probe = Digest::of(b"").path();
            if self.request(
                Method::PUT,
                &probe,
                &[("if-match", "\"no such tag\"")],
                Some(b""),
                &[404, 412],
            )? {
                let _ = self.request(Method::DELETE, &probe, &[], None, &[]);
                return Err(PublishError::Unconditional(self.name()));
            }
            self.honours_conditions.get_or_init(|| ());
        }
        Ok(())
    }

    fn list_bucket(&self) -> Result<Vec<StoredFile>> {
        let (mut found, mut continuation) = (Vec::new(), None);
        loop {
            let page = self.endpoint.retry(Method::GET, BLOBS, 0, |_| {
                let target =
                    self.endpoint.bucket()?.sign_listing(BLOBS, continuation.as_deref())?;
                let response =
                    expect(self.endpoint.send_to(Method::GET, target, &[], None)?, StatusCode::OK)?;
                let text = io::read_to_string(response.take(MAX_LISTING_SIZE))
                    .map_err(|error| Cause::network(&error))?;
                ListObjectsV2::parse_response(&text).map_err(|error| Cause::network(&error))
            })?;
            found.extend(page.contents.into_iter().map(|object| {
                StoredFile {
                    // The key may come percent-encoded, slashes included.
                    name: object
                        .key
                        .replace("%2F", "/")
                        .rsplit('/')
                        .next()
                        .unwrap_or_default()
                        .to_owned(),
                    size: object.size.unwrap_or(0),
                    written: object
                        .last_modified
                        .and_then(|time| humantime::parse_rfc3339_weak(&time).ok())
                        .unwrap_or_else(SystemTime::now),
                }
            }));
            let before = std::mem::replace(
                &mut continuation,
                page.next_continuation_token.filter(|token| !token.is_empty()),
            );
            if continuation.is_none() || continuation == before {
                return Ok(found);
            }
        }
    }
}

impl Store for WebStore {
    fn name(&self) -> String {
        self.endpoint.name()
    }

    fn root(&self) -> Result<Option<StoredRoot>> {
        match self.endpoint.read(ROOT_FILE, MAX_ROOT_SIZE) {
            Ok((file, tag)) => Ok(Some(StoredRoot { file, tag })),
            Err(error) if error.status() == Some(404) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn swap_root(&self, expected: Option<&StoredRoot>, file: &[u8]) -> Result<bool> {
        self.check_conditions()?;
        let condition = match expected {
            Some(root) => (
                "if-match",
                root.tag.as_deref().ok_or_else(|| PublishError::Unconditional(self.name()))?,
            ),
            None => ("if-none-match", "*"),
        };
        let headers =
            [condition, ("cache-control", "no-cache"), ("content-type", "application/json")];
        // A refusal may be the answer to a retry of a write that went through.
        Ok(self.request(Method::PUT, ROOT_FILE, &headers, Some(file), &[409, 412])?
            || self.root()?.is_some_and(|root| root.file == file))
    }

    fn get(&self, blob: &Blob) -> Result<Vec<u8>> {
        Ok(self.endpoint.read_blob(blob)?)
    }

    fn has(&self, blob: &Blob) -> Result<bool> {
        self.request(Method::HEAD, &blob.path(), &[], None, &[404])
    }

    fn put(&self, blob: &Blob, stored: &[u8]) -> Result<()> {
        self.check_conditions()?;
        self.request(Method::PUT, &blob.path(), &[("cache-control", IMMUTABLE)], Some(stored), &[])
            .map(drop)
    }

    fn list(&self) -> Result<Vec<StoredFile>> {
        let mut found = match self.endpoint.access.location {
            Location::S3 { .. } => self.list_bucket()?,
            _ => serde_json::from_slice(&self.endpoint.read(BLOBS, MAX_LISTING_SIZE)?.0).map_err(
                |_| {
                    self.endpoint.error(
                        &Method::GET,
                        BLOBS,
                        Cause::Network("the answer is not a list of files".to_owned()),
                    )
                },
            )?,
        };
        found.retain(|file| FolderStore::is_own(&file.name));
        Ok(found)
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.request(Method::DELETE, &format!("{BLOBS}/{name}"), &[], None, &[404]).map(drop)
    }
}

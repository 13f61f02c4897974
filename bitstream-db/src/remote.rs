//! One shell's part of a database on the web or on S3, read through the cache.

use std::path::PathBuf;
use std::sync::Arc;

use reqwest::Method;

use crate::blob::{Blob, Digest};
use crate::cache::Cache;
use crate::delegation::Delegation;
use crate::error::Error;
use crate::files::{self, FileError};
use crate::http::download;
use crate::http::endpoint::Endpoint;
use crate::http::error::Cause;
use crate::http::request::Request;
use crate::index::{MAX_ROOT_SIZE, ROOT_FILE, RootIndex};
use crate::key::PublicKey;
use crate::listing::{self, Listing, refused};

/// How many times the root is read again because the index that it names has been deleted.
const MAX_ROOT_REREADS: usize = 3;

/// A blob's verified content.
pub struct Fetched {
    pub content: Vec<u8>,
    /// Whether the cache had it, so that the database itself was not asked.
    pub from_cache: bool,
}

#[derive(Clone)]
pub(crate) struct Remote {
    pub endpoint: Arc<Endpoint>,
    pub key: PublicKey,
    pub shell: String,
    pub cache: Option<Cache>,
}

/// A root that has been verified, and its signed file.
pub(crate) struct SignedRoot {
    root: RootIndex,
    file: Vec<u8>,
}

impl SignedRoot {
    pub(crate) fn is_same_as(&self, other: &RootIndex) -> bool {
        let own = self.root.delegations.iter().map(Delegation::contents);
        self.root.sequence == other.sequence
            && self.root.shells == other.shells
            && own.eq(other.delegations.iter().map(Delegation::contents))
    }

    /// Whether this is an earlier state of the database than `other`.
    fn is_before(&self, other: &RootIndex) -> bool {
        let sequence = |delegation: &Delegation| delegation.contents().map(|it| it.sequence);
        let mut pairs = self.root.delegations.iter().zip(&other.delegations);
        self.root.sequence < other.sequence
            || (self.root.sequence == other.sequence
                && pairs.any(|(own, other)| sequence(own) < sequence(other)))
    }
}

impl Remote {
    /// Reads the server's listing, and caches it.
    pub(crate) fn refresh(&self) -> Result<Listing, Error> {
        self.listing_of(self.current_root()?)
    }

    /// The server's root, if it is signed, has not expired, and is no older than the cached one. A
    /// publication that fails those checks is replaced by the cached one.
    pub(crate) fn current_root(&self) -> Result<SignedRoot, Error> {
        let cached = self.cached_root();
        let request = Request::new(Method::GET, ROOT_FILE);
        let (file, _) = download::read_latest(&self.endpoint, request, MAX_ROOT_SIZE)?;
        // Once the cache has seen a key rotation, the old key is no longer trusted.
        let key = cached.as_ref().and_then(|cached| cached.signer).unwrap_or(self.key);
        let mut root =
            RootIndex::open(&file, Some(&key)).map_err(refused(&self.endpoint.name()))?;
        if let Some(cached) = &cached
            && root.sequence < cached.sequence
        {
            return Err(Error::Older {
                database: self.endpoint.name(),
                seen: cached.sequence,
                found: root.sequence,
            });
        }
        self.check_expiry(&root)?;
        let name = self.endpoint.name();
        for why in &root.refusals {
            log::warn!("{name}: {why}");
        }
        for delegation in &mut root.delegations {
            let has_shell = |it: &Delegation| it.indexes().any(|(shell, _)| *shell == self.shell);
            let known = cached.as_ref().and_then(|cached| cached.counterpart(delegation));
            let matters = has_shell(delegation) || known.is_some_and(has_shell);
            if let Err(why) = delegation.accept_or_keep(known)
                && matters
            {
                let outcome = if delegation.has_published() {
                    "using the cached one"
                } else {
                    "leaving out its images"
                };
                log::warn!("{name}: {why}; {outcome}");
            }
        }
        // Only what has been accepted is cached.
        let file = root.file_from(&file).map_err(refused(&name))?;
        Ok(SignedRoot { root, file })
    }

    /// Fetches the shell's index that a root names, and caches both. If that index is gone, the root
    /// may have been an old one from a cache on the way, so the root is read again.
    pub(crate) fn listing_of(&self, mut signed: SignedRoot) -> Result<Listing, Error> {
        for _ in 0..MAX_ROOT_REREADS {
            match self.fetch_index(&signed) {
                Err(error) if error.may_be_missing_file() => match self.current_root() {
                    Ok(again) if again.root.sequence > signed.root.sequence => signed = again,
                    _ => return Err(error),
                },
                outcome => return outcome,
            }
        }
        self.fetch_index(&signed)
    }

    /// Returns a file's content. A `listing` that has expired allows cached files, but no download.
    pub(crate) fn fetch(&self, blob: &Blob, listing: &Listing) -> Result<Fetched, Error> {
        self.fetch_through_cache(blob, listing)
            .map_err(|error| self.explain_if_withdrawn(blob, error))
    }

    /// Makes sure that the cache has an intact copy, in bounded memory. Returns whether it was downloaded.
    pub(crate) fn fetch_into(
        &self,
        cache: &Cache,
        blob: &Blob,
        listing: &Listing,
        progress: &dyn Fn(u64),
    ) -> Result<bool, Error> {
        let visibility = self.endpoint.visibility();
        let lock = cache.lock(blob.sha256, self.endpoint.time_limit(0))?;
        if cache.has(blob, visibility) {
            return Ok(false);
        }
        self.check_download(blob, listing)?;
        let mut partial = cache.open_partial(blob, visibility, &lock)?;
        download::write_blob_to(&self.endpoint, blob, &mut partial, progress)?;
        cache.complete_partial(blob, &partial)?;
        Ok(true)
    }

    pub(crate) fn cached_root(&self) -> Option<RootIndex> {
        listing::read_root(&self.index_folder()?, Some(&self.key)).ok()
    }

    /// Whether the cache has each publisher's index that `root` names. One may have been unreadable.
    pub(crate) fn has_cached_delegated_indexes(&self, root: &RootIndex) -> bool {
        let indexes = root.indexes_of(&self.shell);
        indexes
            .iter()
            .all(|(owner, blob)| owner.is_none() || self.cached_index_file(blob).is_some())
    }

    pub(crate) fn index_folder(&self) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.index_folder(self.cache_name()))
    }

    fn fetch_through_cache(&self, blob: &Blob, listing: &Listing) -> Result<Fetched, Error> {
        if let Some(cache) = &self.cache {
            let visibility = self.endpoint.visibility();
            if let Ok(content) = cache.read(blob, visibility) {
                return Ok(Fetched { content, from_cache: true });
            }
            let outcome =
                self.fetch_into(cache, blob, listing, &|_| {}).and_then(|was_downloaded| {
                    Ok(Fetched {
                        content: cache.read(blob, visibility)?,
                        from_cache: !was_downloaded,
                    })
                });
            match outcome {
                Err(error) if is_cache_failure(&error) => {
                    log::warn!("{error}; going on without the cache");
                }
                outcome => {
                    if let Err(error) = cache.trim_to(cache.cap) {
                        log::warn!("{error}");
                    }
                    return outcome;
                }
            }
        }
        self.check_download(blob, listing)?;
        let stored = download::read_blob(&self.endpoint, blob)?;
        Ok(Fetched { content: self.unpack(blob, &stored)?, from_cache: false })
    }

    /// When the server lacks a file, the listing in use may be out of date. Reading the root again
    /// tells whether it is, and brings the cache up to date for the next program.
    fn explain_if_withdrawn(&self, blob: &Blob, error: Error) -> Error {
        if !error.may_be_missing_file() {
            return error;
        }
        let Ok(listing) = self.refresh() else { return error };
        let mut current_images = listing.images.iter().filter(|image| image.yanked.is_none());
        if current_images.any(|image| image.files().any(|file| file == blob)) {
            return error;
        }
        Error::Withdrawn(self.endpoint.name())
    }

    fn fetch_index(&self, signed: &SignedRoot) -> Result<Listing, Error> {
        let name = self.endpoint.name();
        let mut indexes = Vec::new();
        let outcome = Listing::read(&name, signed.root.clone(), &self.shell, |blob| {
            let stored = match self.cached_index_file(blob) {
                Some(cached) => cached,
                None => download::read_blob(&self.endpoint, blob)?,
            };
            let content = self.unpack(blob, &stored)?;
            indexes.push(stored);
            Ok(content)
        });
        // A revocation can take a shell's last images away, and the cache must not keep the root from before it.
        let is_withdrawn =
            matches!(outcome, Err(Error::NoShell { .. })) && self.cached_root().is_some();
        if (outcome.is_ok() || is_withdrawn)
            && let Err(error) = self.store_index(signed, &indexes)
        {
            log::warn!("{error}, so the index is not cached");
        }
        outcome
    }

    fn cached_index_file(&self, blob: &Blob) -> Option<Vec<u8>> {
        let stored = files::read_capped(&self.index_folder()?.join(blob.path()), blob.size).ok()?;
        blob.verify(&stored[..]).ok()?;
        Some(stored)
    }

    fn store_index(&self, signed: &SignedRoot, indexes: &[Vec<u8>]) -> Result<(), FileError> {
        let Some(cache) = &self.cache else { return Ok(()) };
        let lock = cache.lock(self.cache_name(), self.endpoint.access.stall)?;
        // Another process may have cached a later one meanwhile.
        if self.cached_root().is_some_and(|cached| signed.is_before(&cached)) {
            return Ok(());
        }
        let visibility = self.endpoint.visibility();
        cache.write_index(self.cache_name(), &signed.file, indexes, visibility, &lock)
    }

    fn unpack(&self, blob: &Blob, stored: &[u8]) -> Result<Vec<u8>, Error> {
        blob.unpack(stored).map_err(|cause| Error::Blob {
            file: format!("{}{}", self.endpoint.name(), blob.path()),
            cause,
        })
    }

    fn check_download(&self, blob: &Blob, listing: &Listing) -> Result<(), Error> {
        self.check_expiry(&listing.root)?;
        match listing.expired_owner(blob) {
            Some(owner) => Err(Error::Expired {
                database: format!("the publisher {} in {}", owner.name, self.endpoint.name()),
                at: owner.expiry(),
            }),
            None => Ok(()),
        }
    }

    fn check_expiry(&self, root: &RootIndex) -> Result<(), Error> {
        if root.has_expired() {
            return Err(Error::Expired { database: self.endpoint.name(), at: root.expiry() });
        }
        Ok(())
    }

    /// The name under which the cache keeps the index of this database, key and shell.
    fn cache_name(&self) -> Digest {
        Digest::of(format!("{}\n{}\n{}", self.endpoint.name(), self.key, self.shell).as_bytes())
    }
}

fn is_cache_failure(error: &Error) -> bool {
    match error {
        Error::File(_) => true,
        Error::Http(error) => matches!(error.cause, Cause::Storage(_)),
        _ => false,
    }
}

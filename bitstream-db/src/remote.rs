//! A database on the web, seen through the cache.

use std::io::{self, Cursor};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use crate::blob::{Blob, Digest};
use crate::cache::Cache;
use crate::error::Error;
use crate::http::{self, Cause, Server};
use crate::index::{MAX_ROOT_SIZE, ROOT_FILE, RootIndex};
use crate::key::PublicKey;
use crate::listing::{Listing, refused};

/// How long a program that has a cached index waits for a newer one.
const REFRESH_WAIT: Duration = Duration::from_millis(700);

/// A blob's verified content.
pub struct Fetched {
    pub content: Vec<u8>,
    /// The database itself was not asked.
    pub from_cache: bool,
}

#[derive(Clone)]
pub(crate) struct Remote {
    pub server: Arc<Server>,
    pub key: PublicKey,
    pub shell: String,
    pub cache: Option<Cache>,
}

impl Remote {
    pub(crate) fn name(&self) -> String {
        self.server.name()
    }

    /// The newest listing to be had quickly, and, if it is the cached one, why.
    pub(crate) fn listing(&self) -> Result<(Listing, Option<Error>), Error> {
        let Some(cached) = self.cached_listing() else { return Ok((self.refresh()?, None)) };
        let (sender, receiver) = mpsc::channel();
        let remote = self.clone();
        // A refresh that outlasts the wait still fills the cache for the next program.
        let refresh = move || drop(sender.send(remote.refresh()));
        drop(thread::Builder::new().name("almacl-index".to_owned()).spawn(refresh));
        match receiver.recv_timeout(REFRESH_WAIT) {
            Ok(Ok(fresh)) => Ok((fresh, None)),
            // The publisher's signed word that the shell is gone.
            Ok(Err(error @ Error::NoShell { .. })) => Err(error),
            Ok(Err(error)) => Ok((cached, Some(error))),
            Err(_) => Ok((cached, Some(Error::Late(self.name())))),
        }
    }

    /// The server's listing, if it is signed, current and no older than the cached one.
    pub(crate) fn refresh(&self) -> Result<Listing, Error> {
        // Read first: another process may cache a later index while this one downloads.
        let seen = self.cached_root().map_or(0, |root| root.sequence);
        let file = self.server.download(ROOT_FILE, MAX_ROOT_SIZE)?.current(MAX_ROOT_SIZE)?;
        let root = RootIndex::open(&file, Some(&self.key)).map_err(refused(&self.name()))?;
        if root.sequence < seen {
            return Err(Error::Older { database: self.name(), seen, found: root.sequence });
        }
        self.check_expiry(&root)?;
        let read = |blob: &Blob| self.fetch(blob, &root).map(|fetched| fetched.content);
        let listing = Listing::read(&self.name(), root.clone(), &self.shell, read)?;
        // Last, so that a cached root always has its shell's index beside it.
        if let Err(error) = self.remember(&file, root.sequence) {
            log::warn!("{error}, so the index is not cached");
        }
        Ok(listing)
    }

    /// An expired `root` still vouches for what is cached, but for nothing new.
    pub(crate) fn fetch(&self, blob: &Blob, root: &RootIndex) -> Result<Fetched, Error> {
        if let Some(content) = self.cached(blob) {
            return Ok(Fetched { content, from_cache: true });
        }
        self.check_expiry(root)?;
        if let Some(cache) = &self.cache {
            match self.fetch_into(cache, blob) {
                Err(Error::Http(error)) if !matches!(error.cause, Cause::Storage(_)) => {
                    return Err(error.into());
                }
                Err(error) => log::warn!("{error}; going on without the cache"),
                Ok(fetched) => return Ok(fetched),
            }
        }
        let refuse = |cause| Error::Blob { file: format!("{}{}", self.name(), blob.path()), cause };
        let mut stored = Vec::new();
        (stored.try_reserve_exact(usize::try_from(blob.size + 1).unwrap_or(usize::MAX)))
            .map_err(|error| refuse(io::Error::from(error).into()))?;
        let mut sink = Cursor::new(stored);
        self.server.download(&blob.path(), blob.size)?.blob(blob, &mut sink)?;
        Ok(Fetched { content: blob.unpack(sink.get_ref()).map_err(refuse)?, from_cache: false })
    }

    fn fetch_into(&self, cache: &Cache, blob: &Blob) -> Result<Fetched, Error> {
        let lock = cache.lock(blob.sha256, http::allowance(0, self.server.stall))?;
        if let Some(content) = self.cached(blob) {
            return Ok(Fetched { content, from_cache: true });
        }
        let mut partial = cache.partial(blob, &lock)?;
        self.server.download(&blob.path(), blob.size)?.blob(blob, &mut partial)?;
        cache.keep(blob, &partial)?;
        Ok(Fetched { content: cache.read(blob)?, from_cache: false })
    }

    fn check_expiry(&self, root: &RootIndex) -> Result<(), Error> {
        if root.has_expired() {
            return Err(Error::Expired { database: self.name(), at: root.expiry() });
        }
        Ok(())
    }

    fn remember(&self, file: &[u8], sequence: u64) -> Result<(), Error> {
        let Some(cache) = &self.cache else { return Ok(()) };
        let is_news = || self.cached_root().is_none_or(|cached| cached.sequence < sequence);
        if is_news() {
            let lock = cache.lock(self.cache_name(), self.server.stall)?;
            if is_news() {
                cache.write_root(self.cache_name(), file, &lock)?;
            }
        }
        Ok(())
    }

    fn cached(&self, blob: &Blob) -> Option<Vec<u8>> {
        let damaged = |error: &Error| {
            if matches!(error, Error::Blob { .. }) {
                log::info!("{error}; it will be fetched again");
            }
        };
        self.cache.as_ref()?.read(blob).inspect_err(damaged).ok()
    }

    fn cached_root(&self) -> Option<RootIndex> {
        let file = self.cache.as_ref()?.read_root(self.cache_name())?;
        RootIndex::open(&file, Some(&self.key)).ok()
    }

    fn cached_listing(&self) -> Option<Listing> {
        let cache = self.cache.as_ref()?;
        Listing::read(&self.name(), self.cached_root()?, &self.shell, |blob| cache.read(blob)).ok()
    }

    fn cache_name(&self) -> Digest {
        Digest::of(format!("{}\n{}\n{}", self.name(), self.key, self.shell).as_bytes())
    }
}

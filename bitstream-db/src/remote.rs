//! A database on the web or on S3, seen through the cache.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::blob::{Blob, Digest};
use crate::cache::Cache;
use crate::error::Error;
use crate::files;
use crate::http::{Cause, Endpoint};
use crate::index::{MAX_ROOT_SIZE, ROOT_FILE, RootIndex};
use crate::key::PublicKey;
use crate::listing::{self, Listing, refused};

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
    pub endpoint: Arc<Endpoint>,
    pub key: PublicKey,
    pub shell: String,
    pub cache: Option<Cache>,
}

impl Remote {
    /// The newest listing to be had quickly, and, if it is the cached one, why.
    pub(crate) fn listing(&self) -> Result<(Listing, Option<Error>), Error> {
        let Some(root) = self.cached_root() else { return Ok((self.refresh()?, None)) };
        let (start, (sender, receiver)) = (Instant::now(), mpsc::channel());
        let (remote, known) = (self.clone(), root.clone());
        // A refresh that outlasts the wait still fills the cache for the next program.
        let refresh = move || {
            let news = remote.current_root(Some(&known)).and_then(|(root, file)| {
                let is_same = root.sequence == known.sequence && root.shells == known.shells;
                (!is_same).then(|| remote.adopt(root, &file)).transpose()
            });
            drop(sender.send(news));
        };
        drop(thread::Builder::new().name("almacl-index".to_owned()).spawn(refresh));
        let cached = self
            .index_folder()
            .and_then(|folder| Listing::in_folder(&folder, root, &self.shell).ok());
        let Some(cached) = cached else { return Ok((self.refresh()?, None)) };
        match receiver.recv_timeout(REFRESH_WAIT.saturating_sub(start.elapsed())) {
            Ok(Ok(news)) => Ok((news.unwrap_or(cached), None)),
            // The publisher's signed word that the shell is gone.
            Ok(Err(error @ Error::NoShell { .. })) => Err(error),
            Ok(Err(error)) => Ok((cached, Some(error))),
            Err(_) => Ok((cached, Some(Error::Late(self.endpoint.name())))),
        }
    }

    /// The server's listing, or an error.
    pub(crate) fn refresh(&self) -> Result<Listing, Error> {
        let (root, file) = self.current_root(self.cached_root().as_ref())?;
        self.adopt(root, &file)
    }

    /// An expired `root` still vouches for what is cached, but for nothing new.
    pub(crate) fn fetch(&self, blob: &Blob, root: &RootIndex) -> Result<Fetched, Error> {
        if let Some(content) = self.cache.as_ref().and_then(|cache| cache.read(blob).ok()) {
            return Ok(Fetched { content, from_cache: true });
        }
        if let Some(cache) = &self.cache {
            let fetched = (self.fetch_into(cache, blob, root, &|_| {}))
                .and_then(|is_new| Ok(Fetched { content: cache.read(blob)?, from_cache: !is_new }));
            match fetched {
                Err(Error::File(error)) => log::warn!("{error}; going on without the cache"),
                Err(Error::Http(error)) if matches!(error.cause, Cause::Storage(_)) => {
                    log::warn!("{error}; going on without the cache")
                }
                outcome => {
                    let _ = cache.trim_to(cache.cap).inspect_err(|error| log::warn!("{error}"));
                    return outcome;
                }
            }
        }
        self.check_expiry(root)?;
        Ok(Fetched {
            content: self.unpack(blob, &self.endpoint.read_blob(blob)?)?,
            from_cache: false,
        })
    }

    /// Makes sure that the cache has a sound copy, in bounded memory. Returns whether it was downloaded.
    pub(crate) fn fetch_into(
        &self,
        cache: &Cache,
        blob: &Blob,
        root: &RootIndex,
        progress: &dyn Fn(u64),
    ) -> Result<bool, Error> {
        let lock = cache.lock(blob.sha256, self.endpoint.allowance(0))?;
        if cache.has(blob) {
            return Ok(false);
        }
        self.check_expiry(root)?;
        let mut partial = cache.partial(blob, &lock)?;
        self.endpoint.download(blob, &mut partial, progress)?;
        cache.keep(blob, &partial)?;
        Ok(true)
    }

    /// The server's root and its file, if it is signed, current and no older than `known`.
    fn current_root(&self, known: Option<&RootIndex>) -> Result<(RootIndex, Vec<u8>), Error> {
        let (file, _) = self.endpoint.read(ROOT_FILE, MAX_ROOT_SIZE)?;
        // A key that has been seen to hand over signs nothing more.
        let key = known.and_then(|known| known.signer).unwrap_or(self.key);
        let root = RootIndex::open(&file, Some(&key)).map_err(refused(&self.endpoint.name()))?;
        if let Some(known) = known.filter(|known| root.sequence < known.sequence) {
            return Err(Error::Older {
                database: self.endpoint.name(),
                seen: known.sequence,
                found: root.sequence,
            });
        }
        self.check_expiry(&root)?;
        Ok((root, file))
    }

    /// Gets the shell's index that `root` names, and caches both.
    fn adopt(&self, root: RootIndex, file: &[u8]) -> Result<Listing, Error> {
        let mut stored = Vec::new();
        let listing = Listing::read(&self.endpoint.name(), root, &self.shell, |blob| {
            let cached = self
                .index_folder()
                .and_then(|folder| files::read_capped(&folder.join(blob.path()), blob.size).ok());
            stored = cached
                .filter(|cached| blob.verify(&cached[..]).is_ok())
                .map_or_else(|| self.endpoint.read_blob(blob), Ok)?;
            self.unpack(blob, &stored)
        })?;
        let remember = |cache: &Cache| {
            let lock = cache.lock(self.cache_name(), self.endpoint.access.stall)?;
            // Another process may have cached a later one meanwhile.
            let is_outdated =
                self.cached_root().is_some_and(|cached| cached.sequence > listing.root.sequence);
            if is_outdated {
                Ok(())
            } else {
                cache.write_index(self.cache_name(), file, &stored, &lock)
            }
        };
        if let Some(Err(error)) = self.cache.as_ref().map(remember) {
            log::warn!("{error}, so the index is not cached");
        }
        Ok(listing)
    }

    fn unpack(&self, blob: &Blob, stored: &[u8]) -> Result<Vec<u8>, Error> {
        blob.unpack(stored).map_err(|cause| Error::Blob {
            file: format!("{}{}", self.endpoint.name(), blob.path()),
            cause,
        })
    }

    fn check_expiry(&self, root: &RootIndex) -> Result<(), Error> {
        if root.has_expired() {
            return Err(Error::Expired { database: self.endpoint.name(), at: root.expiry() });
        }
        Ok(())
    }

    fn cached_root(&self) -> Option<RootIndex> {
        listing::read_root(&self.index_folder()?, Some(&self.key)).ok()
    }

    fn index_folder(&self) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.index_folder(self.cache_name()))
    }

    fn cache_name(&self) -> Digest {
        Digest::of(format!("{}\n{}\n{}", self.endpoint.name(), self.key, self.shell).as_bytes())
    }
}

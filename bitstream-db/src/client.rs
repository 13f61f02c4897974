//! Reading a database: one shell's images, and their verified files.

use std::path::PathBuf;
use std::sync::Arc;

use crate::background_refresh::{self, Opened};
use crate::blob::Blob;
use crate::cache::Cache;
use crate::error::Error;
use crate::http::endpoint::Endpoint;
use crate::image::BitstreamEntry;
use crate::index::RootIndex;
use crate::listing::{self, Listing};
use crate::location::{Access, Location};
use crate::remote::{Fetched, Remote};

/// One shell's part of a database, as it stood when it was opened.
pub struct Database {
    storage: Storage,
    listing: Listing,
    why_cached: Option<Error>,
}

enum Storage {
    Folder(PathBuf),
    Remote(Box<Remote>),
}

impl Database {
    /// Opens the database, using the cached index if the server is slow, absent or refused. Without a
    /// cache, or with one that cannot be written, downloads go to memory.
    pub fn open(access: &Access, cache: Option<&Cache>, shell: &str) -> Result<Self, Error> {
        Self::open_with(access, cache, shell, background_refresh::open)
    }

    /// Opens the database as it is now, or fails.
    pub fn open_fresh(access: &Access, cache: Option<&Cache>, shell: &str) -> Result<Self, Error> {
        let refresh = |remote: &Remote| Ok(Opened { listing: remote.refresh()?, why_cached: None });
        Self::open_with(access, cache, shell, refresh)
    }

    fn open_with(
        access: &Access,
        cache: Option<&Cache>,
        shell: &str,
        open_remote: impl FnOnce(&Remote) -> Result<Opened, Error>,
    ) -> Result<Self, Error> {
        if let Location::Folder(folder) = &access.location {
            let root = listing::read_root(folder, access.key.as_ref())?;
            let listing = Listing::in_folder(folder, root, shell)?;
            return Ok(Self {
                storage: Storage::Folder(folder.clone()),
                listing,
                why_cached: None,
            });
        }
        let remote = Remote {
            endpoint: Arc::new(Endpoint::new(access.clone())),
            key: access.key.ok_or_else(|| Error::NoKey(access.location.to_string()))?,
            shell: shell.to_owned(),
            cache: cache.cloned(),
        };
        let Opened { listing, why_cached } = open_remote(&remote)?;
        Ok(Self { storage: Storage::Remote(Box::new(remote)), listing, why_cached })
    }

    pub fn root(&self) -> &RootIndex {
        &self.listing.root
    }

    /// Every version of every image for the shell, yanked ones too.
    pub fn images(&self) -> &[BitstreamEntry] {
        &self.listing.images
    }

    /// Why the images of some publishers are missing, if any are.
    pub fn faults(&self) -> &[String] {
        &self.listing.faults
    }

    /// Why the cached index is in use instead of the server's, if it is.
    pub fn why_cached(&self) -> Option<&Error> {
        self.why_cached.as_ref()
    }

    /// Returns the verified content of one of an image's files.
    pub fn fetch(&self, blob: &Blob) -> Result<Fetched, Error> {
        match &self.storage {
            Storage::Folder(folder) => {
                Ok(Fetched { content: listing::read_blob(folder, blob)?, from_cache: false })
            }
            Storage::Remote(remote) => remote.fetch(blob, &self.listing),
        }
    }

    /// Whether files go through a cache, so that `prefetch` has something to do.
    pub fn is_cached(&self) -> bool {
        matches!(&self.storage, Storage::Remote(remote) if remote.cache.is_some())
    }

    /// Brings a file into the cache, evicting nothing. Returns whether it had to be downloaded.
    pub fn prefetch(&self, blob: &Blob, progress: &dyn Fn(u64)) -> Result<bool, Error> {
        let Storage::Remote(remote) = &self.storage else { return Ok(false) };
        let Some(cache) = &remote.cache else { return Ok(false) };
        remote.fetch_into(cache, blob, &self.listing, progress)
    }
}

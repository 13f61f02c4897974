//! Reading a database: one shell's images, and their verified files.

use std::path::PathBuf;
use std::sync::Arc;

use crate::blob::Blob;
use crate::cache::Cache;
use crate::error::Error;
use crate::http::Endpoint;
use crate::image::Image;
use crate::index::RootIndex;
use crate::listing::{self, Listing};
use crate::location::{Access, Location};
use crate::remote::{Fetched, Remote};

/// One shell's part of a database, as it stood when it was opened.
pub struct Database {
    source: Source,
    listing: Listing,
    why_cached: Option<Error>,
}

enum Source {
    Folder(PathBuf),
    Remote(Box<Remote>),
}

impl Database {
    /// Opens the database, using the cached index if the server is slow, absent or refused. Without a
    /// cache, or with one that cannot be written, downloads go to memory.
    pub fn open(access: &Access, cache: Option<&Cache>, shell: &str) -> Result<Self, Error> {
        Self::open_with(access, cache, shell, Remote::listing)
    }

    /// Opens the database as it is now, or fails.
    pub fn open_fresh(access: &Access, cache: Option<&Cache>, shell: &str) -> Result<Self, Error> {
        Self::open_with(access, cache, shell, |remote| Ok((remote.refresh()?, None)))
    }

    fn open_with(
        access: &Access,
        cache: Option<&Cache>,
        shell: &str,
        list: impl FnOnce(&Remote) -> Result<(Listing, Option<Error>), Error>,
    ) -> Result<Self, Error> {
        if let Location::Folder(folder) = &access.location {
            let listing = Listing::in_folder(
                folder,
                listing::read_root(folder, access.key.as_ref())?,
                shell,
            )?;
            return Ok(Self { source: Source::Folder(folder.clone()), listing, why_cached: None });
        }
        let remote = Remote {
            endpoint: Arc::new(Endpoint::new(access.clone())),
            key: access.key.ok_or_else(|| Error::NoKey(access.location.to_string()))?,
            shell: shell.to_owned(),
            cache: cache.cloned(),
        };
        let (listing, why_cached) = list(&remote)?;
        Ok(Self { source: Source::Remote(Box::new(remote)), listing, why_cached })
    }

    pub fn root(&self) -> &RootIndex {
        &self.listing.root
    }

    /// Every version of every image for the shell, yanked ones too.
    pub fn images(&self) -> &[Image] {
        &self.listing.images
    }

    /// Why the cached index is in use instead of the server's, if it is.
    pub fn why_cached(&self) -> Option<&Error> {
        self.why_cached.as_ref()
    }

    pub fn fetch(&self, blob: &Blob) -> Result<Fetched, Error> {
        match &self.source {
            Source::Folder(folder) => {
                Ok(Fetched { content: listing::read_blob(folder, blob)?, from_cache: false })
            }
            Source::Remote(remote) => remote.fetch(blob, self.root()),
        }
    }

    /// Whether files go through a cache, so that `prefetch` has something to do.
    pub fn is_cached(&self) -> bool {
        matches!(&self.source, Source::Remote(remote) if remote.cache.is_some())
    }

    /// Brings a file into the cache, evicting nothing. Returns whether it had to be downloaded.
    pub fn prefetch(&self, blob: &Blob, progress: &dyn Fn(u64)) -> Result<bool, Error> {
        let Source::Remote(remote) = &self.source else { return Ok(false) };
        remote
            .cache
            .as_ref()
            .map_or(Ok(false), |cache| remote.fetch_into(cache, blob, self.root(), progress))
    }
}

//! Reading a database: one shell's images, and their verified files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::blob::Blob;
use crate::cache::Cache;
use crate::error::Error;
use crate::http::Server;
use crate::index::{Image, RootIndex};
use crate::key::PublicKey;
use crate::listing::{self, Listing};
use crate::location::Location;
use crate::remote::{Fetched, Remote};

/// How to reach a database.
#[derive(Clone, Debug)]
pub struct Access {
    pub location: Location,
    /// Required unless the database is a local folder.
    pub key: Option<PublicKey>,
    /// Without a cache, or with one that cannot be written, downloads go to memory.
    pub cache: Option<PathBuf>,
    /// How long a server may be silent before an attempt is given up.
    pub stall: Duration,
}

/// One shell's part of a database, as it stood when it was opened.
pub struct Database {
    source: Source,
    listing: Listing,
    why_cached: Option<Error>,
}

enum Source {
    Folder(PathBuf),
    Web(Box<Remote>),
}

impl Database {
    /// Opens the database, using the cached index if the server is slow, absent or refused.
    pub fn open(access: &Access, shell: &str) -> Result<Self, Error> {
        Self::open_with(access, shell, Remote::listing)
    }

    /// Opens the database as it is now, or fails.
    pub fn open_fresh(access: &Access, shell: &str) -> Result<Self, Error> {
        Self::open_with(access, shell, |remote| Ok((remote.refresh()?, None)))
    }

    fn open_with(
        access: &Access,
        shell: &str,
        list: impl FnOnce(&Remote) -> Result<(Listing, Option<Error>), Error>,
    ) -> Result<Self, Error> {
        match &access.location {
            Location::Folder(folder) => {
                let root = listing::read_root(folder, access.key.as_ref())?;
                let listing = Listing::in_folder(folder, root, shell)?;
                Ok(Self { source: Source::Folder(folder.clone()), listing, why_cached: None })
            }
            Location::Web(url) => {
                let remote = Remote {
                    server: Arc::new(Server::new(url.clone(), access.stall)),
                    key: access.key.ok_or_else(|| Error::NoKey(access.location.to_string()))?,
                    shell: shell.to_owned(),
                    cache: access.cache.as_deref().map(Cache::new),
                };
                let (listing, why_cached) = list(&remote)?;
                Ok(Self { source: Source::Web(Box::new(remote)), listing, why_cached })
            }
        }
    }

    pub fn root(&self) -> &RootIndex {
        &self.listing.root
    }

    /// Every version of every image for the shell.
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
            Source::Web(remote) => remote.fetch(blob, self.root()),
        }
    }
}

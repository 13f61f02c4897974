//! A database of FPGA images made of static, signed files. `docs/database-format.md` describes them.
//!
//! Trust flows one way: a key signs the root index, which names each shell's index by hash, which
//! names each image by hash. Nothing is decompressed before its hash has been checked. The root can also
//! name publishers' keys, each of which signs indexes of its own.

pub mod afocl;
mod background_refresh;
mod blob;
mod cache;
mod client;
mod delegation;
mod envelope;
mod error;
mod expiry;
pub mod files;
pub mod formats;
mod http;
mod image;
mod index;
mod key;
mod listing;
mod location;
#[cfg(feature = "publish")]
pub mod publish;
mod refresh_history;
mod remote;
#[cfg(feature = "server")]
pub mod server;
mod stopwatch;

pub use blob::{Blob, BlobError, Digest};
pub use cache::{Cache, CachedFile};
pub use client::Database;
pub use delegation::{Delegation, Scope};
pub use error::Error;
pub use http::error::HttpError;
pub use http::tls::client_config as tls_with_system_roots;
pub use image::{
    ANY_SHELL_BUILD, About, BitstreamEntry, Limits, MAX_FIRMWARE_SIZE, MAX_IMAGE_SIZE,
    PublishedProgram, RegionFiles, Served, fits_shell_build,
};
pub use index::{IndexError, RootIndex, check_name};
pub use key::{KeyError, PublicKey};
pub use location::{Access, Location, LocationError, Token};
pub use remote::Fetched;
pub use stopwatch::Stopwatch;

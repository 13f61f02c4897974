//! A database of FPGA images made of static, signed files. `docs/database.md` describes the format.
//!
//! Trust flows one way: a key signs the root index, which names each shell's index by hash, which
//! names each image by hash. Nothing is decompressed or parsed before its hash has been checked.

mod blob;
mod cache;
mod client;
mod envelope;
mod error;
mod files;
mod http;
mod index;
mod key;
mod listing;
mod location;
#[cfg(feature = "publish")]
pub mod publish;
mod remote;
#[cfg(feature = "server")]
pub mod server;

pub use blob::{Blob, BlobError, Digest};
pub use client::{Access, Database};
pub use error::Error;
pub use files::FileError;
pub use index::{Bitstream, Image, IndexError, Limits, RootIndex, Served};
pub use key::{KeyError, PublicKey};
pub use location::{Location, LocationError};
pub use remote::Fetched;

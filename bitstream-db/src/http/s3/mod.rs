//! Signed URLs for S3, with the settings and credentials that AWS's own tools would use.
//!
//! The reqsign library parses the profiles, obtains the credentials and signs. It does no I/O and no
//! cryptography itself, so `adapters`, `process` and `transport` give it ours.

mod adapters;
mod bucket;
mod credentials;
mod process;
mod profile_file;
mod settings;
mod transport;

pub(super) use bucket::Bucket;

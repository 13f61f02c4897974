//! File access and cryptography for reqsign.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use aws_lc_rs::{digest, hmac};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Error, FileRead, Result};

use super::profile_file::MAX_FILE_SIZE;
use crate::files;

/// Serves the profile files as they were read at first, and any other file, such as a token, from disk.
pub(super) struct Files {
    /// Each profile file's text, by its path.
    pub profiles: HashMap<String, String>,
}

#[derive(Debug)]
pub(super) struct Crypto;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        match self.profiles.get(path) {
            Some(text) => Ok(text.clone().into_bytes()),
            None => files::read_whole(Path::new(path), MAX_FILE_SIZE)
                .map_err(|error| Error::config_invalid(error.to_string())),
        }
    }
}

/// The files hold secrets, so only their paths are shown.
impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.profiles.keys()).finish()
    }
}

impl CryptoProvider for Crypto {
    /// SHA-1 only names the files in which the AWS command line keeps single sign-on tokens.
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        to_array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        to_array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

fn to_array<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}

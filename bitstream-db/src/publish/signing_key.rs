//! A secret signing key and its file. A root key and a publisher's key are alike.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use crate::files::{self, FileError, Visibility, cannot};
use crate::key::{PublicKey, SECRET_PREFIX};

const VERSION: &str = "v1:";
const MAX_FILE_SIZE: u64 = 4096;

#[derive(Clone)]
pub struct SigningKey(pub(super) ed25519_dalek::SigningKey);

impl SigningKey {
    pub fn generate() -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)?;
        Ok(Self(ed25519_dalek::SigningKey::from_bytes(&secret)))
    }

    /// Reads a file or a pipe.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let file = File::open(path).map_err(cannot("read", path))?;
        Self::read_from(file).map_err(cannot("use", path))
    }

    /// No error repeats what was read.
    pub fn read_from(input: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        input.take(MAX_FILE_SIZE).read_to_end(&mut bytes)?;
        let not_a_key = "it is not a signing key written by `almacl db init` or `db keygen`";
        String::from_utf8_lossy(&bytes)
            .split_once(SECRET_PREFIX)
            .and_then(|(_, rest)| rest.trim_end().strip_prefix(VERSION))
            .and_then(|digits| hex::FromHex::from_hex(digits).ok())
            .map(|secret| Self(ed25519_dalek::SigningKey::from_bytes(&secret)))
            .ok_or_else(|| io::Error::other(not_a_key))
    }

    /// Whether a text seems to hold a secret key.
    pub fn is_in(text: &str) -> bool {
        text.contains(&format!("{SECRET_PREFIX}{VERSION}"))
    }

    /// Writes the key to a new file that only its owner can read. The file gets its name only when it
    /// is whole, so a failure leaves nothing behind.
    pub fn write_new(&self, path: &Path) -> Result<(), FileError> {
        let write = || {
            let mut temporary = files::temporary_beside(path, Visibility::Private)?;
            let file = temporary.as_file_mut();
            writeln!(file, "{SECRET_PREFIX}{VERSION}{}", hex::encode(self.0.as_bytes()))?;
            file.sync_all()?;
            temporary.persist_noclobber(path)?;
            files::sync_folder_of(path)
        };
        write().map_err(cannot("write", path))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }
}

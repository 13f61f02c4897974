//! Content-addressed, compressed files.

use std::fmt;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

pub(crate) const BLOBS: &str = "blobs";

/// A SHA-256 hash, written in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest([u8; 32]);

impl From<[u8; 32]> for Digest {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(crate) fn path(self) -> String {
        format!("{BLOBS}/{self}.zst")
    }

    #[cfg(feature = "publish")]
    pub(crate) fn etag(self) -> String {
        format!("\"{self}\"")
    }

    /// The digest in a blob's file name.
    pub(crate) fn in_file_name(name: &str) -> Option<Self> {
        Self::try_from(name.strip_suffix(".zst")?.to_owned()).ok()
    }

    pub(crate) fn of_stream(mut stream: impl Read) -> io::Result<(Self, u64)> {
        let mut hasher = Sha256::new();
        let mut chunk = vec![0; 256 << 10];
        let mut size = 0;
        loop {
            let count = stream.read(&mut chunk)?;
            if count == 0 {
                return Ok((Self(hasher.finalize().into()), size));
            }
            hasher.update(&chunk[..count]);
            size += count as u64;
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.pad(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // The decoder would also take a prefix of `0x`.
        let bytes = hex::FromHex::from_hex(&text).ok().filter(|_| text.len() == 64);
        bytes.map(Self).ok_or("a SHA-256 is 64 hexadecimal digits")
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

/// Names one zstd-compressed file. The hash and `size` are those of the file as it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    pub sha256: Digest,
    pub size: u64,
    pub unpacked_size: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error(
        "expected SHA-256 {} ({} bytes) but found {found} ({found_size} bytes)",
        expected.sha256,
        expected.size
    )]
    Mismatch { expected: Box<Blob>, found: Digest, found_size: u64 },
    #[error("it does not unpack to the {0} bytes that the index states")]
    UnpackedSize(u64),
    #[error("{0}")]
    Io(#[from] io::Error),
}

impl Blob {
    /// Compresses `content` at a zstd level; returns its name and the file to store.
    pub fn pack(content: &[u8], level: i32) -> io::Result<(Self, Vec<u8>)> {
        let stored = zstd::bulk::compress(content, level)?;
        let blob = Self {
            sha256: Digest::of(&stored),
            size: stored.len() as u64,
            unpacked_size: content.len() as u64,
        };
        Ok((blob, stored))
    }

    /// Where the file is, relative to the root of a database or a cache.
    pub fn path(&self) -> String {
        self.sha256.path()
    }

    pub(crate) fn verify(&self, stored: impl Read) -> Result<(), BlobError> {
        let (found, found_size) = Digest::of_stream(stored)?;
        if (found, found_size) != (self.sha256, self.size) {
            return Err(BlobError::Mismatch { expected: Box::new(*self), found, found_size });
        }
        Ok(())
    }

    /// Verifies the stored file, then decompresses it.
    pub fn unpack(&self, stored: &[u8]) -> Result<Vec<u8>, BlobError> {
        self.verify(stored)?;
        let mut content = Vec::new();
        content
            .try_reserve_exact(usize::try_from(self.unpacked_size).unwrap_or(usize::MAX))
            .map_err(io::Error::from)?;
        let limit = self.unpacked_size.saturating_add(1);
        zstd::Decoder::with_buffer(stored)?.take(limit).read_to_end(&mut content)?;
        if content.len() as u64 != self.unpacked_size {
            return Err(BlobError::UnpackedSize(self.unpacked_size));
        }
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digest_matches_the_fips_180_example() {
        assert_eq!(
            Digest::of(b"abc").to_string(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        );
    }

    #[test]
    fn a_digest_cannot_name_a_path() {
        assert!(Digest::try_from(format!("../{}", "a".repeat(61))).is_err());
    }

    #[test]
    fn every_changed_byte_is_caught() {
        let (blob, stored) = Blob::pack(b"an image", 3).unwrap();
        assert_eq!(blob.unpack(&stored).unwrap(), b"an image");
        for at in 0..stored.len() {
            let mut changed = stored.clone();
            changed[at] ^= 1;
            assert!(matches!(blob.unpack(&changed), Err(BlobError::Mismatch { .. })));
        }
    }

    #[test]
    fn a_file_that_unpacks_past_its_stated_size_is_refused() {
        let (blob, stored) = Blob::pack(&vec![0; 1 << 20], 3).unwrap();
        let understated = Blob { unpacked_size: 100, ..blob };
        assert!(matches!(understated.unpack(&stored), Err(BlobError::UnpackedSize(100))));
    }
}

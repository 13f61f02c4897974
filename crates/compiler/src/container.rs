//! The frame around what the compiler stores: 8 bytes that name the format, its version as a little-endian `u32`, the
//! SHA-256 digest of the contents, and the contents in postcard's encoding.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};

pub type Digest = [u8; 32];

pub fn digest(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

pub struct Format {
    pub magic: [u8; 8],
    pub version: u32,
}

impl Format {
    /// `None` if the contents cannot be encoded, like a path that is not UTF-8.
    pub fn seal(&self, contents: &impl Serialize) -> Option<Vec<u8>> {
        let contents = postcard::to_allocvec(contents).ok()?;
        Some([&self.magic[..], &self.version.to_le_bytes(), &digest(&contents), &contents].concat())
    }

    pub fn open<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, String> {
        let rest = bytes.strip_prefix(&self.magic).ok_or("it was not made by almacl")?;
        let (version, rest) = rest.split_first_chunk().ok_or("it is cut short")?;
        let version = u32::from_le_bytes(*version);
        if version != self.version {
            return Err(format!(
                "it has format version {version}, and this release reads version {}",
                self.version
            ));
        }
        match rest.split_first_chunk() {
            Some((recorded, contents)) if *recorded == digest(contents) => {
                postcard::from_bytes(contents)
                    .map_err(|error| format!("its contents are not valid: {error}"))
            }
            _ => Err("it is damaged or cut short".to_owned()),
        }
    }
}

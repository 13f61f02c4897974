//! What the two levels of index hold, and the limits on them.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::blob::Blob;
use crate::envelope::{Envelope, EnvelopeError, INDEX, ROTATION};
use crate::image::{BitstreamEntry, MAX_FIRMWARE_SIZE, MAX_IMAGE_SIZE, MAX_PROGRAM_SIZE};
use crate::key::PublicKey;

pub(crate) const FORMAT: u32 = 1;
pub(crate) const ROOT_FILE: &str = "index.json";
pub(crate) const MAX_ROOT_SIZE: u64 = 1 << 20;
const MAX_SHELL_INDEX_SIZE: u64 = 64 << 20;
const MAX_IMAGES: usize = 100_000;
const MAX_ROTATIONS: usize = 256;
const MAX_NAME_LENGTH: usize = 128;
const MAX_TEXT_LENGTH: usize = 1000;
/// The last second of the year 9999, past which a date cannot be written.
const MAX_EXPIRY: u64 = 253_402_300_799;

/// The payload of `index.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RootIndex {
    pub format: u32,
    /// Rises with every change, so that a client can refuse a replayed index.
    pub sequence: u64,
    /// Seconds since the Unix epoch.
    pub expires: u64,
    /// The seconds from signing to expiry, which the next publisher keeps unless told otherwise.
    #[serde(default)]
    pub(crate) lifetime: Option<u64>,
    pub shells: BTreeMap<String, Blob>,
    /// The key rotations, oldest first. In each, the old key signs the new one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rotations: Vec<Envelope>,
    /// Until this time unreferenced files are being deleted, and other publishers wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) collecting_until: Option<u64>,
    /// The collector's record of since when each file has not been needed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unreferenced: Option<Blob>,
    /// The key whose signature was checked, if one was.
    #[serde(skip)]
    pub signer: Option<PublicKey>,
}

/// The payload of one of `rotations`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rotation {
    pub format: u32,
    pub next_key: PublicKey,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ShellIndex {
    pub format: u32,
    pub shell: String,
    pub images: Vec<BitstreamEntry>,
}

#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    #[error(transparent)]
    Envelope(#[from] EnvelopeError),
    #[error("it is malformed: {0}")]
    Json(#[from] serde_json::Error),
    #[error("it has format {0} but this almacl reads format {FORMAT}; upgrade almacl")]
    Format(u32),
    #[error("{what} is larger than the limit of {} MiB", limit >> 20)]
    TooLarge { what: String, limit: u64 },
    #[error("{0:?} is not a valid name: use 1 to {MAX_NAME_LENGTH} letters, digits and ._-+:")]
    Name(String),
    #[error("there are more than {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("{0:?} is not valid text: use at most {MAX_TEXT_LENGTH} bytes, on one line")]
    Text(String),
    #[error("expected the index of shell {expected} but found that of {found}")]
    Shell { expected: String, found: String },
}

impl RootIndex {
    /// Parses a root, and checks that it is signed by `trusted` or by the key that has replaced it.
    pub(crate) fn open(file: &[u8], trusted: Option<&PublicKey>) -> Result<Self, IndexError> {
        check_size(file.len() as u64, MAX_ROOT_SIZE, || ROOT_FILE.to_owned())?;
        let envelope = Envelope::parse(file)?;
        let mut root: Self = parse(&envelope.unverified(INDEX)?)?;
        check_count(root.rotations.len(), MAX_ROTATIONS, "key rotations")?;
        if let Some(mut key) = trusted.copied() {
            for rotation in &root.rotations {
                if let Ok(payload) = rotation.verified(ROTATION, &key) {
                    key = parse::<Rotation>(&payload)?.next_key;
                }
            }
            envelope.verified(INDEX, &key)?;
            root.signer = Some(key);
        }
        for (shell, blob) in &root.shells {
            check_name(shell)?;
            check_blob(blob, MAX_SHELL_INDEX_SIZE, || format!("the index of shell {shell}"))?;
        }
        if let Some(record) = &root.unreferenced {
            check_blob(record, MAX_SHELL_INDEX_SIZE, || "the collector's record".to_owned())?;
        }
        Ok(root)
    }

    pub fn expiry(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.expires.min(MAX_EXPIRY))
    }

    pub fn has_expired(&self) -> bool {
        self.expiry() <= SystemTime::now()
    }
}

impl ShellIndex {
    pub(crate) fn open(content: &[u8], shell: &str) -> Result<Self, IndexError> {
        let index: Self = parse(content)?;
        check_name(&index.shell)?;
        if index.shell != shell {
            return Err(IndexError::Shell { expected: shell.to_owned(), found: index.shell });
        }
        Self::check_images(&index.images)?;
        Ok(index)
    }

    pub(crate) fn check_images(images: &[BitstreamEntry]) -> Result<(), IndexError> {
        check_count(images.len(), MAX_IMAGES, "images for one shell")?;
        images.iter().try_for_each(check_image)
    }
}

fn check_image(image: &BitstreamEntry) -> Result<(), IndexError> {
    let about = &image.about;
    check_name(&image.name)?;
    check_name(&image.shell_build)?;
    for name in about.area.keys().chain(about.properties.keys()) {
        check_name(name)?;
    }
    for kernel in &image.kernels {
        check_name(&kernel.name)?;
        for argument in kernel.limits.max_arguments.keys() {
            check_name(argument)?;
        }
    }
    let texts = [&about.part, &about.licence, &about.notes, &image.yanked].into_iter().flatten();
    let signatures = image.kernels.iter().filter_map(|kernel| kernel.signature.as_ref());
    for text in texts.chain(about.properties.values()).chain(signatures) {
        // A control character could rewrite a terminal or forge a line of the log.
        if text.len() > MAX_TEXT_LENGTH || text.contains(char::is_control) {
            return Err(IndexError::Text(text.chars().take(MAX_NAME_LENGTH).collect()));
        }
    }
    for file in image.bitstream.files() {
        check_blob(file, MAX_IMAGE_SIZE, || format!("image {}", image.name))?;
    }
    if let Some(firmware) = &image.firmware {
        check_blob(firmware, MAX_FIRMWARE_SIZE, || format!("the firmware of {}", image.name))?;
    }
    for program in &image.programs {
        for file in [&program.binary].into_iter().chain(&program.source) {
            check_blob(file, MAX_PROGRAM_SIZE, || format!("a program of {}", image.name))?;
        }
    }
    Ok(())
}

/// Parses a versioned document. The format is checked first, since a later one may have other fields.
pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, IndexError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice::<Versioned>(json)?.format {
        FORMAT => Ok(serde_json::from_slice(json)?),
        other => Err(IndexError::Format(other)),
    }
}

/// Checks the name of a shell, a build, an image or a kernel. Names end up in logs, terminals and
/// `;`-separated lists, so their alphabet is small.
pub fn check_name(name: &str) -> Result<(), IndexError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-+:".contains(c);
    if (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(IndexError::Name(name.chars().take(MAX_NAME_LENGTH).collect()))
}

fn check_blob(blob: &Blob, limit: u64, what: impl FnOnce() -> String) -> Result<(), IndexError> {
    check_size(blob.size.max(blob.unpacked_size), limit, what)
}

fn check_count(count: usize, limit: usize, what: &'static str) -> Result<(), IndexError> {
    if count > limit {
        return Err(IndexError::TooMany { what, limit });
    }
    Ok(())
}

fn check_size(size: u64, limit: u64, what: impl FnOnce() -> String) -> Result<(), IndexError> {
    if size > limit {
        return Err(IndexError::TooLarge { what: what(), limit });
    }
    Ok(())
}

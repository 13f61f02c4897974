//! What the two levels of index hold, and the limits on them.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use semver::Version;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::blob::Blob;
use crate::envelope::{self, EnvelopeError};
use crate::key::PublicKey;

pub(crate) const FORMAT: u32 = 1;
pub(crate) const ROOT_FILE: &str = "index.json";
pub(crate) const MAX_ROOT_SIZE: u64 = 1 << 20;
const MAX_SHELL_INDEX_SIZE: u64 = 64 << 20;
const MAX_IMAGE_SIZE: u64 = 2 << 30;
const MAX_FIRMWARE_SIZE: u64 = 16 << 20;
const MAX_NAME_LENGTH: usize = 128;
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
    pub shells: BTreeMap<String, Blob>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ShellIndex {
    pub format: u32,
    pub shell: String,
    pub images: Vec<Image>,
}

/// One version of one accelerator for one build of a shell.
///
/// `F` stands for a file: a [`Blob`] in an index, its bytes on the way into one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image<F = Blob> {
    pub name: String,
    pub version: Version,
    pub shell_build: String,
    pub bitstream: Bitstream<F>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firmware: Option<F>,
    pub kernels: Vec<Served>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bitstream<F = Blob> {
    /// One file that fits every region.
    Relocatable(F),
    /// A file for each region that the image was built for, by region number.
    Regions(BTreeMap<usize, F>),
}

/// A kernel that an image runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Served {
    pub name: String,
    /// Results may differ from the registry's.
    #[serde(default)]
    pub inexact: bool,
    #[serde(default)]
    pub limits: Limits,
}

/// The launches that an image can take. An absent limit does not apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_width: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width_multiple: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_height: Option<u64>,
    /// The largest value of a scalar argument, by the argument's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub max_arguments: BTreeMap<String, u64>,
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
    #[error("expected the index of shell {expected} but found that of {found}")]
    Shell { expected: String, found: String },
}

impl RootIndex {
    pub(crate) fn open(file: &[u8], key: Option<&PublicKey>) -> Result<Self, IndexError> {
        check_size(file.len() as u64, MAX_ROOT_SIZE, || ROOT_FILE.to_owned())?;
        let root: Self = parse(&envelope::open(file, key)?)?;
        for (shell, blob) in &root.shells {
            check_name(shell)?;
            check_blob(blob, MAX_SHELL_INDEX_SIZE, || format!("the index of shell {shell}"))?;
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
        index.images.iter().try_for_each(Image::check)?;
        Ok(index)
    }
}

impl<F> Bitstream<F> {
    pub fn for_region(&self, region: usize) -> Option<&F> {
        match self {
            Self::Relocatable(file) => Some(file),
            Self::Regions(files) => files.get(&region),
        }
    }

    pub fn files(&self) -> Vec<&F> {
        match self {
            Self::Relocatable(file) => vec![file],
            Self::Regions(files) => files.values().collect(),
        }
    }
}

impl<F> Image<F> {
    /// The same image with each file replaced by what `convert` makes of it.
    pub fn map_files<G, E>(
        self,
        mut convert: impl FnMut(F) -> Result<G, E>,
    ) -> Result<Image<G>, E> {
        let bitstream = match self.bitstream {
            Bitstream::Relocatable(file) => Bitstream::Relocatable(convert(file)?),
            Bitstream::Regions(files) => Bitstream::Regions(
                (files.into_iter())
                    .map(|(region, file)| Ok((region, convert(file)?)))
                    .collect::<Result<_, E>>()?,
            ),
        };
        Ok(Image {
            name: self.name,
            version: self.version,
            shell_build: self.shell_build,
            bitstream,
            firmware: self.firmware.map(convert).transpose()?,
            kernels: self.kernels,
        })
    }
}

impl Image {
    pub(crate) fn check(&self) -> Result<(), IndexError> {
        let kernels = self.kernels.iter().map(|kernel| &kernel.name);
        [&self.name, &self.shell_build]
            .into_iter()
            .chain(kernels)
            .try_for_each(|n| check_name(n))?;
        for file in self.bitstream.files() {
            check_blob(file, MAX_IMAGE_SIZE, || format!("image {}", self.name))?;
        }
        self.firmware.iter().try_for_each(|firmware| {
            check_blob(firmware, MAX_FIRMWARE_SIZE, || format!("the firmware of {}", self.name))
        })
    }
}

/// Looks at the format first, since a later one may have another shape.
fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, IndexError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice::<Versioned>(json)?.format {
        FORMAT => Ok(serde_json::from_slice(json)?),
        other => Err(IndexError::Format(other)),
    }
}

/// Names end up in logs, terminals and `;`-separated lists, so their alphabet is small.
pub(crate) fn check_name(name: &str) -> Result<(), IndexError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-+:".contains(c);
    if (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(IndexError::Name(name.chars().take(MAX_NAME_LENGTH).collect()))
}

fn check_blob(blob: &Blob, limit: u64, what: impl FnOnce() -> String) -> Result<(), IndexError> {
    check_size(blob.size.max(blob.unpacked_size), limit, what)
}

fn check_size(size: u64, limit: u64, what: impl FnOnce() -> String) -> Result<(), IndexError> {
    if size > limit {
        return Err(IndexError::TooLarge { what: what(), limit });
    }
    Ok(())
}

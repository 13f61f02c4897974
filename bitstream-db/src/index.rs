//! What the two levels of index hold, and the limits on them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::blob::Blob;
use crate::delegation::{Contents, Delegation, Publication};
use crate::envelope::{Envelope, EnvelopeError, INDEX, PUBLICATION, ROTATION};
use crate::expiry;
use crate::image::{BitstreamEntry, MAX_FIRMWARE_SIZE, MAX_IMAGE_SIZE, MAX_PROGRAM_SIZE};
use crate::key::PublicKey;

pub(crate) const FORMAT: u32 = 1;
/// The format of a root that has had publishers. A release that reads only format 1 would drop them and their files.
pub(crate) const DELEGATING_FORMAT: u32 = 2;
pub(crate) const ROOT_FILE: &str = "index.json";
pub(crate) const MAX_ROOT_SIZE: u64 = 1 << 20;
const MAX_SHELL_INDEX_SIZE: u64 = 64 << 20;
const MAX_IMAGES: usize = 100_000;
const MAX_ROTATIONS: usize = 256;
/// With these two limits, publishers cannot fill the root's file.
const MAX_PUBLISHERS: usize = 32;
const MAX_PUBLICATION_SIZE: usize = 16 << 10;
const MAX_NAME_LENGTH: usize = 128;
const MAX_TEXT_LENGTH: usize = 1000;

/// `index.json`.
#[derive(Serialize, Deserialize)]
struct RootFile {
    #[serde(flatten)]
    root: Envelope,
    /// By the id of their delegation. The root's signature does not cover them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    publications: BTreeMap<String, Envelope>,
}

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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delegations: Vec<Delegation>,
    /// The keys that were once publishers'. They are kept so that none is delegated to again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) revoked: Vec<PublicKey>,
    /// Why each publication in the file that does not count was refused.
    #[serde(skip)]
    pub refusals: Vec<String>,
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
    #[error("it has format {found} but this almacl reads format {newest}; upgrade almacl")]
    Format { found: u32, newest: u32 },
    #[error("it was signed for another delegation")]
    Delegation,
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
        let RootFile { root: envelope, publications } = RootFile::parse(file)?;
        let mut root: Self = parse_up_to(DELEGATING_FORMAT, &envelope.unverified(INDEX)?)?;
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
        check_shells(&root.shells)?;
        if let Some(record) = &root.unreferenced {
            check_blob(record, MAX_SHELL_INDEX_SIZE, || "the collector's record".to_owned())?;
        }
        check_count(root.delegations.len(), MAX_PUBLISHERS, "publishers")?;
        root.delegations.iter().try_for_each(check_delegation)?;
        root.attach(publications, root.signer.or(envelope.claimed_signer()));
        Ok(root)
    }

    /// Gives each delegation its publication. A bad one is left out, so that it harms no other publisher.
    fn attach(
        &mut self,
        mut publications: BTreeMap<String, Envelope>,
        root_key: Option<PublicKey>,
    ) {
        for delegation in &mut self.delegations {
            let Some(envelope) = publications.remove(&delegation.id) else { continue };
            match open_publication(envelope, delegation, root_key) {
                Ok(publication) => delegation.publication = Some(publication),
                Err(why) => self.refusals.push(format!(
                    "the index of the publisher {} is refused: {why}",
                    delegation.name
                )),
            }
        }
        if !publications.is_empty() {
            self.refusals
                .push("it has an index of a publisher that the root key does not name".to_owned());
        }
    }

    /// `index.json` with the signed root of `file`, and with the publications that are in force in `self`.
    pub(crate) fn file_from(&self, file: &[u8]) -> Result<Vec<u8>, IndexError> {
        if self.format == FORMAT {
            return Ok(file.to_vec());
        }
        let mut publications = BTreeMap::new();
        for Delegation { id, publication, .. } in &self.delegations {
            publications.extend(publication.as_ref().map(|it| (id.clone(), it.envelope.clone())));
        }
        Ok(serde_json::to_vec_pretty(&RootFile { publications, ..RootFile::parse(file)? })?)
    }

    pub fn delegation_to(&self, key: &PublicKey) -> Option<&Delegation> {
        self.delegations.iter().find(|delegation| delegation.key == *key)
    }

    /// The same delegation as one that another root has.
    pub(crate) fn counterpart(&self, other: &Delegation) -> Option<&Delegation> {
        self.delegation_to(&other.key).filter(|own| own.id == other.id)
    }

    /// The shells that the root key or a publisher has images for.
    pub fn shell_names(&self) -> BTreeSet<&String> {
        let delegated = self.delegations.iter().flat_map(Delegation::indexes);
        self.shells.iter().chain(delegated).map(|(shell, _)| shell).collect()
    }

    /// A shell's indexes, each with its publisher's place in `delegations`. The root key's own comes first.
    pub(crate) fn indexes_of(&self, shell: &str) -> Vec<(Option<usize>, Blob)> {
        let mut indexes = Vec::from_iter(self.shells.get(shell).map(|&blob| (None, blob)));
        for (place, delegation) in self.delegations.iter().enumerate() {
            let own = delegation.indexes().find(|(name, _)| *name == shell);
            indexes.extend(own.map(|(_, &blob)| (Some(place), blob)));
        }
        indexes
    }

    pub fn expiry(&self) -> SystemTime {
        expiry::time_of(self.expires)
    }

    pub fn has_expired(&self) -> bool {
        self.expiry() <= SystemTime::now()
    }
}

impl RootFile {
    fn parse(file: &[u8]) -> Result<Self, EnvelopeError> {
        serde_json::from_slice(file).map_err(|error| EnvelopeError::Malformed(error.to_string()))
    }
}

/// The root key may sign in a publisher's place, to yank one of its images or to hand them to a new key.
fn open_publication(
    envelope: Envelope,
    delegation: &Delegation,
    root_key: Option<PublicKey>,
) -> Result<Publication, IndexError> {
    check_count(serde_json::to_vec(&envelope)?.len(), MAX_PUBLICATION_SIZE, "bytes")?;
    let signer = root_key.filter(|&key| envelope.claimed_signer() == Some(key));
    let contents: Contents =
        parse(&envelope.verified(PUBLICATION, &signer.unwrap_or(delegation.key))?)?;
    if contents.delegation != delegation.id {
        return Err(IndexError::Delegation);
    }
    check_shells(&contents.shells)?;
    Ok(Publication { contents, envelope })
}

fn check_delegation(delegation: &Delegation) -> Result<(), IndexError> {
    check_name(&delegation.name)?;
    for pattern in delegation.scope.shells.iter().chain(&delegation.scope.names) {
        if pattern != "*" {
            check_name(pattern.strip_suffix('*').unwrap_or(pattern))?;
        }
    }
    Ok(())
}

fn check_shells(shells: &BTreeMap<String, Blob>) -> Result<(), IndexError> {
    for (shell, blob) in shells {
        check_name(shell)?;
        check_blob(blob, MAX_SHELL_INDEX_SIZE, || format!("the index of shell {shell}"))?;
    }
    Ok(())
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

/// Parses a document that has only one format so far.
pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, IndexError> {
    parse_up_to(FORMAT, json)
}

/// The format is checked first, since a later one may have other fields.
fn parse_up_to<T: DeserializeOwned>(newest: u32, json: &[u8]) -> Result<T, IndexError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice::<Versioned>(json)?.format {
        found if (FORMAT..=newest).contains(&found) => Ok(serde_json::from_slice(json)?),
        found => Err(IndexError::Format { found, newest }),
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

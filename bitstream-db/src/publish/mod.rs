//! Writing a database in a local folder: content first, the signed index last.

mod signing_key;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use signing_key::SigningKey;

use crate::blob::Blob;
use crate::envelope;
use crate::files::{self, FileError, cannot};
use crate::index::{self, FORMAT, Image, IndexError, ROOT_FILE, RootIndex, ShellIndex};
use crate::listing::{self, Listing};

const LOCK_FILE: &str = ".lock";
const COMPRESSION_LEVEL: i32 = 9;

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error("{} holds a database already", .0.display())]
    Exists(PathBuf),
    #[error(
        "{0} is published already with other content; a version never changes, so give a new one"
    )]
    Changed(String),
    #[error("cannot publish: {0}")]
    Invalid(#[from] IndexError),
    #[error(transparent)]
    Read(#[from] crate::Error),
    #[error(transparent)]
    File(#[from] FileError),
}

pub struct Publisher<'a> {
    pub folder: &'a Path,
    pub key: &'a SigningKey,
    /// When the index that this publisher signs stops being accepted from the network.
    pub expiry: SystemTime,
}

impl Publisher<'_> {
    pub fn holds_database(folder: &Path) -> bool {
        folder.join(ROOT_FILE).exists()
    }

    /// Makes an empty database.
    pub fn init(&self) -> Result<(), PublishError> {
        let _lock = self.lock()?;
        if Self::holds_database(self.folder) {
            return Err(PublishError::Exists(self.folder.to_owned()));
        }
        self.sign(1, BTreeMap::new())
    }

    /// Adds images for a shell, all or none, and renews the index. Returns how many were new.
    pub fn publish(&self, shell: &str, images: Vec<Image<Vec<u8>>>) -> Result<usize, PublishError> {
        index::check_name(shell)?;
        let read_root = || listing::read_root(self.folder, Some(&self.key.public()));
        // A mistyped folder must be refused before the lock would create it.
        read_root()?;
        let _lock = self.lock()?;
        let mut root = read_root()?;
        let mut listed: Vec<Image> = Vec::new();
        if root.shells.contains_key(shell) {
            listed = Listing::in_folder(self.folder, root.clone(), shell)?.images;
        }
        let before = listed.len();
        for image in images {
            let twin = listed.iter().find(|other| {
                (&other.name, &other.version, &other.shell_build)
                    == (&image.name, &image.version, &image.shell_build)
            });
            if let Some(twin) = twin {
                // Contents are compared, since another zstd may pack the same bytes differently.
                if twin.clone().map_files(|blob| listing::read_blob(self.folder, &blob))? != image {
                    return Err(PublishError::Changed(format!("{} {}", image.name, image.version)));
                }
                continue;
            }
            let image = image.map_files(|content| self.store(&content))?;
            image.check()?;
            listed.push(image);
        }
        let added = listed.len() - before;
        let index = ShellIndex { format: FORMAT, shell: shell.to_owned(), images: listed };
        let json = serde_json::to_vec(&index).map_err(IndexError::from)?;
        root.shells.insert(shell.to_owned(), self.store(&json)?);
        self.sign(root.sequence.saturating_add(1), root.shells)?;
        Ok(added)
    }

    fn store(&self, content: &[u8]) -> Result<Blob, FileError> {
        let (blob, stored) = Blob::pack(content, COMPRESSION_LEVEL)
            .map_err(cannot("compress a file for", self.folder))?;
        files::replace(&self.folder.join(blob.path()), &stored)?;
        Ok(blob)
    }

    fn sign(&self, sequence: u64, shells: BTreeMap<String, Blob>) -> Result<(), PublishError> {
        let expires = self.expiry.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let root = RootIndex { format: FORMAT, sequence, expires: expires.as_secs(), shells };
        let file = serde_json::to_vec(&root)
            .and_then(|payload| envelope::seal(&payload, &self.key.0))
            .map_err(IndexError::from)?;
        // Never publish what a client would refuse.
        RootIndex::open(&file, None)?;
        Ok(files::replace(&self.folder.join(ROOT_FILE), &file)?)
    }

    fn lock(&self) -> Result<File, FileError> {
        let path = self.folder.join(LOCK_FILE);
        let file = files::open_or_create(&path)?;
        file.lock().map_err(cannot("lock", &path))?;
        Ok(file)
    }
}

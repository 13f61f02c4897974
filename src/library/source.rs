//! One database's images for one shell, and where their files come from.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use bitstream_db::{
    Access, BitstreamEntry, Blob, Cache, Database, Digest, Error, Fetched, Location,
};

use super::afocl;

/// How up to date a database's index must be.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Freshness {
    /// For programs: the cached index is used if the server is slow or absent.
    #[default]
    Quick,
    /// For commands: every database is read as it is now, and a failure is an error.
    Current,
}

pub struct Source {
    pub name: String,
    /// The name of a database of higher priority that could not be read, if there is one.
    pub(super) outranked_by_unreadable: Option<String>,
    content: Content,
}

enum Content {
    Signed(Box<Database>),
    /// A folder in AFOCL's layout. Its files go by the hash of their path, since hashing their content
    /// would delay the program's start.
    Afocl(Vec<BitstreamEntry>, HashMap<Digest, PathBuf>),
    /// Images whose files, if there are any, are in memory.
    InMemory(Vec<BitstreamEntry>, HashMap<Digest, Vec<u8>>),
}

impl Source {
    pub fn open(
        access: &Access,
        cache: Option<&Cache>,
        shell: &str,
        freshness: Freshness,
    ) -> Result<Self, Error> {
        let content = match (&access.location, freshness) {
            (Location::Folder(folder), _) if bitstream_db::afocl::is_layout_of(folder) => {
                open_afocl(folder, access, shell)?
            }
            (_, Freshness::Current) => {
                Content::Signed(Database::open_fresh(access, cache, shell)?.into())
            }
            (_, Freshness::Quick) => {
                let database = Database::open(access, cache, shell)?;
                if let Some(why) = database.why_cached() {
                    log_why_cached(why);
                }
                Content::Signed(database.into())
            }
        };
        if let Content::Signed(database) = &content {
            for fault in database.faults() {
                log::warn!("{fault}");
            }
        }
        Ok(Self::new(access.location.to_string(), content))
    }

    /// A source that only lists images and has none of their files, for showing what a board would get.
    pub fn listed(name: impl Into<String>, images: Vec<BitstreamEntry>) -> Self {
        Self::new(name.into(), Content::InMemory(images, HashMap::new()))
    }

    fn new(name: String, content: Content) -> Self {
        Self { name, outranked_by_unreadable: None, content }
    }

    pub(crate) fn in_memory(name: &str, images: Vec<BitstreamEntry<Vec<u8>>>) -> Self {
        let (images, files) =
            name_files(images, |content| (Digest::of(content), content.len() as u64));
        Self::new(name.to_owned(), Content::InMemory(images, files))
    }

    /// Every version of every image for the shell, yanked ones too.
    pub fn images(&self) -> &[BitstreamEntry] {
        match &self.content {
            Content::Signed(database) => database.images(),
            Content::Afocl(images, _) | Content::InMemory(images, _) => images,
        }
    }

    pub fn database(&self) -> Option<&Database> {
        if let Content::Signed(database) = &self.content { Some(database) } else { None }
    }

    /// Whether an image's digest stands for its content.
    pub fn has_hashes(&self) -> bool {
        !matches!(self.content, Content::Afocl(..))
    }

    /// Whether a fetch needs neither the disk nor the network.
    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self.content, Content::InMemory(..))
    }

    /// Returns the content of one of an image's files. It may wait for the network.
    pub(crate) fn fetch(&self, file: &Blob) -> Result<Fetched, Error> {
        let content = match &self.content {
            Content::Signed(database) => return database.fetch(file),
            Content::Afocl(_, paths) => bitstream_db::afocl::read_file(&paths[&file.sha256])?,
            Content::InMemory(_, files) => files[&file.sha256].clone(),
        };
        Ok(Fetched { content, from_cache: false })
    }
}

fn open_afocl(folder: &Path, access: &Access, shell: &str) -> Result<Content, Error> {
    let database = folder.display().to_string();
    // Otherwise deleting a signed index would be a way to switch verification off.
    if access.key.is_some() {
        let cause =
            "a key is set for it, but a folder in AFOCL's layout has no signature".to_owned();
        return Err(Error::Afocl { file: database, cause });
    }
    let (ours, others): (Vec<_>, Vec<_>) =
        afocl::read(folder)?.into_iter().partition(|overlay| overlay.is_for(shell));
    if ours.is_empty() {
        return Err(Error::no_shell(&database, shell, others.iter().map(|overlay| &overlay.shell)));
    }
    let (images, paths) = name_files(ours.into_iter().flat_map(|overlay| overlay.images), |path| {
        (
            Digest::of(path.as_os_str().as_encoded_bytes()),
            path.metadata().map_or(0, |about| about.len()),
        )
    });
    Ok(Content::Afocl(images, paths))
}

/// Replaces each image's files by blobs with the hash and size that `name` gives. Returns the images,
/// and the files by that hash.
fn name_files<F>(
    images: impl IntoIterator<Item = BitstreamEntry<F>>,
    name: impl Fn(&F) -> (Digest, u64),
) -> (Vec<BitstreamEntry>, HashMap<Digest, F>) {
    let mut files = HashMap::new();
    let mut keep = |file: F| {
        let (sha256, size) = name(&file);
        files.insert(sha256, file);
        Ok::<_, Infallible>(Blob { sha256, size, unpacked_size: size })
    };
    (images.into_iter().flat_map(|image| image.map_files(&mut keep)).collect(), files)
}

/// Working offline is ordinary, so it is logged as information. A refusal by either side is a warning.
fn log_why_cached(why: &Error) {
    let level = match why {
        Error::Late(_) => log::Level::Info,
        Error::Http(error) if !error.is_refusal() => log::Level::Info,
        _ => log::Level::Warn,
    };
    log::log!(level, "{why}; using the cached index");
}

//! One database's images for one shell, and where their files come from.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use bitstream_db::{Access, Blob, Cache, Database, Digest, Error, Fetched, Image, Location};

use super::afocl;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Freshness {
    /// For programs: a cached index stands in for a server that is slow or absent.
    #[default]
    Quick,
    /// Every database as it is now, or an error.
    Current,
}

pub struct Source {
    pub name: String,
    content: Content,
}

enum Content {
    Signed(Box<Database>),
    /// Files are named by the hash of their path, since reading them all would hold up a start.
    Afocl(Vec<Image>, HashMap<Digest, PathBuf>),
    BuiltIn(Vec<Image>, HashMap<Digest, Vec<u8>>),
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
                database.why_cached().into_iter().for_each(tell_why_cached);
                Content::Signed(database.into())
            }
        };
        Ok(Self { name: access.location.to_string(), content })
    }

    pub(super) fn built_in(images: Vec<Image<Vec<u8>>>) -> Self {
        let (images, files) =
            name_files(images, |content| (Digest::of(content), content.len() as u64));
        Self { name: "the built-in database".to_owned(), content: Content::BuiltIn(images, files) }
    }

    /// Every version, yanked ones too.
    pub fn images(&self) -> &[Image] {
        match &self.content {
            Content::Signed(database) => database.images(),
            Content::Afocl(images, _) | Content::BuiltIn(images, _) => images,
        }
    }

    pub fn database(&self) -> Option<&Database> {
        if let Content::Signed(database) = &self.content { Some(database) } else { None }
    }

    /// Whether an image's digest stands for its content.
    pub fn has_hashes(&self) -> bool {
        !matches!(self.content, Content::Afocl(..))
    }

    pub(crate) fn fetch(&self, file: &Blob) -> Result<Fetched, Error> {
        let content = match &self.content {
            Content::Signed(database) => return database.fetch(file),
            Content::Afocl(_, paths) => bitstream_db::afocl::read_file(&paths[&file.sha256])?,
            Content::BuiltIn(_, files) => files[&file.sha256].clone(),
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

/// Gives each file the name and size that `name` has for it.
fn name_files<F>(
    images: impl IntoIterator<Item = Image<F>>,
    name: impl Fn(&F) -> (Digest, u64),
) -> (Vec<Image>, HashMap<Digest, F>) {
    let mut files = HashMap::new();
    let mut keep = |file: F| {
        let (sha256, size) = name(&file);
        files.insert(sha256, file);
        Ok::<_, Infallible>(Blob { sha256, size, unpacked_size: size })
    };
    (images.into_iter().flat_map(|image| image.map_files(&mut keep)).collect(), files)
}

/// Working offline is ordinary; a refusal, by either side, is not.
fn tell_why_cached(why: &Error) {
    let level = match why {
        Error::Late(_) => log::Level::Info,
        Error::Http(error) if !error.is_refusal() => log::Level::Info,
        _ => log::Level::Warn,
    };
    log::log!(level, "{why}; using the cached index");
}

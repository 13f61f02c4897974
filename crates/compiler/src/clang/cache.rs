//! Keeps SPIR-V on disk, so that a source that was compiled before starts no process.
//!
//! An entry's name is a digest of the source, the options and the tools. The entry also records each file that was
//! included, and each place where a new file would take the place of one. The cache is only an aid: an entry that is
//! damaged or cannot be written means a compilation, and no error.

use super::request::{Compiled, Request};
use super::toolchain::Toolchain;
use crate::container::{self, Digest, digest};
use crate::limits::MAX_BINARY_BYTES;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const FORMAT: container::Format = container::Format { magic: *b"ALMACLCC", version: 1 };

const EXTENSION: &str = "compiled";

/// When the entries take more bytes than this, those that were used longest ago are removed.
const MAX_CACHE_BYTES: u64 = 512 << 20;

/// A source with any of these depends on more than the contents of the files that it includes.
const UNCACHEABLE: [&str; 4] = ["__DATE__", "__TIME__", "__TIMESTAMP__", "__has_include"];

fn is_cacheable(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    !UNCACHEABLE.iter().any(|word| text.contains(word))
}

/// The contents of a regular file.
fn read(path: &Path) -> Option<Vec<u8>> {
    let file = fs::metadata(path).ok()?;
    if file.is_file() && file.len() <= MAX_BINARY_BYTES as u64 { fs::read(path).ok() } else { None }
}

/// Paths, each with the digest of its file, or `None` if there was no file.
#[derive(Serialize, Deserialize)]
pub struct Dependencies(Vec<(PathBuf, Option<Digest>)>);

impl Dependencies {
    /// Describes what a compilation that began at `start` depended on, unless that cannot be known.
    pub fn record(
        included: &[PathBuf],
        include_folders: &[String],
        start: SystemTime,
    ) -> Option<Dependencies> {
        let mut folders: BTreeSet<&Path> = include_folders.iter().map(Path::new).collect();
        folders.insert(Path::new("."));
        folders.extend(included.iter().filter_map(|path| path.parent()));
        // Clang does not say how an `#include` spelled a file's name, so each possible name counts, in each folder.
        let mut paths: BTreeSet<PathBuf> = included.iter().cloned().collect();
        for name in included
            .iter()
            .flat_map(|path| folders.iter().filter_map(|folder| path.strip_prefix(folder).ok()))
        {
            paths.extend(folders.iter().map(|folder| folder.join(name)));
        }
        let mut files = Vec::new();
        for path in paths {
            let text = read(&path);
            match &text {
                Some(text)
                    if !is_cacheable(text)
                        || fs::metadata(&path).ok()?.modified().ok()? >= start =>
                {
                    return None;
                }
                None if included.contains(&path) => return None,
                _ => files.push((path, text.as_deref().map(digest))),
            }
        }
        Some(Dependencies(files))
    }

    fn are_unchanged(&self) -> bool {
        self.0.iter().all(|(path, recorded)| read(path).as_deref().map(digest) == *recorded)
    }
}

/// The place of one request's entry.
pub struct Cache<'a> {
    folder: &'a Path,
    path: PathBuf,
}

impl<'a> Cache<'a> {
    /// `None` if the request cannot be cached.
    pub fn new(
        folder: &'a Path,
        request: &Request,
        toolchain: &Toolchain,
        flags: &[String],
    ) -> Option<Cache<'a>> {
        let mut tools = Vec::new();
        for path in [&toolchain.clang, &toolchain.translator] {
            let file = fs::metadata(path).ok()?;
            tools.push((path, file.len(), file.modified().ok()?));
        }
        let key =
            postcard::to_allocvec(&(env!("CARGO_PKG_VERSION"), request, tools, flags)).ok()?;
        let name: String = digest(&key).iter().map(|byte| format!("{byte:02x}")).collect();
        is_cacheable(&key)
            .then(|| Cache { folder, path: folder.join(name).with_extension(EXTENSION) })
    }

    pub fn load(&self) -> Option<Compiled> {
        let (dependencies, compiled): (Dependencies, Compiled) =
            FORMAT.open(&read(&self.path)?).ok()?;
        // The time of the last use decides what is removed first.
        let _ = File::open(&self.path).and_then(|file| file.set_modified(SystemTime::now()));
        dependencies.are_unchanged().then_some(compiled)
    }

    pub fn store(&self, dependencies: Dependencies, compiled: &Compiled) {
        if let Some(bytes) = FORMAT.seal(&(dependencies, compiled)) {
            let _ = self.write(&bytes).and_then(|()| trim(self.folder, MAX_CACHE_BYTES));
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
        file.write_all(bytes)?;
        file.persist(&self.path)?;
        Ok(())
    }
}

/// Removes the entries that were used longest ago, until the rest take at most `limit` bytes.
fn trim(folder: &Path, limit: u64) -> io::Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == EXTENSION)
            && let Ok(file) = fs::metadata(&path)
        {
            entries.push((file.modified()?, file.len(), path));
        }
    }
    entries.sort_unstable();
    let mut total = 0;
    for (_, size, path) in entries.iter().rev() {
        total += size;
        if total > limit {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn trimming_removes_the_oldest_entries_and_no_other_file() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["notes.txt", "old.compiled", "middle.compiled", "new.compiled"];
        for (age, name) in names.iter().enumerate() {
            let mut file = File::create(folder.path().join(name)).unwrap();
            file.write_all(&[0; 10]).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age as u64)).unwrap();
        }
        trim(folder.path(), 25).unwrap();
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [true, false, true, true]);
    }
}

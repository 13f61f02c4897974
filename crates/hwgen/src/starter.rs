//! The files that `almacl new` creates: a small kernel that works, for its author to change.

use std::path::Path;

use anyhow::{Result, ensure};
use bitstream_db::Digest;

use crate::sources::{self, Source};

/// The kernel's name and id in the files of almaif-rtl/starter, which are replaced in the copy.
const PLACEHOLDER_NAME: &str = "starter";
const PLACEHOLDER_ID: &str = "0x80000000";
const MAX_NAME_LENGTH: usize = 48;

/// Writes the files into `folder`, which must be empty or absent. Returns the new kernel's name, which
/// comes from the folder's.
pub fn create(folder: &Path) -> Result<String> {
    let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name = folder_name.to_lowercase().replace('-', "_");
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.len() <= MAX_NAME_LENGTH
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(
        is_valid,
        "{name:?} cannot name a kernel: use a letter, and then up to {} letters, digits, - and _",
        MAX_NAME_LENGTH - 1
    );
    let is_free = match folder.read_dir() {
        Ok(mut files) => files.next().is_none(),
        Err(_) => !folder.exists(),
    };
    ensure!(is_free, "{} is there already", folder.display());

    // This id is far above the registry's. Ids need to be unique only within one image.
    let id = format!("0x8{:.7}", Digest::of(name.as_bytes()));
    let mut files = Vec::new();
    for source in sources::folder("starter") {
        let text = source.text.replace(PLACEHOLDER_ID, &id).replace(PLACEHOLDER_NAME, &name);
        files.push(Source::new(source.name.replace(PLACEHOLDER_NAME, &name), text));
    }
    sources::write(folder, &files)?;
    Ok(format!("user.{name}"))
}

//! `almacl db init`, `rotate-key` and `keygen`, which make signing keys.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bitstream_db::Location;
use bitstream_db::publish::{Publisher, SigningKey};
use clap::Args;

use super::key_source::KeySource;
use super::place::{self, WriteArgs};

#[derive(Args)]
#[command(mut_arg("root_key", |root_key| root_key.hide(true)))]
pub struct Init {
    #[command(flatten)]
    target: WriteArgs,
}

#[derive(Args)]
pub struct Rotate {
    #[command(flatten)]
    target: WriteArgs,
    /// The file for the new secret key; it is made unless it is there
    #[arg(long, value_name = "FILE")]
    new_key: KeySource,
}

#[derive(Args)]
pub struct Keygen {
    /// The file for the secret key; it is made unless it is there
    #[arg(value_name = "FILE")]
    key: KeySource,
}

impl Init {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let WriteArgs { db, signing } = &self.target;
        let access = signing.credentials.access_for_writing(db)?;
        Publisher::check_vacant(&access)?;
        let key = read_or_make(&signing.key, Some(&access.location))?;
        let public = key.public();
        signing.publisher_with(&access, key).init()?;
        Ok(writeln!(out, "{public}")?)
    }
}

impl Rotate {
    /// The new key is on disk before the database names it, so a crash cannot lose it.
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let publisher = self.target.publisher()?;
        publisher.check_root_key()?;
        let next = read_or_make(&self.new_key, Some(&place::locate(&self.target.db)?))?;
        publisher.rotate_key(&next)?;
        Ok(writeln!(out, "{}", next.public())?)
    }
}

impl Keygen {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        Ok(writeln!(out, "{}", read_or_make(&self.key, None)?.public())?)
    }
}

/// Reads a signing key, or makes a new one if its file is not there.
fn read_or_make(source: &KeySource, database: Option<&Location>) -> Result<SigningKey> {
    source.check()?;
    let KeySource::Path(file) = source else { return source.read() };
    let key_folder = make_folder(std::path::absolute(file)?.parent().unwrap_or(file))?;
    if let Some(Location::Folder(folder)) = database {
        ensure!(
            !key_folder.starts_with(make_folder(folder)?),
            "the signing key must not be inside the database's folder, which is made to be served; put {} elsewhere",
            file.display()
        );
    }
    // An empty file, such as `mktemp` makes or a full disk leaves, holds no key to lose.
    if file.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0) {
        fs::remove_file(file).with_context(|| format!("cannot replace {}", file.display()))?;
    }
    if file.exists() {
        let key = SigningKey::read(file)?;
        eprintln!("Using the key that is already in {}.", file.display());
        return Ok(key);
    }
    let key = SigningKey::generate().context("cannot make a key")?;
    key.write_new(file)?;
    Ok(key)
}

/// Makes a folder if need be, and returns its path with all links resolved.
fn make_folder(folder: &Path) -> Result<PathBuf> {
    (fs::create_dir_all(folder).and_then(|()| folder.canonicalize()))
        .with_context(|| format!("cannot make {}", folder.display()))
}

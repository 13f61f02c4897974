//! `almacl db init`, `almacl build` and `almacl db serve`.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use bitstream_db::publish::{PublishError, Publisher, SigningKey};
use bitstream_db::server;
use clap::Args;
use semver::Version;

use crate::images;

#[derive(Args)]
pub struct Init {
    /// The database's folder
    dir: PathBuf,
    #[command(flatten)]
    signing: Signing,
}

#[derive(Args)]
pub struct Build {
    /// The shell to build for: virtual
    #[arg(long, value_name = "NAME")]
    shell: String,
    /// The database's folder
    #[arg(long, value_name = "DIR")]
    db: PathBuf,
    #[command(flatten)]
    signing: Signing,
    /// The images' version
    #[arg(long, default_value = "1.0.0")]
    version: Version,
    /// Build an image for each of these kernels, rather than one for each family
    #[arg(value_name = "KERNEL")]
    kernels: Vec<String>,
}

#[derive(Args)]
pub struct Serve {
    /// The database's folder
    dir: PathBuf,
    /// The address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8420")]
    listen: String,
}

#[derive(Args)]
struct Signing {
    /// The file with the secret signing key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// For how many days clients accept the index from the network
    #[arg(long, value_name = "DAYS", default_value_t = 90, value_parser = clap::value_parser!(u64).range(1..=36500))]
    valid_days: u64,
}

impl Signing {
    fn expiry(&self) -> SystemTime {
        SystemTime::now() + Duration::from_hours(24 * self.valid_days)
    }
}

impl Init {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let (folder, key_file) = (&self.dir, &self.signing.key);
        ensure!(!Publisher::holds_database(folder), PublishError::Exists(folder.clone()));
        let key_folder =
            std::path::absolute(key_file)?.parent().map(Path::to_owned).unwrap_or_default();
        ensure!(
            !make_folder(&key_folder)?.starts_with(make_folder(folder)?),
            "the signing key must not be inside the database's folder, which is made to be served; put {} elsewhere",
            key_file.display()
        );
        let key = if key_file.exists() {
            let key = SigningKey::read(key_file)?;
            eprintln!("Signing with the key that is already in {}.", key_file.display());
            key
        } else {
            let key = SigningKey::generate().context("cannot make a key")?;
            key.write_new(key_file)?;
            key
        };
        Publisher { folder, key: &key, expiry: self.signing.expiry() }.init()?;
        Ok(writeln!(out, "{}", key.public())?)
    }
}

impl Build {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let images = images::build(&self.shell, &self.kernels, &self.version)?;
        check_is_database(&self.db)?;
        let (key, expiry, built) =
            (SigningKey::read(&self.signing.key)?, self.signing.expiry(), images.len());
        let added =
            Publisher { folder: &self.db, key: &key, expiry }.publish(&self.shell, images)?;
        let (folder, expiry) = (self.db.display(), humantime::format_rfc3339_seconds(expiry));
        Ok(writeln!(
            out,
            "Images published in {folder}: {added} new, {} unchanged. The index expires at {expiry}.",
            built - added
        )?)
    }
}

impl Serve {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        check_is_database(&self.dir)?;
        let listener = TcpListener::bind(&self.listen)
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        writeln!(out, "http://{}/", listener.local_addr()?)?;
        server::serve(&self.dir, listener).context("the server failed")
    }
}

fn check_is_database(folder: &Path) -> Result<()> {
    ensure!(
        Publisher::holds_database(folder),
        "{} holds no database; make one with `almacl db init`",
        folder.display()
    );
    Ok(())
}

/// Returns the folder's path without links.
fn make_folder(folder: &Path) -> Result<PathBuf> {
    (fs::create_dir_all(folder).and_then(|()| folder.canonicalize()))
        .with_context(|| format!("cannot make {}", folder.display()))
}

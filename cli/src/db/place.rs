//! The arguments that say where a database is, and how to read or sign it.

use std::path::PathBuf;
use std::time::Duration;

use almacl::config::{self, Config, Setting};
use anyhow::{Context, Result};
use bitstream_db::publish::{Publisher, SigningKey, Snapshot};
use bitstream_db::{Access, Location, PublicKey};
use clap::Args;

use super::key_source::KeySource;

#[derive(Args, Default)]
pub struct Credentials {
    /// A file with the bearer token for a private web server
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Take S3 credentials from the role of this EC2 instance or container, if there are no others
    #[arg(long)]
    pub s3_instance_role: bool,
    /// Send S3 requests unsigned, even if there are credentials
    #[arg(long, conflicts_with = "s3_instance_role")]
    pub s3_anonymous: bool,
}

#[derive(Args)]
pub struct ReadArgs {
    /// The database: a folder, or an http://, https:// or s3:// URL
    pub db: String,
    /// The database's public key, unless it is a folder or is configured
    #[arg(long, value_name = "KEY")]
    pub key: Option<String>,
    #[command(flatten)]
    pub credentials: Credentials,
}

#[derive(Args)]
#[group(args = ["key"])]
pub struct Signing {
    /// The secret signing key: a file or a pipe, - for standard input, or env:NAME for a variable
    #[arg(long, value_name = "FILE")]
    pub key: KeySource,
    /// With a publisher's key: the database's public key, unless it is a folder or is configured
    #[arg(long, value_name = "KEY")]
    root_key: Option<String>,
    /// For how many days clients accept the index from the network [default: as before, at first 90]
    #[arg(long, value_name = "DAYS", value_parser = clap::value_parser!(u64).range(1..=36500))]
    valid_days: Option<u64>,
    #[command(flatten)]
    pub credentials: Credentials,
}

#[derive(Args)]
pub struct WriteArgs {
    /// The database: a folder, or an http://, https:// or s3:// URL
    pub db: String,
    #[command(flatten)]
    pub signing: Signing,
}

pub fn locate(text: &str) -> Result<Location> {
    Ok(config::locate(Setting::new(text.to_owned(), "the database"))?.value)
}

impl Credentials {
    /// How to reach a database: these options, and for the rest what the config file says of it.
    pub fn access(&self, place: &str) -> Result<Access> {
        let mut access = Access::new(locate(place)?);
        if !matches!(access.location, Location::Folder(_)) {
            let configured = Config::load()?
                .databases
                .into_iter()
                .find(|known| known.location == access.location);
            access = configured.unwrap_or(access);
        }
        self.apply_to(access)
    }

    pub fn apply_to(&self, mut access: Access) -> Result<Access> {
        if let Some(file) = &self.token_file {
            access.token = Some(config::read_token(file)?);
        }
        if self.s3_instance_role || self.s3_anonymous {
            access.s3_instance_role = self.s3_instance_role;
            access.s3_anonymous = self.s3_anonymous;
        }
        Ok(access)
    }

    /// Like `access`, for writing. A config file's `s3-anonymous` is about reading, so it is left out.
    pub fn access_for_writing(&self, place: &str) -> Result<Access> {
        Ok(Access { s3_anonymous: self.s3_anonymous, ..self.access(place)? })
    }
}

impl ReadArgs {
    /// The key is parsed here, since clap would repeat a secret key that was given by mistake.
    pub fn public_key(&self) -> Result<Option<PublicKey>> {
        self.key.as_deref().map(str::parse).transpose().context("--key")
    }

    pub fn open(&self) -> Result<Snapshot> {
        let key = self.public_key()?;
        let access = self.credentials.access(&self.db)?;
        Ok(Snapshot::open(&Access { key: key.or(access.key), ..access })?)
    }
}

impl Signing {
    pub fn publisher(&self, place: &str) -> Result<Publisher> {
        let mut access = self.credentials.access_for_writing(place)?;
        if let Some(text) = &self.root_key {
            access.key = Some(text.parse().context("--root-key")?);
        }
        Ok(self.publisher_with(&access, self.key.read()?))
    }

    pub fn publisher_with(&self, access: &Access, key: SigningKey) -> Publisher {
        Publisher::new(access, key, self.valid_days.map(|days| Duration::from_hours(24 * days)))
    }
}

impl WriteArgs {
    pub fn publisher(&self) -> Result<Publisher> {
        self.signing.publisher(&self.db)
    }
}

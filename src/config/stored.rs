//! The TOML files that users keep: the config file, lock files and manifests.

use std::fs::{self, File};
use std::io::{self, Read};
use std::num::NonZeroU32;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::ConfigError;
use crate::library::Pin;

/// The version of each of these formats.
pub const VERSION: u32 = 1;
const MAX_CONFIG_SIZE: u64 = 1 << 20;
const MAX_LOCK_SIZE: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ConfigFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    pub(super) boards: Option<Boards>,
    #[serde(default, rename = "database")]
    pub databases: Vec<DatabaseEntry>,
    pub(super) db_timeout_ms: Option<NonZeroU32>,
    pub(super) cache: Option<String>,
    pub(super) cache_size: Option<String>,
    pub(super) lock: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(super) enum Boards {
    Line(String),
    List(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DatabaseEntry {
    pub url: String,
    pub(super) key: Option<String>,
    pub(super) token_file: Option<String>,
    #[serde(default)]
    pub(super) s3_instance_role: bool,
    #[serde(default)]
    pub(super) s3_anonymous: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockFile {
    pub version: u32,
    #[serde(default, rename = "image")]
    pub pins: Vec<Pin>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        read(path)
    }
}

impl LockFile {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        // A program reads the default lock file unasked, and must not wait for ever on a FIFO.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(ConfigError::new(path.display(), "it is not a regular file"));
        }
        let file: Self = parse(path, &read_text(path, MAX_LOCK_SIZE)?)?;
        // A pin with a name that no shell can have would pass for another board's, and be ignored.
        for pin in &file.pins {
            for name in [&pin.shell, &pin.shell_build] {
                bitstream_db::check_name(name).map_err(|error| {
                    ConfigError::new(
                        format!("{}, the pin of {:?}", path.display(), pin.name),
                        error,
                    )
                })?;
            }
        }
        Ok(file)
    }
}

/// Whether there is anything at `path`. A link whose target is missing counts, so that it is reported
/// instead of being taken for the absence of a file.
pub fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Reads a versioned TOML file of at most 1 MiB.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, ConfigError> {
    parse(path, &read_text(path, MAX_CONFIG_SIZE)?)
}

pub fn read_token_text(path: &Path) -> Result<String, ConfigError> {
    read_text(path, MAX_CONFIG_SIZE)
}

fn read_text(path: &Path, limit: u64) -> Result<String, ConfigError> {
    let read = || {
        if fs::metadata(path)?.len() > limit {
            return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
        }
        io::read_to_string(File::open(path)?.take(limit))
    };
    read().map_err(|error| {
        let origin = format!("cannot read {}", path.display());
        match fs::read_link(path) {
            Ok(target) if error.kind() == io::ErrorKind::NotFound => {
                let cause = format!("it is a link to {}, which does not exist", target.display());
                ConfigError::new(origin, cause)
            }
            _ => ConfigError::new(origin, error),
        }
    })
}

/// Parses the text of a versioned TOML file. `path` names the file in errors.
pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, ConfigError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }

    let malformed = |error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        let mut cause = error.message().to_owned();
        // Text copied from a web page often has one, and no editor shows it.
        if text.lines().nth(line - 1).is_some_and(|line| line.contains('\u{A0}')) {
            cause += "; this line has a no-break space, which TOML does not take as a space";
        }
        ConfigError::new(format!("{}, line {line}", path.display()), cause)
    };
    // The version comes first, since a later one may have other keys.
    match toml::from_str::<Versioned>(text).map_err(malformed)?.version {
        None | Some(VERSION) => toml::from_str(text).map_err(malformed),
        Some(other) => {
            let cause = format!("it has version {other} but this almacl reads version {VERSION}");
            Err(ConfigError::new(path.display(), cause))
        }
    }
}

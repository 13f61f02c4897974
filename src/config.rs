//! The settings in force: the config file, with environment variables over it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use bitstream_db::{Access, Location};
use serde::Deserialize;

use crate::boards::{Spec, SpecError};
use crate::fabric::{Fabric, Library};

const VERSION: u32 = 1;
const MAX_FILE_SIZE: u64 = 1 << 20;
const DEFAULT_STALL_MS: u32 = 10_000;
/// The runtime keeps a bit for each device of a context.
const MAX_BOARDS: usize = 32;

#[derive(Clone)]
pub struct Config {
    pub file: Option<PathBuf>,
    /// `None` if neither the file nor the environment names any.
    pub boards: Option<Setting<Vec<Spec>>>,
    pub database: Option<Access>,
    pub cache: Option<PathBuf>,
    pub trace: Option<PathBuf>,
}

/// A value, and where the user gave it.
#[derive(Clone)]
pub struct Setting<T> {
    pub value: T,
    pub origin: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {cause}")]
pub struct ConfigError {
    origin: String,
    cause: String,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ConfigFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    boards: Option<Boards>,
    db: Option<String>,
    db_key: Option<String>,
    db_timeout_ms: Option<std::num::NonZeroU32>,
    cache: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Boards {
    Line(String),
    List(Vec<String>),
}

impl Config {
    pub fn load() -> Result<Self, ConfigError> {
        let file = find_file();
        let stored = file.as_deref().map(read_file).transpose()?.unwrap_or_default();
        let file_name = file.as_deref().unwrap_or(Path::new("")).display().to_string();
        let setting =
            |variable: &str, key: &str, stored: Option<String>| match variable_text(variable)? {
                Some(value) => Ok(Some(Setting { value, origin: variable.to_owned() })),
                None => Ok(stored
                    .filter(|value| !value.trim().is_empty())
                    .map(|value| Setting { value, origin: format!("`{key}` in {file_name}") })),
            };
        // A relative path in the file starts at the file; one in a variable, where the program starts.
        let resolve = |path: &Path, variable: &str| {
            let path = match (path.strip_prefix("~"), dirs::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => path.to_owned(),
            };
            let folder = file
                .as_deref()
                .and_then(Path::parent)
                .filter(|_| self::variable(variable).is_none());
            let path = folder.map_or(path.clone(), |folder| folder.join(path));
            std::path::absolute(&path).unwrap_or(path)
        };

        let boards = stored.boards.map(|boards| match boards {
            Boards::Line(line) => line,
            Boards::List(list) => list.join(" "),
        });
        let boards = setting("ALMACL_BOARDS", "boards", boards)?
            .map(|line| line.parse(Spec::parse_list))
            .transpose()?;
        let cache = (variable("ALMACL_CACHE").or(stored.cache.map(OsString::from)))
            .map(|path| resolve(Path::new(&path), "ALMACL_CACHE"))
            .or_else(|| Some(dirs::cache_dir()?.join("almacl")));
        let mut database = None;
        if let Some(location) = setting("ALMACL_DB", "db", stored.db)? {
            let key = setting("ALMACL_DB_KEY", "db-key", stored.db_key)?
                .map(|key| key.parse(str::parse))
                .transpose()?;
            let Setting { value, origin } = location.parse(str::parse)?;
            let location = match value {
                Location::Folder(path) => Location::Folder(resolve(&path, "ALMACL_DB")),
                Location::Web(_) if key.is_none() => {
                    let cure =
                        "a remote database needs its public key; set ALMACL_DB_KEY or `db-key`";
                    return Err(ConfigError::new(origin, cure));
                }
                web => web,
            };
            let stall = Duration::from_millis(
                stored.db_timeout_ms.map_or(DEFAULT_STALL_MS, u32::from).into(),
            );
            database = Some(Access {
                location,
                key: key.map(|key| key.value),
                cache: cache.clone(),
                stall,
            });
        }
        Ok(Self {
            file,
            boards,
            database,
            cache,
            trace: variable("ALMACL_TRACE").map(PathBuf::from),
        })
    }

    /// Opens the boards. One that is absent or broken is logged and left out; a mistake is an error.
    pub fn open_boards(&self) -> Result<Vec<Fabric>, ConfigError> {
        let Some(Setting { value: specs, origin }) = &self.boards else { return Ok(Vec::new()) };
        let library = self.database.clone().map(|access| Arc::new(Library::new(access)));
        let mut fabrics = Vec::new();
        for spec in specs {
            match Fabric::open(spec, fabrics.len(), library.as_ref()) {
                Ok(opened) => fabrics.extend(opened),
                Err(SpecError::Unavailable(why)) => {
                    log::warn!("the board {spec} is left out: {why}")
                }
                Err(error) => return Err(ConfigError::new(origin, error)),
            }
            if fabrics.len() > MAX_BOARDS {
                return Err(ConfigError::new(
                    origin,
                    format!("there can be at most {MAX_BOARDS} boards"),
                ));
            }
        }
        Ok(fabrics)
    }
}

impl Setting<String> {
    fn parse<T, E: fmt::Display>(
        self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Setting<T>, ConfigError> {
        match parse(&self.value) {
            Ok(value) => Ok(Setting { value, origin: self.origin }),
            Err(error) => Err(ConfigError::new(self.origin, error)),
        }
    }
}

impl ConfigError {
    fn new(origin: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { origin: origin.to_string(), cause: cause.to_string() }
    }
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}

fn variable_text(name: &str) -> Result<Option<String>, ConfigError> {
    variable(name)
        .map(|value| value.into_string().map_err(|_| ConfigError::new(name, "it is not UTF-8")))
        .transpose()
}

fn find_file() -> Option<PathBuf> {
    variable("ALMACL_CONFIG").map(PathBuf::from).or_else(|| {
        let folders = dirs::config_dir().into_iter().chain([PathBuf::from("/etc")]);
        folders.map(|folder| folder.join("almacl/config.toml")).find(|file| file.exists())
    })
}

fn read_file(path: &Path) -> Result<ConfigFile, ConfigError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }

    let read = || {
        let metadata = fs::metadata(path)?;
        if metadata.len() > MAX_FILE_SIZE {
            return Err(io::Error::other("it is larger than 1 MiB"));
        }
        io::read_to_string(File::open(path)?.take(MAX_FILE_SIZE))
    };
    let text = read()
        .map_err(|error| ConfigError::new(format!("cannot read {}", path.display()), error))?;
    let malformed = |error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        ConfigError::new(format!("{}, line {line}", path.display()), error.message())
    };
    // The version comes first, since a later one may have other keys.
    match toml::from_str::<Versioned>(&text).map_err(malformed)?.version {
        None | Some(VERSION) => toml::from_str(&text).map_err(malformed),
        Some(other) => {
            let cause = format!("it has version {other} but this almacl reads version {VERSION}");
            Err(ConfigError::new(path.display(), cause))
        }
    }
}

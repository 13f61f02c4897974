//! The settings in force: the config file, with environment variables over it.

mod boards;
mod databases;
mod device_type;
mod error;
mod layers;
pub mod stored;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bitstream_db::{Access, Cache};
pub use boards::OpenBoards;
use bytesize::ByteSize;
pub use databases::{MAX_DATABASES, locate, read_token};
pub use device_type::DeviceType;
pub use error::ConfigError;
pub use layers::Setting;
use layers::{layered, variable};
use stored::{ConfigFile, LockFile};

use crate::boards::{Spec, machine_path};
use crate::client::{self, Client};
use crate::companion::{self, Companion};
use crate::library::{Freshness, Library, Lock};
use crate::{recording, summary};

/// The lock file that is used if it is in the folder where a program starts.
pub const DEFAULT_LOCK: &str = "almacl.lock";
/// The value of `lock` that asks for no lock file.
pub const NO_LOCK: &str = "none";
const FILE: &str = "almacl/config.toml";

/// The settings in force.
#[derive(Clone)]
pub struct Config {
    pub file: Option<PathBuf>,
    /// `None` if neither the file nor the environment names any.
    pub boards: Option<Setting<Vec<Spec>>>,
    /// Whether the system's daemon is used when no board is named.
    pub has_system_daemon: bool,
    /// A loader's list of vendors, whose first other driver becomes a companion if none is named.
    pub companion_from: Option<PathBuf>,
    /// The type that boards report, if not their own.
    pub device_type: Option<DeviceType>,
    /// In order of priority.
    pub databases: Vec<Access>,
    pub cache: Option<Cache>,
    pub lock: Option<PathBuf>,
    pub trace: Option<PathBuf>,
    /// The folder in which builds and launches are recorded.
    pub recording: Option<PathBuf>,
    /// Whether the driver says at exit where the kernels ran.
    pub has_summary: bool,
    pub freshness: Freshness,
}

impl Config {
    pub fn load() -> Result<Self, ConfigError> {
        let found = Self::find_file();
        let stored = found.as_deref().map(ConfigFile::read).transpose()?.unwrap_or_default();
        let file = found.as_deref().unwrap_or(Path::new(""));

        let boards = boards::named(file, stored.boards)?;
        let stall = stored
            .db_timeout_ms
            .map_or(Access::DEFAULT_STALL, |ms| Duration::from_millis(ms.get().into()));
        let cache_size = match layered("ALMACL_CACHE_SIZE", file, "cache-size", stored.cache_size)?
        {
            Some(size) => size.parse(parse_size)?.value,
            None => Cache::DEFAULT_CAP,
        };
        let cache_folder = match layered("ALMACL_CACHE", file, "cache", stored.cache)? {
            Some(folder) => Some(folder.path()),
            None => dirs::cache_dir().map(|folder| folder.join("almacl")),
        };
        let cache = cache_folder.map(|folder| Cache::new(&folder, cache_size));
        let lock = match layered("ALMACL_LOCK", file, "lock", stored.lock)? {
            Some(lock) => (lock.value.trim() != NO_LOCK).then(|| lock.path()),
            None => std::path::absolute(DEFAULT_LOCK).ok().filter(|path| stored::is_present(path)),
        };
        let device_type = match Setting::from_variable(DeviceType::VARIABLE)? {
            Some(name) => Some(name.parse(str::parse)?.value),
            None => None,
        };
        let has_summary = match Setting::from_variable(summary::VARIABLE)? {
            Some(text) => text.parse(|text| text.trim().parse::<bool>())?.value,
            None => false,
        };
        Ok(Self {
            boards,
            device_type,
            companion_from: variable("ALMACL_COMPANION").map(PathBuf::from),
            has_system_daemon: client::system_socket().exists(),
            databases: databases::resolve(file, stored.databases, stall)?,
            cache,
            lock,
            trace: variable("ALMACL_TRACE").map(PathBuf::from),
            recording: variable(recording::VARIABLE).map(PathBuf::from),
            has_summary,
            freshness: Freshness::Quick,
            file: found,
        })
    }

    /// The config file in force.
    pub fn find_file() -> Option<PathBuf> {
        variable("ALMACL_CONFIG").map(PathBuf::from).or_else(|| {
            Self::users_file()
                .into_iter()
                .chain([Path::new("/etc").join(FILE)])
                .find(|file| stored::is_present(file))
        })
    }

    /// Where the user's own config file is or would be.
    pub fn users_file() -> Option<PathBuf> {
        Some(dirs::config_dir()?.join(FILE))
    }

    pub fn start_trace(&self) {
        if let Some(path) = &self.trace
            && let Err(error) = crate::trace::start(path)
        {
            log::warn!("ALMACL_TRACE: cannot write {}: {error}", path.display());
        }
    }

    pub fn read_lock(&self) -> Result<Option<Lock>, ConfigError> {
        let Some(path) = self.lock.clone() else { return Ok(None) };
        Ok(Some(Lock { pins: LockFile::read(&path)?.pins, path }))
    }

    /// Opens the boards. A board that is absent or broken is left out, but a mistake in its
    /// options is an error.
    pub fn open_boards(&self) -> Result<OpenBoards, ConfigError> {
        let Some(Setting { value: specs, origin, .. }) = self.boards_to_open() else {
            return Ok(OpenBoards::default());
        };
        let library = Arc::new(Library::new(
            self.databases.clone(),
            self.cache.clone(),
            self.read_lock()?,
            self.freshness,
        ));
        let vendors = self.companion_from.clone().unwrap_or_else(Self::vendors);
        let mut opened = OpenBoards::open(&specs, &library, &vendors)
            .map_err(|error| ConfigError::new(origin, error))?;
        if self.companion_from.is_some() && !specs.iter().any(|spec| spec.kind == Companion::KIND) {
            match Companion::open(&Spec::of(Companion::KIND), &vendors) {
                Ok(companions) => opened.companions = companions,
                Err(why) => log::info!("there is no companion: {why}"),
            }
        }
        Ok(opened)
    }

    /// The boards that are named. If none is, the system's daemon, or else the cards that identify
    /// themselves, provided that there is a database for them.
    fn boards_to_open(&self) -> Option<Setting<Vec<Spec>>> {
        if self.boards.is_some() {
            self.boards.clone()
        } else if self.has_system_daemon {
            Some(Setting::new(vec![Spec::of(Client::KIND)], "the system's daemon"))
        } else if !self.databases.is_empty() {
            Some(Setting::new(vec![Spec::auto()], "the cards found"))
        } else {
            None
        }
    }

    /// The loader's folder of drivers. `OCL_ICD_VENDORS` is ignored if it names a single library,
    /// since that is likely to be almacl itself.
    pub fn vendors() -> PathBuf {
        variable("OCL_ICD_VENDORS")
            .map(PathBuf::from)
            .filter(|path| path.is_dir())
            .unwrap_or_else(|| machine_path(companion::VENDORS))
    }
}

fn parse_size(text: &str) -> Result<u64, String> {
    text.trim()
        .parse()
        .map(|ByteSize(bytes)| bytes)
        .map_err(|_| format!("{text:?} is not a size, such as 10GiB"))
}

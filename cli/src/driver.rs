//! Finding libalmacl.so, and starting a program on it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use almacl::Client;
use almacl::Companion;
use almacl::Fabric;
use almacl::boards::{Spec, discovery};
use almacl::config::{Config, ConfigError, OpenBoards, Setting};
use anyhow::{Context, Result, ensure};

pub const LIBRARY: &str = "libalmacl.so";
const DEFAULT_BOARD: &str = "virtual";

/// Finds the driver that belongs with this command. It lies beside the command in a build folder, and in
/// `../lib` after installation. `ALMACL_DRIVER` overrides both.
pub fn library() -> Result<PathBuf> {
    let candidates = match named_library() {
        Some(path) => vec![path::absolute(path)?],
        None => {
            let command = env::current_exe().context("cannot find this command's own file")?;
            let prefix = command.ancestors().nth(2);
            [command.with_file_name(LIBRARY)]
                .into_iter()
                .chain(prefix.map(|prefix| prefix.join("lib").join(LIBRARY)))
                .collect()
        }
    };
    let tried: Vec<_> = candidates.iter().map(|path| path.display().to_string()).collect();
    (candidates.into_iter().find(|path| path.is_file()))
        .with_context(|| format!("there is no driver at {}", tried.join(" or ")))
}

/// The boards that a program gets under `almacl run`. There is always at least one.
pub struct Boards {
    pub fabrics: Vec<Fabric>,
    /// The boards that are reached through a daemon.
    pub shared: Vec<Client>,
    /// False if no board is configured, so that the virtual board is used by default.
    pub are_configured: bool,
}

impl Boards {
    pub fn open(config: &Config) -> Result<Self, ConfigError> {
        let opened = config.open_boards()?;
        if opened.count() > 0 {
            for sentence in &opened.left_out {
                log::warn!("{sentence}");
            }
        }
        Self::of(opened, config)
    }

    /// Uses the opened boards, or the virtual board if none is configured. If boards are configured but
    /// none of them works, that is an error, since a virtual board would hide the fault.
    pub fn of(opened: OpenBoards, config: &Config) -> Result<Self, ConfigError> {
        let OpenBoards { fabrics, shared, left_out, .. } = opened;
        if !fabrics.is_empty() || !shared.is_empty() {
            return Ok(Self { fabrics, shared, are_configured: true });
        } else if !left_out.is_empty() {
            return Err(ConfigError::new("no board is usable", left_out.join("; ")));
        }
        let value = Spec::parse_list(DEFAULT_BOARD).unwrap_or_default();
        let boards = Some(Setting::new(value, "the default board"));
        Ok(Self {
            fabrics: Config { boards, ..config.clone() }.open_boards()?.fabrics,
            shared,
            are_configured: false,
        })
    }

    /// The boards that this process opens itself, for a command that works with their databases.
    pub fn own(self) -> Result<Vec<Fabric>> {
        ensure!(
            !self.fabrics.is_empty(),
            "every board is a daemon's, which has its own databases and cache; use the daemon's config file"
        );
        Ok(self.fabrics)
    }
}

/// For each card that is installed but not in use, the line that would add it to the configuration.
pub fn unused_cards(opened: &OpenBoards) -> Vec<String> {
    let found = discovery::identified().into_iter().chain(discovery::unidentified());
    found.filter(|found| !opened.has(&found.card)).map(|found| found.line).collect()
}

/// Prepares to run a program with this driver as its only OpenCL platform. A broken configuration is
/// reported here, because the program itself would only see that there is no platform.
pub fn command(program: &OsStr, config: Config, has_companion: bool) -> Result<Command> {
    let vendors = config.companion_from.clone().unwrap_or_else(Config::vendors);
    let library = library()?;
    let mut command = on_boards(program, &Config { companion_from: None, ..config })?;
    command.env("ALMACL_COMPANION", if has_companion { vendors } else { PathBuf::new() });
    make_only_platform(&mut command, &library);
    Ok(command)
}

/// Prepares to run a program on the configured boards, or on the virtual board if there are none.
pub fn on_boards(program: &OsStr, config: &Config) -> Result<Command> {
    let mut command = Command::new(program);
    if !Boards::of(config.open_boards()?, config)?.are_configured {
        let companions = config
            .boards
            .iter()
            .flat_map(|boards| &boards.value)
            .filter(|spec| spec.kind == Companion::KIND);
        command.env(
            "ALMACL_BOARDS",
            String::from_iter(companions.map(|spec| format!("{spec} "))) + DEFAULT_BOARD,
        );
    }
    Ok(command)
}

/// Makes either ICD loader use only `library`. ocl-icd accepts a library in `OCL_ICD_VENDORS`. The Khronos
/// loader expects a folder there, so it finds no vendor, and loads the library in `OCL_ICD_FILENAMES`.
pub fn make_only_platform(command: &mut Command, library: &Path) {
    command.env("OCL_ICD_VENDORS", library).env("OCL_ICD_FILENAMES", library);
}

/// The driver that the user has chosen with `ALMACL_DRIVER`, if any.
pub fn named_library() -> Option<OsString> {
    env::var_os("ALMACL_DRIVER").filter(|path| !path.is_empty())
}

//! `almacl doctor`: each thing that stands between a program and a board, checked in turn.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};
use std::{env, io};

use almacl::Catalog;
use almacl::Client;
use almacl::Fabric;
use almacl::VENDORS;
use almacl::boards::SetupProblem;
use almacl::boards::rtl::image as rtl;
use almacl::config::stored::ConfigFile;
use almacl::config::{Config, OpenBoards};
use almacl::library::{Freshness, Source};
use almacl_compiler::Toolchain;
use almacl_device::{BuiltInKernels, Device};
use anyhow::Result;
use bitstream_db::{Access, BitstreamEntry, Cache, Database, Error, IndexError, Location, files};
use serde::Serialize;

use crate::driver::{self, Boards};
use crate::{opencl, text};

/// An index that expires sooner than this gets a note.
const EXPIRY_NOTICE: Duration = Duration::from_hours(7 * 24);
const RENEW: &str = "its publisher renews it by running `almacl db refresh`";
/// The settings in the environment, each of which follows `ALMACL_`.
const VARIABLES: &str = "BOARDS BUILD_OPTIONS CACHE CACHE_SIZE COMPANION CONFIG DAEMON_TOKEN DB \
    DB_KEY DB_TOKEN DEVICE_TYPE DRIVER LITEX_TOOLS LLVM LOCK LOG RECORD ROOT SUMMARY TRACE";

/// One line of the report.
#[derive(Serialize)]
struct Finding {
    check: &'static str,
    /// `ok`, `note` or `problem`.
    status: &'static str,
    detail: String,
    /// What the user can do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    cure: Option<String>,
}

#[derive(Default)]
struct Report(Vec<Finding>);

pub fn run(as_json: bool, out: &mut impl Write) -> Result<ExitCode> {
    let mut report = Report::default();
    report.check_installation();
    report.check_compiler();
    report.check_variables();
    report.check_configuration();
    if as_json {
        writeln!(out, "{:#}", serde_json::json!(report.0))?;
    } else {
        for Finding { check, status, detail, cure } in &report.0 {
            writeln!(out, "{status:<8}{check:<14}{detail}")?;
            if let Some(cure) = cure {
                writeln!(out, "{:<22}-> {cure}", "")?;
            }
        }
    }
    let has_problem = report.0.iter().any(|finding| finding.status == "problem");
    Ok(if has_problem { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Report {
    fn ok(&mut self, check: &'static str, detail: impl Display) {
        self.0.push(Finding { check, status: "ok", detail: detail.to_string(), cure: None });
    }

    fn note(&mut self, check: &'static str, detail: impl Display, cure: &str) {
        self.0.push(Finding {
            check,
            status: "note",
            detail: detail.to_string(),
            cure: Some(cure.to_owned()),
        });
    }

    fn problem(&mut self, check: &'static str, detail: impl Display, cure: &str) {
        self.0.push(Finding {
            check,
            status: "problem",
            detail: format!("{detail:#}"),
            cure: Some(cure.to_owned()),
        });
    }

    fn check_installation(&mut self) {
        match opencl::Loader::open() {
            Ok(_) => self.ok("loader", opencl::LOADER),
            Err(error) => self.problem(
                "loader",
                error,
                "install an OpenCL loader, such as the package ocl-icd-libopencl1",
            ),
        }
        match driver::library() {
            Ok(library) => self.ok("driver", library.display()),
            Err(error) => self.problem(
                "driver",
                error,
                "run `make install`, or set ALMACL_DRIVER to the library's path",
            ),
        }
        let vendors = env::var_os("OCL_ICD_VENDORS")
            .filter(|path| !path.is_empty())
            .map_or(VENDORS.into(), PathBuf::from);
        match registration(&vendors) {
            Some(library) if library.is_absolute() && !library.is_file() => {
                let detail = format!(
                    "{} names {}, which does not exist",
                    vendors.display(),
                    library.display()
                );
                self.problem("registration", detail, "run `make install` again");
            }
            Some(library) => self.ok("registration", library.display()),
            None => {
                let detail = format!("{} does not list the driver", vendors.display());
                self.note(
                    "registration",
                    detail,
                    "start programs with `almacl run`, or run `sudo make install`",
                );
            }
        }
    }

    /// Built-in kernels and SPIR-V need no clang, so its absence is only a note.
    fn check_compiler(&mut self) {
        match Toolchain::find() {
            Ok(tools) => {
                let detail =
                    format!("{} and {}", tools.clang.display(), tools.translator.display());
                self.ok("compiler", detail);
            }
            Err(error) => self.note(
                "compiler",
                "boards cannot build OpenCL C; built-in kernels and SPIR-V still work",
                &error.log.trim_start_matches("error: ").trim_end().replace('\n', " "),
            ),
        }
    }

    /// Images for `rtl` that have been built already run without these tools, so their absence is only a note.
    fn check_simulator_tools(&mut self) {
        match almacl_hwgen::simulator_tool_versions() {
            Ok([verilator, _]) => self.ok("simulator", verilator.trim()),
            Err(error) => {
                self.note("simulator", "no image can be built for rtl", &format!("{error:#}"));
            }
        }
    }

    /// Nothing else reports a variable whose name is mistyped, since nothing reads it.
    fn check_variables(&mut self) {
        for (name, _) in env::vars_os() {
            let name = name.to_string_lossy();
            if let Some(setting) = name.strip_prefix("ALMACL_")
                && !VARIABLES.split(' ').any(|known| known == setting)
            {
                let cure = "configuration.md in the manual lists the variables";
                self.note("configuration", format!("{name} is set, and is not a setting"), cure);
            }
        }
    }

    fn check_configuration(&mut self) {
        let opened = Config::load().and_then(|config| Ok((config.open_boards()?, config)));
        let (opened, config) = match opened {
            Ok(opened) => opened,
            Err(error) => {
                let cure = "correct or remove that setting, or if it is a file make that file readable; until then programs see no platform";
                return self.problem("configuration", error, cure);
            }
        };
        self.ok(
            "configuration",
            config.file.as_ref().map_or("no file".to_owned(), |file| file.display().to_string()),
        );
        self.check_secrets(&config);
        self.check_cards(&opened, &config);
        for companion in &opened.companions {
            self.ok(
                "companion",
                format!("{}, of {}", companion.info().name, companion.platform_name()),
            );
        }
        let Ok(boards) = Boards::of(opened, &config) else { return };
        if !boards.are_configured {
            let cure = "start programs with `almacl run`, or set ALMACL_BOARDS=virtual";
            self.note("boards", "none is configured, so programs see no platform", cure);
        }
        for fabric in &boards.fabrics {
            for SetupProblem { what, cure } in fabric.setup_problems() {
                self.problem("board", format!("{}: {what}", fabric.board().name), &cure);
            }
        }
        for client in &boards.shared {
            self.check_shared_board(client, config.lock.is_some());
        }
        if config.databases.iter().any(|access| !matches!(access.location, Location::Folder(_))) {
            self.check_cache(config.cache.as_ref());
        }
        let shells = BTreeSet::from_iter(boards.fabrics.iter().map(|it| it.board().shell.as_str()));
        if shells.contains(rtl::SHELL) {
            self.check_simulator_tools();
        }
        let can_read_databases = self.check_databases(&config, &shells);
        if can_read_databases {
            for fabric in &boards.fabrics {
                self.check_board(fabric, &config);
            }
        }
        let is_about_lock = |it: &Finding| it.check == "lock file" && it.status == "problem";
        if let Some(lock) = config.lock.as_ref().filter(|_| !self.0.iter().any(is_about_lock)) {
            self.ok("lock file", lock.display());
        }
    }

    /// Opens each database for each shell. Returns whether all could be read.
    fn check_databases(&mut self, config: &Config, shells: &BTreeSet<&str>) -> bool {
        let mut can_read_all = true;
        for access in &config.databases {
            for shell in shells {
                match Source::open(access, config.cache.as_ref(), shell, Freshness::Current) {
                    Ok(source) => self.check_database(access, &source, shell),
                    Err(error @ Error::NoShell { .. }) if config.databases.len() > 1 => {
                        self.ok("database", error);
                    }
                    Err(error) => {
                        self.problem("database", &error, &cure_for(&error));
                        can_read_all = false;
                    }
                }
            }
        }
        can_read_all
    }

    fn check_secrets(&mut self, config: &Config) {
        let Some(file) = &config.file else { return };
        if !fs::metadata(file).is_ok_and(|metadata| files::is_open_to_others(&metadata)) {
            return;
        }
        let Ok(stored) = ConfigFile::read(file) else { return };
        let has_secret = |url: &str| url.parse().is_ok_and(|place: Location| place.has_secret());
        if stored.databases.iter().any(|entry| has_secret(&entry.url)) {
            let detail = "a database's URL holds a secret, and other users can read the file";
            self.note("configuration", detail, &format!("run `chmod 600 {}`", file.display()));
        }
    }

    fn check_cards(&mut self, opened: &OpenBoards, config: &Config) {
        for sentence in &opened.left_out {
            self.problem(
                "boards",
                sentence,
                "boards.md and sharing.md in the manual have each kind's set-up; or take it off the list",
            );
        }
        let file = config.file.clone().or_else(Config::users_file).unwrap_or_default();
        for line in driver::unused_cards(opened) {
            let blanks = if line.contains("shell=") {
                ", with your own values for the words in capitals"
            } else {
                ""
            };
            self.note(
                "boards",
                "a card is there, and not in use",
                &format!("add `boards = [{line:?}]` to {}{blanks}", file.display()),
            );
        }
    }

    fn check_cache(&mut self, cache: Option<&Cache>) {
        let Some(folder) = cache.map(Cache::folder) else {
            return self.problem(
                "cache",
                "this user has no home folder to keep one in",
                "set ALMACL_CACHE",
            );
        };
        let cure = "give this user write permission there, or set ALMACL_CACHE; until then every run downloads again";
        match fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder)?.write_all(b"probe"))
        {
            Ok(()) => self.ok("cache", folder.display()),
            Err(error) => self.problem(
                "cache",
                format!("cannot write in {}: {error}", folder.display()),
                cure,
            ),
        }
    }

    fn check_database(&mut self, access: &Access, source: &Source, shell: &str) {
        self.ok(
            "database",
            format!(
                "{} has {} for the shell {shell}",
                source.name,
                text::count(source.images().len(), "image")
            ),
        );
        let Some(database) = source.database() else {
            return self.note(
                "database",
                "it is in AFOCL's layout, so nothing in it is verified",
                "convert it with `almacl db import`",
            );
        };
        let expiry = database.root().expiry();
        if let Location::Folder(folder) = &access.location {
            if let Err((path, error)) = open_every_file(folder, database) {
                let cure = "give this user read permission, or copy the database again";
                self.problem("database", format!("cannot read {}: {error}", path.display()), cure);
            }
            if access.key.is_none() {
                self.note(
                    "database",
                    "without a key, its hashes are checked but not its signature",
                    "set ALMACL_DB_KEY, or its `key`",
                );
            }
        } else if expiry < SystemTime::now() + EXPIRY_NOTICE {
            self.note(
                "database",
                format!("its index expires at {}", humantime::format_rfc3339_seconds(expiry)),
                RENEW,
            );
        }
        if let Some(signer) = database.root().signer.filter(|signer| Some(*signer) != access.key) {
            let cure =
                "give it that key with `almacl db add`, so that the old one is never trusted again";
            self.note("database", format!("its key has been replaced by {signer}"), cure);
        }
    }

    fn check_shared_board(&mut self, client: &Client, is_locked: bool) {
        let board = format!("{} of the daemon at {}", client.info().name, client.address());
        let count = match client.list() {
            Ok(kernels) => kernels.len(),
            Err(fault) => {
                let cure = "its operator can run `almacl doctor` with the daemon's config file";
                return self.problem("board", format!("{board}: {fault}"), cure);
            }
        };
        self.ok("board", format!("{board} offers {}", text::count(count, "kernel")));
        if !is_locked {
            return;
        }
        let cure = "give the daemon the same lock file, or run `almacl lock` with the daemon's config \
                    file; until then those kernels are refused";
        for why in client.broken_pins() {
            self.problem("lock file", why, cure);
        }
        if !client.broken_pins().is_empty() {
            return;
        }
        if count == 0 {
            self.problem("lock file", format!("it pins no image for {board}"), cure);
        } else {
            self.ok("lock file", format!("it holds on {board}"));
        }
    }

    fn check_board(&mut self, fabric: &Fabric, config: &Config) {
        let (is_locked, has_database) = (config.lock.is_some(), !config.databases.is_empty());
        let board = fabric.board();
        let relock = "add the database that has the pinned images, or run `almacl lock`";
        let catalog = match fabric.catalog() {
            Ok(catalog) => catalog,
            // A simulated board builds the images of a program's own kernels by itself.
            Err(fault) if board.shell == rtl::SHELL && !has_database => {
                let cure = "programs in OpenCL C run without one, but built-in kernels do not";
                return self.note("board", fault, cure);
            }
            Err(fault) => return self.problem("board", fault, &publish_for(&board.shell)),
        };
        for why in catalog.broken_pins() {
            self.problem("lock file", why, relock);
        }
        for why in collected_pins(&catalog) {
            self.problem("lock file", why, "run `almacl lock` to move to the current versions");
        }
        let compiled = catalog.compiled_images().len();
        match (catalog.kernels().len(), catalog.source_names()) {
            (0, sources) if compiled > 0 => {
                let images = text::count(compiled, "image");
                self.ok("board", format!("{}: {images} of compiled kernels from {sources}", board.name));
            }
            (0, _) if is_locked => self.problem(
                "board",
                format!("{}: the lock file leaves it no image", board.name),
                relock,
            ),
            (0, sources) if !catalog.images().is_empty() => self.problem(
                "board",
                format!("{}: its images in {sources} have no kernel that it may use", board.name),
                "`almacl db list` shows their kernels; inexact ones need the board option allow-inexact=true",
            ),
            (0, sources) => {
                let detail = format!(
                    "{}: no image in {sources} fits build {} of its shell",
                    board.name, board.shell_build
                );
                self.problem("board", detail, &publish_for(&board.shell));
            }
            (kernels, sources) => self.ok(
                "board",
                format!("{}: {} from {sources}", board.name, text::count(kernels, "kernel")),
            ),
        }
    }
}

/// Why some pinned images cannot be had: they have been yanked, and their files deleted.
fn collected_pins(catalog: &Catalog) -> Vec<String> {
    let mut problems = Vec::new();
    for (index, image) in catalog.images().iter().enumerate() {
        if image.yanked.is_some()
            && let Some(database) = catalog.source_of(index).database()
            && let Some(error) = image.files().find_map(|file| database.fetch(file).err())
        {
            problems.push(format!("it pins {} {}: {error}", image.name, image.version));
        }
    }
    problems
}

/// The library that the loader's list of vendors names for this driver.
fn registration(vendors: &Path) -> Option<PathBuf> {
    // The list is a folder of .icd files, one such file, or a library.
    let files = match fs::read_dir(vendors) {
        Ok(folder) => folder.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![vendors.to_owned()],
    };
    let mut libraries = Vec::new();
    for file in files {
        if file.extension().is_some_and(|extension| extension == "icd")
            && let Ok(text) = fs::read_to_string(&file)
        {
            libraries.push(PathBuf::from(text.trim()));
        }
    }
    libraries.push(vendors.to_owned());
    libraries.into_iter().find(|library| library.ends_with(driver::LIBRARY))
}

/// Opens the files of every image that is not yanked. The error has the first that cannot be opened.
fn open_every_file(folder: &Path, database: &Database) -> Result<(), (PathBuf, io::Error)> {
    let current = database.images().iter().filter(|image| image.yanked.is_none());
    for file in current.flat_map(BitstreamEntry::files) {
        let path = folder.join(file.path());
        if let Err(error) = File::open(&path) {
            return Err((path, error));
        }
    }
    Ok(())
}

fn cure_for(error: &Error) -> String {
    match error {
        Error::NoShell { shell, .. } => return publish_for(shell),
        Error::NoKey(_) | Error::Index { cause: IndexError::Envelope(_), .. } => {
            "check ALMACL_DB, and set ALMACL_DB_KEY to the key that its publisher gave you; if both are right, the index has been tampered with"
        }
        Error::Index { cause: IndexError::Format { .. }, .. } => "upgrade almacl",
        Error::Index { .. } | Error::Blob { .. } => "the database is damaged; copy it again, or tell its publisher",
        Error::File(_) => "set ALMACL_DB to a database's folder, and give this user permission to read it",
        Error::Afocl { .. } => "correct that, or convert the folder with `almacl db import`",
        Error::Http(error) if error.is_refusal() => "check the URL, the server's certificate, and the token or the S3 credentials",
        Error::Http(_) | Error::Late(_) => "check the URL, the server and the proxy variables; what is cached works meanwhile",
        Error::Expired { .. } => return format!("check this machine's clock; if it is right, {RENEW}"),
        Error::Withdrawn(_) => "start the program again, or run `almacl lock`",
        Error::Older { .. } => "the server has a stale copy; tell its publisher",
    }
    .to_owned()
}

fn publish_for(shell: &str) -> String {
    format!("use another database, or publish images with `almacl build --shell {shell}`")
}

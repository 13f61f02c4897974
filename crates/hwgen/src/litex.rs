//! The open tool flow of the LiteX shells: what it is told about a board, and the tools that it installs.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use almacl::boards::litex::SHELL_BUILD;
use almacl::boards::litex::shells::{self, Shell};
use almacl::config::Config;
use anyhow::{Context, Result, ensure};
use bitstream_db::{BitstreamEntry, Digest, files};
use serde::Deserialize;
use serde_json::json;

use crate::sources::{self, Source};

/// The flow's folder in almaif-rtl/flows.
pub(crate) const FOLDER: &str = "litex";
/// The variable that names the Python environment with the tools. Users may set it to one of their own.
pub(crate) const TOOLS_VARIABLE: &str = "ALMACL_LITEX_TOOLS";
/// The list of the tools' packages. An environment gets a copy of it once all are installed.
const REQUIREMENTS: &str = "requirements.txt";
const MAX_MEASURED_SIZE: u64 = 1 << 16;

/// The file that tells design.py about the board.
pub(crate) fn board_settings(shell: &Shell) -> Source {
    let settings = json!({
        "part": shell.part,
        "clock_mhz": shell.clock_mhz,
        "memory": shell.memory,
        "address": shells::ADDRESS,
        "port": shells::PORT,
        "litex": shell.litex,
    });
    Source::new("board.json", format!("{settings:#}\n"))
}

/// What flow.py has measured of a routed design.
#[derive(Deserialize)]
struct Measured {
    area: BTreeMap<String, u64>,
    properties: BTreeMap<String, String>,
}

/// Gives an image that was built in `folder` its shell's build, and its real area and clocks.
pub(crate) fn describe(image: &mut BitstreamEntry<Vec<u8>>, folder: &Path) -> Result<()> {
    let path = folder.join("measured.json");
    let text = files::read_whole(&path, MAX_MEASURED_SIZE)?;
    let Measured { area, properties } =
        serde_json::from_slice(&text).with_context(|| path.display().to_string())?;
    image.shell_build = SHELL_BUILD.to_owned();
    image.about.area = area;
    image.about.properties.extend(properties);
    // The speeds were simulated with a memory that moves a whole beat each way in each cycle.
    let notes = image.about.notes.get_or_insert_default();
    notes.push_str(" The board's SDRAM makes most kernels slower than that.");
    Ok(())
}

/// Finds the Python environment that has the tools.
pub(crate) fn installed_tools() -> Result<PathBuf> {
    if let Some(folder) = users_tools()? {
        let has_python = folder.join("bin/python").is_file();
        ensure!(has_python, "{TOOLS_VARIABLE}: {} is not a Python environment", folder.display());
        return Ok(folder);
    }
    let folder = cached_tools()?;
    ensure!(
        folder.join(REQUIREMENTS).is_file(),
        "LiteX, Yosys and nextpnr are not installed; `almacl build --install-tools` takes them from PyPI"
    );
    Ok(folder)
}

/// Installs the tools in the cache, unless they are there or the user has named others.
pub fn install_tools(on_start: impl FnOnce(&Path)) -> Result<()> {
    if users_tools()?.is_some() {
        return Ok(());
    }
    let folder = cached_tools()?;
    let cannot_write = || format!("cannot write in {}", folder.display());
    fs::create_dir_all(&folder).with_context(cannot_write)?;
    // Another build may be installing them too.
    let lock = File::open(&folder).with_context(cannot_write)?;
    lock.lock().with_context(cannot_write)?;
    if folder.join(REQUIREMENTS).is_file() {
        return Ok(());
    }
    on_start(&folder);
    run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder))
        .context("cannot make a Python environment; on Debian, install the package python3-venv")?;
    let requirements = requirements()?;
    let packages = requirements.lines().filter(|line| !line.starts_with('#'));
    run(Command::new(folder.join("bin/python"))
        .args(["-m", "pip", "install", "--quiet", "--no-deps"])
        .args(packages))
    .context("pip cannot install the tools")?;
    Ok(files::replace(&folder.join(REQUIREMENTS), requirements.as_bytes())?)
}

fn users_tools() -> Result<Option<PathBuf>> {
    let named = env::var_os(TOOLS_VARIABLE).filter(|folder| !folder.is_empty());
    Ok(named.map(path::absolute).transpose()?)
}

/// Each set of versions has its own folder, so that two releases of almacl can share a cache.
fn cached_tools() -> Result<PathBuf> {
    let cache = Config::load()?.cache;
    let cache = cache.context("this user has no home folder to keep tools in; set ALMACL_CACHE")?;
    let name = format!("litex-tools-{:.16}", Digest::of(requirements()?.as_bytes()));
    Ok(path::absolute(cache.builds().join(name))?)
}

fn requirements() -> Result<String> {
    let file = sources::file(&format!("flows/{FOLDER}"), REQUIREMENTS);
    Ok(file.context("the flow has no list of packages")?.text)
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    let said = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&said).trim());
    Ok(())
}

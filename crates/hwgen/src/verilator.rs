//! Compiles RTL with Verilator into the programs of the rtl board. Each product is cached under a hash of
//! everything that went into it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use almacl::boards::rtl::REGIONS;
use almacl::boards::rtl::image::Geometry;
use anyhow::{Context, Result, ensure};
use bitstream_db::{Digest, files};
use serde::Serialize;

use crate::sources::{self, Source};
use crate::tool;

/// The C++ compiler's time grows faster than a function's length, so long functions are split.
const VERILATOR: &str = "--cc --prefix Vmodel --Mdir model -O3 --x-initial unique --no-timing --timescale 1ns/1ns --output-split 0 --output-split-cfuncs 500";
const COMPILER: &str = "-std=c++20 -fPIC -fvisibility=hidden -ffunction-sections -w -I. -Imodel";
const LINKER: &str = "-pthread -s -Wl,--gc-sections";
const RUNTIME: [&str; 3] = ["verilated.cpp", "verilated_threads.cpp", "verilated_vcd_c.cpp"];

const SHOWN_WARNINGS: usize = 5;

/// A cached product starts with its own hash, in this many hexadecimal digits.
const CHECKSUM_LENGTH: usize = 64;

/// The installed Verilator and C++ compiler, and the cache of what they have built.
pub struct Toolchain {
    cache_folder: PathBuf,
    /// The folder of Verilator's C++ headers and runtime.
    include: PathBuf,
    /// A hash of the tools' versions, their options, and the C++ code around the models.
    fingerprint: Digest,
}

/// What differs between the builds of the simulator and of a region.
#[derive(Serialize)]
struct Target {
    /// The C++ file in almaif-rtl/simulator that wraps the model.
    harness: &'static str,
    verilator_options: String,
    compiler_options: String,
    linker_option: &'static str,
}

/// The signals that a region's waveforms can show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tracing {
    All,
    /// Only those of its top module. For a large design, that makes the build much shorter.
    Pins,
}

/// What Verilator and the C++ compiler print as their versions. It is an error if either cannot be used.
pub fn simulator_tool_versions() -> Result<[String; 2]> {
    let verilator_version = run(Command::new("verilator").arg("--version"))?.standard;
    let compiler_version = run(Command::new("c++").arg("--version"))?.standard;
    // The text is like "Verilator 5.006 2023-01-22".
    let major = verilator_version.split([' ', '.']).nth(1).unwrap_or_default();
    ensure!(
        major.parse::<u32>().is_ok_and(|major| major >= 5),
        "images for the shell rtl need Verilator 5, but this is {}",
        verilator_version.trim()
    );
    Ok([verilator_version, compiler_version])
}

impl Toolchain {
    pub fn find(cache_folder: &Path) -> Result<Self> {
        let versions = simulator_tool_versions()?;
        let root = run(Command::new("verilator").args(["--getenv", "VERILATOR_ROOT"]))?.standard;
        fs::create_dir_all(cache_folder)
            .with_context(|| format!("cannot make {}", cache_folder.display()))?;
        let harnesses = sources::folder("simulator");
        Ok(Self {
            cache_folder: cache_folder.to_owned(),
            include: Path::new(root.trim()).join("include"),
            fingerprint: digest(&(versions, VERILATOR, COMPILER, LINKER, harnesses)),
        })
    }

    /// Returns the cached product for `inputs`, or else calls `make` and caches what that returns.
    pub fn cached(
        &self,
        inputs: &impl Serialize,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let path = self.cache_folder.join(digest(&(self.fingerprint, inputs)).to_string());
        // Another thread or process that needs the same product waits here instead of making it too.
        let cannot_write = || format!("cannot write in {}", self.cache_folder.display());
        let lock = fs::File::create(path.with_extension("lock")).with_context(cannot_write)?;
        lock.lock().with_context(cannot_write)?;

        // A product may be run or published, so a damaged one must be noticed and made again.
        if let Ok(file) = fs::read(&path)
            && let Some((checksum, product)) = file.split_at_checked(CHECKSUM_LENGTH)
            && checksum == Digest::of(product).to_string().as_bytes()
        {
            return Ok(product.to_vec());
        }
        let product = make()?;
        files::replace(&path, &[Digest::of(&product).to_string().as_bytes(), &product].concat())?;
        Ok(product)
    }

    /// Builds the executable that simulates the shell and the memory.
    pub fn simulator(&self, Geometry { width, channels }: Geometry) -> Result<Vec<u8>> {
        let target = Target {
            harness: "simulator.cpp",
            verilator_options: format!(
                "--top-module almaif_shell -GRegions={REGIONS} -GChannels={channels} -GDataWidth={width}"
            ),
            compiler_options: format!(
                "-DDATA_WIDTH={width} -DREGIONS={REGIONS} -DCHANNELS={channels}"
            ),
            linker_option: "-ldl",
        };
        let rtl = sources::shell();
        self.cached(&(&rtl, &target), || self.compile(&rtl, &target, None))
    }

    /// Builds the shared library that simulates one region. Without `on_warnings`, a warning is an error.
    pub fn region(
        &self,
        rtl: &[Source],
        width: usize,
        tracing: Tracing,
        on_warnings: Option<&dyn Fn(&str)>,
    ) -> Result<Vec<u8>> {
        let depth = if tracing == Tracing::Pins { " --trace-depth 1" } else { "" };
        let target = Target {
            harness: "region.cpp",
            verilator_options: format!(
                "--top-module {} --trace --trace-max-width 4096{depth}",
                sources::TOP_MODULE
            ),
            compiler_options: format!("-DDATA_WIDTH={width}"),
            linker_option: "-shared",
        };
        self.cached(&(rtl, &target), || self.compile(rtl, &target, on_warnings))
    }

    fn compile(
        &self,
        rtl: &[Source],
        target: &Target,
        on_warnings: Option<&dyn Fn(&str)>,
    ) -> Result<Vec<u8>> {
        let work = tempfile::tempdir().context("cannot make a temporary folder")?;
        let work = work.path();
        sources::write(work, rtl)?;
        sources::write(work, &sources::folder("simulator"))?;
        let output = run(Command::new("verilator")
            .current_dir(work)
            .args(on_warnings.map(|_| "-Wno-fatal"))
            .args(VERILATOR.split(' '))
            .args(target.verilator_options.split(' '))
            .args(sources::module_files(rtl)))?;
        if let (Some(report), Some(summary)) = (on_warnings, summary_of_warnings(&output.errors)) {
            report(&summary);
        }

        // Verilator's files are compiled as two units. The cold one is not optimised, since its code
        // runs only at start-up or to write waveforms.
        let mut hot = vec![target.harness.to_owned()];
        let mut cold = Vec::new();
        for file in fs::read_dir(work.join("model"))? {
            let name = file?.file_name().to_string_lossy().into_owned();
            if !name.ends_with(".cpp") {
                continue;
            }
            if name.contains("__Slow") || name.contains("__Trace") {
                cold.push(name);
            } else {
                hot.push(name);
            }
        }
        for (unit, mut names, level) in [("hot.cpp", hot, "-O1"), ("cold.cpp", cold, "-O0")] {
            // A fixed order makes the build reproducible.
            names.sort();
            let includes: String =
                names.iter().map(|name| format!("#include \"{name}\"\n")).collect();
            fs::write(work.join(unit), includes)?;
            let options = target.compiler_options.split(' ');
            run(self.compiler(work).args(options).args([level, "-c", unit]))?;
        }
        fs::write(work.join("runtime.o"), self.runtime(work)?)?;
        run(self
            .compiler(work)
            .args(["hot.o", "cold.o", "runtime.o", "-o", "product", target.linker_option])
            .args(LINKER.split(' ')))?;
        Ok(fs::read(work.join("product"))?)
    }

    /// Compiles Verilator's runtime library, which is the same for every model, into an object file.
    fn runtime(&self, work: &Path) -> Result<Vec<u8>> {
        self.cached(&RUNTIME, || {
            let includes = RUNTIME.map(|file| format!("#include <{file}>\n"));
            fs::write(work.join("runtime.cpp"), includes.concat())?;
            run(self.compiler(work).args(["-O1", "-c", "runtime.cpp"]))?;
            Ok(fs::read(work.join("runtime.o"))?)
        })
    }

    fn compiler(&self, work: &Path) -> Command {
        let mut command = Command::new("c++");
        command
            .current_dir(work)
            .args(COMPILER.split(' '))
            .arg("-I")
            .arg(&self.include)
            .arg("-I")
            .arg(self.include.join("vltstd"));
        command
    }
}

/// Hashes any value by its JSON form.
pub fn digest(value: &impl Serialize) -> Digest {
    Digest::of(serde_json::json!(value).to_string().as_bytes())
}

/// The C++ header of a module's model, which lists its ports. Unlike Verilator's other descriptions of a
/// design, it has the same form in every release.
pub fn model_header(rtl: &[Source], module: &str, parameters: &[(String, i64)]) -> Result<String> {
    let work = tempfile::tempdir().context("cannot make a temporary folder")?;
    sources::write(work.path(), rtl)?;
    run(Command::new("verilator")
        .current_dir(work.path())
        .args(VERILATOR.split(' '))
        .args(["-Wno-fatal", "--top-module", module])
        .args(parameters.iter().map(|(name, value)| format!("-G{name}={value}")))
        .args(sources::module_files(rtl)))?;
    Ok(fs::read_to_string(work.path().join("model/Vmodel.h"))?)
}

fn run(command: &mut Command) -> Result<tool::Output> {
    let program = command.get_program().to_string_lossy();
    let advice =
        format!("images need {program}; on Debian, install the packages verilator and g++");
    tool::run(command, &advice)
}

/// The first few of the warnings in Verilator's output, and how many there are.
fn summary_of_warnings(output: &str) -> Option<String> {
    let warnings: Vec<_> = output.lines().filter(|line| line.starts_with("%Warning")).collect();
    let mut summary = warnings[..warnings.len().min(SHOWN_WARNINGS)].join("\n");
    if warnings.len() > SHOWN_WARNINGS {
        summary += &format!("\nVerilator has {} more warnings.", warnings.len() - SHOWN_WARNINGS);
    }
    (!warnings.is_empty()).then_some(summary)
}

//! Compiles RTL into the rtl board's programs. Each is kept under the hash of all that went into it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use almacl::boards::rtl::REGIONS;
use almacl::boards::rtl::image::Geometry;
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::{Digest, files};

use super::sources::{self, Source};
use super::top;

const VERILATOR: &str = "--cc --prefix Vmodel --Mdir model -O3 --x-initial unique --no-timing --timescale 1ns/1ns --output-split 0";
const COMPILER: &str = "-std=c++20 -fPIC -fvisibility=hidden -ffunction-sections -w -I. -Imodel";
const LINKER: &str = "-pthread -s -Wl,--gc-sections";
const RUNTIME: [&str; 3] = ["verilated.cpp", "verilated_threads.cpp", "verilated_vcd_c.cpp"];

pub struct Toolchain {
    store: PathBuf,
    include: PathBuf,
    /// Stands for the tools' versions, their options and the C++ around the models.
    fingerprint: Digest,
}

impl Toolchain {
    pub fn find(store: &Path) -> Result<Self> {
        let ask = |program: &str, arguments: &[&str]| run(Command::new(program).args(arguments));
        let versions = [ask("verilator", &["--version"])?, ask("c++", &["--version"])?];
        let major =
            versions[0].split([' ', '.']).nth(1).and_then(|major| major.parse::<u32>().ok());
        ensure!(
            major.is_some_and(|major| major >= 5),
            "images for the shell rtl need Verilator 5, but this is {}",
            versions[0].trim()
        );
        let include =
            Path::new(ask("verilator", &["--getenv", "VERILATOR_ROOT"])?.trim()).join("include");
        let harness = Vec::from_iter(sources::folder("simulator"));
        fs::create_dir_all(store).with_context(|| format!("cannot make {}", store.display()))?;
        Ok(Self {
            store: store.to_owned(),
            include,
            fingerprint: digest(&(versions, VERILATOR, COMPILER, LINKER, harness)),
        })
    }

    /// The product for these inputs, from the store if it is there.
    pub fn cached(
        &self,
        inputs: &impl serde::Serialize,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let path = self.store.join(digest(&(self.fingerprint, inputs)).to_string());
        // Whoever else needs it meanwhile waits, rather than making it too.
        let lock = fs::File::create(path.with_extension("lock"))
            .and_then(|file| file.lock().map(|()| file));
        let _lock = lock.with_context(|| format!("cannot write in {}", self.store.display()))?;
        // It begins with its own hash, since it may be run or published.
        let sealed =
            |product: &[u8]| [Digest::of(product).to_string().as_bytes(), product].concat();
        if let Ok(file) = fs::read(&path)
            && let Some(product) = file.get(64..).filter(|product| sealed(product) == file)
        {
            return Ok(product.to_vec());
        }
        let product = make()?;
        files::replace(&path, &sealed(&product))?;
        Ok(product)
    }

    pub fn simulator(&self, Geometry { width, channels }: Geometry) -> Result<Vec<u8>> {
        let verilator = format!(
            "--top-module almaif_shell -GRegions={REGIONS} -GChannels={channels} -GDataWidth={width}"
        );
        let compiler = format!("-DDATA_WIDTH={width} -DREGIONS={REGIONS} -DCHANNELS={channels}");
        self.compile(&sources::shell(), "simulator.cpp", [&verilator, &compiler, "-ldl"])
    }

    pub fn region(&self, sources: &[Source], width: usize) -> Result<Vec<u8>> {
        let verilator = format!("--top-module {} --trace --trace-max-width 4096", top::MODULE);
        self.compile(
            sources,
            "region.cpp",
            [&verilator, &format!("-DDATA_WIDTH={width}"), "-shared"],
        )
    }

    /// `options` are for Verilator, the compiler and the linker.
    fn compile(&self, rtl: &[Source], harness: &str, options: [&str; 3]) -> Result<Vec<u8>> {
        self.cached(&(rtl, harness, options), || {
            let work = tempfile::tempdir().context("cannot make a temporary folder")?;
            let work = work.path();
            write_all(work, rtl.iter().cloned().chain(sources::folder("simulator")))?;

            run(Command::new("verilator")
                .current_dir(work)
                .args(VERILATOR.split(' '))
                .args(options[0].split(' '))
                .args(sources::modules(rtl)))?;

            // What runs once, or only for waves, is not worth optimising.
            let (mut hot, mut cold) = (format!("#include \"{harness}\"\n"), String::new());
            for file in fs::read_dir(work.join("model"))? {
                let name = file?.file_name().to_string_lossy().into_owned();
                let unit = if name.contains("__Slow") || name.contains("__Trace") {
                    &mut cold
                } else {
                    &mut hot
                };
                unit.extend(name.ends_with(".cpp").then(|| format!("#include \"{name}\"\n")));
            }
            for (name, unit, level) in [("hot.cpp", hot, "-O1"), ("cold.cpp", cold, "-O0")] {
                let mut lines = Vec::from_iter(unit.lines());
                lines.sort();
                fs::write(work.join(name), lines.join("\n"))?;
                run(self.compiler(work).args(options[1].split(' ')).args([level, "-c", name]))?;
            }
            fs::write(work.join("runtime.o"), self.runtime(work)?)?;
            run(self
                .compiler(work)
                .args(["hot.o", "cold.o", "runtime.o", "-o", "product", options[2]])
                .args(LINKER.split(' ')))?;
            Ok(fs::read(work.join("product"))?)
        })
    }

    fn runtime(&self, work: &Path) -> Result<Vec<u8>> {
        self.cached(&RUNTIME, || {
            fs::write(
                work.join("runtime.cpp"),
                RUNTIME.map(|file| format!("#include <{file}>\n")).concat(),
            )?;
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

pub fn digest(value: &impl serde::Serialize) -> Digest {
    Digest::of(serde_json::json!(value).to_string().as_bytes())
}

pub fn write_all(folder: &Path, files: impl IntoIterator<Item = Source>) -> Result<()> {
    let write = || {
        fs::create_dir_all(folder)?;
        files.into_iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
    };
    write().with_context(|| format!("cannot write in {}", folder.display()))
}

fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    match command.output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => bail!(
            "images for the shell rtl need {program}; on Debian, install the packages verilator and g++"
        ),
        Err(error) => Err(error).with_context(|| format!("cannot run {program}")),
        Ok(done) if done.status.success() => Ok(String::from_utf8_lossy(&done.stdout).into_owned()),
        Ok(done) => {
            bail!("{program} failed:\n{}", String::from_utf8_lossy(&done.stderr).trim_end())
        }
    }
}

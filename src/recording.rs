//! The folder in which `almacl run --record` saves what a program builds, for `almacl build --recorded`.
//!
//! ```text
//! builds/HASH/program.bin     the finished program, as a program binary
//! builds/HASH/source.cl       its source, unless it came from SPIR-V, a binary or a link
//! builds/HASH/included.txt    the files that the source includes, one after another
//! builds/HASH/build.json      the format's version, the options and the fingerprint; it is written last
//! launches/TIME-PID.txt       the kernels that one process launched, in the order of their first launches
//! ```
//!
//! Any number of processes and runs may add to one folder.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::process;
use std::sync::OnceLock;
use std::time::SystemTime;

use almacl_compiler::abi::KernelKey;
use almacl_compiler::limits::MAX_BINARY_BYTES;
use almacl_compiler::{BinaryType, Compiler, Fingerprint, Header, Program, Source, ir};
use almacl_host::without_write_signals;
use bitstream_db::{Digest, files};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The variable that names the folder.
pub const VARIABLE: &str = "ALMACL_RECORD";

const VERSION: u32 = 1;
const BUILDS: &str = "builds";
const LAUNCHES: &str = "launches";
const DESCRIPTION: &str = "build.json";
const PROGRAM: &str = "program.bin";
const SOURCE: &str = "source.cl";
const INCLUDED: &str = "included.txt";

static RECORDER: OnceLock<Recorder> = OnceLock::new();

/// A program that has been built: an executable, or the compiled object of a source.
pub struct RecordedBuild {
    pub program: Program,
    /// `None` if it came from SPIR-V, a binary or a link, none of which needs clang.
    pub source: Option<RecordedSource>,
}

#[derive(Serialize, Deserialize)]
pub struct RecordedSource {
    pub options: String,
    /// What a machine without clang finds the program by, or the reason why it cannot.
    pub fingerprint: Result<Digest, String>,
    #[serde(skip)]
    pub text: Vec<u8>,
    /// The files that it includes, each after a comment with its name.
    #[serde(skip)]
    pub included: Vec<u8>,
}

/// The content of a folder.
pub struct Recording {
    pub builds: Vec<RecordedBuild>,
    /// The [`KernelKey`] names of the kernels that were launched, in the order of their first launches.
    pub launched: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Description<S> {
    version: u32,
    source: Option<S>,
}

/// Adds this process's builds and launches to a folder.
pub(crate) struct Recorder {
    folder: PathBuf,
    /// No other process has the same, and those of later processes sort after it.
    pub id: String,
    launched: Mutex<HashSet<KernelKey>>,
}

pub(crate) fn start(folder: &Path) {
    let folder = path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let id = format!("{time}-{}", process::id());
    RECORDER.get_or_init(|| Recorder { folder, id, launched: Mutex::default() });
}

/// The recorder, if this process is being recorded.
pub(crate) fn recorder() -> Option<&'static Recorder> {
    RECORDER.get()
}

impl Recorder {
    pub fn add_build(&self, build: &RecordedBuild) {
        self.write(|| build.write(&self.folder.join(BUILDS)).map_err(io::Error::other));
    }

    pub fn add_launch(&self, kernel: &ir::Kernel) {
        let key = KernelKey::of(kernel);
        if !self.launched.lock().insert(key) {
            return;
        }
        let folder = self.folder.join(LAUNCHES);
        self.write(|| {
            fs::create_dir_all(&folder)?;
            let path = folder.join(format!("{}.txt", self.id));
            let mut file = OpenOptions::new().create(true).append(true).open(path)?;
            file.write_all(format!("{} {}\n", key.name(), kernel.name.escape_debug()).as_bytes())
        });
    }

    fn write(&self, write: impl FnOnce() -> io::Result<()>) {
        if let Err(error) = without_write_signals(write) {
            log::warn!("the recording in {} is incomplete: {error}", self.folder.display());
        }
    }
}

impl RecordedBuild {
    /// Describes a source that `compiler` has just made into `program`. It may run clang again.
    pub fn of_source(
        compiler: &Compiler,
        source: Source,
        headers: &[Header],
        options: &str,
        program: Program,
    ) -> Self {
        let is_whole = program.binary_type() == BinaryType::Executable;
        let found = compiler.fingerprint(source, headers, options, is_whole);
        let mut included = Vec::new();
        for (name, text) in found.iter().flat_map(|found| &found.included) {
            included.extend(format!("\n// The included file {name:?}:\n").bytes());
            included.extend(text);
        }
        let fingerprint = found.and_then(|found| {
            check_absent_files(compiler, source, headers, options, &found)?;
            Ok(Digest::from(found.digest))
        });
        let (options, text) = (options.to_owned(), source.text.to_vec());
        Self { program, source: Some(RecordedSource { options, fingerprint, text, included }) }
    }

    fn write(&self, builds: &Path) -> Result<(), files::FileError> {
        let binary = self.program.to_binary();
        let name = match &self.source {
            Some(RecordedSource { fingerprint: Ok(digest), .. }) => *digest,
            Some(source) => Digest::of(&[&binary[..], &source.text].concat()),
            None => Digest::of(&binary),
        };
        let folder = builds.join(format!("{name:.32}"));
        files::replace(&folder.join(PROGRAM), &binary)?;
        if let Some(source) = &self.source {
            files::replace(&folder.join(SOURCE), &source.text)?;
            files::replace(&folder.join(INCLUDED), &source.included)?;
        }
        let description = Description { version: VERSION, source: self.source.as_ref() };
        let text = format!("{:#}\n", serde_json::json!(description));
        files::replace(&folder.join(DESCRIPTION), text.as_bytes())
    }

    fn read(folder: &Path) -> Result<Self, String> {
        let read = |name| {
            files::read_whole(&folder.join(name), MAX_BINARY_BYTES as u64)
                .map_err(|error| error.to_string())
        };
        let unusable =
            |why: String| format!("cannot use {}: {why}; record it again", folder.display());
        let json = read(DESCRIPTION)?;
        let malformed = |error: serde_json::Error| unusable(format!("{DESCRIPTION}: {error}"));
        let Description::<serde_json::Value> { version, source } =
            serde_json::from_slice(&json).map_err(malformed)?;
        if version != VERSION {
            return Err(unusable(format!(
                "it has version {version}, and this release reads {VERSION}"
            )));
        }
        let mut source: Option<RecordedSource> =
            source.map(serde_json::from_value).transpose().map_err(malformed)?;
        if let Some(source) = &mut source {
            source.text = read(SOURCE)?;
            source.included = read(INCLUDED)?;
        }
        let program =
            Program::from_binary(&read(PROGRAM)?).map_err(|error| unusable(error.to_string()))?;
        Ok(Self { program, source })
    }
}

/// A fingerprint does not cover the system's headers. So the source is compiled once more, with an error in place of
/// each file that the fingerprint lacks.
fn check_absent_files(
    compiler: &Compiler,
    source: Source,
    headers: &[Header],
    options: &str,
    fingerprint: &Fingerprint,
) -> Result<(), String> {
    if fingerprint.absent.is_empty() {
        return Ok(());
    }
    let mut headers = headers.to_vec();
    headers.extend(fingerprint.absent.iter().map(|name| Header { name, text: b"#error\n" }));
    match compiler.compile(source, &headers, options) {
        Ok(_) => Ok(()),
        Err(_) => Err(format!(
            "it includes a file that no -I option leads to: {}",
            fingerprint.absent.join(" or ").escape_debug()
        )),
    }
}

impl Recording {
    pub fn read(folder: &Path) -> Result<Self, String> {
        fs::read_dir(folder)
            .map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
        let mut recording = Self { builds: Vec::new(), launched: Vec::new() };
        for build in sorted_entries(&folder.join(BUILDS))? {
            // A process that was killed may have left a build without its description.
            if build.join(DESCRIPTION).exists() {
                recording.builds.push(RecordedBuild::read(&build)?);
            }
        }
        for list in sorted_entries(&folder.join(LAUNCHES))? {
            let text =
                files::read_text(&list, MAX_BINARY_BYTES as u64).map_err(|it| it.to_string())?;
            for name in text.lines().filter_map(|line| line.split_whitespace().next()) {
                if name.starts_with(KernelKey::NAME_PREFIX) {
                    recording.launched.push(name.to_owned());
                }
            }
        }
        let mut seen = HashSet::new();
        recording.launched.retain(|name| seen.insert(name.clone()));
        Ok(recording)
    }
}

/// A folder that does not exist has no entries.
fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect();
    let mut paths: Vec<PathBuf> = match list() {
        io::Result::Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(|error| format!("cannot read {}: {error}", folder.display()))?,
    };
    paths.sort();
    Ok(paths)
}

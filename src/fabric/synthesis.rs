//! Builds a compiled kernel's image with the command `almacl synthesize`.
//!
//! The driver has neither the RTL nor the tool flows, and in a process of its own a build can outlive
//! the program that asked for it. Its result stays in a folder of the cache, where later runs find it.

use std::ffi::{CStr, OsStr};
use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use almacl_compiler::Program;
use bitstream_db::{BitstreamEntry, Cache, Digest, files};

use super::context::BoardContext;
use super::policy::Synthesis;
use super::stopwatch::{Stopwatch, TICK};
use crate::cpu::CompiledFunction;
use crate::library::built;

const COMMAND: &str = "almacl";
const PROGRAM_FILE: &str = "program.bin";
const LOG_FILE: &str = "log.txt";
const MAX_LOG_SIZE: u64 = 1 << 20;
/// How much of a failed build's log goes into the error.
const QUOTED_CHARACTERS: usize = 400;

pub struct BitstreamBuild {
    context: Arc<BoardContext>,
    function: Arc<CompiledFunction>,
    command: PathBuf,
    folder: PathBuf,
}

impl BitstreamBuild {
    pub fn new(
        context: &Arc<BoardContext>,
        cache: Option<&Cache>,
        function: Arc<CompiledFunction>,
    ) -> Result<Self, String> {
        let cache =
            cache.ok_or("this user has no home folder to keep builds in; set ALMACL_CACHE")?;
        let (command, file) = find_command()
            .ok_or("the command almacl is neither beside the driver nor in a folder of PATH")?;
        let board = context.board.info();
        // The command holds the generator, so another file of it may make other hardware.
        let generator = (file.size(), file.mtime(), file.mtime_nsec());
        let inputs = format!("{:?}", (function.key(), &board.shell, &board.shell_build, generator));
        Ok(Self {
            context: context.clone(),
            function,
            command,
            folder: cache.builds().join("images").join(Digest::of(inputs.as_bytes()).to_string()),
        })
    }

    pub fn earlier_result(&self) -> Option<BitstreamEntry<Vec<u8>>> {
        built::read(&self.folder)
    }

    /// Runs the command, and waits for it.
    pub fn run(&self) -> Result<BitstreamEntry<Vec<u8>>, String> {
        let name = &self.function.kernel().name;
        log::info!("building an image of {name} in {}", self.folder.display());
        let start = Instant::now();
        let child = almacl_host::without_write_signals(|| self.spawn())
            .map_err(|error| format!("cannot run {}: {error}", self.command.display()))?;
        wait(child, self.context.board.timeouts().synthesis)?;
        log::info!("the build of {name} took {:?}", start.elapsed());
        // The application may have taken the child's exit status, so the files show how it went.
        self.earlier_result().ok_or_else(|| self.explain_failure())
    }

    fn spawn(&self) -> io::Result<Child> {
        // The folder holds the user's code.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let program = Program::from_kernels(vec![self.function.kernel().clone()]);
        let input = self.folder.join(PROGRAM_FILE);
        files::replace(&input, &program.map_err(io::Error::other)?.to_binary())
            .map_err(io::Error::other)?;

        let board = self.context.board.info();
        let mut command = Command::new(&self.command);
        command.arg("synthesize").arg(input).arg("--out").arg(&self.folder);
        command.args(["--shell", &board.shell, "--shell-build", &board.shell_build]);
        command.env_remove("LD_PRELOAD");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(File::create(self.folder.join(LOG_FILE))?);
        if self.context.synthesis() == Synthesis::Background {
            // An interrupt from the program's terminal must not end it.
            command.process_group(0);
        }
        command.spawn()
    }

    fn explain_failure(&self) -> String {
        let path = self.folder.join(LOG_FILE);
        let log = files::read_capped(&path, MAX_LOG_SIZE).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let error = log.lines().find_map(|line| line.strip_prefix("almacl: "));
        let error = error.unwrap_or("the build ended without a result");
        format!("{error:.QUOTED_CHARACTERS$} (see {})", path.display())
    }
}

fn wait(mut child: Child, limit: Duration) -> Result<(), String> {
    let mut stopwatch = Stopwatch::default();
    while matches!(child.try_wait(), Ok(None)) {
        if stopwatch.tick(Instant::now()) > limit {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(format!("it took more than {} minutes", limit.as_secs() / 60));
        }
        thread::sleep(TICK);
    }
    Ok(())
}

/// Finds the command that belongs with this driver. It lies beside the driver in a build folder, and in
/// `../bin` after installation.
fn find_command() -> Option<(PathBuf, fs::Metadata)> {
    let own_folder = driver_file().and_then(|file| Some(file.parent()?.to_owned()));
    let near = own_folder.into_iter().flat_map(|folder| [folder.clone(), folder.join("../bin")]);
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut folders = near.chain(env::split_paths(&search_path)).filter(|it| it.is_absolute());
    folders.find_map(|folder| {
        let path = folder.join(COMMAND);
        let file = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        Some((path, file))
    })
}

/// The file from which this code was loaded.
#[expect(unsafe_code)]
fn driver_file() -> Option<PathBuf> {
    // SAFETY: the structure is only pointers, for which zeros are valid.
    let mut info: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: the address is only looked up, and `info` is valid for the call.
    let is_found = unsafe { libc::dladdr((driver_file as *const ()).cast(), &mut info) } != 0;
    if !is_found || info.dli_fname.is_null() {
        return None;
    }
    // SAFETY: the loader keeps this string for as long as the file is loaded.
    let name = unsafe { CStr::from_ptr(info.dli_fname) };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}

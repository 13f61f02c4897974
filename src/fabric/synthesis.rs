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
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use almacl_compiler::{Program, abi, ir};
use bitstream_db::{BitstreamEntry, Cache, Digest, files};
use bytesize::ByteSize;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, SysconfVar, sysconf};

use super::context::BoardContext;
use super::policy::Synthesis;
use super::stopwatch::{Stopwatch, TICK};
use crate::cpu::CompiledFunction;
use crate::library::built;

const COMMAND: &str = "almacl";
const PROGRAM_FILE: &str = "program.bin";
const LOG_FILE: &str = "log.txt";
const TEMPORARY_FOLDER: &str = "tmp";
const MAX_LOG_SIZE: u64 = 1 << 20;
/// How much of a failed build's log goes into the error.
const QUOTED_CHARACTERS: usize = 400;
/// A build's memory is measured less often than its time, since that reads a file for every process.
const TICKS_PER_MEASUREMENT: u64 = 5;

pub struct BitstreamBuild {
    context: Arc<BoardContext>,
    /// The kernel's name, for the log.
    name: String,
    /// A program binary with the kernel.
    code: Vec<u8>,
    command: PathBuf,
    folder: PathBuf,
}

/// What one of a daemon's builds may take.
#[derive(Clone, Copy)]
pub struct BuildLimits {
    pub time: Duration,
    /// The resident bytes of all its processes together.
    pub memory: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum BuildFailure {
    /// It was stopped at one of its limits, and might succeed with higher ones.
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Other(String),
}

impl BitstreamBuild {
    pub fn new(
        context: &Arc<BoardContext>,
        cache: Option<&Cache>,
        function: &CompiledFunction,
    ) -> Result<Self, String> {
        let cache =
            cache.ok_or("this user has no home folder to keep builds in; set ALMACL_CACHE")?;
        let (command, file) = find_command()
            .ok_or("the command almacl is neither beside the driver nor in a folder of PATH")?;
        let board = context.board.info();
        // The command holds the generator, so another file of it may make other hardware.
        let generator = (file.size(), file.mtime(), file.mtime_nsec());
        let inputs = format!("{:?}", (function.key(), &board.shell, &board.shell_build, generator));
        let kernel = if context.is_shared() {
            // The build serves every user with this key, so it gets only what the key covers. That
            // also keeps all of a client's text away from the tools.
            ir::Kernel { name: function.key().name(), ..abi::key_contents(function.kernel()) }
        } else {
            function.kernel().clone()
        };
        Ok(Self {
            context: context.clone(),
            name: kernel.name.clone(),
            code: Program::from_kernels(vec![kernel]).map_err(|error| error.log)?.to_binary(),
            command,
            folder: cache.builds().join("images").join(Digest::of(inputs.as_bytes()).to_string()),
        })
    }

    /// Builds that make the same image have the same folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn code_size(&self) -> usize {
        self.code.len()
    }

    /// The image, if this build or an equal one has succeeded.
    pub fn result(&self) -> Option<BitstreamEntry<Vec<u8>>> {
        built::read(&self.folder)
    }

    /// Runs the command for the program in this process, and waits for it.
    pub fn run(&self) -> Result<(), BuildFailure> {
        let mut command = Command::new(&self.command);
        command.arg("synthesize");
        if self.context.synthesis() == Synthesis::Background {
            // An interrupt from the program's terminal must not end it.
            command.process_group(0);
        }
        self.supervise(command, |child| wait(child, self.context.board.timeouts().synthesis))
    }

    /// Runs the command for a daemon. It is killed with all its tools at a limit, or once `stop` is set.
    pub fn run_within(&self, limits: BuildLimits, stop: &AtomicBool) -> Result<(), BuildFailure> {
        // An equal build may have ended just before this one was queued.
        if self.result().is_some() {
            return Ok(());
        }
        // Tools that are killed leave their temporary files behind.
        let temporary = self.folder.join(TEMPORARY_FOLDER);
        let mut command = Command::new(&self.command);
        command.args(["synthesize", "--at-once"]).env("TMPDIR", &temporary).process_group(0);
        let outcome = make_private_folder(&temporary)
            .map_err(|error| format!("cannot make {}: {error}", temporary.display()))
            .map_err(BuildFailure::Other)
            .and_then(|()| self.supervise(command, |child| wait_within(child, limits, stop)));
        let _ = fs::remove_dir_all(temporary);
        outcome
    }

    fn supervise(
        &self,
        command: Command,
        wait: impl FnOnce(Child) -> Result<(), BuildFailure>,
    ) -> Result<(), BuildFailure> {
        log::info!("building an image of {} in {}", self.name, self.folder.display());
        let start = Instant::now();
        let child =
            almacl_host::without_write_signals(|| self.spawn(command)).map_err(|error| {
                BuildFailure::Other(format!("cannot run {}: {error}", self.command.display()))
            })?;
        wait(child)?;
        log::info!("the build of {} took {:?}", self.name, start.elapsed());
        // The application may have taken the child's exit status, so the files show how it went.
        self.result().map(drop).ok_or_else(|| BuildFailure::Other(self.explain_failure()))
    }

    fn spawn(&self, mut command: Command) -> io::Result<Child> {
        // The folder holds the user's code.
        make_private_folder(&self.folder)?;
        let input = self.folder.join(PROGRAM_FILE);
        files::replace(&input, &self.code).map_err(io::Error::other)?;

        let board = self.context.board.info();
        command.arg(input).arg("--out").arg(&self.folder);
        command.args(["--shell", &board.shell, "--shell-build", &board.shell_build]);
        command.env_remove("LD_PRELOAD");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(File::create(self.folder.join(LOG_FILE))?);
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

fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn wait(mut child: Child, limit: Duration) -> Result<(), BuildFailure> {
    let mut stopwatch = Stopwatch::default();
    while matches!(child.try_wait(), Ok(None)) {
        if stopwatch.tick(Instant::now()) > limit {
            let _ = child.kill().and_then(|()| child.wait());
            let minutes = limit.as_secs() / 60;
            return Err(BuildFailure::Limit(format!("it took more than {minutes} minutes")));
        }
        thread::sleep(TICK);
    }
    Ok(())
}

/// Waits for a child that leads a process group.
fn wait_within(
    mut child: Child,
    limits: BuildLimits,
    stop: &AtomicBool,
) -> Result<(), BuildFailure> {
    let group = Pid::from_raw(child.id() as i32);
    let mut stopwatch = Stopwatch::default();
    let mut ticks = 0_u64;
    while matches!(child.try_wait(), Ok(None)) {
        let failure = if stop.load(Relaxed) {
            BuildFailure::Other("the daemon is stopping".to_owned())
        } else if stopwatch.tick(Instant::now()) > limits.time {
            let seconds = limits.time.as_secs_f64();
            BuildFailure::Limit(format!(
                "it took more than {seconds} s (the daemon's --build-time)"
            ))
        } else if ticks.is_multiple_of(TICKS_PER_MEASUREMENT) && memory_of(group) > limits.memory {
            let size = ByteSize(limits.memory);
            BuildFailure::Limit(format!("it needed more than {size} (the daemon's --build-memory)"))
        } else {
            ticks += 1;
            thread::sleep(TICK);
            continue;
        };
        // The child has not been waited for, so no other group can have its number.
        let _ = killpg(group, Signal::SIGKILL);
        let _ = child.wait();
        return Err(failure);
    }
    Ok(())
}

/// The resident bytes of a group's processes. A limit on address space would not do, since it holds for
/// each process alone, and vendors' tools reserve far more than they use.
fn memory_of(group: Pid) -> u64 {
    let pages_of = |process: fs::DirEntry| {
        let status = fs::read_to_string(process.path().join("stat")).ok()?;
        // After the name come the state, the parent and the group. The 22nd field is the resident size.
        let fields = Vec::from_iter(status.rsplit_once(')')?.1.split_whitespace());
        let is_member = fields.get(2)?.parse() == Ok(group.as_raw());
        fields.get(21)?.parse::<u64>().ok().filter(|_| is_member)
    };
    let pages: u64 =
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(pages_of).sum();
    pages * sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64
}

/// Finds the command that belongs with this driver. It lies beside the driver in a build folder, and in
/// `../bin` after installation.
fn find_command() -> Option<(PathBuf, fs::Metadata)> {
    // Inside the command itself, the loader knows only the name by which that was started.
    let own_file = driver_file().or_else(|| env::current_exe().ok());
    let own_folder = own_file.and_then(|file| Some(file.parent()?.to_owned()));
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

//! The driver reads its settings once for each process, so each test starts processes of its own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{Seek, read_to_string};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value;
use tempfile::TempDir;

pub const CONFIG: &str = ".config/almacl/config.toml";
const IS_PROGRAM: &str = "ALMACL_TEST_IS_PROGRAM";
const STEP: &str = "ALMACL_TEST_STEP";
pub const COMMAND: &str = env!("CARGO_BIN_EXE_almacl");

pub fn driver() -> PathBuf {
    Path::new(COMMAND).with_file_name("deps/libalmacl.so")
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The names of trace events.
pub fn names(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["name"].as_str().unwrap()).collect()
}

/// A log without the driver's words on slow loads. On a busy machine, any load can be slow.
pub fn without_advice(log: &str) -> String {
    let advice = ["keep replacing each other", "loading its image again would take"];
    log.split_inclusive('\n').filter(|line| !advice.iter().any(|it| line.contains(it))).collect()
}

/// A home folder and an environment in which almacl is the only driver, with one virtual board.
pub struct Lab {
    folder: TempDir,
    variables: BTreeMap<String, OsString>,
}

impl Lab {
    pub fn new() -> Self {
        let mut lab = Self { folder: tempfile::tempdir().unwrap(), variables: BTreeMap::new() };
        for inherited in ["PATH", "LD_LIBRARY_PATH", "RUST_BACKTRACE"] {
            lab.variables.extend(env::var_os(inherited).map(|value| (inherited.to_owned(), value)));
        }
        // An empty file keeps the machine's own configuration out.
        lab.write(CONFIG, "");
        lab.write("vendors/almacl.icd", driver().to_str().unwrap());
        let [home, vendors, trace] = ["", "vendors", "trace.json"].map(|name| lab.path(name));
        lab.set("HOME", home).set("OCL_ICD_VENDORS", vendors).set("ALMACL_TRACE", trace);
        // The machine's own device nodes stay out of reach.
        let root = lab.path("root");
        lab.set("ALMACL_ROOT", root).set("ALMACL_DRIVER", driver()).set("ALMACL_BOARDS", "virtual");
        lab
    }

    /// Must come first in a test. `run` starts the same test again in a new process, where this
    /// calls `program` with the step's name and never returns.
    pub fn with_program(program: impl FnOnce(&str)) -> Self {
        if env::var_os(IS_PROGRAM).is_some() {
            program(&env::var(STEP).unwrap());
            std::process::exit(0);
        }
        Self::new()
    }

    pub fn set(&mut self, variable: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.insert(variable.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn unset(&mut self, variable: &str) -> &mut Self {
        self.variables.remove(variable);
        self
    }

    pub fn boards(&mut self, boards: &str) -> &mut Self {
        self.set("ALMACL_BOARDS", boards)
    }

    /// Adds options to the last of the boards.
    pub fn with(&mut self, options: &str) -> &mut Self {
        let boards = self.variables["ALMACL_BOARDS"].display().to_string();
        self.boards(&format!("{boards},{options}"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Puts a script before the clang that the driver finds. The result tells how often it has run.
    pub fn count_runs_of_clang(&mut self) -> impl Fn() -> usize + use<> {
        let tools = almacl_compiler::Toolchain::find().unwrap();
        let runs = self.write("llvm/runs", "");
        let script = format!(
            "#!/bin/sh\necho >> {}\nexec {} \"$@\"\n",
            runs.display(),
            tools.clang.display()
        );
        let text = self.write("llvm/script", script);
        // A child writes the script, since a file that a thread here has open for writing cannot be run.
        let clang = self.path(&format!("llvm/clang-{}", tools.version));
        Process::start(self.command("install").arg(text).arg(clang)).wait().succeeds();
        symlink(tools.translator, self.path(&format!("llvm/llvm-spirv-{}", tools.version)))
            .unwrap();
        self.set("ALMACL_LLVM", self.path("llvm"));
        move || fs::read(&runs).unwrap().len()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.variables)
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        command
    }

    pub fn almacl(&self, arguments: &[&str]) -> Run {
        Process::start(self.command(COMMAND).args(arguments)).wait()
    }

    /// Runs `almacl` with the arguments in `line`, which is split at spaces.
    pub fn typed(&self, line: &str) -> Run {
        self.almacl(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// Runs `almacl`, which must succeed, and parses its output as JSON.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.typed(line).succeeds().stdout).unwrap()
    }

    /// Runs the test's program on the newest index, and returns what it loaded. Unlike a program,
    /// doctor waits for the servers however busy this machine is.
    #[track_caller]
    pub fn run_refreshed(&self, step: &str) -> Vec<String> {
        self.typed("doctor");
        self.run_quietly(step);
        self.loaded()
    }

    /// The name and version of each image that the last run loaded.
    pub fn loaded(&self) -> Vec<String> {
        let label = |event: &Value| {
            format!("{} {}", event["name"], event["args"]["version"]).replace('"', "")
        };
        self.traced("load").iter().map(label).collect()
    }

    pub fn start(&self, step: &str) -> Process {
        Process::start(&mut self.program(&env::current_exe().unwrap(), step))
    }

    /// Starts the test's program as a user who has no account, and who is in this process's group. That
    /// needs root or sudo.
    pub fn start_as(&self, uid: u32, step: &str) -> Process {
        let (program, library) = (self.path("program"), self.path("libalmacl.so"));
        if !program.exists() {
            fs::set_permissions(self.folder.path(), Permissions::from_mode(0o755)).unwrap();
            fs::copy(env::current_exe().unwrap(), &program)
                .and_then(|_| fs::copy(driver(), &library))
                .unwrap();
        }
        let mut own = self.program(&program, step);
        own.env("OCL_ICD_VENDORS", library)
            .env_remove("ALMACL_TRACE")
            .env("ALMACL_CONFIG", "/dev/null");
        let mut command = self.command(if cl!(libc::geteuid()) == 0 { "env" } else { "sudo" });
        command.args([
            "setpriv",
            "--clear-groups",
            &format!("--reuid={uid}"),
            &format!("--regid={}", cl!(libc::getegid())),
            "env",
            "-i",
        ]);
        command.args(
            own.get_envs().filter_map(|(name, value)| Some([name, value?].join(OsStr::new("=")))),
        );
        Process::start(command.arg(program).args(own.get_args()))
    }

    fn program(&self, file: &Path, step: &str) -> Command {
        let mut command = self.command(file);
        command
            .args([
                thread::current().name().unwrap(),
                "--exact",
                "--include-ignored",
                "--nocapture",
            ])
            .env(IS_PROGRAM, "1")
            .env(STEP, step);
        command
    }

    /// Runs the test's program, which must pass, and returns its log.
    #[track_caller]
    pub fn run(&self, step: &str) -> String {
        let run = self.start(step).wait().succeeds();
        assert!(run.stdout.contains("running 1 test"), "the program was not found");
        run.stderr
    }

    /// Runs the test's program, which must pass without the driver logging anything but advice.
    #[track_caller]
    pub fn run_quietly(&self, step: &str) {
        assert_eq!(without_advice(&self.run(step)), "");
    }

    /// The last run's trace events of one category.
    pub fn traced(&self, category: &str) -> Vec<Value> {
        let trace: Value =
            serde_json::from_slice(&fs::read(self.path("trace.json")).unwrap()).unwrap();
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["cat"] == category)
            .cloned()
            .collect()
    }

    /// Builds a C program of the repository's.
    pub fn compile(&self, source: &str, libraries: &[&str]) -> PathBuf {
        let program = self.path(Path::new(source).file_stem().unwrap().to_str().unwrap());
        let mut compiler = self.command("cc");
        compiler
            .args(["-std=gnu17", "-Wall", "-Wextra", "-Werror", "-o"])
            .arg(&program)
            .arg(in_repository(source));
        Process::start(compiler.args(libraries)).wait().succeeds();
        program
    }
}

/// A child process, which is killed when this is dropped.
pub struct Process {
    child: Child,
    outputs: [File; 2],
}

pub struct Run {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(outputs[0].try_clone().unwrap()).stderr(outputs[1].try_clone().unwrap());
        Self {
            child: command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")),
            outputs,
        }
    }

    pub fn kill(mut self) -> Run {
        self.child.kill().unwrap();
        self.wait()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stderr_so_far(&self) -> String {
        read_without_seeking(&self.outputs[1])
    }

    pub fn stdout_so_far(&self) -> String {
        read_without_seeking(&self.outputs[0])
    }

    pub fn wait(mut self) -> Run {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() && start.elapsed() < Duration::from_secs(240)
        {
            thread::sleep(Duration::from_millis(1));
        }
        self.child.kill().unwrap();
        let [stdout, stderr] = self.outputs.each_mut().map(|file| {
            file.rewind().unwrap();
            read_to_string(file).unwrap()
        });
        // The virtual board and the twins log these words for any access that real hardware would not
        // tolerate.
        let complaints = ["the virtual board saw", "the twin saw", "panicked"];
        if let Some(at) = complaints.iter().filter_map(|words| stderr.find(words)).min() {
            let from_shortly_before =
                &stderr[stderr.floor_char_boundary(at.saturating_sub(1500))..];
            panic!("{stdout}\n{from_shortly_before:.3000}");
        }
        Run { status: self.child.wait().unwrap(), stdout, stderr }
    }
}

/// A child shares the position in its output's file, so this opens the file again.
fn read_without_seeking(file: &File) -> String {
    fs::read_to_string(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap()
}

impl Drop for Process {
    fn drop(&mut self) {
        // The log of a process that is still running, such as a daemon, may explain why the test has failed.
        if thread::panicking() && self.child.try_wait().is_ok_and(|status| status.is_none()) {
            eprintln!("a process that was still running said:\n{:.3000}", self.stderr_so_far());
        }
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

impl Run {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Asserts that the process failed, and returns all that it printed.
    #[track_caller]
    pub fn fails(self) -> String {
        assert_eq!(self.status.code(), Some(1), "{}\n{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}

//! A daemon in a lab, whose programs then use it.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::eventually;
use super::lab::{COMMAND, Lab, Process};

pub const TOKEN: &str = "0123456789abcdef";
/// The options that go with `--listen`, for the files that `make_certificate` and the test write.
pub const TLS_FILES: &str = "--tls-cert tls.pem --tls-key tls.key --tokens tokens";

pub struct Daemon {
    pub process: Process,
    /// The addresses that the daemon has printed, with its socket last.
    pub addresses: Vec<String>,
}

impl Daemon {
    /// Starts a daemon with the lab's boards and databases, and points the lab's programs at it.
    pub fn start(lab: &mut Lab, options: &str) -> Self {
        let daemon = Self::run(&mut Self::command(lab, options));
        lab.boards("daemon,socket=almacl.sock").unset("ALMACL_DB").unset("ALMACL_DB_KEY");
        daemon
    }

    /// The command for a daemon with the lab's present settings. Its trace is `daemon.json`.
    pub fn command(lab: &Lab, options: &str) -> Command {
        let mut command = lab.command(COMMAND);
        command.args(["daemon", "--socket", "almacl.sock"]).args(options.split_whitespace());
        command.env("ALMACL_TRACE", "daemon.json");
        command
    }

    pub fn run(command: &mut Command) -> Self {
        let process = Process::start(command);
        eventually("the daemon", || {
            assert!(
                !process.stderr_so_far().contains("almacl: cannot"),
                "{}",
                process.stderr_so_far()
            );
            process.stdout_so_far().ends_with("almacl.sock\n")
        });
        Self { addresses: process.stdout_so_far().lines().map(str::to_owned).collect(), process }
    }

    /// Stops it as systemd would, and returns its log.
    pub fn stop(self) -> String {
        signal(&self.process, libc::SIGTERM);
        self.process.wait().succeeds().stderr
    }

    /// Sends SIGHUP, and waits for one more line with these words in the log.
    #[track_caller]
    pub fn reload(&self, words: &str) {
        let count = || self.process.stderr_so_far().matches(words).count();
        let before = count();
        signal(&self.process, libc::SIGHUP);
        eventually(words, || count() > before);
    }

    /// Counts the daemon's descriptors, its threads that serve clients, and its shared mappings.
    pub fn holdings(&self) -> [usize; 3] {
        let folder = format!("/proc/{}", self.process.id());
        let entries = |name| fs::read_dir(format!("{folder}/{name}")).unwrap().flatten();
        let is_for_a_client = |task: &fs::DirEntry| {
            fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name.contains("client"))
        };
        let maps = fs::read_to_string(format!("{folder}/maps")).unwrap();
        [
            entries("fd").count(),
            entries("task").filter(is_for_a_client).count(),
            maps.matches("almacl-session").count(),
        ]
    }
}

pub fn status(lab: &Lab) -> Value {
    lab.json("top --json --socket almacl.sock")
}

pub fn signal(process: &Process, signal: i32) {
    ok!(libc::kill(process.id() as i32, signal));
    // A process goes on for a moment after `kill` has returned.
    if signal == libc::SIGSTOP {
        let is_running = |task: fs::DirEntry| {
            let status = fs::read_to_string(task.path().join("status"));
            status.is_ok_and(|status| !status.contains("(stopped)"))
        };
        let tasks = || fs::read_dir(format!("/proc/{}/task", process.id())).unwrap().flatten();
        eventually("the stop", || !tasks().any(is_running));
    }
}

/// Writes `NAME.pem` and `NAME.key`, for 127.0.0.1.
pub fn make_certificate(lab: &Lab, name: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
         -keyout {name}.key -out {name}.pem"
    );
    Process::start(lab.command("openssl").args(arguments.split_whitespace())).wait().succeeds();
}

/// In a program: tells the test that it has got this far, and waits until it may go on.
pub fn pause_at(point: &str) {
    fs::write(format!("{point}.reached"), "").unwrap();
    eventually(point, || Path::new(&format!("{point}.passed")).exists());
}

/// In a test: runs `body` while the program is at that point.
pub fn at<T>(lab: &Lab, point: &str, body: impl FnOnce() -> T) -> T {
    eventually(point, || lab.path(&format!("{point}.reached")).exists());
    let result = body();
    lab.write(&format!("{point}.passed"), "");
    result
}

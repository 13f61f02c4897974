//! A daemon in a lab, whose programs then use it.

use std::fs;

use serde_json::Value;

use super::eventually;
use super::lab::{COMMAND, Lab, Process};

pub struct Daemon {
    pub process: Process,
    /// As it printed them, the socket last.
    pub addresses: Vec<String>,
}

impl Daemon {
    /// It has the lab's boards and databases, and its trace is `daemon.json`.
    pub fn start(lab: &mut Lab, options: &str) -> Self {
        let mut command = lab.command(COMMAND);
        command.args(["daemon", "--socket", "almacl.sock"]).args(options.split_whitespace());
        let process = Process::start(command.env("ALMACL_TRACE", "daemon.json"));
        eventually("the daemon", || {
            assert!(
                !process.stderr_so_far().contains("almacl: cannot"),
                "{}",
                process.stderr_so_far()
            );
            process.stdout_so_far().ends_with("almacl.sock\n")
        });
        lab.boards("daemon,socket=almacl.sock").unset("ALMACL_DB").unset("ALMACL_DB_KEY");
        Self { addresses: process.stdout_so_far().lines().map(str::to_owned).collect(), process }
    }

    /// Its descriptors, its threads that serve clients, and its shared mappings.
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

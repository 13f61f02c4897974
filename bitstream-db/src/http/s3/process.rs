//! Runs a profile's `credential_process` for reqsign, with a deadline.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use reqsign_core::{CommandExecute, CommandOutput, Error, Result};
use rustix::io::Errno;

use crate::http::error::printable;
use crate::stopwatch::Stopwatch;

/// Long enough for a person to touch a security key or type a password.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_OUTPUT_SIZE: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct ProcessRunner;

/// One of a child's outputs. It is read without blocking, since the child may leave a process behind
/// that keeps the pipe open.
struct Output {
    pipe: io::Take<Box<dyn Read>>,
    bytes: Vec<u8>,
}

impl CommandExecute for ProcessRunner {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let stdout = run(program, arguments)
            .map_err(|error| Error::unexpected(format!("{program} failed: {error}")))?;
        Ok(CommandOutput { status: 0, stdout, stderr: Vec::new() })
    }
}

/// Returns what the program printed, if it succeeded.
fn run(program: &str, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let outcome = collect_output(&mut child);
    if outcome.is_err() && matches!(child.try_wait(), Ok(None)) {
        let _ = child.kill();
        let _ = child.wait();
    }
    outcome
}

fn collect_output(child: &mut Child) -> io::Result<Vec<u8>> {
    let mut stdout = Output::new(child.stdout.take())?;
    let mut stderr = Output::new(child.stderr.take())?;
    let stopwatch = Stopwatch::start();
    while stopwatch.running_time() < TIME_LIMIT {
        let status = match child.try_wait() {
            // The application ignores SIGCHLD or has reaped the child, so only the output can tell.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::CHILD) => {
                Some(ExitStatus::default())
            }
            outcome => outcome?,
        };
        stdout.read_available()?;
        stderr.read_available()?;
        match status {
            Some(status) if status.success() => return Ok(stdout.bytes),
            Some(status) => {
                let errors = String::from_utf8_lossy(&stderr.bytes);
                return Err(io::Error::other(match errors.lines().rev().find_map(printable) {
                    Some(last_line) => format!("{last_line} ({status})"),
                    None => status.to_string(),
                }));
            }
            None => thread::sleep(POLL_INTERVAL),
        }
    }
    Err(io::Error::other(format!("it did not end within {} s", TIME_LIMIT.as_secs())))
}

impl Output {
    fn new(pipe: Option<impl Read + AsFd + 'static>) -> io::Result<Self> {
        let pipe = pipe.ok_or(io::ErrorKind::BrokenPipe)?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let pipe: Box<dyn Read> = Box::new(pipe);
        Ok(Self { pipe: pipe.take(MAX_OUTPUT_SIZE), bytes: Vec::new() })
    }

    fn read_available(&mut self) -> io::Result<()> {
        match self.pipe.read_to_end(&mut self.bytes) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ if self.pipe.limit() == 0 => Err(io::Error::other("it printed more than 1 MiB")),
            _ => Ok(()),
        }
    }
}

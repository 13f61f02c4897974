//! Runs a child process from inside someone else's program.
//!
//! That program may ignore `SIGCHLD` or reap all children itself, so the exit status may never reach us. Callers judge
//! a run by the files that it leaves. Nothing is written to the child, which could raise `SIGPIPE`.

use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// Output past this many bytes is dropped.
const MAX_OUTPUT: usize = 1 << 20;

/// The most bytes of address space for a child, so that a source like `#include "/dev/zero"` harms nobody else.
const MAX_MEMORY: libc::rlim_t = 3 << 30;

/// How often a silent child is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Finished {
    /// What the child wrote to its standard error.
    pub messages: String,
    /// `None` if something else in this process took it.
    pub status: Option<ExitStatus>,
}

/// Runs a command to its end. At the deadline it kills the child, and fails with `TimedOut`.
pub fn run(mut command: Command, deadline: Instant) -> io::Result<Finished> {
    let (mut reader, writer) = UnixStream::pair()?;
    reader.set_read_timeout(Some(POLL_INTERVAL))?;
    // What was preloaded into the application, such as a sanitizer or a tracer, is not meant for the compiler.
    command
        .env_remove("LD_PRELOAD")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(OwnedFd::from(writer));
    let mut child = command.spawn()?;
    // The command holds our copy of the writing end, which would hide the end of the output.
    drop(command);
    limit_memory(&child);

    let mut output = Vec::new();
    let mut buffer = [0; 4096];
    let mut has_ended = false;
    loop {
        match reader.read(&mut buffer) {
            Ok(count @ 1..) => {
                output.extend(buffer[..count].iter().take(MAX_OUTPUT - output.len()))
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // The stream stays open after the child has ended if the application forked while we held the writer.
            Err(error) if error.kind() == ErrorKind::WouldBlock && !has_ended => {
                has_ended = !is_running(&mut child)
            }
            _ => break,
        }
        if Instant::now() > deadline {
            if is_running(&mut child) {
                child.kill()?;
                let _ = child.wait();
            }
            return Err(ErrorKind::TimedOut.into());
        }
    }
    Ok(Finished {
        messages: String::from_utf8_lossy(&output).into_owned(),
        status: child.wait().ok(),
    })
}

fn is_running(child: &mut Child) -> bool {
    matches!(child.try_wait(), Ok(None))
}

/// Lowers the child's limit from outside, since a hook in the child would need `fork`, which is slow in a large
/// program. It fails, harmlessly, if the child has ended or has a lower hard limit.
#[allow(unsafe_code)]
fn limit_memory(child: &Child) {
    let limit = libc::rlimit { rlim_cur: MAX_MEMORY, rlim_max: MAX_MEMORY };
    // SAFETY: the new limit is valid for the call, and the old one may be null.
    unsafe {
        libc::prlimit(child.id() as libc::pid_t, libc::RLIMIT_AS, &limit, std::ptr::null_mut())
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Duration) -> io::Result<Finished> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run(command, Instant::now() + limit)
    }

    #[test]
    fn a_child_is_killed_at_the_deadline() {
        for script in ["exec sleep 1000", "exec yes >&2"] {
            let error = shell(script, Duration::from_millis(100)).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
        }
    }

    #[test]
    fn long_output_is_cut_and_does_not_block_the_child() {
        let finished = shell("head -c 3000000 /dev/zero >&2", Duration::from_secs(1000)).unwrap();
        assert_eq!(finished.messages.len(), MAX_OUTPUT);
        assert!(finished.status.unwrap().success());
    }
}

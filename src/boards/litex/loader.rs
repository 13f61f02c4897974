//! Configures the FPGA over JTAG, with the program openFPGALoader.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::Duration;

use crate::boards::memory_file::memory_file;

pub(super) const PROGRAM: &str = "openFPGALoader";
pub(super) const TIMEOUT: Duration = Duration::from_mins(3);
const POLL: Duration = Duration::from_millis(5);
const MAX_OUTPUT_SIZE: u64 = 1 << 20;
/// How many of the last lines of its output an error shows.
const QUOTED_LINES: usize = 3;

pub(super) struct Loader {
    /// These two are names as openFPGALoader knows them. Without a cable, it uses the board's own adapter.
    pub board: &'static str,
    pub cable: Option<String>,
}

impl Loader {
    /// Loads the FPGA's SRAM. The flash memory is never written, so a power cycle restores what was there.
    pub fn load(&self, bitstream: &[u8]) -> Result<(), String> {
        let started = almacl_host::without_write_signals(|| self.start(bitstream));
        let (child, mut output) =
            started.map_err(|error| format!("cannot run {PROGRAM}: {error}"))?;
        // The application may have taken the exit status. The checks after a load then show how it went.
        match wait(child)? {
            Some(status) if !status.success() => {
                Err(format!("{PROGRAM} failed: {}", last_lines(&mut output)))
            }
            _ => Ok(()),
        }
    }

    /// Returns the process, and the file that gets its output.
    fn start(&self, bitstream: &[u8]) -> io::Result<(Child, File)> {
        // The bitstream goes in through memory, so the bytes that are loaded are the ones that were verified.
        let mut input = memory_file("almacl-bitstream")?;
        input.write_all(bitstream)?;
        input.rewind()?;
        let output = memory_file("almacl-loader-output")?;
        let child = Command::new(PROGRAM)
            .arg(format!("--board={}", self.board))
            .args(self.cable.iter().map(|cable| format!("--cable={cable}")))
            .args(["--file-type=bit", "--write-sram"])
            .env_remove("LD_PRELOAD")
            .stdin(input)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .spawn()?;
        Ok((child, output))
    }
}

fn wait(mut child: Child) -> Result<Option<ExitStatus>, String> {
    for _ in 0..TIMEOUT.as_millis() / POLL.as_millis() {
        match child.try_wait() {
            Ok(None) => thread::sleep(POLL),
            ended => return Ok(ended.ok().flatten()),
        }
    }
    let _ = child.kill().and_then(|()| child.wait());
    Err(format!("{PROGRAM} took more than {} s", TIMEOUT.as_secs()))
}

fn last_lines(output: &mut File) -> String {
    let mut bytes = Vec::new();
    let _ = output.rewind().and_then(|()| output.take(MAX_OUTPUT_SIZE).read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    let lines = Vec::from_iter(text.split(['\n', '\r']).map(str::trim).filter(|it| !it.is_empty()));
    let last = lines[lines.len().saturating_sub(QUOTED_LINES)..].join("; ");
    format!("{:.400}", last.replace(char::is_control, ""))
}

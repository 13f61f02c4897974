//! Runs a tool that ends within minutes, and collects what it prints.

use std::io;
use std::process::Command;

use anyhow::{Context, Result, bail};

pub struct Output {
    pub standard: String,
    pub errors: String,
}

/// If the tool fails, the error holds its standard error. `advice` is the error if it is not installed.
pub fn run(command: &mut Command, advice: &str) -> Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    let done = match command.output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => bail!("{advice}"),
        outcome => outcome.with_context(|| format!("cannot run {program}"))?,
    };
    let errors = String::from_utf8_lossy(&done.stderr).into_owned();
    if !done.status.success() {
        // Verilator may print many warnings before the error that stopped it.
        let start =
            errors.find("%Error").filter(|&at| !errors[at..].starts_with("%Error: Exiting"));
        bail!("{program} failed:\n{}", errors[start.unwrap_or(0)..].trim_end());
    }
    Ok(Output { standard: String::from_utf8_lossy(&done.stdout).into_owned(), errors })
}

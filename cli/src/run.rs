//! `almacl run`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use almacl::boards::rtl::image as rtl;
use almacl::boards::{Spec, regions};
use almacl::config::{Config, DeviceType, Setting};
use almacl::{recording, summary};
use almacl_hwgen::Flow;
use anyhow::{Context, Result};
use clap::Args;

use crate::driver;

/// For each shell, the options with which the virtual board reports the compute units, the memory and the address
/// bits of a usual board with that shell. Libraries generate their source from such numbers.
const STAND_INS: [(&str, &str); 7] = [
    (rtl::SHELL, "memory=1GiB"),
    (regions::U280.shell, "memory=32GiB"),
    (regions::U280_EMULATED.shell, "memory=32GiB"),
    (regions::XDMA_U200.shell, "memory=16GiB,regions=2"),
    (regions::AWS_F2.shell, "memory=64GiB"),
    (regions::PYNQ_Z1.shell, "memory=128MiB,pointer-size=4"),
    (regions::A10GX.shell, "memory=2GiB"),
];

#[derive(Args)]
pub struct Run {
    /// Leave out the machine's other OpenCL driver, whose devices otherwise come first
    #[arg(long)]
    no_companion: bool,
    /// Have the boards report this type, gpu or cpu, for a program that insists on one
    #[arg(long, value_name = "TYPE")]
    device_type: Option<DeviceType>,
    /// Do not say at the end where the kernels ran
    #[arg(long)]
    no_summary: bool,
    /// Save what the program builds and launches in this folder, for `almacl build --recorded`. It implies
    /// --no-companion
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Record on a virtual board that reports the limits of a board with this shell
    #[arg(long, value_name = "NAME", requires = "record")]
    shell: Option<String>,
    /// The OpenCL program to run
    program: OsString,
    /// Its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Run {
    /// Replaces this process by the program, and so returns only if that fails.
    pub fn run(&self) -> Result<ExitCode> {
        let mut config = Config::load()?;
        let stand_in = self.shell.as_deref().map(stand_in_for).transpose()?;
        if let Some(board) = &stand_in {
            config.boards = Some(Setting::new(Spec::parse_list(board)?, "--shell"));
        }
        let has_companion = !self.no_companion && self.record.is_none();
        let mut command = driver::command(&self.program, config, has_companion)?;
        if let Some(board) = stand_in {
            command.env("ALMACL_BOARDS", board);
        }
        if let Some(device_type) = self.device_type {
            command.env(DeviceType::VARIABLE, device_type.name());
        }
        command.env(summary::VARIABLE, (!self.no_summary).to_string());
        if let Some(folder) = &self.record {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
            command.env(recording::VARIABLE, path::absolute(folder)?);
        }
        let error = command.args(&self.arguments).exec();
        eprintln!("almacl: cannot run {}: {error}", self.program.display());
        // These are the statuses that a shell gives for a missing and for an unusable program.
        Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }))
    }
}

fn stand_in_for(shell: &str) -> Result<String> {
    let name = Flow::named(shell).map_or(shell, |flow| flow.region.shell);
    let (_, options) = STAND_INS.iter().find(|(known, _)| *known == name).with_context(|| {
        let shells = STAND_INS.map(|(shell, _)| shell).join(", ");
        format!("programs cannot be prebuilt for the shell {shell:?}; the shells are {shells}")
    })?;
    Ok(format!("virtual,{options}"))
}

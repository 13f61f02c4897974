//! Compiles a kernel's reference in OpenCL C, and runs a test case on such a program.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use almacl::cpu::program::{self, ProgramInput, ProgramLaunch};
use almacl_compiler::launch::{Argument, Buffer, Launch, Status};
use almacl_compiler::{Compiler, Source, text};
use almacl_kernels::{Description, Geometry, Program, alias};
use anyhow::{Context, Error, Result, bail};

/// The cases are small, so a work-group that takes longer has an endless loop.
const GROUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Compiles the only kernel in a file, or else the one that has the alias of `name`.
pub fn compile(path: &Path, name: &str) -> Result<Program> {
    let source = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let folder = path.parent().unwrap_or(Path::new(".")).to_string_lossy();
    let options = format!("-I \"{}\"", folder.replace('"', "\\\""));
    let built = Compiler::default().build(Source { name: &file_name, text: &source }, &options)?;
    let code = match built.program.kernels() {
        [only] => only,
        several => several.iter().find(|it| it.name == alias(name)).with_context(|| {
            format!("{file_name} must have only one kernel, or one named {}", alias(name))
        })?,
    };
    Ok(Program::new(text::print(code)))
}

/// Checks a program against its kernel's description, and prepares a launch.
pub fn prepare(
    description: &Description,
    program: &Program,
    geometry: &Geometry,
) -> Result<ProgramLaunch> {
    program::check(description, program).map_err(Error::msg)?;
    ProgramLaunch::new(description, program, geometry)
        .map_err(|why| Error::msg(format!("it {why}")))
}

/// Runs some work-groups on the CPU. `arguments` has the bytes of each of the kernel's arguments.
pub fn run(launch: &ProgramLaunch, groups: Range<u32>, arguments: &mut [Vec<u8>]) -> Result<()> {
    let mut buffers = arguments.iter_mut();
    let mut values = Vec::new();
    for input in &launch.inputs {
        values.push(match (input, buffers.next()) {
            (ProgramInput::Value(bytes), _) => Argument::Value(bytes),
            (ProgramInput::Buffer(_), bytes) => {
                Argument::Buffer(Buffer::from_slice(bytes.context("an argument is missing")?))
            }
        });
    }
    let outcome = launch.function.run(&Launch {
        groups: groups.start.into()..groups.end.into(),
        group_timeout: Some(GROUP_TIMEOUT),
        ..Launch::new(launch.range, &values)
    })?;
    let code = launch.function.kernel();
    match (outcome.status, outcome.bad_read) {
        (Status::Done, None) => Ok(()),
        (Status::Done, Some(access)) => bail!("it read {}, out of bounds", access.describe(code)),
        (Status::BadWrite(access), _) => bail!("it wrote {}, out of bounds", access.describe(code)),
        (Status::TimedOut | Status::Stopped, _) => {
            bail!("a work-group did not end in {} s", GROUP_TIMEOUT.as_secs())
        }
    }
}

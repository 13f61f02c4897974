//! Reads the kernels of a program from a file.

use std::path::Path;

use almacl::recording::RecordedBuild;
use almacl_compiler::ir::Kernel;
use almacl_compiler::{Compiler, Il, Program, Source};
use anyhow::{Context, Result, ensure};
use bitstream_db::{MAX_IMAGE_SIZE, files};

/// Compiles OpenCL C or SPIR-V, or loads a program binary. If there are `names`, it gives only those
/// kernels. Warnings go to standard error.
pub fn kernels(path: &Path, options: &str, names: &[String]) -> Result<Vec<Kernel>> {
    let bytes = files::read_whole(path, MAX_IMAGE_SIZE)?;
    select(path, build(path, &bytes, options)?.into_kernels(), names)
}

/// Builds a file as [`kernels`] does, and keeps what a driver would find its program by.
pub fn build_for_publishing(path: &Path, options: &str) -> Result<RecordedBuild> {
    let bytes = files::read_whole(path, MAX_IMAGE_SIZE)?;
    let program = build(path, &bytes, options)?;
    if Il::is_spirv(&bytes) || Program::is_binary(&bytes) {
        return Ok(RecordedBuild { program, source: None });
    }
    Ok(RecordedBuild::of_source(&Compiler::default(), Source::new(&bytes), &[], options, program))
}

fn build(path: &Path, bytes: &[u8], options: &str) -> Result<Program> {
    let name = path.to_string_lossy();
    let failed = || format!("cannot compile {name}");
    Ok(if Il::is_spirv(bytes) {
        let il = Il::new(bytes).with_context(failed)?;
        almacl_compiler::build(&Program::from_il(il), options).with_context(failed)?
    } else if Program::is_binary(bytes) {
        let binary = Program::from_binary(bytes).with_context(failed)?;
        almacl_compiler::build(&binary, options).with_context(failed)?
    } else {
        let source = Source { name: &name, text: bytes };
        let built = Compiler::default().build(source, options).with_context(failed)?;
        eprint!("{}", built.log);
        built.program
    })
}

/// Keeps the kernels that have one of `names`, or all if there are no names. They come from `path`.
pub fn select(path: &Path, mut kernels: Vec<Kernel>, names: &[String]) -> Result<Vec<Kernel>> {
    let name = path.display();
    ensure!(!kernels.is_empty(), "{name} has no kernels");
    for wanted in names {
        let known: Vec<&str> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        ensure!(
            known.contains(&wanted.as_str()),
            "{name} has no kernel {wanted}; it has {}",
            known.join(", ").escape_debug()
        );
    }
    kernels.retain(|kernel| names.is_empty() || names.contains(&kernel.name));
    Ok(kernels)
}

//! Prints the IR of the kernels in a file of OpenCL C or SPIR-V. Usage: `show_ir FILE [OPTIONS]`.

use almacl_compiler::{Compiler, Il, Program, Source, text};
use std::error::Error;
use std::process::ExitCode;

fn show() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().ok_or("usage: show_ir FILE [OPTIONS]")?;
    let options = arguments.next().unwrap_or_default();
    let bytes = std::fs::read(&name)?;
    let program = if Il::is_spirv(&bytes) {
        almacl_compiler::build(&Program::from_il(Il::new(&bytes)?), &options)?
    } else {
        Compiler::default().build(Source { name: &name, text: &bytes }, &options)?.program
    };
    for kernel in program.kernels() {
        println!("{}", text::print(kernel));
    }
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = show() {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

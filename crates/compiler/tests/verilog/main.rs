//! Runs generated hardware under Verilator, and compares it with the interpreter.

mod bench;
mod case;
mod features;
mod random;
mod targets;
mod tools;

use almacl_compiler::ir::Kernel;
use almacl_compiler::{Compiler, Source};

fn compile(name: &str, text: &str) -> Vec<Kernel> {
    let source = Source { name, text: text.as_bytes() };
    Compiler::default().build(source, "").unwrap().program.into_kernels()
}

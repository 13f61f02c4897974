//! Runs a kernel as machine code and in the interpreter.

use almacl_compiler::cpu::{CpuKernel, Engine};
use almacl_compiler::ir::Kernel;
use almacl_compiler::launch::{Argument, Buffer, Launch, NdRange, Outcome};
use almacl_compiler::{Compiler, Source, interpreter};
use std::sync::Arc;

/// What a run leaves behind.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub outcome: Outcome,
    pub buffers: Vec<Vec<u8>>,
}

/// A launch of a kernel that takes some buffers, and then some 32-bit scalars.
#[derive(Clone)]
pub struct Case {
    pub range: NdRange,
    pub buffers: Vec<Vec<u8>>,
    pub scalars: Vec<u32>,
}

impl Case {
    pub fn run_with(&self, run: impl FnOnce(Launch) -> Outcome) -> Run {
        let mut buffers = self.buffers.clone();
        let scalars: Vec<[u8; 4]> = self.scalars.iter().map(|it| it.to_le_bytes()).collect();
        let mut arguments: Vec<Argument> =
            buffers.iter_mut().map(|bytes| Argument::Buffer(Buffer::from_slice(bytes))).collect();
        arguments.extend(scalars.iter().map(|bytes| Argument::Value(bytes)));
        let outcome = run(Launch::new(self.range, &arguments));
        Run { outcome, buffers }
    }

    /// Runs machine code, and fails if there is none.
    pub fn run(&self, kernel: &CpuKernel) -> Run {
        lanes(kernel, self.range.local_size);
        self.run_with(|launch| kernel.run(&launch).unwrap())
    }

    pub fn interpret(&self, kernel: &CpuKernel) -> Run {
        self.run_with(|launch| interpreter::run(kernel.kernel(), &launch).unwrap())
    }
}

pub fn load(kernel: Kernel) -> CpuKernel {
    CpuKernel::new(Arc::new(kernel)).unwrap()
}

/// Builds OpenCL C.
pub fn build(source: &str) -> Vec<Kernel> {
    build_with(source, "")
}

pub fn build_with(source: &str, options: &str) -> Vec<Kernel> {
    let built = Compiler::default().build(Source::new(source), &format!("-w {options}"));
    built.unwrap_or_else(|error| panic!("{error}\n{source}")).program.into_kernels()
}

/// Builds a source with one kernel.
pub fn compile(source: &str) -> CpuKernel {
    load(build(source).remove(0))
}

pub fn to_bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

pub fn lanes(kernel: &CpuKernel, local_size: [u64; 3]) -> u32 {
    match kernel.prepare(local_size) {
        Engine::Native { lanes } => lanes,
        Engine::Interpreter { reason } => panic!("{} has no code: {reason}", kernel.kernel().name),
    }
}

/// The buffer and the offset of the first byte that differs.
pub fn first_difference(a: &[Vec<u8>], b: &[Vec<u8>]) -> Option<(usize, usize)> {
    a.iter()
        .zip(b)
        .enumerate()
        .find_map(|(buffer, (a, b))| Some((buffer, a.iter().zip(b).position(|(a, b)| a != b)?)))
}

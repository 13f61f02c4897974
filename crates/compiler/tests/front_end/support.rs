use almacl_compiler::ir::Kernel;
use almacl_compiler::launch::{Argument, Buffer, Launch, NdRange, Outcome};
use almacl_compiler::{BuildError, Compiler, Program, Source, interpreter};

pub fn try_build(source: &str, options: &str) -> Result<Program, BuildError> {
    Compiler::default().build(Source::new(source), options).map(|built| built.program)
}

pub fn build(source: &str) -> Program {
    try_build(source, "").unwrap_or_else(|error| panic!("{error}"))
}

pub fn to_bytes(numbers: &[i32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

pub fn to_numbers(bytes: &[u8]) -> Vec<i32> {
    bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect()
}

/// Runs a kernel whose first parameter is a buffer of integers, and gives that buffer afterwards.
pub fn launch(
    kernel: &Kernel,
    range: NdRange,
    initial: &[i32],
    others: &[Argument],
) -> (Vec<i32>, Outcome) {
    let mut bytes = to_bytes(initial);
    let mut arguments = vec![Argument::Buffer(Buffer::from_slice(&mut bytes))];
    arguments.extend(others);
    let outcome = interpreter::run(kernel, &Launch::new(range, &arguments)).unwrap();
    (to_numbers(&bytes), outcome)
}

/// Runs one work-item of a program's first kernel on `count` zeros. It must end without a warning.
pub fn run_once(program: &Program, count: usize) -> Vec<i32> {
    let (numbers, outcome) =
        launch(&program.kernels()[0], NdRange::linear(1, 1), &vec![0; count], &[]);
    assert_eq!(outcome, Outcome::default());
    numbers
}

/// Checks that a text has each of some parts.
#[track_caller]
pub fn assert_contains(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

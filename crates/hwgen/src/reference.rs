//! Computes the expected results of a test case: with the kernel's CPU implementation or, for a new
//! kernel that has none, with the reference model that its manifest names.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use almacl_kernels::{Argument, Element, Span};
use almaif::wire::bits;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::cases::Case;
use crate::design::Datapath;
use crate::new_kernel::NewKernel;
use crate::progress::Progress;

/// Returns the bytes that each of the case's arguments must have after the launch. A reference model
/// runs in `folder`.
pub fn expected(
    datapath: &Datapath,
    folder: &Path,
    case: &Case,
    report: &dyn Fn(Progress),
) -> Result<Vec<Vec<u8>>> {
    if let Some(after) = case.on_cpu(&datapath.kernel)? {
        return Ok(after);
    }
    let arguments = &datapath.kernel.description.arguments;
    let [width, height, depth] = case.grid.sides();
    let mut inputs = json!({ "width": width, "height": height, "depth": depth });
    let derived = datapath.kernel.description.rules.derived.iter().rev();
    for (derived, value) in derived.zip(case.geometry.scalars.iter().rev()) {
        inputs[&derived.name] = json!(value);
    }
    let mut spans = case.geometry.buffers.iter();
    for (argument, bytes) in arguments.iter().zip(&case.arguments) {
        let element = argument.element;
        inputs[&argument.name] = match argument.access() {
            None => number(element, bytes),
            Some(access) => {
                // The model must give back what lies between the rows of an output.
                let has_gaps = spans.next().is_some_and(Span::has_gaps);
                if !access.reads() && !has_gaps {
                    continue;
                }
                bytes.chunks(element.size()).map(|bytes| number(element, bytes)).collect()
            }
        };
    }

    let new = datapath.entry.new.as_ref();
    let command = new.and_then(NewKernel::model).context("it has no reference model")?;
    let outputs =
        run_model(command, folder, &inputs, report).context("its reference model failed")?;
    let mut after = case.arguments.clone();
    for (argument, bytes) in arguments.iter().zip(&mut after) {
        if argument.is_written() {
            store_output(argument, &outputs[&argument.name], bytes).with_context(|| {
                format!("its reference model's `{}` is not usable", argument.name)
            })?;
        }
    }
    Ok(after)
}

/// Converts one element's little-endian bytes to a JSON number.
pub fn number(element: Element, bytes: &[u8]) -> Value {
    let bits = bits(bytes);
    match element.integer(bits) {
        Some(integer) => json!(integer),
        None => json!(element.float(bits)),
    }
}

/// Runs a reference model with `inputs` on its standard input, and parses its standard output.
fn run_model(
    command: &[String],
    folder: &Path,
    inputs: &Value,
    report: &dyn Fn(Progress),
) -> Result<Value> {
    // With a file instead of a pipe, it cannot block us by not reading all its input.
    let mut input_file = tempfile::tempfile()?;
    input_file.write_all(inputs.to_string().as_bytes())?;
    input_file.rewind()?;

    let (program, arguments) = command.split_first().context("there is none")?;
    let path = if program.contains('/') { folder.join(program) } else { program.into() };
    let output = Command::new(path)
        .args(arguments)
        .current_dir(folder)
        .stdin(input_file)
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    if !output.stderr.is_empty() {
        report(Progress::ToolOutput(&String::from_utf8_lossy(&output.stderr)));
    }
    ensure!(output.status.success(), "{program} ended with {}", output.status);
    serde_json::from_slice(&output.stdout).context("it did not print JSON")
}

/// Converts the model's list of numbers for one output to bytes. Integers wrap to the output's type.
fn store_output(argument: &Argument, list: &Value, bytes: &mut [u8]) -> Result<()> {
    let size = argument.element.size();
    let values = list.as_array().context("it is not a list")?;
    let count = bytes.len() / size;
    ensure!(values.len() == count, "expected {count} numbers but found {}", values.len());
    for (value, bytes) in values.iter().zip(bytes.chunks_mut(size)) {
        let bits = match value.as_number() {
            Some(number) if argument.element.is_float() => argument.element.bits_of(number),
            _ => value.as_u64().or(value.as_i64().map(|value| value as u64)),
        };
        let bits = bits.with_context(|| format!("{value} is not a number of its type"))?;
        bytes.copy_from_slice(&bits.to_le_bytes()[..size]);
    }
    Ok(())
}

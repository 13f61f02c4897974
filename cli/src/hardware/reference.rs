//! What a launch must give: by the registry's CPU function, or by a new kernel's reference model.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use almacl_kernels::{Access, Argument, Element};
use almaif::wire::bits;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::design::Datapath;
use crate::cases::Case;

/// The case's arguments as they must be afterwards.
pub fn expected(datapath: &Datapath, folder: &Path, case: &Case) -> Result<Vec<Vec<u8>>> {
    if let Some(after) = case.on_cpu(&datapath.kernel) {
        return Ok(after);
    }
    let (arguments, mut after) = (&datapath.kernel.description.arguments, case.arguments.clone());
    let given = |access| {
        arguments
            .iter()
            .zip(&case.arguments)
            .filter(move |(argument, _)| argument.access() == access)
    };
    let outputs = arguments
        .iter()
        .zip(&mut after)
        .filter(|(argument, _)| argument.access() == Some(Access::Write));
    let mut question = json!({ "width": case.grid.width, "height": case.grid.height });
    for (argument, bytes) in given(None) {
        question[&argument.name] = number(argument.element, bytes);
    }
    for (argument, bytes) in given(Some(Access::Read)) {
        question[&argument.name] = bytes
            .chunks(argument.element.size())
            .map(|bytes| number(argument.element, bytes))
            .collect();
    }
    let command = datapath.entry.new.as_ref().map_or(&[][..], |new| &new.reference);
    let answer = ask(command, folder, &question).context("its reference model failed")?;
    for (argument, bytes) in outputs {
        take_output(argument, &answer[&argument.name], bytes)
            .with_context(|| format!("its reference model's `{}` is not usable", argument.name))?;
    }
    Ok(after)
}

pub fn number(element: Element, bytes: &[u8]) -> Value {
    let (bits, spare) = (bits(bytes), 64 - 8 * element.size());
    match element {
        Element::F32 => f64::from(f32::from_bits(bits as u32)).into(),
        Element::I8 | Element::I16 | Element::I32 => ((bits as i64) << spare >> spare).into(),
        Element::U8 | Element::U16 | Element::U32 | Element::U64 => bits.into(),
    }
}

fn ask(command: &[String], folder: &Path, question: &Value) -> Result<Value> {
    let mut input = tempfile::tempfile()?;
    input.write_all(question.to_string().as_bytes()).and_then(|()| input.rewind())?;
    let (program, arguments) = command.split_first().context("there is none")?;
    let path = if program.contains('/') { folder.join(program) } else { program.into() };
    let done = Command::new(path)
        .args(arguments)
        .current_dir(folder)
        .stdin(input)
        .stderr(Stdio::inherit())
        .output();
    let done = done.with_context(|| format!("cannot run {program}"))?;
    ensure!(done.status.success(), "{program} ended with {}", done.status);
    serde_json::from_slice(&done.stdout).context("it did not print JSON")
}

/// Integers wrap to their type.
fn take_output(argument: &Argument, answer: &Value, bytes: &mut [u8]) -> Result<()> {
    let (size, values) = (argument.element.size(), answer.as_array().context("it is not a list")?);
    ensure!(
        values.len() == bytes.len() / size,
        "expected {} numbers but found {}",
        bytes.len() / size,
        values.len()
    );
    for (value, bytes) in values.iter().zip(bytes.chunks_mut(size)) {
        let bits = match argument.element {
            Element::F32 => value.as_f64().map(|value| (value as f32).to_bits().into()),
            _ => value.as_u64().or(value.as_i64().map(|value| value as u64)),
        };
        bytes.copy_from_slice(
            &bits.with_context(|| format!("{value} is not a number of its type"))?.to_le_bytes()
                [..size],
        );
    }
    Ok(())
}

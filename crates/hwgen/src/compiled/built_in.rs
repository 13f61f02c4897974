//! Checks and times the hardware of a registry kernel that is written in OpenCL C, with launches from its
//! description.

use std::ops::Range;

use almacl::cpu::program::{ProgramInput, ProgramLaunch};
use almacl_compiler::abi::{BoardArgument, BoardLaunch, Report};
use almacl_kernels::Kernel;
use anyhow::{Context, Result, ensure};
use bitstream_db::Limits;

use super::check::{Placer, dispatch};
use crate::cases::{self, Case};
use crate::program;
use crate::testbench::Testbench;

/// Simulation is slow, so only the first few of the small cases are run. Those include the examples.
const MOST_CASES: usize = 8;
const MOST_ITEMS: u32 = 2048;

/// Compares the hardware with the CPU, with each launch in two slices where it can be cut.
pub fn check(bench: &mut Testbench, kernel: &Kernel) -> Result<()> {
    let cases = cases::varied(&kernel.description, &Limits::default(), MOST_ITEMS);
    for case in cases.iter().take(MOST_CASES) {
        let [width, height, depth] = case.size();
        run(bench, kernel, case, true)
            .with_context(|| format!("at the size {width}x{height}x{depth}"))?;
    }
    Ok(())
}

/// The cycles of the kernel's last example, divided by its work.
pub fn cycles_per_item(bench: &mut Testbench, kernel: &Kernel) -> Result<f64> {
    let case = cases::timed(&kernel.description, &Limits::default(), MOST_ITEMS)?;
    Ok(run(bench, kernel, &case, false)? as f64 / case.geometry.work as f64)
}

/// Runs a case, compares its buffers with the CPU's, and returns the cycles that it took.
fn run(bench: &mut Testbench, kernel: &Kernel, case: &Case, is_sliced: bool) -> Result<u64> {
    let description = &kernel.description;
    let code = kernel.program().context("it is not written in OpenCL C")?;
    let prepared = program::prepare(description, code, &case.geometry)?;
    let mut placer = Placer::new(bench);
    let mut arguments = Vec::new();
    for (index, input) in prepared.inputs.iter().enumerate() {
        arguments.push(match input {
            ProgramInput::Value(bytes) => BoardArgument::Value(bytes.clone()),
            ProgramInput::Buffer(_) => BoardArgument::Buffer(placer.place(&case.arguments[index])?),
        });
    }
    let cycle_limit = 200_000 + 2000 * case.geometry.work;
    let launch = BoardLaunch { range: prepared.range, arguments, print_buffer: None, cycle_limit };

    let mut cycles = 0;
    for slice in slices(&prepared, case, is_sliced) {
        let ended = dispatch(bench, prepared.function.kernel(), &launch, slice, 2 * cycle_limit)?;
        ensure!(
            ended.succeeded && ended.report == Report::Nothing,
            "it reported {:?}",
            ended.report
        );
        cycles += ended.cycles;
    }
    let expected = case.on_cpu(kernel)?.unwrap_or_default();
    for ((argument, given), expected) in
        description.arguments.iter().zip(&launch.arguments).zip(expected)
    {
        if let BoardArgument::Buffer(buffer) = given {
            let wrong = placer.read(*buffer)?.iter().zip(&expected).position(|(a, b)| a != b);
            let element = wrong.unwrap_or(0) / argument.element.size();
            ensure!(wrong.is_none(), "{}[{element}] differs from the CPU's", argument.name);
        }
    }
    Ok(cycles)
}

/// The work-groups of each packet, or `None` for all of them.
fn slices(launch: &ProgramLaunch, case: &Case, is_sliced: bool) -> Vec<Option<Range<u32>>> {
    let steps = case.geometry.index_count.div_ceil(launch.step);
    if !is_sliced || steps < 2 {
        return vec![None];
    }
    vec![Some(launch.groups_of(steps / 2..steps)), Some(launch.groups_of(0..steps / 2))]
}

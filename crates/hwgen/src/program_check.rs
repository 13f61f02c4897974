//! Checks that a kernel's OpenCL C keeps to its description. The driver relies on that when it runs the slices
//! of a launch in different places, and when it leaves an output's old bytes behind.

use almacl_kernels::{Access, Description, Geometry, Kernel, Program};
use anyhow::{Context, Result, ensure};
use bitstream_db::Limits;

use crate::cases::{self, Case};
use crate::program;

const MOST_ITEMS: u32 = 1 << 15;

/// Does nothing for a kernel that has no program.
pub fn check(kernel: &Kernel) -> Result<()> {
    let Some(program) = kernel.program() else { return Ok(()) };
    for case in cases::varied(&kernel.description, &Limits::default(), MOST_ITEMS) {
        let [width, height, depth] = case.size();
        check_case(&kernel.description, program, &case)
            .with_context(|| format!("at the size {width}x{height}x{depth}"))?;
    }
    Ok(())
}

/// Compares the whole launch with its two halves, each run alone, on outputs that held other bytes before.
fn check_case(description: &Description, program: &Program, case: &Case) -> Result<()> {
    let launch = program::prepare(description, program, &case.geometry)?;
    let geometry = Geometry { step: launch.step, ..case.geometry.clone() };
    let count = geometry.step_count();
    let mut whole = case.arguments.clone();
    program::run(&launch, launch.groups_of(0..count), &mut whole)?;

    let buffers = description.arguments.iter().enumerate().filter(|(_, it)| it.access().is_some());
    let outputs =
        Vec::from_iter(buffers.zip(&geometry.buffers).filter(|((_, it), _)| it.is_written()));
    for steps in [0..count / 2, count / 2..count].into_iter().filter(|steps| !steps.is_empty()) {
        let mut before = case.arguments.clone();
        for &((index, argument), span) in &outputs {
            if argument.access() == Some(Access::Write) && !span.has_gaps() {
                before[index].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        let mut after = before.clone();
        program::run(&launch, launch.groups_of(steps.clone()), &mut after)?;
        let indices = geometry.indices_of(steps);
        for &((index, argument), span) in &outputs {
            let (name, before, after) = (&argument.name, &before[index], &after[index]);
            let own = span.part(indices.start.into()..indices.end.into());
            let (start, end) = (own.start as usize, own.end as usize);
            ensure!(
                before[..start] == after[..start] && before[end..] == after[end..],
                "the work-items of the slice {indices:?} write another slice's part of `{name}`; \
                 if they must, give `split = 1`"
            );
            ensure!(
                after[start..end] == whole[index][start..end],
                "its `{name}` depends on what that held before, or on another slice than {indices:?}; \
                 it must write all of a `write` buffer before it reads any"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_registrys_programs_keep_to_their_descriptions() {
        for kernel in almacl_kernels::all() {
            super::check(kernel).expect(&kernel.description.name);
        }
    }
}

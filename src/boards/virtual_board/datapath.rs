//! Runs a dispatch packet on the registry's CPU function, slice by slice.

use std::ops::Range;
use std::time::Instant;

use almacl_kernels::{Access, Binding, Few, Kernel, Operand};
use almaif::wire::Dispatch;

use super::bus::{Bus, Stop, load};
use super::card::time_for;
use super::settings::Fault;
use crate::cpu::Run;

pub(super) fn launch(bus: &Bus, kernel: &Kernel, dispatch: &Dispatch) -> Result<(), Stop> {
    let (description, function) = (&kernel.description, kernel.cpu.ok_or(Stop::Failed)?);
    if dispatch.grid.contains(&0) {
        return Ok(());
    }
    let plan =
        (description.plan(&dispatch.grid.map(u64::from), &[], &bindings(bus, kernel, dispatch)?))
            .map_err(|refusal| {
            Stop::violation(format!("a packet for {}, which {refusal}", description.name))
        })?;
    let asked = dispatch.slice.clone().unwrap_or(0..plan.grid.items() as u32);
    if asked.is_empty() || u64::from(asked.end) > plan.grid.items() {
        return Err(Stop::violation(format!("the slice {asked:?} of {} items", plan.grid.items())));
    }
    let (inputs, outputs, scalars) = Default::default();
    let items = asked.start as usize..asked.end as usize;
    let mut run = Run { description, function, grid: plan.grid, items, inputs, outputs, scalars };
    for (argument, operand) in description.arguments.iter().zip(&plan.operands) {
        match operand {
            Operand::Value(value) => run.scalars.push(*value),
            Operand::Bytes { range, access, .. } => {
                let size = range.end - range.start;
                let (memory, offset) = bus.reach(range.start, size)?;
                let whole = memory
                    .view(offset, size as usize)
                    .map(|_| memory.mapping().part(offset..offset + size))
                    .ok_or(Stop::Failed)?;
                match access {
                    Access::Read => run.inputs.push(whole),
                    Access::Write => {
                        run.outputs.push(whole.part(argument.written_by(&asked, 0..size)))
                    }
                }
            }
        }
    }
    // A fault or a pace counts items in order.
    let settings = &bus.card.settings;
    let pace = settings.kernel_rate.map(|rate| (Instant::now(), rate));
    run.try_for_each_slice(settings.fault.is_some() || pace.is_some(), |items| {
        let done = (items.end - run.items.start) as u64;
        run_slice(bus, &run, items)?;
        pace.map_or(Ok(()), |(start, rate)| {
            bus.work_until(start + time_for(done, rate), done as usize == run.items.len())
        })
    })
}

fn run_slice(bus: &Bus, run: &Run, items: Range<usize>) -> Result<(), Stop> {
    bus.checkpoint()?;
    let fault = bus.card.begin(items.len() as u64);
    match fault {
        Some((Fault::Fail, _)) => return Err(Stop::Failed),
        Some((Fault::Hang | Fault::Vanish, _)) => return Err(Stop::Hung),
        _ => run.compute(items.clone()),
    }
    if let Some((_, place)) = fault {
        let item = items.start + place as usize;
        run.outputs_of(&(item..item + 1)).take(1).for_each(|output| output[0] ^= 1);
    }
    bus.note_progress();
    Ok(())
}

/// A packet has no buffer sizes, so each pointer stands for the rest of the address space.
fn bindings(bus: &Bus, kernel: &Kernel, dispatch: &Dispatch) -> Result<Few<Binding<()>>, Stop> {
    let arguments = &kernel.description.arguments;
    let words_of = |argument: &almacl_kernels::Argument| match argument.access() {
        Some(_) => bus.card.settings.pointer_size as usize / 4,
        None => argument.element.wire_size() / 4,
    };
    let (mut rest, mut bindings) =
        (bus.words(dispatch.arguments, arguments.iter().map(words_of).sum())?, Few::new());
    for argument in arguments {
        let own;
        (own, rest) = rest.split_at(words_of(argument));
        let value = own.iter().rev().fold(0, |value, word| value << 32 | u64::from(load(word)));
        bindings.push(match argument.access() {
            Some(_) => Binding::Buffer { storage: (), window: value..u64::MAX },
            None => Binding::Scalar(value),
        });
    }
    Ok(bindings)
}

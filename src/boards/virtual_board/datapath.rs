//! Runs a dispatch packet on the registry's CPU function, slice by slice.

use std::ops::Range;
use std::time::Instant;

use almacl_kernels::{Binding, Few, Geometry, Kernel, Operand, Refusal};
use almaif::wire::Dispatch;

use super::bus::{Bus, Stop, load};
use super::card::{flip_lowest_bit, time_for};
use super::settings::Fault;
use crate::cpu::Run;

/// With the option `coarse-dma`, these are the bits of an address and of a length that count.
const COARSE_ADDRESS: u64 = !0x3F;
const COARSE_LENGTH: u64 = 0x3FF_FFC0;

/// One kernel of a bitstream.
pub(super) struct Datapath<'a> {
    pub kernel: &'a Kernel,
    /// Launches often differ only in their buffers, and then have the same geometry as the last.
    last: Option<LastLaunch>,
}

struct LastLaunch {
    grid: [u32; 3],
    geometry: Geometry,
}

impl<'a> Datapath<'a> {
    pub(super) fn new(kernel: &'a Kernel) -> Self {
        Self { kernel, last: None }
    }

    pub(super) fn launch(&mut self, bus: &Bus, dispatch: &Dispatch) -> Result<(), Stop> {
        let kernel = self.kernel;
        let description = &kernel.description;
        if dispatch.grid.contains(&0) {
            return Ok(());
        }
        let violation = |refusal| {
            Stop::violation(format!("a packet for {}, which {refusal}", description.name))
        };
        let mut bindings = Few::new();
        push_bindings(&mut bindings, bus, kernel, dispatch)?;
        let geometry = self.geometry(dispatch.grid, &bindings).map_err(violation)?;
        let mut operands = Few::new();
        description.push_operands(&mut operands, geometry, 0, &bindings).map_err(violation)?;
        run(bus, kernel, geometry, &operands, dispatch)
    }

    fn geometry(&mut self, grid: [u32; 3], bindings: &[Binding<()>]) -> Result<&Geometry, Refusal> {
        let scalars = bindings.iter().filter_map(|binding| match binding {
            Binding::Scalar(value) => Some(value),
            Binding::Buffer { .. } => None,
        });
        let is_same = |last: &LastLaunch| {
            last.grid == grid && scalars.zip(&last.geometry.scalars).all(|(new, old)| new == old)
        };
        if !self.last.as_ref().is_some_and(is_same) {
            let plan = self.kernel.description.plan(&grid.map(u64::from), &[], bindings)?;
            self.last = Some(LastLaunch { grid, geometry: plan.geometry });
        }
        Ok(&self.last.as_ref().expect("it has just been set").geometry)
    }
}

fn run(
    bus: &Bus,
    kernel: &Kernel,
    geometry: &Geometry,
    operands: &[Operand<()>],
    dispatch: &Dispatch,
) -> Result<(), Stop> {
    let (count, step) = (geometry.index_count, geometry.step);
    let mut asked = dispatch.slice.clone().unwrap_or(0..count);
    if asked.is_empty() || asked.end > count || !asked.start.is_multiple_of(step) {
        return Err(Stop::violation(format!("the slice {asked:?} of {count} items")));
    }
    if bus.card.settings.has_coarse_dma {
        asked.end = asked.end.min(items_within_coarse_lengths(geometry, operands));
        if asked.is_empty() {
            return Ok(());
        }
    }
    let mut buffers = Few::new();
    for operand in operands {
        if let Operand::Bytes { range, .. } = operand {
            buffers.push(bus.bytes(range.clone())?);
        }
    }
    let run = Run::new(kernel, geometry, asked.clone(), &buffers).ok_or(Stop::Failed)?;
    // An injected fault or a limited rate counts items in order.
    let settings = &bus.card.settings;
    let pace = settings.kernel_rate.map(|rate| (Instant::now(), rate));
    run.try_for_each_piece(settings.fault.is_some() || pace.is_some(), |items| {
        let done = items.end - asked.start as usize;
        run_piece(bus, &run, geometry, items)?;
        match pace {
            Some((start, rate)) => bus.work_until(
                start + time_for(geometry.work_of(done as u64), rate),
                done == asked.len(),
            ),
            None => Ok(()),
        }
    })
}

/// How many of a launch's items are left when each buffer's length has lost its low and its high bits.
fn items_within_coarse_lengths(geometry: &Geometry, operands: &[Operand<()>]) -> u32 {
    let all = u64::from(geometry.index_count);
    let mut items = all;
    for operand in operands {
        if let Operand::Bytes { range, .. } = operand {
            let length = range.end - range.start;
            items = items.min(all * (length & COARSE_LENGTH) / length.max(1));
        }
    }
    items as u32
}

#[expect(unsafe_code)]
fn run_piece(bus: &Bus, run: &Run, geometry: &Geometry, items: Range<usize>) -> Result<(), Stop> {
    bus.checkpoint()?;
    let fault = bus.card.begin(geometry.work_of(items.len() as u64));
    match fault {
        Some((Fault::Fail, _)) => return Err(Stop::Failed),
        Some((Fault::Hang | Fault::Vanish, _)) => return Err(Stop::Hung),
        // SAFETY: the plan has checked the overlaps, and the host leaves a packet's buffers alone until
        // its completion word is written.
        _ => unsafe { run.compute(items.clone()) },
    }
    if let Some((Fault::Corrupt, place)) = fault
        && let item = (items.start + (place / geometry.work_of(1)) as usize).min(items.end - 1)
        && let Some(output) = run.outputs_of(&(item..item + 1)).next()
    {
        flip_lowest_bit(output);
    }
    bus.note_progress();
    Ok(())
}

/// A packet has no buffer sizes, so each pointer stands for the rest of the address space.
fn push_bindings(
    bindings: &mut Few<Binding<()>>,
    bus: &Bus,
    kernel: &Kernel,
    dispatch: &Dispatch,
) -> Result<(), Stop> {
    let arguments = &kernel.description.arguments;
    let words_of = |argument: &almacl_kernels::Argument| match argument.access() {
        Some(_) => bus.card.settings.pointer_size as usize / 4,
        None => argument.element.wire_size() / 4,
    };
    let mut rest = bus.words(dispatch.arguments, arguments.iter().map(words_of).sum())?;
    for argument in arguments {
        let own;
        (own, rest) = rest.split_at(words_of(argument));
        let value = own.iter().rev().fold(0, |value, word| value << 32 | u64::from(load(word)));
        bindings.push(match argument.access() {
            Some(_) if bus.card.settings.has_coarse_dma => {
                Binding::Buffer { storage: (), window: value & COARSE_ADDRESS..u64::MAX }
            }
            Some(_) => Binding::Buffer { storage: (), window: value..u64::MAX },
            None => Binding::Scalar(value),
        });
    }
    Ok(())
}

//! Runs a dispatch packet on the registry's CPU function, slice by slice.

use std::ops::Range;

use super::bus::{Bus, Stop, load};
use super::settings::Fault;
use crate::boards::pool;
use crate::boards::shared_memory::SharedMemory;
use crate::kernels::{
    Access, Binding, CpuFunction, Description, Few, Grid, Kernel, Operand, Shape, Slice,
};
use crate::wire::Dispatch;

/// Small enough for a reset to be felt at once, and for a copy of its output to stay in cache.
const SLICE_ITEMS: usize = 16 << 10;
/// A picture's slice has at least this many rows, since each reads two more than it writes.
const SLICE_ROWS: usize = 32;
/// A smaller launch is done before a helper has woken.
const SHARED_ITEMS: usize = 256 << 10;

/// A range of a memory that the bus has found to be within reach.
#[derive(Clone, Copy)]
struct Port<'a> {
    memory: &'a SharedMemory,
    offset: u64,
    size: usize,
}

struct Launch<'a> {
    bus: &'a Bus,
    description: &'a Description,
    cpu: CpuFunction,
    grid: Grid,
    inputs: Few<Port<'a>>,
    outputs: Few<Port<'a>>,
    scalars: Few<u64>,
}

pub(super) fn launch(bus: &Bus, kernel: &Kernel, dispatch: &Dispatch) -> Result<(), Stop> {
    let (description, cpu) = (&kernel.description, kernel.cpu.ok_or(Stop::Failed)?);
    if dispatch.grid.contains(&0) {
        return Ok(());
    }
    let plan =
        (description.plan(&dispatch.grid.map(u64::from), &[], &bindings(bus, kernel, dispatch)?))
            .map_err(|refusal| {
            Stop::violation(format!("a packet for {}, which {refusal}", description.name))
        })?;
    let (inputs, outputs, scalars) = Default::default();
    let mut launch = Launch { bus, description, cpu, grid: plan.grid, inputs, outputs, scalars };
    for operand in &plan.operands {
        match operand {
            Operand::Value(value) => launch.scalars.push(*value),
            Operand::Bytes { range, access, .. } => {
                let size = range.end - range.start;
                let (memory, offset) = bus.reach(range.start, size)?;
                let ports =
                    if *access == Access::Read { &mut launch.inputs } else { &mut launch.outputs };
                ports.push(Port { memory, offset, size: size as usize });
            }
        }
    }

    let asked = dispatch.slice.clone().unwrap_or(0..plan.grid.items() as u32);
    if asked.is_empty() || u64::from(asked.end) > plan.grid.items() {
        return Err(Stop::violation(format!("the slice {asked:?} of {} items", plan.grid.items())));
    }
    let (start, end) = (asked.start as usize, asked.end as usize);
    // A fault or a pace counts items in order.
    let is_orderly = bus.card.settings.fault.is_some() || bus.card.settings.kernel_rate.is_some();
    let is_picture = description.shape == Shape::Picture && !is_orderly;
    let step = if is_picture {
        SLICE_ITEMS.max(SLICE_ROWS.saturating_mul(plan.grid.width as usize))
    } else {
        SLICE_ITEMS
    };
    let (count, slice) = ((end - start).div_ceil(step), |index| {
        let first: usize = start + index * step;
        launch.run(first..end.min(first.saturating_add(step)))
    });
    match end - start >= SHARED_ITEMS && !is_orderly && description.splits_freely() {
        true => pool::try_for_each(count, slice),
        false => (0..count).try_for_each(slice),
    }
}

impl Launch<'_> {
    fn run(&self, items: Range<usize>) -> Result<(), Stop> {
        self.bus.checkpoint()?;
        match self.bus.card.begin(items.len() as u64) {
            Some(Fault::Fail) => return Err(Stop::Failed),
            Some(Fault::Hang | Fault::Vanish) => return Err(Stop::Hung),
            None => {}
        }
        // An element-wise slice is a launch of its own, and sees nothing that another slice writes.
        let is_element_wise = self.description.shape == Shape::ElementWise;
        let mut copies = Few::<(usize, Aside)>::new();
        let mut inputs = Few::new();
        let described = self
            .description
            .arguments
            .iter()
            .filter(|argument| argument.access() == Some(Access::Read));
        for (port, argument) in self.inputs.iter().zip(described) {
            let size = argument.element.size();
            let own = if is_element_wise {
                port.part(items.start * size..items.end * size)
            } else {
                *port
            };
            let bytes = own.memory.bytes(own.offset, own.size).ok_or(Stop::Failed)?;
            // An input that is an output too is read from a copy.
            if self.outputs.iter().any(|output| output.starts_as(port)) {
                copies.push((inputs.len(), Aside::from_slice(bytes)));
                inputs.push(&[][..]);
            } else {
                inputs.push(bytes);
            }
        }
        copies.iter().for_each(|(index, copy)| inputs[*index] = copy);
        let mut outputs = Few::new();
        for (range, port) in self
            .description
            .slice_outputs(items.clone(), self.outputs.iter().map(|it| it.size))
            .zip(&self.outputs)
        {
            let own = port.part(range);
            outputs.push(own.memory.bytes_mut(own.offset, own.size).ok_or(Stop::Failed)?);
        }
        let (grid, items) = match is_element_wise {
            true => (Grid { width: items.len() as u32, height: 1 }, 0..items.len()),
            false => (self.grid, items),
        };
        (self.cpu)(&Slice { grid, items, inputs: &inputs, scalars: &self.scalars }, &mut outputs);
        Ok(())
    }
}

type Aside = smallvec::SmallVec<[u8; 16]>;

impl Port<'_> {
    fn part(self, range: Range<usize>) -> Self {
        Self { offset: self.offset + range.start as u64, size: range.len(), ..self }
    }

    /// The plan allows no other overlap.
    fn starts_as(&self, other: &Self) -> bool {
        std::ptr::eq(self.memory, other.memory) && self.offset == other.offset
    }
}

/// A packet has no buffer sizes, so each pointer stands for the rest of the address space.
fn bindings(bus: &Bus, kernel: &Kernel, dispatch: &Dispatch) -> Result<Few<Binding<()>>, Stop> {
    let arguments = &kernel.description.arguments;
    let words_of = |argument: &crate::kernels::Argument| match argument.access() {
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

//! Runs a dispatch packet on the registry's CPU function, slice by slice.

use std::ffi::{c_int, c_void};

use super::bus::{Bus, Stop, load};
use super::settings::Fault;
use crate::boards::shared_memory::SharedMemory;
use crate::kernels::{Access, Binding, Kernel, Operand, Slice};
use crate::wire::{self, Dispatch};

/// Small enough for its output to stay in cache, and for a reset to be felt at once.
const SLICE_ITEMS: usize = 16 << 10;

/// A range of a memory that the bus has found to be within reach.
struct Port<'a> {
    memory: &'a SharedMemory,
    offset: u64,
    size: usize,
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
    let (mut inputs, mut outputs, mut scalars) = (Vec::new(), Vec::new(), Vec::new());
    for operand in plan.operands {
        match operand {
            Operand::Value(value) => scalars.push(value),
            Operand::Bytes { range, access, .. } => {
                let size = range.end - range.start;
                let (memory, offset) = bus.reach(range.start, size)?;
                let ports = if access == Access::Read { &mut inputs } else { &mut outputs };
                ports.push(Port { memory, offset, size: size as usize });
            }
        }
    }

    // An output may be an input too, so a slice is computed aside and then written.
    let mut results = vec![Vec::new(); outputs.len()];
    let asked = dispatch.slice.clone().unwrap_or(0..plan.grid.items() as u32);
    if asked.is_empty() || u64::from(asked.end) > plan.grid.items() {
        return Err(Stop::violation(format!("the slice {asked:?} of {} items", plan.grid.items())));
    }
    let (start, end) = (asked.start as usize, asked.end as usize);
    for first in (start..end).step_by(SLICE_ITEMS) {
        let items = first..end.min(first.saturating_add(SLICE_ITEMS));
        bus.checkpoint()?;
        match bus.card.begin(items.len() as u64) {
            Some(Fault::Fail) => return Err(Stop::Failed),
            Some(Fault::Hang | Fault::Vanish) => return Err(Stop::Hung),
            None => {}
        }
        let ranges: Vec<_> = description
            .slice_outputs(items.clone(), outputs.iter().map(|port| port.size))
            .collect();
        let mut parts = Vec::with_capacity(results.len());
        for ((result, range), port) in results.iter_mut().zip(&ranges).zip(&outputs) {
            result.resize(range.len(), 0);
            // An earlier packet left the carried state in memory.
            if first == start && start > 0 {
                result.copy_from_slice(
                    port.memory
                        .bytes(port.offset + range.start as u64, range.len())
                        .ok_or(Stop::Failed)?,
                );
            }
            parts.push(result.as_mut_slice());
        }
        let inputs: Option<Vec<_>> =
            inputs.iter().map(|port| port.memory.bytes(port.offset, port.size)).collect();
        cpu(
            &Slice {
                grid: plan.grid,
                items,
                inputs: &inputs.ok_or(Stop::Failed)?,
                scalars: &scalars,
            },
            &mut parts,
        );
        for ((port, range), part) in outputs.iter().zip(ranges).zip(parts) {
            port.memory.write(port.offset + range.start as u64, part).ok_or(Stop::Failed)?;
        }
    }
    Ok(())
}

/// A packet has no buffer sizes, so each pointer stands for the rest of the address space.
fn bindings(bus: &Bus, kernel: &Kernel, dispatch: &Dispatch) -> Result<Vec<Binding<()>>, Stop> {
    let mut pointer = dispatch.arguments;
    let mut next = |size: usize| {
        let words: Vec<_> = bus.words(pointer, size / 4)?.iter().map(load).collect();
        pointer += size as u64;
        Ok(wire::join(&words))
    };
    (kernel.description.arguments.iter())
        .map(|argument| match argument.access() {
            Some(_) => next(bus.card.settings.pointer_size as usize)
                .map(|address| Binding::Buffer { storage: (), window: address..u64::MAX }),
            None => next(argument.element.wire_size()).map(Binding::Scalar),
        })
        .collect()
}

/// A thread inherits its creator's rounding mode and flush-to-zero flags; an FPGA does not.
#[expect(unsafe_code)]
pub(super) fn use_default_floating_point() {
    #[link(name = "m")]
    unsafe extern "C" {
        fn fesetenv(environment: *const c_void) -> c_int;
    }
    // SAFETY: glibc and musl define FE_DFL_ENV as the pointer -1, and it is the environment that
    // compiled Rust assumes.
    unsafe { fesetenv(std::ptr::without_provenance(usize::MAX)) };
}

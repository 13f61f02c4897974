//! Puts a launch's buffers where its accelerator can reach them, and takes them back afterwards.

use std::ops::Range;

use almacl_device::{ALIGNMENT, Fault, FaultKind, FreeSpace, HostMemory, MemoryId};
use almacl_kernels::{Access, Few, Operand};
use almaif::{Accelerator, Argument, Arguments};

use super::memory::{Memory, Need, Obstacle, chunks};
use super::scheduler::Effort;
use crate::fabric::work::Launch;

/// What a launch in flight holds.
pub(super) enum Hold {
    /// Its buffers, which stay where they are in board memory. These of them were not uploaded.
    Pinned(Vec<MemoryId>),
    /// A range of the accelerator's own memory, with a copy of each operand.
    Staged(Range<u64>),
}

impl Hold {
    pub(super) fn unfilled(&self) -> &[MemoryId] {
        match self {
            Self::Pinned(unfilled) => unfilled,
            Self::Staged(_) => &[],
        }
    }
}

/// An accelerator together with the means of reaching buffers from it.
pub(super) struct Reach {
    pub accelerator: Accelerator,
    /// Free local memory, for an accelerator without a bus master.
    local: Option<FreeSpace>,
    pub banks: Vec<usize>,
}

impl Reach {
    pub(super) fn new(accelerator: Accelerator, banks: Vec<usize>) -> Self {
        Self { local: accelerator.local_memory().map(FreeSpace::new), accelerator, banks }
    }

    /// How many of a launch's buffers would have to come here from another bank.
    pub(super) fn moves_for(&self, memory: &Memory, launch: &Launch) -> usize {
        buffers(launch)
            .filter(|&(id, ..)| self.can_chain() && memory.is_outside(id, &self.banks))
            .count()
    }

    /// Whether a launch sees the results of the one before it in the ring without the host's help.
    pub(super) fn can_chain(&self) -> bool {
        self.local.is_none()
    }

    /// Returns the packet's arguments. From here on the launch must be dispatched.
    pub(super) fn prepare(
        &mut self,
        memory: &mut Memory,
        (launch, items): (&Launch, &Range<u32>),
        effort: Effort,
    ) -> Result<Result<(Arguments, Hold), Obstacle>, Fault> {
        let placed = match (self.can_chain(), effort) {
            (true, _) => pin(memory, (launch, items), &self.banks, effort)?,
            (false, Effort::Full) => self.stage(memory, launch)?,
            (false, Effort::Light) => Err(Obstacle::Effort),
        };
        let (pointers, hold) = match placed {
            Ok(placed) => placed,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let mut pointers = pointers.iter().copied();
        let described = launch.kernel.description.arguments.iter().zip(&launch.plan.operands);
        let arguments =
            self.accelerator.encode(described.filter_map(|(argument, operand)| match *operand {
                Operand::Value(value) => {
                    Some(Argument::Scalar { value, size: argument.element.wire_size() })
                }
                Operand::Bytes { .. } => pointers.next().map(Argument::Pointer),
            }));
        match arguments {
            Ok(arguments) => {
                for (id, range) in written(launch, items).filter(|_| self.can_chain()) {
                    if memory.keeps_copies() {
                        memory.set_stale(id, range, false)
                    } else {
                        memory.give_to_board(id)
                    }
                }
                Ok(Ok((arguments, hold)))
            }
            Err(error) => {
                self.release(memory, launch, hold);
                Err(error.into())
            }
        }
    }

    /// The outputs of a finished launch, if they are in the accelerator's own memory.
    pub(super) fn collect(
        &self,
        launch: &Launch,
        hold: &Hold,
    ) -> Result<Option<Vec<HostMemory>>, Fault> {
        let Hold::Staged(room) = hold else { return Ok(None) };
        let read = |(_, range, _, pointer): (_, &Range<u64>, _, u64)| {
            let mut copy = HostMemory::zeroed(range.end - range.start)?;
            for (offset, length) in chunks(0..range.end - range.start) {
                self.accelerator.read_local(
                    pointer + offset,
                    &mut copy.bytes_mut()[offset as usize..][..length],
                )?;
            }
            Ok(copy)
        };
        staged(launch, room.start)
            .filter(|&(_, _, access, _)| access == Access::Write)
            .map(read)
            .collect::<Result<_, _>>()
            .map(Some)
    }

    pub(super) fn release(&mut self, memory: &mut Memory, launch: &Launch, hold: Hold) {
        match hold {
            Hold::Pinned(_) => buffers(launch).for_each(|(id, ..)| memory.unpin(id)),
            Hold::Staged(room) => {
                self.local.iter_mut().for_each(|local| local.give_back(room.clone()))
            }
        }
    }

    fn stage(&mut self, memory: &mut Memory, launch: &Launch) -> Result<Placed, Fault> {
        let Some(local) = &mut self.local else { return Ok(Err(Obstacle::Others)) };
        let needed: u64 = buffers(launch).map(|(_, range, _)| staged_size(range)).sum();
        if needed > local.capacity() {
            let message = format!(
                "it needs {needed} bytes and the accelerator reaches only {}",
                local.capacity()
            );
            return Err(Fault::new(FaultKind::DeviceMemory, message));
        }
        let Some(room) = local.take(needed) else { return Ok(Err(Obstacle::Others)) };
        let mut bounce = Vec::new();
        let mut inputs =
            staged(launch, room.start).filter(|&(_, _, access, _)| access == Access::Read);
        let copied = inputs.try_for_each(|(id, range, _, pointer)| {
            chunks(0..range.end - range.start).try_for_each(|(offset, length)| {
                bounce.resize(length, 0);
                memory.read(id, range.start + offset, &mut bounce)?;
                Ok::<_, Fault>(self.accelerator.write_local(pointer + offset, &bounce)?)
            })
        });
        copied.inspect_err(|_| local.give_back(room.clone()))?;
        Ok(Ok((
            staged(launch, room.start).map(|(.., pointer)| pointer).collect(),
            Hold::Staged(room),
        )))
    }
}

/// A pointer for each buffer.
type Placed = Result<(Few<u64>, Hold), Obstacle>;

fn pin(
    memory: &mut Memory,
    (launch, items): (&Launch, &Range<u32>),
    banks: &[usize],
    effort: Effort,
) -> Result<Placed, Fault> {
    // A later part finds what the earlier ones wrote. Where copies are kept, it needs only carried state.
    let starts_afresh = items.start == 0
        && (memory.keeps_copies() || u64::from(items.end) == launch.plan.grid.items())
        || memory.keeps_copies() && launch.kernel.description.splits_freely();
    let mut needs = Few::new();
    for (id, range, access) in buffers(launch) {
        needs.push(Need {
            id,
            range: range.clone(),
            is_overwritten: access == Access::Write && starts_afresh,
        });
    }
    let pinned = memory.pin(&needs, banks, effort)?;
    Ok(pinned.map(|mut pointers| {
        pointers
            .iter_mut()
            .zip(buffers(launch))
            .for_each(|(pointer, (_, range, _))| *pointer += range.start);
        (
            pointers,
            Hold::Pinned(
                needs
                    .iter()
                    .filter(|need| need.is_overwritten && !memory.is_filled(need.id))
                    .map(|need| need.id)
                    .collect(),
            ),
        )
    }))
}

/// The addresses of a launch's pinned operands, each with whether it is written.
pub(super) fn addresses(memory: &Memory, launch: &Launch) -> Few<(Range<u64>, bool)> {
    let on_board = |(id, range, access): (_, &Range<u64>, _)| {
        (
            memory.address_of(id) + range.start..memory.address_of(id) + range.end,
            access == Access::Write,
        )
    };
    buffers(launch).map(on_board).collect()
}

/// Refuses a launch that would read bytes which a fault has destroyed.
pub(super) fn check_inputs(memory: &Memory, launch: &Launch) -> Result<(), Fault> {
    let mut inputs = buffers(launch).filter(|(.., access)| *access == Access::Read);
    inputs.try_for_each(|(id, range, _)| memory.check_intact(id, range))
}

/// Records that what some items write is good, or that it is not to be handed out.
pub(super) fn settle_outputs(
    memory: &mut Memory,
    launch: &Launch,
    items: &Range<u32>,
    are_good: bool,
) {
    if memory.has_losses() || !are_good {
        written(launch, items).for_each(|(id, range)| memory.set_intact(id, range, are_good));
    }
}

pub(super) fn are_outputs_intact(memory: &Memory, launch: &Launch) -> bool {
    let mut outputs = buffers(launch).filter(|(.., access)| *access == Access::Write);
    outputs.all(|(id, range, _)| memory.check_intact(id, range).is_ok())
}

pub(super) fn buffers(launch: &Launch) -> impl Iterator<Item = (MemoryId, &Range<u64>, Access)> {
    launch.plan.operands.iter().filter_map(|operand| match operand {
        Operand::Bytes { storage, range, access } => Some((*storage, range, *access)),
        Operand::Value(_) => None,
    })
}

/// What some items write of each output.
pub(super) fn written(
    launch: &Launch,
    items: &Range<u32>,
) -> impl Iterator<Item = (MemoryId, Range<u64>)> {
    let described = launch.kernel.description.arguments.iter().zip(&launch.plan.operands);
    described.filter_map(|(argument, operand)| match operand {
        Operand::Bytes { storage, range, access: Access::Write } => {
            Some((*storage, argument.written_by(items, range.clone())))
        }
        _ => None,
    })
}

/// Each buffer with its pointer, when they lie one after the other from `start`.
fn staged(
    launch: &Launch,
    start: u64,
) -> impl Iterator<Item = (MemoryId, &Range<u64>, Access, u64)> {
    buffers(launch).scan(start, |next, (id, range, access)| {
        Some((id, range, access, std::mem::replace(next, *next + staged_size(range))))
    })
}

fn staged_size(range: &Range<u64>) -> u64 {
    (range.end - range.start).next_multiple_of(ALIGNMENT)
}

//! Puts a launch's buffers where its accelerator can reach them, and takes them back afterwards.

use std::ops::Range;

use super::floor::Effort;
use super::free_space::FreeSpace;
use super::memory::{Memory, Need, Obstacle, chunks};
use crate::almaif::{Accelerator, Argument, Arguments};
use crate::device::{ALIGNMENT, Fault, FaultKind, Launch, MemoryId};
use crate::kernels::{Access, Few, Operand};

/// What a launch in flight holds.
pub(super) enum Hold {
    /// Its buffers, which stay where they are in board memory.
    Pinned,
    /// A range of the accelerator's own memory, with a copy of each operand.
    Staged(Range<u64>),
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
        launch: &Launch,
        effort: Effort,
    ) -> Result<Result<(Arguments, Hold), Obstacle>, Fault> {
        let placed = match (self.can_chain(), effort) {
            (true, _) => pin(memory, launch, &self.banks, effort)?,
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
                outputs(launch)
                    .filter(|_| self.can_chain())
                    .for_each(|(id, _)| memory.give_to_board(id));
                Ok(Ok((arguments, hold)))
            }
            Err(error) => {
                self.release(memory, launch, hold);
                Err(error.into())
            }
        }
    }

    /// Brings a finished launch's outputs into their buffers.
    pub(super) fn collect(
        &self,
        memory: &mut Memory,
        launch: &Launch,
        hold: &Hold,
    ) -> Result<(), Fault> {
        let Hold::Staged(room) = hold else { return Ok(()) };
        let mut bounce = Vec::new();
        for (id, range, _, pointer) in
            staged(launch, room.start).filter(|&(_, _, access, _)| access == Access::Write)
        {
            for (offset, length) in chunks(0..range.end - range.start) {
                bounce.resize(length, 0);
                self.accelerator.read_local(pointer + offset, &mut bounce)?;
                memory.write(id, range.start + offset, &bounce)?;
            }
        }
        Ok(())
    }

    pub(super) fn release(&mut self, memory: &mut Memory, launch: &Launch, hold: Hold) {
        match hold {
            Hold::Pinned => buffers(launch).for_each(|(id, ..)| memory.unpin(id)),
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
    launch: &Launch,
    banks: &[usize],
    effort: Effort,
) -> Result<Placed, Fault> {
    let mut needs = Few::new();
    for (id, range, access) in buffers(launch) {
        needs.push(Need {
            id,
            overwritten: if access == Access::Write { range.end - range.start } else { 0 },
        });
    }
    Ok(memory.pin(&needs, banks, effort)?.map(|mut pointers| {
        pointers
            .iter_mut()
            .zip(buffers(launch))
            .for_each(|(pointer, (_, range, _))| *pointer += range.start);
        (pointers, Hold::Pinned)
    }))
}

/// Refuses a launch that would read bytes which a fault has destroyed.
pub(super) fn check_inputs(memory: &Memory, launch: &Launch) -> Result<(), Fault> {
    let mut inputs = buffers(launch).filter(|(.., access)| *access == Access::Read);
    inputs.try_for_each(|(id, range, _)| memory.check_intact(id, range))
}

/// Records that a launch's outputs are good, or that they are not to be handed out.
pub(super) fn settle_outputs(memory: &mut Memory, launch: &Launch, are_good: bool) {
    outputs(launch).for_each(|(id, range)| memory.set_intact(id, range.clone(), are_good));
}

fn buffers(launch: &Launch) -> impl Iterator<Item = (MemoryId, &Range<u64>, Access)> {
    launch.plan.operands.iter().filter_map(|operand| match operand {
        Operand::Bytes { storage, range, access } => Some((*storage, range, *access)),
        Operand::Value(_) => None,
    })
}

fn outputs(launch: &Launch) -> impl Iterator<Item = (MemoryId, &Range<u64>)> {
    buffers(launch)
        .filter(|(.., access)| *access == Access::Write)
        .map(|(id, range, _)| (id, range))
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

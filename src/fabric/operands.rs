//! Puts a launch's buffers where its accelerator can reach them, and takes them back afterwards.

use std::ops::Range;

use super::free_space::FreeSpace;
use super::memory::{Memory, chunks};
use crate::almaif::{Accelerator, Argument};
use crate::device::{ALIGNMENT, Fault, FaultKind, Launch, MemoryId};
use crate::kernels::{Access, Operand};

/// What a launch in flight holds.
pub(super) enum Hold {
    /// Its buffers, which stay where they are in board memory.
    Pinned(Vec<MemoryId>),
    /// A range of the accelerator's own memory, with a copy of each operand at these pointers.
    Staged { room: Range<u64>, pointers: Vec<u64> },
}

/// An accelerator together with the means of reaching buffers from it.
pub(super) struct Reach {
    pub accelerator: Accelerator,
    /// Free local memory, for an accelerator without a bus master.
    local: Option<FreeSpace>,
    banks: Vec<usize>,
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

    /// Returns the packet's arguments, or `None` if there will be room once other launches have ended.
    pub(super) fn prepare(
        &mut self,
        memory: &mut Memory,
        launch: &Launch,
    ) -> Result<Option<(Vec<Argument>, Hold)>, Fault> {
        let prepared = if self.can_chain() {
            pin(memory, launch, &self.banks)?
        } else {
            self.stage(memory, launch)?
        };
        let Some((pointers, hold)) = prepared else { return Ok(None) };
        let mut pointers = pointers.into_iter();
        let described = launch.kernel.description.arguments.iter().zip(&launch.plan.operands);
        let arguments = described.filter_map(|(argument, operand)| match *operand {
            Operand::Value(value) => {
                Some(Argument::Scalar { value, size: argument.element.wire_size() })
            }
            Operand::Bytes { .. } => pointers.next().map(Argument::Pointer),
        });
        Ok(Some((arguments.collect(), hold)))
    }

    /// Brings a finished launch's outputs into their buffers.
    pub(super) fn collect(
        &self,
        memory: &mut Memory,
        launch: &Launch,
        hold: &Hold,
    ) -> Result<(), Fault> {
        let Hold::Staged { pointers, .. } = hold else { return Ok(()) };
        let mut bounce = Vec::new();
        for ((id, range, _), pointer) in
            buffers(launch).zip(pointers).filter(|((.., access), _)| *access == Access::Write)
        {
            for (offset, length) in chunks(0..range.end - range.start) {
                bounce.resize(length, 0);
                self.accelerator.read_local(pointer + offset, &mut bounce)?;
                memory.write(id, range.start + offset, &bounce)?;
            }
        }
        Ok(())
    }

    pub(super) fn release(&mut self, memory: &mut Memory, hold: Hold) {
        match hold {
            Hold::Pinned(ids) => memory.unpin(&ids),
            Hold::Staged { room, .. } => {
                self.local.iter_mut().for_each(|local| local.give_back(room.clone()))
            }
        }
    }

    fn stage(
        &mut self,
        memory: &mut Memory,
        launch: &Launch,
    ) -> Result<Option<(Vec<u64>, Hold)>, Fault> {
        let Some(local) = &mut self.local else { return Ok(None) };
        let sizes = || {
            buffers(launch)
                .map(|(_, range, _)| (range.end - range.start).next_multiple_of(ALIGNMENT))
        };
        let needed: u64 = sizes().sum();
        if needed > local.capacity() {
            let message = format!(
                "it needs {needed} bytes and the accelerator reaches only {}",
                local.capacity()
            );
            return Err(Fault::new(FaultKind::DeviceMemory, message));
        }
        let Some(room) = local.take(needed) else { return Ok(None) };
        let pointers: Vec<_> = sizes()
            .scan(room.start, |next, size| Some(std::mem::replace(next, *next + size)))
            .collect();
        let mut bounce = Vec::new();
        let mut inputs =
            buffers(launch).zip(&pointers).filter(|((.., access), _)| *access == Access::Read);
        let copied = inputs.try_for_each(|((id, range, _), pointer)| {
            chunks(0..range.end - range.start).try_for_each(|(offset, length)| {
                bounce.resize(length, 0);
                memory.read(id, range.start + offset, &mut bounce)?;
                Ok::<_, Fault>(self.accelerator.write_local(pointer + offset, &bounce)?)
            })
        });
        copied.inspect_err(|_| local.give_back(room.clone()))?;
        Ok(Some((pointers.clone(), Hold::Staged { room, pointers })))
    }
}

fn pin(
    memory: &mut Memory,
    launch: &Launch,
    banks: &[usize],
) -> Result<Option<(Vec<u64>, Hold)>, Fault> {
    let ids: Vec<_> = buffers(launch).map(|(id, ..)| id).collect();
    let Some(bases) = memory.pin(&ids, banks)? else { return Ok(None) };
    let pointers =
        bases.into_iter().zip(buffers(launch)).map(|(base, (_, range, _))| base + range.start);
    Ok(Some((pointers.collect(), Hold::Pinned(ids))))
}

/// Refuses a launch that would read bytes which a fault has destroyed.
pub(super) fn check_inputs(memory: &Memory, launch: &Launch) -> Result<(), Fault> {
    let mut inputs = buffers(launch).filter(|(.., access)| *access == Access::Read);
    inputs.try_for_each(|(id, range, _)| memory.check_intact(id, range))
}

/// Records that a launch's outputs are good, or that they are not to be handed out.
pub(super) fn settle_outputs(memory: &mut Memory, launch: &Launch, are_good: bool) {
    for (id, range, _) in buffers(launch).filter(|(.., access)| *access == Access::Write) {
        memory.set_intact(id, range.clone(), are_good);
    }
}

fn buffers(launch: &Launch) -> impl Iterator<Item = (MemoryId, &Range<u64>, Access)> {
    launch.plan.operands.iter().filter_map(|operand| match operand {
        Operand::Bytes { storage, range, access } => Some((*storage, range, *access)),
        Operand::Value(_) => None,
    })
}

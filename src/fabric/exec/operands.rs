//! Puts a slice's buffers where its accelerator can reach them, and takes them back afterwards.

use std::ops::Range;

use almacl_compiler::ir::PRINT_BUFFER_SIZE;
use almacl_compiler::printf;
use almacl_device::{ALIGNMENT, Fault, FaultKind, FreeSpace, MemoryId};
use almacl_kernels::Few;
use almaif::Accelerator;

use super::slice::Slice;
use crate::boards::Board;
use crate::fabric::context::Effort;
use crate::fabric::kernel::plan::{BufferUse, LaunchShape};
use crate::fabric::memory::endpoint::{Endpoint, chunks, zeroed_vec};
use crate::fabric::memory::error::MemoryError;
use crate::fabric::memory::manager::{MemoryManager, Need};

/// The memory that an accelerator reaches.
pub enum Reach {
    /// It is a bus master, and uses buffers in place in these banks of board memory.
    Banks(Vec<usize>),
    /// It has only its own data memory, of which this is the free part. Buffers are copied in and out.
    Local(FreeSpace),
}

/// The memory that a slice holds while it is in a ring.
pub enum Operands {
    /// Its buffers are pinned. With `has_unfilled_output`, one of them was not uploaded because the slice
    /// will overwrite it, and so holds rubbish until then. A kernel that prints has a buffer of the
    /// slice's own for that.
    Pinned { has_unfilled_output: bool, print_buffer: Option<MemoryId> },
    /// Its buffers have been copied to this range of the accelerator's own memory.
    Staged(Range<u64>),
}

impl Operands {
    /// The address of the buffer for `printf`, if there is one.
    pub fn print_address(&self, memory: &MemoryManager) -> Option<u64> {
        match *self {
            Self::Pinned { print_buffer: Some(id), .. } => Some(memory.address_of(id)),
            _ => None,
        }
    }
}

impl Reach {
    pub fn of(accelerator: &Accelerator, banks: &[usize]) -> Self {
        match accelerator.local_memory() {
            Some(range) => Self::Local(FreeSpace::new(range)),
            None => Self::Banks(banks.to_vec()),
        }
    }

    /// Makes a slice's buffers reachable. Returns the accelerator's pointer to each.
    pub fn acquire(
        &mut self,
        slice: &Slice,
        accelerator: &Accelerator,
        board: &dyn Board,
        memory: &mut MemoryManager,
        effort: Effort,
    ) -> Result<(Few<u64>, Operands), MemoryError> {
        match self {
            Self::Banks(banks) => pin(slice, banks, memory, effort),
            Self::Local(_) if effort == Effort::Light => Err(MemoryError::NeedsManager),
            Self::Local(free) => {
                let shape = &slice.launch.shape;
                let room = take_room(shape, free)?;
                if let Err(fault) = stage(slice, room.start, accelerator, board, memory) {
                    free.give_back(room);
                    return Err(fault.into());
                }
                let pointers = staged(shape, room.start).map(|(_, pointer)| pointer).collect();
                Ok((pointers, Operands::Staged(room)))
            }
        }
    }

    pub fn release(&mut self, slice: &Slice, operands: &Operands, memory: &mut MemoryManager) {
        if let (Operands::Staged(room), Self::Local(free)) = (operands, self) {
            return free.give_back(room.clone());
        }
        for buffer in &slice.launch.shape.buffers {
            memory.unpin(buffer.memory);
        }
        free_print_buffer(operands, memory);
    }
}

/// Gives back the part of a slice's memory that a checkpoint does not take over.
pub fn free_print_buffer(operands: &Operands, memory: &mut MemoryManager) {
    if let Operands::Pinned { print_buffer: Some(id), .. } = *operands {
        memory.unpin(id);
        memory.free(id);
    }
}

/// Reads the used part of the buffer for `printf` at this address.
pub fn read_print_buffer(address: u64, board: &dyn Board) -> Result<Vec<u8>, Fault> {
    let mut count = [0; printf::COUNT_SIZE];
    Endpoint::Board(address).read(board, 0, count.as_mut_slice().into())?;
    let mut used = zeroed_vec(printf::used_size(count))?;
    Endpoint::Board(address).read(board, 0, used.as_mut_slice().into())?;
    Ok(used)
}

fn pin(
    slice: &Slice,
    banks: &[usize],
    memory: &mut MemoryManager,
    effort: Effort,
) -> Result<(Few<u64>, Operands), MemoryError> {
    let buffers = &slice.launch.shape.buffers;
    // Unless the host has a copy, a slice must also preserve the bytes that the other slices write.
    let may_skip_outputs = memory.keeps_copies() || slice.is_whole();
    let mut needs = Few::new();
    for buffer in buffers {
        needs.push(Need {
            id: buffer.memory,
            range: buffer.range.clone(),
            is_overwritten: may_skip_outputs && !buffer.is_needed_by(&slice.units),
        });
    }
    let print_buffer = slice.launch.prints().then(|| memory.allocate_scratch(PRINT_BUFFER_SIZE));
    if let Some(id) = print_buffer {
        needs.push(Need { id, range: 0..PRINT_BUFFER_SIZE, is_overwritten: false });
    }
    let pinned = memory.pin(&needs, banks, effort);
    if let (Err(_), Some(id)) = (&pinned, print_buffer) {
        memory.free(id);
    }
    let mut pointers = pinned?;
    pointers.truncate(buffers.len());
    for (pointer, buffer) in pointers.iter_mut().zip(buffers) {
        *pointer += buffer.range.start;
    }
    let has_unfilled_output =
        needs.iter().any(|need| need.is_overwritten && !memory.is_on_board(need.id, &need.range));
    Ok((pointers, Operands::Pinned { has_unfilled_output, print_buffer }))
}

fn take_room(shape: &LaunchShape, free: &mut FreeSpace) -> Result<Range<u64>, MemoryError> {
    let needed: u64 = shape.buffers.iter().map(staged_size).sum();
    let capacity = free.capacity();
    if needed > capacity {
        let message =
            format!("it needs {needed} bytes and the accelerator reaches only {capacity}");
        return Err(Fault::new(FaultKind::DeviceMemory, message).into());
    }
    free.take(needed).ok_or(MemoryError::InUse)
}

/// Copies the buffers that a slice needs into the accelerator's own memory, from `start` on.
fn stage(
    slice: &Slice,
    start: u64,
    accelerator: &Accelerator,
    board: &dyn Board,
    memory: &mut MemoryManager,
) -> Result<(), Fault> {
    let mut bounce = Vec::new();
    for (buffer, pointer) in staged(&slice.launch.shape, start) {
        if !buffer.is_needed_by(&slice.units) {
            continue;
        }
        let lease = memory.lease_to_read(buffer.memory, &buffer.range);
        let copied = chunks(0..buffer.size()).try_for_each(|chunk| {
            bounce.resize((chunk.end - chunk.start) as usize, 0);
            let offset = buffer.range.start + chunk.start;
            lease.endpoint.read(board, offset, bounce.as_mut_slice().into())?;
            accelerator.write_local(pointer + chunk.start, &bounce)
        });
        memory.release(&lease, copied.is_ok());
        copied?;
    }
    Ok(())
}

/// Reads the outputs of a slice that was staged from `start` on.
pub fn read_staged(
    slice: &Slice,
    start: u64,
    accelerator: &Accelerator,
) -> Result<Vec<Vec<u8>>, Fault> {
    let mut results = Vec::new();
    for (buffer, pointer) in staged(&slice.launch.shape, start) {
        if buffer.is_output() {
            let mut result = zeroed_vec(buffer.size())?;
            for chunk in chunks(0..buffer.size()) {
                let target = &mut result[chunk.start as usize..chunk.end as usize];
                accelerator.read_local(pointer + chunk.start, target)?;
            }
            results.push(result);
        }
    }
    Ok(results)
}

/// Writes what `read_staged` returned to the slice's buffers.
pub fn store_staged(
    slice: &Slice,
    results: &[Vec<u8>],
    board: &dyn Board,
    memory: &mut MemoryManager,
) -> Result<(), Fault> {
    for ((id, range), result) in slice.written().zip(results) {
        let lease = match memory.lease_to_overwrite(id, &range, Effort::Full) {
            Ok(lease) => lease,
            Err(MemoryError::Failed(fault)) => return Err(fault),
            Err(_) => return Err(Fault::new(FaultKind::Failed, "a buffer cannot be written")),
        };
        let written = lease.endpoint.write(board, range.start, result.as_slice().into());
        memory.release(&lease, written.is_ok());
        written?;
    }
    Ok(())
}

/// Each buffer with its pointer, when they lie one after another from `start` on.
fn staged(shape: &LaunchShape, start: u64) -> impl Iterator<Item = (&BufferUse, u64)> {
    shape.buffers.iter().scan(start, |next, buffer| {
        let pointer = *next;
        *next += staged_size(buffer);
        Some((buffer, pointer))
    })
}

fn staged_size(buffer: &BufferUse) -> u64 {
    buffer.size().next_multiple_of(ALIGNMENT)
}

//! An allocation's bytes, held in place for a transfer that runs outside the board's lock.

use std::ops::Range;
use std::sync::Arc;

use almacl_device::{Fault, FaultKind, HostMemory, HostSpan, MemoryId};

use super::{Memory, Obstacle, persist};
use crate::boards::{Board, BoardError};
use crate::fabric::scheduler::Effort;

/// The most bytes that pass through a temporary buffer at once. Every fill pattern divides it.
const CHUNK: u64 = 256 << 10;

/// Where a transfer reads or writes.
pub(in crate::fabric) enum End {
    Board(u64),
    Saved(Arc<HostMemory>),
    Application(HostSpan),
    /// These bytes, over and over.
    Pattern(Vec<u8>),
}

/// Lasts until `Memory::give_up`.
pub(in crate::fabric) struct Lease {
    pub end: End,
    /// `None` for an end that is not an allocation's.
    pub id: Option<MemoryId>,
    is_for_writing: bool,
}

impl From<End> for Lease {
    fn from(end: End) -> Self {
        Self { end, id: None, is_for_writing: false }
    }
}

impl Memory {
    pub(in crate::fabric) fn lease_to_read(&mut self, id: MemoryId) -> Lease {
        let allocation = &self.allocations[&id];
        let end = match (&allocation.saved, allocation.address()) {
            (Some(saved), _) => End::Saved(saved.clone()),
            (None, Some(address)) => End::Board(address),
            (None, None) => End::Pattern(vec![0]),
        };
        self.lease(id, end, false)
    }

    /// `count` bytes will be written. If that is all of them, what was there is not moved first.
    pub(in crate::fabric) fn lease_to_write(
        &mut self,
        id: MemoryId,
        count: u64,
        effort: Effort,
    ) -> Result<Result<Lease, Obstacle>, Fault> {
        let allocation = &self.allocations[&id];
        let is_whole = count == allocation.size && allocation.host_writers == 0 && !self.is_shared;
        let may_place = !self.open_banks.is_empty() && !self.keeps_copies;
        if may_place && allocation.address().is_none() && (is_whole || allocation.saved.is_none()) {
            if effort == Effort::Light && !(is_whole && self.board.allocator().is_none()) {
                return Ok(Err(Obstacle::Effort));
            }
            match self.reserve(id, &self.open_banks.clone())? {
                true if is_whole => self.give_to_board(id),
                true => self.fill(id)?,
                false => {}
            }
        }
        self.lease_where_it_is(id).map(Ok)
    }

    /// For writing too. What is nowhere yet goes to the host.
    pub(in crate::fabric) fn lease_where_it_is(&mut self, id: MemoryId) -> Result<Lease, Fault> {
        let end = match self.allocations[&id].address().filter(|_| !self.keeps_copies) {
            Some(address) => {
                self.allocation(id).saved = None;
                End::Board(address)
            }
            None => End::Saved(self.copy_of(id)?),
        };
        // Where copies are kept, what is written is marked as stale, so no upload need wait.
        Ok(self.lease(id, end, !self.keeps_copies))
    }

    pub(in crate::fabric) fn give_up(&mut self, lease: &Lease) {
        match (lease.id, &lease.end) {
            (Some(id), End::Board(_)) => self.unpin(id),
            (Some(id), _) => self.allocation(id).host_writers -= usize::from(lease.is_for_writing),
            (None, _) => {}
        }
    }

    pub(in crate::fabric) fn read(
        &mut self,
        id: MemoryId,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<(), Fault> {
        self.check_intact(id, &(offset..offset + bytes.len() as u64))?;
        let lease = self.lease_to_read(id);
        self.give_up(&lease);
        Ok(lease.end.read(&*self.board, offset, bytes)?)
    }

    pub(in crate::fabric) fn write(
        &mut self,
        id: MemoryId,
        offset: u64,
        bytes: &[u8],
    ) -> Result<(), Fault> {
        let lease = self.lease_to_write(id, bytes.len() as u64, Effort::Full)?;
        let lease =
            lease.map_err(|_| Fault::new(FaultKind::Failed, "a buffer cannot be written"))?;
        self.give_up(&lease);
        let outcome = lease.end.write(&*self.board, offset, bytes);
        self.set_intact(id, offset..offset + bytes.len() as u64, outcome.is_ok());
        Ok(outcome?)
    }

    fn lease(&mut self, id: MemoryId, end: End, is_for_writing: bool) -> Lease {
        match end {
            End::Board(_) => self.pin_one(id),
            _ => self.allocation(id).host_writers += usize::from(is_for_writing),
        }
        Lease { end, id: Some(id), is_for_writing }
    }
}

impl End {
    pub(in crate::fabric) fn on_host(&self) -> Option<HostSpan> {
        match self {
            Self::Saved(saved) => Some(saved.span()),
            Self::Application(span) => Some(span.clone()),
            Self::Board(_) | Self::Pattern(_) => None,
        }
    }

    /// A pattern starts afresh in `bytes`.
    pub(in crate::fabric) fn read(
        &self,
        board: &dyn Board,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<(), BoardError> {
        match (self, self.on_host()) {
            (_, Some(span)) => {
                bytes.copy_from_slice(span.bytes(offset..offset + bytes.len() as u64))
            }
            (Self::Board(address), _) => {
                persist(|| board.read_memory(address + offset, (&mut *bytes).into()))?
            }
            (Self::Pattern(pattern), _) if pattern.len() > 1 => {
                bytes.chunks_mut(pattern.len()).for_each(|it| it.copy_from_slice(pattern))
            }
            (Self::Pattern(pattern), _) => bytes.fill(pattern[0]),
            _ => {}
        }
        Ok(())
    }

    pub(in crate::fabric) fn write(
        &self,
        board: &dyn Board,
        offset: u64,
        bytes: &[u8],
    ) -> Result<(), BoardError> {
        if let Self::Board(address) = self {
            return persist(|| board.write_memory(address + offset, bytes.into()));
        }
        self.on_host().inspect(|span| {
            span.bytes_mut(offset..offset + bytes.len() as u64).copy_from_slice(bytes)
        });
        Ok(())
    }
}

/// Cuts a range into pieces for a temporary buffer: the start and the length of each.
pub(in crate::fabric) fn chunks(range: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    range
        .clone()
        .step_by(CHUNK as usize)
        .map(move |start| (start, CHUNK.min(range.end - start) as usize))
}

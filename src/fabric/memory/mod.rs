//! Where each allocation's bytes are: nowhere yet, on the board, or saved on the host.

mod banks;
mod views;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use banks::Banks;
use rangemap::RangeSet;
use serde_json::json;

use crate::boards::{Board, BoardError};
use crate::device::{Fault, FaultKind, HostMemory, MemoryId};
use crate::trace::{self, Activity};

/// The most bytes that pass through a temporary buffer at once. Every fill pattern divides it.
const CHUNK: u64 = 256 << 10;

/// Of a transfer that fails in a way that may pass.
const ATTEMPTS: usize = 3;

pub(super) struct Memory {
    board: Arc<dyn Board>,
    board_number: usize,
    banks: Banks,
    allocations: HashMap<MemoryId, Allocation>,
    /// What is on the board, least recently used first.
    on_board: BTreeMap<u64, MemoryId>,
    clock: u64,
    /// The banks that a transfer may put a fresh allocation in. With none, it stays on the host.
    open_banks: Vec<usize>,
    /// The size of the allocations that have views.
    viewed: u64,
}

struct Allocation {
    size: u64,
    place: Place,
    /// Bytes that a fault has destroyed. They cannot be read until they have been written again.
    lost: RangeSet<u64>,
    /// Launches in flight that hold its address.
    pins: usize,
    /// Views of the host's that do.
    views: usize,
}

enum Place {
    /// All zeros.
    Nowhere,
    Host(HostMemory),
    Board {
        bank: usize,
        range: Range<u64>,
        last_use: u64,
    },
}

impl Memory {
    pub(super) fn new(board: Arc<dyn Board>, board_number: usize) -> Self {
        let (allocations, on_board, open_banks) = Default::default();
        let banks = Banks::new(board.clone());
        Self { board, board_number, banks, allocations, on_board, clock: 0, open_banks, viewed: 0 }
    }

    pub(super) fn allocate(&mut self, id: MemoryId, size: u64) {
        self.allocations.insert(
            id,
            Allocation { size, place: Place::Nowhere, lost: RangeSet::new(), pins: 0, views: 0 },
        );
    }

    pub(super) fn free(&mut self, id: MemoryId) {
        self.relocate(id, Place::Nowhere);
        if let Some(Allocation { size, views: 1.., .. }) = self.allocations.remove(&id) {
            self.viewed -= size;
        }
    }

    pub(super) fn read(&self, id: MemoryId, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        let range = offset..offset + bytes.len() as u64;
        self.check_intact(id, &range)?;
        match &self.allocations[&id].place {
            Place::Nowhere => bytes.fill(0),
            Place::Host(saved) => saved.span().read(range, |saved| bytes.copy_from_slice(saved)),
            Place::Board { range, .. } => {
                persist(|| self.board.read_memory(range.start + offset, bytes))?
            }
        }
        Ok(())
    }

    pub(super) fn write(&mut self, id: MemoryId, offset: u64, bytes: &[u8]) -> Result<(), Fault> {
        let written = offset..offset + bytes.len() as u64;
        if let Allocation { place: Place::Nowhere, size, .. } = self.allocations[&id]
            && !self.move_to_board(id, &self.open_banks.clone(), bytes.len() as u64 == size)?
        {
            self.relocate(id, Place::Host(HostMemory::zeroed(size)?));
        }
        let outcome = match &self.allocations[&id].place {
            Place::Board { range, .. } => {
                persist(|| self.board.write_memory(range.start + offset, bytes))
            }
            Place::Host(saved) => {
                saved.span().write(written.clone(), |saved| saved.copy_from_slice(bytes));
                Ok(())
            }
            Place::Nowhere => Ok(()),
        };
        self.set_intact(id, written, outcome.is_ok());
        Ok(outcome?)
    }

    pub(super) fn check_intact(&self, id: MemoryId, range: &Range<u64>) -> Result<(), Fault> {
        match self.allocations[&id].lost.overlapping(range).next() {
            None => Ok(()),
            Some(Range { start, end }) => Err(Fault::new(
                FaultKind::Failed,
                format!(
                    "bytes {start} to {end} of a buffer were lost in an earlier failure and have not been written since"
                ),
            )),
        }
    }

    pub(super) fn set_intact(&mut self, id: MemoryId, range: Range<u64>, is_intact: bool) {
        let lost = &mut self.allocation(id).lost;
        if is_intact { lost.remove(range) } else { lost.insert(range) }
    }

    /// Puts allocations in these banks and keeps them there until `unpin`, evicting others if need be.
    /// Returns their addresses, or `None` if they may fit once other launches have ended.
    pub(super) fn pin(
        &mut self,
        ids: &[MemoryId],
        banks: &[usize],
    ) -> Result<Option<Vec<u64>>, Fault> {
        for &id in ids {
            if self.is_outside(id, banks) {
                if self.allocations[&id].pins > 0 {
                    return Ok(None);
                }
                self.evict(id)?;
            }
        }
        if let Some(addresses) = self.try_pin(ids, banks)? {
            return Ok(Some(addresses));
        }
        if self.on_board.values().any(|id| self.allocations[id].pins > 0) {
            return Ok(None);
        }
        // Only these are left in the banks, and they may be what splits the free space.
        self.evict_all()?;
        self.try_pin(ids, banks)?.map(Some).ok_or_else(|| {
            let sizes: Vec<_> = ids.iter().map(|id| self.allocations[id].size).collect();
            let mapped = if self.viewed > 0 { ", beside those that are mapped" } else { "" };
            let message =
                format!("buffers of {sizes:?} bytes do not fit on the board together{mapped}");
            Fault::new(FaultKind::DeviceMemory, message)
        })
    }

    pub(super) fn unpin(&mut self, ids: &[MemoryId]) {
        ids.iter().for_each(|&id| self.allocation(id).pins -= 1);
    }

    /// Whether an allocation is on the board, but in none of these banks.
    pub(super) fn is_outside(&self, id: MemoryId, banks: &[usize]) -> bool {
        matches!(&self.allocations[&id].place, Place::Board { bank, .. } if !banks.contains(bank))
    }

    /// Saves to the host all that has no view. Nothing may be pinned.
    pub(super) fn evict_all(&mut self) -> Result<(), Fault> {
        let movable = self.on_board.values().copied().filter(|id| self.allocations[id].views == 0);
        movable.collect::<Vec<_>>().into_iter().try_for_each(|id| self.evict(id))
    }

    /// Gives up all that is on the board. What the host can still write keeps its addresses.
    pub(super) fn lose_all(&mut self) {
        for id in self.on_board.values().copied().collect::<Vec<_>>() {
            if self.allocations[&id].views == 0 {
                self.relocate(id, Place::Nowhere);
            }
            self.set_intact(id, 0..self.allocations[&id].size, false);
        }
    }

    pub(super) fn is_in_use(&self) -> bool {
        !self.open_banks.is_empty() || !self.on_board.is_empty()
    }

    pub(super) fn open(&mut self, banks: &[usize]) {
        banks.clone_into(&mut self.open_banks);
    }

    fn try_pin(&mut self, ids: &[MemoryId], banks: &[usize]) -> Result<Option<Vec<u64>>, Fault> {
        ids.iter().for_each(|&id| self.allocation(id).pins += 1);
        let addresses = ids
            .iter()
            .map(|&id| self.bring(id, banks).transpose())
            .collect::<Option<Result<_, _>>>();
        if !matches!(addresses, Some(Ok(_))) {
            self.unpin(ids);
        }
        addresses.transpose()
    }

    /// The allocation's address, unless allocations that cannot move leave no room for it.
    fn bring(&mut self, id: MemoryId, banks: &[usize]) -> Result<Option<u64>, Fault> {
        loop {
            self.clock += 1;
            let now = self.clock;
            if let Place::Board { range, last_use, .. } = &mut self.allocation(id).place {
                let (address, before) = (range.start, std::mem::replace(last_use, now));
                self.on_board.remove(&before);
                self.on_board.insert(now, id);
                return Ok(Some(address));
            }
            if !self.move_to_board(id, banks, false)? {
                let can_make_room = |id: &&MemoryId| {
                    matches!(self.allocations[id], Allocation { pins: 0, views: 0, .. })
                        && !self.is_outside(**id, banks)
                };
                let Some(&victim) = self.on_board.values().find(can_make_room) else {
                    return Ok(None);
                };
                self.evict(victim)?;
            }
        }
    }

    /// Returns whether there was room. Board memory holds what others left, so it is cleared unless
    /// all of it is about to be overwritten.
    fn move_to_board(
        &mut self,
        id: MemoryId,
        banks: &[usize],
        will_overwrite: bool,
    ) -> Result<bool, Fault> {
        let Allocation { size, place, .. } = &self.allocations[&id];
        let Some((bank, range)) = self.banks.take(banks, *size)? else { return Ok(false) };
        let start = Instant::now();
        let write = |address, bytes: &[u8]| persist(|| self.board.write_memory(address, bytes));
        let copied = match place {
            Place::Host(saved) => (saved.span().read(0..*size, |bytes| write(range.start, bytes)))
                .inspect(|()| self.record("restore", start, *size)),
            _ if will_overwrite => Ok(()),
            _ => {
                let zeros = vec![0; CHUNK.min(*size) as usize];
                chunks(range.start..range.start + size)
                    .try_for_each(|(address, length)| write(address, &zeros[..length]))
            }
        };
        if let Err(error) = copied {
            self.banks.give_back(range);
            return Err(error.into());
        }
        self.clock += 1;
        self.on_board.insert(self.clock, id);
        self.relocate(id, Place::Board { bank, range, last_use: self.clock });
        Ok(true)
    }

    fn evict(&mut self, id: MemoryId) -> Result<(), Fault> {
        if let Allocation { size, place: Place::Board { range, .. }, .. } = &self.allocations[&id] {
            let (saved, start) = (HostMemory::zeroed(*size)?, Instant::now());
            saved
                .span()
                .write(0..*size, |bytes| persist(|| self.board.read_memory(range.start, bytes)))?;
            self.record("save", start, *size);
            self.relocate(id, Place::Host(saved));
        }
        Ok(())
    }

    /// Changes an allocation's place, releasing the old one.
    fn relocate(&mut self, id: MemoryId, place: Place) {
        if let Place::Board { range, last_use, .. } =
            std::mem::replace(&mut self.allocation(id).place, place)
        {
            self.banks.give_back(range);
            self.on_board.remove(&last_use);
        }
    }

    fn allocation(&mut self, id: MemoryId) -> &mut Allocation {
        self.allocations.get_mut(&id).expect("memory outlives the commands that name it")
    }

    pub(super) fn record(&self, transfer: &str, start: Instant, bytes: u64) {
        trace::record(
            self.board_number,
            Activity::Transfer,
            transfer,
            start..Instant::now(),
            || json!({ "bytes": bytes }),
        );
    }
}

fn persist(mut transfer: impl FnMut() -> Result<(), BoardError>) -> Result<(), BoardError> {
    for _ in 1..ATTEMPTS {
        match transfer() {
            Err(BoardError::Failed(cause)) => {
                log::info!("a transfer failed: {cause}; trying again")
            }
            outcome => return outcome,
        }
    }
    transfer()
}

/// Cuts a range into pieces for a temporary buffer: the start and the length of each.
pub(super) fn chunks(range: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    range
        .clone()
        .step_by(CHUNK as usize)
        .map(move |start| (start, CHUNK.min(range.end - start) as usize))
}

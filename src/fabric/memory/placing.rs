//! Bringing allocations onto the board, and making room for them there.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{Fault, FaultKind, HostMemory, MemoryId};
use almacl_kernels::Few;

use super::{Allocation, Memory, Obstacle, Slot, chunks, persist};
use crate::fabric::scheduler::Effort;

/// One of a launch's buffers.
pub(in crate::fabric) struct Need {
    pub id: MemoryId,
    pub range: Range<u64>,
    /// The launch writes the range without reading it. If that is all there is, nothing is uploaded.
    pub is_overwritten: bool,
}

impl Memory {
    /// Puts allocations in these banks and keeps each there until `unpin`, evicting others if need be.
    /// Returns their addresses.
    pub(in crate::fabric) fn pin(
        &mut self,
        needs: &[Need],
        banks: &[usize],
        effort: Effort,
    ) -> Result<Result<Few<u64>, Obstacle>, Fault> {
        if let Some(addresses) = self.pin_in_place(needs, banks) {
            return Ok(Ok(addresses));
        } else if effort == Effort::Light {
            return Ok(Err(Obstacle::Effort));
        }
        for &Need { id, .. } in needs {
            let (is_outside, allocation) = (self.is_outside(id, banks), &self.allocations[&id]);
            if allocation.host_writers > 0 || (is_outside && allocation.pins > 0) {
                return Ok(Err(Obstacle::Others));
            } else if is_outside {
                self.evict(id)?;
            }
        }
        let mut is_placed = self.place_all(needs, banks)?;
        if !is_placed && self.pins > 0 {
            return Ok(Err(Obstacle::Others));
        } else if !is_placed {
            // Only these are left in the banks, and they may be what splits the free space.
            self.evict_all()?;
            is_placed = self.place_all(needs, banks)?;
        }
        for need in needs.iter().filter(|_| is_placed) {
            if self.keeps_copies {
                self.refresh(need)?;
            } else if !self.is_replaced(need) {
                self.fill(need.id)?;
            }
        }
        self.pin_in_place(needs, banks).map(Ok).ok_or_else(|| {
            let sizes: Vec<_> = needs.iter().map(|need| self.allocations[&need.id].size).collect();
            let mapped = if self.viewed > 0 { ", beside those that are mapped" } else { "" };
            let message =
                format!("buffers of {sizes:?} bytes do not fit on the board together{mapped}");
            Fault::new(FaultKind::DeviceMemory, message)
        })
    }

    pub(in crate::fabric) fn unpin(&mut self, id: MemoryId) {
        self.allocation(id).pins -= 1;
        self.pins -= 1;
    }

    /// For a pinned allocation that is about to be written there: the board's bytes are now its bytes.
    pub(in crate::fabric) fn give_to_board(&mut self, id: MemoryId) {
        let allocation = self.allocation(id);
        allocation.saved = None;
        allocation.slot.iter_mut().for_each(|slot| slot.is_filled = true);
    }

    pub(in crate::fabric) fn is_filled(&self, id: MemoryId) -> bool {
        self.allocations[&id].address().is_some()
    }

    /// Whether an allocation is on the board, but in none of these banks.
    pub(in crate::fabric) fn is_outside(&self, id: MemoryId, banks: &[usize]) -> bool {
        self.allocations[&id].slot.as_ref().is_some_and(|slot| !banks.contains(&slot.bank))
    }

    /// Saves to the host all that can move.
    pub(in crate::fabric) fn evict_all(&mut self) -> Result<(), Fault> {
        let movable = self.on_board.values().copied().filter(|id| self.allocations[id].can_move());
        Vec::from_iter(movable).into_iter().try_for_each(|id| self.evict(id))
    }

    pub(super) fn pin_one(&mut self, id: MemoryId) {
        (self.pins, self.clock) = (self.pins + 1, self.clock + 1);
        let (now, allocation) = (self.clock, self.allocation(id));
        allocation.pins += 1;
        allocation.slot.iter_mut().for_each(|slot| slot.last_use = now);
    }

    /// Pins them if no byte need be moved for that.
    fn pin_in_place(&mut self, needs: &[Need], banks: &[usize]) -> Option<Few<u64>> {
        let mut addresses = Few::new();
        for need in needs {
            let allocation = &self.allocations[&need.id];
            let slot = allocation.slot.as_ref().filter(|slot| banks.contains(&slot.bank))?;
            let is_ready = match self.keeps_copies {
                true => {
                    slot.is_filled
                        && Some(self.wanted_by(need)).is_some_and(|wanted| {
                            wanted.is_empty() || !allocation.stale.overlaps(&wanted)
                        })
                }
                false => slot.is_filled || (self.is_replaced(need) && allocation.host_writers == 0),
            };
            addresses.push(is_ready.then_some(slot.range.start)?);
        }
        needs.iter().for_each(|need| self.pin_one(need.id));
        Some(addresses)
    }

    fn is_replaced(&self, need: &Need) -> bool {
        need.is_overwritten && !self.is_shared && need.range == (0..self.allocations[&need.id].size)
    }

    /// Returns whether all have a slot.
    fn place_all(&mut self, needs: &[Need], banks: &[usize]) -> Result<bool, Fault> {
        needs.iter().for_each(|need| self.pin_one(need.id));
        let outcome =
            needs.iter().map(|need| self.place(need.id, banks)).find(|it| !matches!(it, Ok(true)));
        needs.iter().for_each(|need| self.unpin(need.id));
        outcome.unwrap_or(Ok(true))
    }

    /// Returns whether it has a slot, which allocations that cannot move may leave no room for.
    pub(super) fn place(&mut self, id: MemoryId, banks: &[usize]) -> Result<bool, Fault> {
        while !self.reserve(id, banks)? {
            let Some(victim) = self.least_recently_used(banks) else { return Ok(false) };
            self.evict(victim)?;
        }
        Ok(true)
    }

    /// The same without evicting anything.
    pub(super) fn reserve(&mut self, id: MemoryId, banks: &[usize]) -> Result<bool, Fault> {
        let Allocation { size, slot: None, .. } = self.allocations[&id] else { return Ok(true) };
        let Some((bank, range)) = self.banks.take(banks, size)? else { return Ok(false) };
        // An accelerator reaches whole words of the bus, so the rest of the last is cleared too.
        if self.is_shared && range.start + size < range.end {
            let rest = vec![0; (range.end - range.start - size) as usize];
            persist(|| self.board.write_memory(range.start + size, rest[..].into()))
                .inspect_err(|_| self.banks.give_back(range.clone()))?;
        }
        self.clock += 1;
        self.on_board.insert(self.clock, id);
        self.allocation(id).slot =
            Some(Slot { bank, range, is_filled: false, listed: self.clock, last_use: self.clock });
        Ok(true)
    }

    /// Puts its bytes in its slot. Board memory holds what others left, so zeros are written too.
    pub(super) fn fill(&mut self, id: MemoryId) -> Result<(), Fault> {
        let Allocation { size, saved, slot: Some(Slot { range, is_filled: false, .. }), .. } =
            &self.allocations[&id]
        else {
            return Ok(());
        };
        let (start, write) = (Instant::now(), |address, bytes: &[u8]| {
            persist(|| self.board.write_memory(address, bytes.into()))
        });
        if let Some(saved) = saved {
            write(range.start, saved.span().bytes(0..*size))?;
        } else {
            let zeros = vec![0; chunks(0..*size).next().map_or(0, |(_, length)| length)];
            chunks(range.start..range.start + size)
                .try_for_each(|(address, length)| write(address, &zeros[..length]))?;
        }
        self.record(
            if saved.is_some() { "restore" } else { "clear" },
            start..Instant::now(),
            *size,
        );
        self.allocation(id).slot.iter_mut().for_each(|slot| slot.is_filled = true);
        Ok(())
    }

    fn least_recently_used(&mut self, banks: &[usize]) -> Option<MemoryId> {
        let mut from = 0;
        loop {
            let (&listed, &id) = self.on_board.range(from..).next()?;
            let allocation = self.allocations.get_mut(&id)?;
            let (can_move, slot) = (allocation.can_move(), allocation.slot.as_mut()?);
            if slot.last_use > listed {
                self.on_board.remove(&listed);
                self.on_board.insert(slot.last_use, id);
                slot.listed = slot.last_use;
            } else if can_move && banks.contains(&slot.bank) {
                return Some(id);
            }
            from = listed + 1;
        }
    }

    fn evict(&mut self, id: MemoryId) -> Result<(), Fault> {
        let allocation = &self.allocations[&id];
        if let Some(address) = allocation.address().filter(|_| allocation.saved.is_none()) {
            let (mut saved, size, start) =
                (HostMemory::zeroed(allocation.size)?, allocation.size, Instant::now());
            persist(|| self.board.read_memory(address, saved.bytes_mut().into()))?;
            self.record("save", start..Instant::now(), size);
            self.allocation(id).saved = Some(Arc::new(saved));
        }
        self.vacate(id);
        Ok(())
    }

    pub(super) fn vacate(&mut self, id: MemoryId) {
        if let Some(Slot { range, listed, .. }) = self.allocation(id).slot.take() {
            self.banks.give_back(range);
            self.on_board.remove(&listed);
        }
    }
}

impl Allocation {
    fn can_move(&self) -> bool {
        self.pins == 0 && self.views == 0
    }
}

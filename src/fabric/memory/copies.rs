//! Memory under `protect=checkpoint`: the host's copy is the buffer, and a slot only a cache of it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{Fault, HostMemory, MemoryId};

use super::{Allocation, Memory, Need, persist};

impl Memory {
    pub(in crate::fabric) fn keeps_copies(&self) -> bool {
        self.keeps_copies
    }

    /// Only for an allocation whose bytes are not on the board alone.
    pub(in crate::fabric) fn copy_of(&mut self, id: MemoryId) -> Result<Arc<HostMemory>, Fault> {
        let Allocation { size, saved, .. } = self.allocation(id);
        Ok(match saved {
            Some(saved) => saved.clone(),
            None => saved.insert(HostMemory::zeroed(*size)?.into()).clone(),
        })
    }

    /// For a pinned allocation.
    pub(in crate::fabric) fn address_of(&self, id: MemoryId) -> u64 {
        self.allocations[&id].slot.as_ref().expect("what is pinned has a slot").range.start
    }

    /// Notes that the board's bytes are not the host's, or that a launch is about to make them so.
    pub(in crate::fabric) fn set_stale(&mut self, id: MemoryId, range: Range<u64>, is_stale: bool) {
        if self.keeps_copies && !range.is_empty() {
            let stale = &mut self.allocation(id).stale;
            if is_stale { stale.insert(range) } else { stale.remove(range) }
        }
    }

    /// The bytes that must be current on the board before a launch can have this buffer.
    pub(super) fn wanted_by(&self, need: &Need) -> Range<u64> {
        match (self.is_shared, need.is_overwritten) {
            (true, _) => 0..self.allocations[&need.id].size,
            (false, true) => 0..0,
            (false, false) => need.range.clone(),
        }
    }

    /// Uploads what is stale of those.
    pub(super) fn refresh(&mut self, need: &Need) -> Result<(), Fault> {
        let (copy, wanted, address) =
            (self.copy_of(need.id)?, self.wanted_by(need), self.address_of(need.id));
        let Allocation { size, slot, stale, .. } = self.allocation(need.id);
        if slot.as_mut().is_some_and(|slot| !std::mem::replace(&mut slot.is_filled, true)) {
            stale.insert(0..*size);
        }
        let parts = stale
            .overlapping(&wanted)
            .map(|part| part.start.max(wanted.start)..part.end.min(wanted.end));
        for part in Vec::from_iter(parts.filter(|part| !part.is_empty())) {
            let start = Instant::now();
            persist(|| {
                self.board.write_memory(address + part.start, copy.span().view(part.clone()))
            })?;
            self.record("restore", start..Instant::now(), part.end - part.start);
            self.set_stale(need.id, part, false);
        }
        Ok(())
    }
}

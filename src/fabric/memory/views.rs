//! Allocations that the host uses in place, on a board whose memory it can map.

use std::ops::Range;

use almacl_device::{Fault, HostSpan, MemoryId};

use super::{Memory, persist};
use crate::boards::{BoardError, Mappable};

/// What has a view cannot be evicted, so only this part of memory may, and launches have the rest.
const SHARE: u64 = 4;

impl Memory {
    /// Keeps an allocation where it is on the board, until `end_view`.
    pub(in crate::fabric) fn view(&mut self, id: MemoryId) -> Option<HostSpan> {
        let (board, allocation) = (self.board.clone(), &self.allocations[&id]);
        let (mapping, all, size) =
            (board.mappable()?.mapping(), &board.info().memory, allocation.size);
        let viewed = self.viewed + if allocation.views == 0 { size } else { 0 };
        if viewed > (all.end - all.start) / SHARE || self.open_banks.is_empty() {
            return None;
        }
        if allocation.host_writers > 0 || !self.place(id, &self.open_banks.clone()).ok()? {
            return None;
        }
        self.fill(id).ok()?;
        self.give_to_board(id);
        let start = self.allocations[&id].address()? - all.start;
        self.viewed = viewed;
        self.allocation(id).views += 1;
        Some(mapping.part(start..start + size))
    }

    /// A buffer may have been released while it was mapped.
    pub(in crate::fabric) fn end_view(&mut self, id: MemoryId) {
        if let Some(allocation) = self.allocations.get_mut(&id) {
            allocation.views -= 1;
            self.viewed -= if allocation.views == 0 { allocation.size } else { 0 };
        }
    }

    pub(in crate::fabric) fn map(
        &mut self,
        id: MemoryId,
        range: &Range<u64>,
        discards: bool,
    ) -> Result<(), Fault> {
        if discards {
            self.set_intact(id, range.clone(), true);
        }
        self.check_intact(id, range)?;
        self.hand_over(id, range, |memory, range| memory.give_to_host(range))
    }

    pub(in crate::fabric) fn unmap(
        &mut self,
        id: MemoryId,
        written: &Range<u64>,
    ) -> Result<(), Fault> {
        let outcome = self.hand_over(id, written, |memory, range| memory.give_to_board(range));
        outcome.inspect_err(|_| self.set_intact(id, written.clone(), false))
    }

    fn hand_over(
        &self,
        id: MemoryId,
        part: &Range<u64>,
        give: impl Fn(&dyn Mappable, Range<u64>) -> Result<(), BoardError>,
    ) -> Result<(), Fault> {
        match (self.allocations.get(&id).and_then(|it| it.address()), self.board.mappable()) {
            (Some(start), Some(memory)) if !part.is_empty() => {
                Ok(persist(|| give(memory, start + part.start..start + part.end))?)
            }
            _ => Ok(()),
        }
    }
}

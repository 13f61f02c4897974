//! Where each allocation's bytes are: nowhere yet, on the board, saved on the host, or both.

mod banks;
mod copies;
mod leases;
mod placing;
mod views;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{Fault, FaultKind, HostMemory, MemoryId};
use banks::Banks;
pub(super) use leases::{End, Lease, chunks};
pub(super) use placing::Need;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use serde_json::json;

use super::context::BoardContext;
use crate::boards::{Board, BoardError};
use crate::trace::{self, Activity};

/// Of a transfer that fails in a way that may pass.
const ATTEMPTS: usize = 3;

pub(super) struct Memory {
    board: Arc<dyn Board>,
    board_number: usize,
    banks: Banks,
    keeps_copies: bool,
    /// A slot is cleared even for a command that will write all of it, as that might not.
    is_shared: bool,
    allocations: FxHashMap<MemoryId, Allocation>,
    /// What is on the board, by when it was listed. A use since then is noticed at the next eviction.
    on_board: BTreeMap<u64, MemoryId>,
    clock: u64,
    /// The banks that a transfer may put a fresh allocation in. With none, it stays on the host.
    open_banks: Vec<usize>,
    /// The sum of all allocations' pins.
    pins: usize,
    /// The size of the allocations that have views.
    viewed: u64,
    /// Whether any bytes have ever been lost. Until then, no launch need look.
    has_losses: bool,
    /// How often the whole board has been given up.
    pub board_losses: u64,
}

/// Its bytes are in `slot` if that is filled, else in `saved`, else all zeros.
struct Allocation {
    size: u64,
    /// Kept beside a filled slot until that is written, so that an input need not be read back.
    saved: Option<Arc<HostMemory>>,
    slot: Option<Slot>,
    /// Where copies are kept: the bytes of a filled slot that are older than `saved`.
    stale: RangeSet<u64>,
    /// Bytes that a fault has destroyed. They cannot be read until they have been written again.
    lost: RangeSet<u64>,
    /// Launches and transfers in flight that hold its address.
    pins: usize,
    /// Views of the host's that do.
    views: usize,
    /// Transfers in flight that write to `saved`.
    host_writers: usize,
}

struct Slot {
    bank: usize,
    range: Range<u64>,
    is_filled: bool,
    listed: u64,
    last_use: u64,
}

/// Why something cannot be done just now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// Commands in flight hold the memory.
    Others,
    /// Bytes must be moved first, which is the manager's work.
    Effort,
}

impl Memory {
    pub(super) fn new(site: &BoardContext) -> Self {
        let (board, board_number) = (site.board.clone(), site.number);
        let (allocations, on_board, open_banks, clock, pins, viewed, has_losses, board_losses) =
            Default::default();
        let banks = Banks::new(board.clone());
        Self {
            board,
            board_number,
            banks,
            keeps_copies: site.policy.keeps_copies(),
            is_shared: site.is_shared(),
            allocations,
            on_board,
            clock,
            open_banks,
            pins,
            viewed,
            has_losses,
            board_losses,
        }
    }

    pub(super) fn allocate(&mut self, id: MemoryId, size: u64) {
        let (saved, slot, stale, lost, pins, views, host_writers) = Default::default();
        self.allocations
            .insert(id, Allocation { size, saved, slot, stale, lost, pins, views, host_writers });
    }

    pub(super) fn free(&mut self, id: MemoryId) {
        self.vacate(id);
        if let Some(Allocation { size, views: 1.., .. }) = self.allocations.remove(&id) {
            self.viewed -= size;
        }
    }

    /// How many allocations there are, and the bytes of those on the board.
    pub(super) fn census(&self) -> (usize, u64) {
        (self.allocations.len(), self.on_board.values().map(|id| self.allocations[id].size).sum())
    }

    pub(super) fn has_losses(&self) -> bool {
        self.has_losses
    }

    pub(super) fn check_intact(&self, id: MemoryId, range: &Range<u64>) -> Result<(), Fault> {
        match self
            .has_losses
            .then(|| self.allocations[&id].lost.overlapping(range).next())
            .flatten()
        {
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
        self.has_losses |= !is_intact;
        if self.has_losses && !range.is_empty() {
            let lost = &mut self.allocation(id).lost;
            if is_intact { lost.remove(range) } else { lost.insert(range) }
        }
    }

    /// Gives up all that is only on the board. What the host can still write keeps its addresses.
    pub(super) fn lose_all(&mut self) {
        self.board_losses += 1;
        for id in Vec::from_iter(self.on_board.values().copied()) {
            let allocation = self.allocation(id);
            let (size, is_lost) = (allocation.size, allocation.is_only_on_board());
            match (allocation.views, allocation.pins, &mut allocation.slot) {
                (0, 0, _) => self.vacate(id),
                (0, _, Some(slot)) => slot.is_filled = false,
                _ => {}
            }
            if is_lost {
                self.set_intact(id, 0..size, false);
            }
        }
    }

    pub(super) fn open(&mut self, banks: &[usize]) {
        banks.clone_into(&mut self.open_banks);
    }

    pub(super) fn record(&self, transfer: &str, span: Range<Instant>, bytes: u64) {
        trace::record(
            self.board_number,
            Activity::Transfer,
            transfer,
            span,
            || json!({ "bytes": bytes }),
        );
    }

    fn allocation(&mut self, id: MemoryId) -> &mut Allocation {
        self.allocations.get_mut(&id).expect("memory outlives the commands that name it")
    }
}

impl Allocation {
    /// Its address on the board, if its bytes are there.
    fn address(&self) -> Option<u64> {
        self.slot.as_ref().filter(|slot| slot.is_filled).map(|slot| slot.range.start)
    }

    fn is_only_on_board(&self) -> bool {
        self.address().is_some() && self.saved.is_none()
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

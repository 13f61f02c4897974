//! Moves buffers between the host and the board, as launches, transfers and maps need them.
//!
//! Normally a buffer's current bytes are wherever it was last written. Under `protect=checkpoint` the
//! host's copy is always the current one, and a slot on the board is only a cache of it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{Fault, FaultKind, HostSpan, MemoryId};
use almacl_kernels::Few;
use almaif::BoardError;
use serde_json::json;

use super::endpoint::Endpoint;
use super::table::BufferTable;
use crate::boards::Board;
use crate::fabric::context::{BoardContext, Effort};
use crate::trace::{self, Activity};

/// A buffer that has a view cannot be evicted, so views may take only one part in this many of memory.
const VIEW_SHARE: u64 = 4;

pub struct MemoryManager {
    board: Arc<dyn Board>,
    board_number: usize,
    table: BufferTable,
    keeps_copies: bool,
    /// On a shared board, a slot is cleared even for a command that should write all of it, since a
    /// command that did not would leave another user's bytes readable.
    is_shared: bool,
    /// The banks in which a transfer may place a buffer. With none, new buffers stay on the host.
    open_banks: Vec<usize>,
    epoch: Epoch,
    /// Scratch buffers take their names from the top of the range, which the device's never reach.
    next_scratch: u64,
}

/// Counts the times that the board's contents have been lost. Bytes that were copied from or to the
/// board can be trusted only if the epoch is the same before and after.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch(u64);

/// Why buffers cannot be made ready.
pub enum MemoryError {
    /// Commands in flight hold the memory. It is worth trying again when one has ended.
    InUse,
    /// Bytes must be moved first, which takes [`Effort::Full`].
    NeedsManager,
    Failed(Fault),
}

/// What a launch needs of one buffer.
pub struct Need {
    pub id: MemoryId,
    pub range: Range<u64>,
    /// Whether the launch replaces all of `range` without reading it, so that it need not be uploaded.
    pub is_overwritten: bool,
}

/// Keeps a buffer's bytes at `endpoint`, for use outside the engine's lock, until it is given to
/// [`MemoryManager::release`].
pub struct Lease {
    pub endpoint: Endpoint,
    id: MemoryId,
    is_host_writer: bool,
}

impl From<Fault> for MemoryError {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

impl Lease {
    pub fn memory(&self) -> MemoryId {
        self.id
    }
}

/// The buffers' lives, and the loss of the board.
impl MemoryManager {
    pub fn new(context: &BoardContext) -> Self {
        Self {
            board: context.board.clone(),
            board_number: context.number,
            table: BufferTable::new(context.board.clone()),
            keeps_copies: context.policy.keeps_copies(),
            is_shared: context.is_shared(),
            open_banks: Vec::new(),
            epoch: Epoch::default(),
            next_scratch: u64::MAX,
        }
    }

    pub fn allocate(&mut self, id: MemoryId, size: u64) {
        self.table.insert(id, size);
    }

    /// Makes a buffer for the fabric's own use.
    pub fn allocate_scratch(&mut self, size: u64) -> MemoryId {
        let id = MemoryId(self.next_scratch);
        self.next_scratch -= 1;
        self.allocate(id, size);
        id
    }

    pub fn free(&mut self, id: MemoryId) {
        self.table.remove(id);
    }

    pub fn buffer_count(&self) -> usize {
        self.table.buffer_count()
    }

    pub fn bytes_on_board(&self) -> u64 {
        self.table.resident_bytes()
    }

    pub fn keeps_copies(&self) -> bool {
        self.keeps_copies
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn set_open_banks(&mut self, banks: &[usize]) {
        banks.clone_into(&mut self.open_banks);
    }

    /// Gives up everything on the board, and closes its banks. A buffer that was only there is lost.
    pub fn lose_board_contents(&mut self, why: &Fault) {
        self.epoch.0 += 1;
        self.table.lose_board_contents(&why.message);
        self.open_banks.clear();
    }

    /// Whether any buffer is lost. Until one is, commands need no check.
    pub fn has_lost_buffers(&self) -> bool {
        self.table.has_lost_buffers()
    }

    /// Fails with `MemoryLost` if the buffer's bytes are gone.
    pub fn check_not_lost(&self, id: MemoryId) -> Result<(), Fault> {
        match self.table.get(id).and_then(|buffer| buffer.loss()) {
            Some(why) => Err(Fault::new(
                FaultKind::MemoryLost(id),
                format!("a buffer was lost with the board: {why}"),
            )),
            None => Ok(()),
        }
    }

    /// Drops all pins and leases, for when the work that held them has been abandoned.
    pub fn release_all_holds(&mut self) {
        self.table.release_all_holds();
        if self.keeps_copies {
            // The board may have results that no checkpoint has copied.
            for id in self.table.evictable() {
                self.table.release_slot(id);
            }
        }
    }

    pub fn trace(&self, name: &str, span: Range<Instant>, bytes: u64) {
        let details = || json!({ "bytes": bytes });
        trace::record(self.board_number, Activity::Transfer, name, span, details);
    }
}

/// Buffers for launches on the board.
impl MemoryManager {
    /// Puts buffers in `banks`, evicting others if need be, and keeps each there until `unpin`. Returns
    /// their addresses.
    pub fn pin(
        &mut self,
        needs: &[Need],
        banks: &[usize],
        effort: Effort,
    ) -> Result<Few<u64>, MemoryError> {
        if let Some(addresses) = self.pin_if_ready(needs, banks) {
            return Ok(addresses);
        }
        if effort == Effort::Light {
            return Err(MemoryError::NeedsManager);
        }
        for need in needs {
            let must_move = self.is_outside(need.id, banks);
            let buffer = &self.table[need.id];
            if buffer.host_writers > 0 || (must_move && buffer.is_pinned()) {
                return Err(MemoryError::InUse);
            }
            if must_move {
                self.evict(need.id)?;
            }
        }
        if !self.place_together(needs, banks)? {
            if self.table.has_pins() {
                return Err(MemoryError::InUse);
            }
            // Only these buffers are left in the banks, and they may be what splits the free space.
            self.evict_all()?;
            if !self.place_together(needs, banks)? {
                return Err(self.no_room_for(needs).into());
            }
        }
        for need in needs {
            if self.keeps_copies {
                self.upload_stale(need)?;
            } else if !self.is_replaced_whole(need) {
                self.fill_slot(need.id)?;
            }
        }
        self.pin_if_ready(needs, banks).ok_or_else(|| self.no_room_for(needs).into())
    }

    pub fn unpin(&mut self, id: MemoryId) {
        self.table.unpin(id);
    }

    /// The address of a pinned buffer.
    pub fn address_of(&self, id: MemoryId) -> u64 {
        self.table[id].slot().expect("a pinned buffer has a slot").start
    }

    /// Whether a buffer's bytes are on the board.
    pub fn is_on_board(&self, id: MemoryId) -> bool {
        self.table[id].filled_address().is_some()
    }

    /// Whether a buffer has a slot, but in none of `banks`.
    pub fn is_outside(&self, id: MemoryId, banks: &[usize]) -> bool {
        self.table[id].bank().is_some_and(|bank| !banks.contains(&bank))
    }

    /// Records that an accelerator is about to write `range` of a pinned buffer.
    pub fn begin_board_write(&mut self, id: MemoryId, range: Range<u64>) {
        if !self.keeps_copies {
            self.make_slot_current(id);
        } else if !range.is_empty() {
            // An upload would overwrite the results before their checkpoint.
            self.table.get_mut(id).stale.remove(range);
        }
    }

    /// Where copies are kept, records that the board's bytes in `range` differ from the host's.
    pub fn mark_stale(&mut self, id: MemoryId, range: Range<u64>) {
        if self.keeps_copies && !range.is_empty() {
            self.table.get_mut(id).stale.insert(range);
        }
    }

    /// Saves to the host every buffer that can move, and frees its slot.
    pub fn evict_all(&mut self) -> Result<(), Fault> {
        for id in self.table.evictable() {
            self.evict(id)?;
        }
        Ok(())
    }

    /// Saves one buffer to the host and frees its slot, unless it is in use there.
    pub fn evict_if_idle(&mut self, id: MemoryId) -> Result<(), Fault> {
        if self.table[id].is_pinned() { Ok(()) } else { self.evict(id) }
    }

    /// Pins the buffers if no byte need be moved for that.
    fn pin_if_ready(&mut self, needs: &[Need], banks: &[usize]) -> Option<Few<u64>> {
        let mut addresses = Few::new();
        for need in needs {
            let buffer = &self.table[need.id];
            let is_filled = buffer.filled_address().is_some();
            let is_ready = if self.keeps_copies {
                let wanted = self.bytes_to_upload(need);
                is_filled && (wanted.is_empty() || !buffer.stale.overlaps(&wanted))
            } else {
                is_filled || (self.is_replaced_whole(need) && buffer.host_writers == 0)
            };
            if !is_ready || !banks.contains(&buffer.bank()?) {
                return None;
            }
            addresses.push(buffer.slot()?.start);
        }
        for need in needs {
            self.table.pin(need.id);
        }
        Some(addresses)
    }

    fn is_replaced_whole(&self, need: &Need) -> bool {
        need.is_overwritten && !self.is_shared && need.range == (0..self.table[need.id].size)
    }

    /// Where copies are kept: the bytes that must be current on the board before a launch starts.
    fn bytes_to_upload(&self, need: &Need) -> Range<u64> {
        if self.is_shared {
            0..self.table[need.id].size
        } else if need.is_overwritten {
            0..0
        } else {
            need.range.clone()
        }
    }

    fn upload_stale(&mut self, need: &Need) -> Result<(), Fault> {
        let copy = self.host_copy(need.id)?;
        let wanted = self.bytes_to_upload(need);
        let slot = Endpoint::Board(self.address_of(need.id));
        let buffer = self.table.get_mut(need.id);
        if buffer.filled_address().is_none() {
            buffer.set_filled();
            buffer.stale.insert(0..buffer.size);
        }
        for stale in Vec::from_iter(buffer.stale.overlapping(&wanted).cloned()) {
            let part = stale.start.max(wanted.start)..stale.end.min(wanted.end);
            if !part.is_empty() {
                let start = Instant::now();
                slot.write(&*self.board, part.start, copy.view(part.clone()))?;
                self.trace("restore", start..Instant::now(), part.end - part.start);
                self.table.get_mut(need.id).stale.remove(part);
            }
        }
        Ok(())
    }

    fn no_room_for(&self, needs: &[Need]) -> Fault {
        let sizes = Vec::from_iter(needs.iter().map(|need| self.table[need.id].size));
        let mut message = format!("buffers of {sizes:?} bytes do not fit on the board together");
        if self.table.viewed_bytes() > 0 {
            message.push_str(", beside those that are mapped");
        }
        Fault::new(FaultKind::DeviceMemory, message)
    }
}

/// Buffers for transfers, for the CPU, and for the host's views.
impl MemoryManager {
    /// The host's copy of a buffer, which is made if there is none. The buffer's bytes must not be on the
    /// board alone.
    pub fn host_copy(&mut self, id: MemoryId) -> Result<HostSpan, Fault> {
        let buffer = self.table.get_mut(id);
        match &buffer.saved {
            Some(saved) => Ok(saved.clone()),
            None => Ok(buffer.saved.insert(HostSpan::zeroed(buffer.size)?).clone()),
        }
    }

    pub fn lease_to_read(&mut self, id: MemoryId) -> Lease {
        let buffer = &self.table[id];
        let endpoint = match (&buffer.saved, buffer.filled_address()) {
            (Some(saved), _) => Endpoint::Host(saved.clone()),
            (None, Some(address)) => Endpoint::Board(address),
            (None, None) => Endpoint::Pattern(vec![0]),
        };
        if endpoint.is_on_board() {
            self.table.pin(id);
        }
        Lease { endpoint, id, is_host_writer: false }
    }

    /// Leases a buffer for writing wherever it is. One that is nowhere yet goes to the host.
    pub fn lease_to_write(&mut self, id: MemoryId) -> Result<Lease, Fault> {
        if !self.keeps_copies
            && let Some(address) = self.table[id].filled_address()
        {
            self.make_slot_current(id);
            self.table.pin(id);
            return Ok(Lease { endpoint: Endpoint::Board(address), id, is_host_writer: false });
        }
        let endpoint = Endpoint::Host(self.host_copy(id)?);
        // Where copies are kept, what is written is marked stale afterwards, so no upload need wait.
        let is_host_writer = !self.keeps_copies;
        self.table.get_mut(id).host_writers += usize::from(is_host_writer);
        Ok(Lease { endpoint, id, is_host_writer })
    }

    /// Leases the target of a transfer of `count` bytes. If the buffer has no bytes to keep and the board
    /// has room, it is placed there first, which saves a launch the upload.
    pub fn lease_to_transfer(
        &mut self,
        id: MemoryId,
        count: u64,
        effort: Effort,
    ) -> Result<Lease, MemoryError> {
        let buffer = &self.table[id];
        let is_whole = count == buffer.size && buffer.host_writers == 0 && !self.is_shared;
        let may_place = !self.open_banks.is_empty() && !self.keeps_copies;
        if may_place && buffer.filled_address().is_none() && (is_whole || buffer.saved.is_none()) {
            let is_quick = is_whole && self.board.allocator().is_none();
            if effort == Effort::Light && !is_quick {
                return Err(MemoryError::NeedsManager);
            }
            if self.take_slot(id, &self.open_banks.clone())? {
                if is_whole {
                    self.make_slot_current(id);
                } else {
                    self.fill_slot(id)?;
                }
            }
        }
        Ok(self.lease_to_write(id)?)
    }

    pub fn release(&mut self, lease: &Lease) {
        if lease.endpoint.is_on_board() {
            self.table.unpin(lease.id);
        } else if lease.is_host_writer {
            self.table.get_mut(lease.id).host_writers -= 1;
        }
    }

    /// Puts a buffer on a board whose memory the host can map, and keeps it there until `end_view`.
    pub fn view(&mut self, id: MemoryId) -> Option<HostSpan> {
        let whole = self.board.mappable()?.mapping();
        let buffer = &self.table[id];
        let size = buffer.size;
        let viewed_bytes = self.table.viewed_bytes() + if buffer.has_views() { 0 } else { size };
        let addresses = self.board.info().memory.clone();
        if viewed_bytes > (addresses.end - addresses.start) / VIEW_SHARE
            || self.open_banks.is_empty()
            || buffer.host_writers > 0
            || buffer.loss().is_some()
            || !self.place(id, &self.open_banks.clone()).ok()?
        {
            return None;
        }
        self.fill_slot(id).ok()?;
        self.make_slot_current(id);
        self.table.add_view(id);
        let start = self.address_of(id) - addresses.start;
        Some(whole.part(start..start + size))
    }

    pub fn end_view(&mut self, id: MemoryId) {
        self.table.remove_view(id);
    }

    /// The board addresses of part of a buffer that has a view, unless the buffer has been freed.
    pub fn viewed_addresses(&self, id: MemoryId, part: &Range<u64>) -> Option<Range<u64>> {
        let start = self.table.get(id)?.filled_address()?;
        Some(start + part.start..start + part.end)
    }
}

/// Slots and eviction.
impl MemoryManager {
    /// Returns whether all the buffers have a slot. None is evicted to make room for another.
    fn place_together(&mut self, needs: &[Need], banks: &[usize]) -> Result<bool, Fault> {
        for need in needs {
            self.table.pin(need.id);
        }
        let mut outcome = Ok(true);
        for need in needs {
            if matches!(outcome, Ok(true)) {
                outcome = self.place(need.id, banks);
            }
        }
        for need in needs {
            self.table.unpin(need.id);
        }
        outcome
    }

    /// Gives a buffer a slot, evicting others if need be. Returns false if those that cannot move leave
    /// no room.
    fn place(&mut self, id: MemoryId, banks: &[usize]) -> Result<bool, Fault> {
        while !self.take_slot(id, banks)? {
            let Some(victim) = self.table.least_recently_used(banks) else { return Ok(false) };
            self.evict(victim)?;
        }
        Ok(true)
    }

    /// Gives a buffer a slot if there is free room. Returns whether it has one.
    fn take_slot(&mut self, id: MemoryId, banks: &[usize]) -> Result<bool, Fault> {
        if self.table[id].slot().is_some() {
            return Ok(true);
        }
        if !self.table.take_slot(id, banks)? {
            return Ok(false);
        }
        // An accelerator reads whole words of the bus, so it can see the padding after the buffer.
        let buffer = &self.table[id];
        if self.is_shared
            && let Some(slot) = buffer.slot()
            && let Err(error) = self.clear(slot.start + buffer.size..slot.end)
        {
            self.table.release_slot(id);
            return Err(error.into());
        }
        Ok(true)
    }

    /// Puts a buffer's bytes in its slot. Board memory holds what others left, so zeros are written too.
    fn fill_slot(&mut self, id: MemoryId) -> Result<(), Fault> {
        if self.is_on_board(id) {
            return Ok(());
        }
        let buffer = &self.table[id];
        let address = self.address_of(id);
        let start = Instant::now();
        let name = if let Some(saved) = &buffer.saved {
            Endpoint::Board(address).write(&*self.board, 0, saved.view(0..buffer.size))?;
            "restore"
        } else {
            self.clear(address..address + buffer.size)?;
            "clear"
        };
        self.trace(name, start..Instant::now(), buffer.size);
        self.table.get_mut(id).set_filled();
        Ok(())
    }

    fn clear(&self, addresses: Range<u64>) -> Result<(), BoardError> {
        let target = (&Endpoint::Board(addresses.start), 0);
        Endpoint::Pattern(vec![0]).copy_to(&*self.board, addresses, target, &mut Vec::new())
    }

    /// Declares that a buffer's slot holds its bytes, and the host's copy no longer does.
    fn make_slot_current(&mut self, id: MemoryId) {
        let buffer = self.table.get_mut(id);
        buffer.saved = None;
        buffer.set_filled();
    }

    fn evict(&mut self, id: MemoryId) -> Result<(), Fault> {
        let buffer = &self.table[id];
        if buffer.saved.is_none()
            && let Some(address) = buffer.filled_address()
        {
            let saved = HostSpan::zeroed(buffer.size)?;
            let start = Instant::now();
            Endpoint::Board(address).read(&*self.board, 0, saved.view_mut(0..buffer.size))?;
            self.trace("save", start..Instant::now(), buffer.size);
            self.table.get_mut(id).saved = Some(saved);
        }
        self.table.release_slot(id);
        Ok(())
    }
}

//! Decides which bytes are on the board and which on the host, as launches, transfers and maps need them.
//!
//! A buffer's slot has its full size, but only the bytes that a command uses are ever put there.
//! Normally each byte is current wherever it was last written. Under `protect=checkpoint` the host's copy
//! is always current, and a slot is only a cache of it.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{ALIGNMENT, Fault, FaultKind, HostSpan, MemoryId};
use almacl_kernels::Few;

use super::contents::{BLOCK, Contents};
use super::endpoint::Endpoint;
use super::error::MemoryError;
use super::mover::Mover;
use super::moves::{Direction, Move};
use super::table::{Buffer, BufferTable};
use crate::boards::Board;
use crate::fabric::context::{BoardContext, Effort};

/// A buffer that has a view cannot be evicted, so views may take only one part in this many of memory.
const VIEW_SHARE: u64 = 4;

pub struct MemoryManager {
    board: Arc<dyn Board>,
    table: BufferTable,
    keeps_copies: bool,
    /// On a shared board, bytes are cleared even for a launch that should write them all, since one that
    /// did not would leave another user's bytes readable.
    is_shared: bool,
    /// The banks in which a transfer may place a buffer. With none, new bytes stay on the host.
    open_banks: Vec<usize>,
    epoch: Epoch,
    /// Scratch buffers take their names from the top of the range, which the device's never reach.
    next_scratch: u64,
    mover: Mover,
}

/// Counts the times that the board's contents have been lost. Bytes that were copied from or to the
/// board can be trusted only if the epoch is the same before and after.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch(u64);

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
    /// The bytes that count as on the board only if the holder succeeds in writing them.
    overwritten: Range<u64>,
}

impl Lease {
    fn new(id: MemoryId, endpoint: Endpoint) -> Self {
        Self { endpoint, id, is_host_writer: false, overwritten: 0..0 }
    }

    pub fn memory(&self) -> MemoryId {
        self.id
    }
}

/// The buffers' lives, and the loss of the board.
impl MemoryManager {
    pub fn new(context: &BoardContext) -> Self {
        Self {
            board: context.board.clone(),
            table: BufferTable::new(context.board.clone()),
            keeps_copies: context.policy.keeps_copies(),
            is_shared: context.is_shared(),
            open_banks: Vec::new(),
            epoch: Epoch::default(),
            next_scratch: u64::MAX,
            mover: Mover::new(context),
        }
    }

    /// Makes a buffer of zeros, or one whose copy on the host is `contents`.
    pub fn allocate(&mut self, id: MemoryId, size: u64, contents: Option<HostSpan>) {
        self.table.insert(id, size, contents);
    }

    /// Makes a buffer for the fabric's own use.
    pub fn allocate_scratch(&mut self, size: u64) -> MemoryId {
        let id = MemoryId(self.next_scratch);
        self.next_scratch -= 1;
        self.allocate(id, size, None);
        self.table.get_mut(id).moves_at_once = true;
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
        self.mover.abandon();
        if self.keeps_copies {
            // The board may have results that no checkpoint has copied.
            for id in self.table.evictable() {
                self.table.release_slot(id);
            }
        }
    }

    pub fn trace(&self, name: &str, span: Range<Instant>, bytes: u64) {
        self.mover.trace(name, span, bytes);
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
        if effort == Effort::Light && self.board.mappable().is_none() {
            return Err(MemoryError::NeedsManager);
        }
        if self.keeps_copies {
            for need in needs {
                self.host_copy(need.id)?;
            }
        }
        self.place_all(needs, banks, effort)?;
        for need in needs {
            self.fill(need, effort)?;
        }
        self.pin_if_ready(needs, banks).ok_or_else(|| self.no_room_for(needs).into())
    }

    pub fn unpin(&mut self, id: MemoryId) {
        self.table.unpin(id);
    }

    /// The address of a pinned buffer.
    pub fn address_of(&self, id: MemoryId) -> u64 {
        self.table[id].address().expect("a pinned buffer has a slot")
    }

    /// Whether all of a buffer's `range` is on the board.
    pub fn is_on_board(&self, id: MemoryId, range: &Range<u64>) -> bool {
        self.table[id].contents.is_on_board(range)
    }

    pub fn has_any_on_board(&self, id: MemoryId) -> bool {
        self.table[id].contents.has_any_on_board()
    }

    pub fn has_slot(&self, id: MemoryId) -> bool {
        self.table[id].slot().is_some()
    }

    /// Whether a buffer has a slot, but in none of `banks`.
    pub fn is_outside(&self, id: MemoryId, banks: &[usize]) -> bool {
        self.table[id].bank().is_some_and(|bank| !banks.contains(&bank))
    }

    /// Records that an accelerator is about to write `range` of a pinned buffer.
    pub fn begin_board_write(&mut self, id: MemoryId, range: Range<u64>) {
        if self.keeps_copies {
            // An upload would overwrite the results before their checkpoint.
            self.contents(id).mark_on_board(range);
        } else {
            self.contents(id).mark_dirty(range);
        }
    }

    /// Where copies are kept, records that the board's bytes in `range` differ from the host's.
    pub fn mark_stale(&mut self, id: MemoryId, range: Range<u64>) {
        if self.keeps_copies {
            self.contents(id).mark_stale(range);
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
            if !self.is_ready(&buffer.contents, need) || !banks.contains(&buffer.bank()?) {
                return None;
            }
            addresses.push(buffer.address()?);
        }
        for need in needs {
            self.table.pin(need.id);
        }
        Some(addresses)
    }

    /// Whether a buffer that has a slot needs no move for a launch.
    #[inline]
    fn is_ready(&self, contents: &Contents, need: &Need) -> bool {
        let reach = self.reach_of(contents, need);
        let may_skip =
            || need.is_overwritten && !self.is_shared && !contents.blocks_filling(&reach);
        !contents.is_being_saved() && (contents.is_on_board(&reach) || may_skip())
    }

    /// The bytes that a launch can see. A shared board's guard lets whole words of the bus through.
    #[inline]
    fn reach_of(&self, contents: &Contents, need: &Need) -> Range<u64> {
        if self.is_shared { contents.round_out(&need.range, ALIGNMENT) } else { need.range.clone() }
    }

    fn no_room_for(&self, needs: &[Need]) -> Fault {
        let sizes = Vec::from_iter(needs.iter().map(|need| self.table[need.id].size()));
        let mut message = format!("buffers of {sizes:?} bytes do not fit on the board together");
        if self.table.viewed_bytes() > 0 {
            message.push_str(", beside those that are mapped");
        }
        Fault::new(FaultKind::DeviceMemory, message)
    }
}

/// Buffers for transfers, for the CPU, and for the host's views.
impl MemoryManager {
    /// The host's copy of a buffer, which is made if there is none.
    pub fn host_copy(&mut self, id: MemoryId) -> Result<HostSpan, Fault> {
        self.contents(id).host_copy()
    }

    pub fn lease_to_read(&mut self, id: MemoryId, range: &Range<u64>) -> Lease {
        let buffer = &self.table[id];
        self.hold(Lease::new(id, buffer.contents.source(range, buffer.address())))
    }

    /// Leases a range for reading and writing wherever its bytes are. Those that are nowhere yet go to
    /// the host.
    pub fn lease_to_write(&mut self, id: MemoryId, range: &Range<u64>) -> Result<Lease, Fault> {
        // Where copies are kept, what is written is marked stale afterwards, so no upload need wait.
        if self.keeps_copies {
            return Ok(Lease::new(id, Endpoint::Host(self.host_copy(id)?)));
        }
        let address = self.table[id].address();
        let endpoint = self.contents(id).begin_write(range, address)?;
        let is_host_writer = endpoint.is_on_host();
        Ok(self.hold(Lease { is_host_writer, ..Lease::new(id, endpoint) }))
    }

    /// Leases a range of which every byte will be written. If the board has room the bytes go there,
    /// which saves a launch their upload.
    pub fn lease_to_overwrite(
        &mut self,
        id: MemoryId,
        range: &Range<u64>,
        effort: Effort,
    ) -> Result<Lease, MemoryError> {
        let buffer = &self.table[id];
        let may_place = !self.open_banks.is_empty()
            && !self.keeps_copies
            && !buffer.contents.is_on_board(range)
            && !buffer.contents.blocks_filling(range);
        if may_place {
            let is_quick = self.board.mappable().is_some()
                || (self.board.allocator().is_none() && !self.is_shared);
            if effort == Effort::Light && buffer.slot().is_none() && !is_quick {
                return Err(MemoryError::NeedsManager);
            }
            if self.take_slot(id, &self.open_banks.clone())? {
                self.contents(id).begin_overwrite(range);
                let lease = Lease::new(id, Endpoint::Board(self.address_of(id)));
                return Ok(self.hold(Lease { overwritten: range.clone(), ..lease }));
            }
        }
        Ok(self.lease_to_write(id, range)?)
    }

    /// Ends a lease. `has_succeeded` says whether its holder has written all that it meant to.
    pub fn release(&mut self, lease: &Lease, has_succeeded: bool) {
        if !lease.overwritten.is_empty() {
            self.contents(lease.id).end_overwrite(&lease.overwritten, has_succeeded);
        }
        if lease.is_host_writer {
            self.contents(lease.id).end_host_write();
        }
        if lease.endpoint.is_on_board() {
            self.table.unpin(lease.id);
        }
    }

    /// Gives a buffer a slot on a board whose memory the host can map, and keeps it until `end_view`.
    pub fn view(&mut self, id: MemoryId) -> Option<HostSpan> {
        let whole = self.board.mappable()?.mapping();
        let buffer = &self.table[id];
        let size = buffer.size();
        let viewed_bytes = self.table.viewed_bytes() + if buffer.has_views() { 0 } else { size };
        let addresses = self.board.info().memory.clone();
        let capacity = addresses.end - addresses.start;
        if viewed_bytes > capacity / VIEW_SHARE
            || self.open_banks.is_empty()
            || buffer.loss().is_some()
            || !self.place(id, &self.open_banks.clone()).ok()?
        {
            return None;
        }
        // Even small views would leave no room for a large buffer if they could lie anywhere.
        let start = self.address_of(id) - addresses.start;
        if start + size > capacity / 2 {
            return None;
        }
        self.table.add_view(id);
        Some(whole.part(start..start + size))
    }

    pub fn end_view(&mut self, id: MemoryId) {
        self.table.remove_view(id);
    }

    /// Puts part of a buffer that has a view on the board, for the host to use there.
    pub fn prepare_map(
        &mut self,
        id: MemoryId,
        part: &Range<u64>,
        effort: Effort,
    ) -> Result<(), MemoryError> {
        // A cache works on whole lines.
        let range = self.table[id].contents.round_out(part, ALIGNMENT);
        self.fill(&Need { id, range, is_overwritten: false }, effort)?;
        self.contents(id).mark_dirty(part.clone());
        Ok(())
    }

    /// The board addresses of part of a buffer that has a view, unless the buffer has been freed.
    pub fn viewed_addresses(&self, id: MemoryId, part: &Range<u64>) -> Option<Range<u64>> {
        let start = self.table.get(id)?.address()?;
        Some(start + part.start..start + part.end)
    }

    fn hold(&mut self, lease: Lease) -> Lease {
        if lease.endpoint.is_on_board() {
            self.table.pin(lease.id);
        }
        lease
    }

    fn contents(&mut self, id: MemoryId) -> &mut Contents {
        &mut self.table.get_mut(id).contents
    }
}

/// Slots and eviction.
impl MemoryManager {
    /// Gives each of a launch's buffers a slot in one of `banks`.
    fn place_all(
        &mut self,
        needs: &[Need],
        banks: &[usize],
        effort: Effort,
    ) -> Result<(), MemoryError> {
        if effort == Effort::Light {
            for need in needs {
                if self.is_outside(need.id, banks) || !self.take_slot(need.id, banks)? {
                    return Err(MemoryError::NeedsManager);
                }
            }
            return Ok(());
        }
        for need in needs {
            if self.is_outside(need.id, banks) {
                self.make_way(need.id)?;
            }
        }
        if self.place_together(needs, banks)? {
            return Ok(());
        }
        if self.table.has_pins() {
            return Err(MemoryError::InUse);
        }
        // Only these buffers are left in the banks, and they may be what splits the free space.
        for id in self.table.evictable() {
            self.make_way(id)?;
        }
        if self.place_together(needs, banks)? {
            Ok(())
        } else {
            Err(self.no_room_for(needs).into())
        }
    }

    /// Returns whether all the buffers have a slot. None is evicted to make room for another.
    fn place_together(&mut self, needs: &[Need], banks: &[usize]) -> Result<bool, MemoryError> {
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
    fn place(&mut self, id: MemoryId, banks: &[usize]) -> Result<bool, MemoryError> {
        while !self.take_slot(id, banks)? {
            match self.table.least_recently_used(banks) {
                Some(victim) => self.make_way(victim)?,
                None if !self.mover.is_idle() => return Err(MemoryError::Moving),
                None => return Ok(false),
            }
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
        if let Some(slot) = buffer.slot().filter(|_| self.is_shared) {
            let padding = slot.start + buffer.size()..slot.end;
            let target = (&Endpoint::Board(padding.start), 0);
            let zeros = Endpoint::Pattern(vec![0]);
            if let Err(error) = zeros.copy_to(&*self.board, padding, target, &mut Vec::new()) {
                self.table.release_slot(id);
                return Err(error.into());
            }
        }
        Ok(true)
    }

    /// Evicts a buffer for a launch, or begins to if that takes long.
    fn make_way(&mut self, id: MemoryId) -> Result<(), MemoryError> {
        // The launch that the move is for has not pinned its other buffers yet.
        if !self.mover.is_idle() {
            return Err(MemoryError::Moving);
        }
        if self.table[id].is_pinned() {
            return Err(MemoryError::InUse);
        }
        if let Some(save) = self.plan_save(id)? {
            self.mover.start(&mut self.table, save, Effort::Full)?;
        }
        self.table.release_slot(id);
        Ok(())
    }

    fn evict(&mut self, id: MemoryId) -> Result<(), Fault> {
        if let Some(save) = self.plan_save(id)? {
            self.mover.run_now(&mut self.table, &save)?;
        }
        self.table.release_slot(id);
        Ok(())
    }
}

/// Moves.
impl MemoryManager {
    /// The move that is to go to a worker thread, if one has been planned. It comes back to `finish_move`.
    pub fn take_unstarted_move(&mut self) -> Option<Move> {
        self.mover.take_unstarted()
    }

    /// `ran` is when the move ran, if it has succeeded and the board has kept its contents.
    pub fn finish_move(&mut self, step: &Move, ran: Option<Range<Instant>>) {
        self.mover.finish(&mut self.table, step, ran);
    }

    /// Puts the bytes that a launch needs in a buffer's slot. Board memory holds what others left, so
    /// zeros are written too.
    fn fill(&mut self, need: &Need, effort: Effort) -> Result<(), MemoryError> {
        let &Buffer { ref contents, is_new, .. } = &self.table[need.id];
        if self.is_ready(contents, need) {
            return Ok(());
        }
        let whole = 0..contents.size();
        let mut range = if is_new { whole.clone() } else { self.reach_of(contents, need) };
        if contents.is_being_saved() || contents.blocks_filling(&range) {
            return Err(MemoryError::Moving);
        }
        // Where copies are kept, stale bytes beside the range may be results that await their checkpoint.
        if !self.keeps_copies {
            range = contents.round_out(&range, BLOCK);
        }
        let off_board = contents.off_board();
        let fill = Move {
            name: match (is_new, off_board.is_on_host()) {
                (true, _) => "write",
                (false, true) => "restore",
                (false, false) => "clear",
            },
            memory: need.id,
            direction: Direction::Fill,
            ranges: contents.missing(&range),
            address: self.address_of(need.id),
            off_board,
        };
        self.mover.start(&mut self.table, fill, effort)?;
        // Whoever gave the first contents has them too, so a second copy on the host would be waste.
        if mem::take(&mut self.table.get_mut(need.id).is_new) && !self.keeps_copies {
            self.contents(need.id).mark_dirty(whole);
        }
        Ok(())
    }

    /// The move that leaves a buffer nothing that is only on the board, if it needs one.
    fn plan_save(&mut self, id: MemoryId) -> Result<Option<Move>, Fault> {
        let ranges = self.table[id].contents.dirty_ranges();
        if ranges.is_empty() {
            return Ok(None);
        }
        let off_board = Endpoint::Host(self.host_copy(id)?);
        let address = self.address_of(id);
        let direction = Direction::Save;
        Ok(Some(Move { name: "save", memory: id, direction, ranges, address, off_board }))
    }
}

//! The buffer table: each buffer's place on the board, who holds it there, and the order of eviction.
//! It moves no bytes.

use std::collections::BTreeMap;
use std::ops::{Index, Range};
use std::sync::Arc;

use almacl_device::{HostSpan, MemoryId};
use almaif::BoardError;
use rustc_hash::FxHashMap;

use super::banks::{Allocation, Banks};
use super::contents::Contents;
use crate::boards::Board;

pub struct BufferTable {
    banks: Banks,
    buffers: FxHashMap<MemoryId, Buffer>,
    /// The buffers that have a slot, by `Slot::listed_at`. To keep launches cheap, a later use reorders
    /// this only at the next eviction.
    resident: BTreeMap<u64, MemoryId>,
    /// Counts uses, to order them.
    clock: u64,
    /// The sum of all buffers' pins.
    pins: usize,
    /// The size of the buffers that have views.
    viewed_bytes: u64,
    lost_buffers: usize,
}

pub struct Buffer {
    pub contents: Contents,
    /// Whether its moves are made under the engine's lock, whatever their size. That is for a buffer
    /// that lives only during one attempt at a launch, and for one whose move has failed in the
    /// background, so that the next attempt meets the error itself.
    pub moves_at_once: bool,
    /// Whether it was made with contents, which are small and have yet to go to the board.
    pub is_new: bool,
    slot: Option<Slot>,
    /// The launches, transfers and moves in flight that use its address.
    pins: usize,
    /// Whether it has been freed during a move, and goes when that ends.
    is_freed: bool,
    /// The host's views of its slot.
    views: usize,
    /// Why its bytes are gone for good, if they are.
    loss: Option<Arc<str>>,
}

struct Slot {
    allocation: Allocation,
    listed_at: u64,
    used_at: u64,
}

impl Buffer {
    /// Its slot's addresses, which may reach past its size.
    pub fn slot(&self) -> Option<&Range<u64>> {
        self.slot.as_ref().map(|slot| &slot.allocation.addresses)
    }

    pub fn bank(&self) -> Option<usize> {
        self.slot.as_ref().map(|slot| slot.allocation.bank)
    }

    pub fn address(&self) -> Option<u64> {
        self.slot().map(|slot| slot.start)
    }

    pub fn size(&self) -> u64 {
        self.contents.size()
    }

    pub fn is_pinned(&self) -> bool {
        self.pins > 0
    }

    pub fn has_views(&self) -> bool {
        self.views > 0
    }

    pub fn loss(&self) -> Option<&str> {
        self.loss.as_deref()
    }

    fn can_move(&self) -> bool {
        self.pins == 0 && self.views == 0
    }
}

impl Index<MemoryId> for BufferTable {
    type Output = Buffer;

    fn index(&self, id: MemoryId) -> &Buffer {
        &self.buffers[&id]
    }
}

impl BufferTable {
    pub fn new(board: Arc<dyn Board>) -> Self {
        Self {
            banks: Banks::new(board),
            buffers: FxHashMap::default(),
            resident: BTreeMap::new(),
            clock: 0,
            pins: 0,
            viewed_bytes: 0,
            lost_buffers: 0,
        }
    }

    pub fn insert(&mut self, id: MemoryId, size: u64, contents: Option<HostSpan>) {
        let buffer = Buffer {
            is_new: contents.is_some(),
            contents: Contents::new(size, contents),
            moves_at_once: false,
            slot: None,
            pins: 0,
            is_freed: false,
            views: 0,
            loss: None,
        };
        self.buffers.insert(id, buffer);
    }

    pub fn remove(&mut self, id: MemoryId) {
        if self[id].is_pinned() {
            self.get_mut(id).is_freed = true;
            return;
        }
        self.release_slot(id);
        let Some(buffer) = self.buffers.remove(&id) else { return };
        if buffer.has_views() {
            self.viewed_bytes -= buffer.size();
        }
        if buffer.loss.is_some() {
            self.lost_buffers -= 1;
        }
    }

    pub fn get(&self, id: MemoryId) -> Option<&Buffer> {
        self.buffers.get(&id)
    }

    pub fn get_mut(&mut self, id: MemoryId) -> &mut Buffer {
        self.buffers.get_mut(&id).expect("memory outlives the commands that name it")
    }

    pub fn buffer_count(&self) -> usize {
        self.buffers.len()
    }

    pub fn resident_bytes(&self) -> u64 {
        self.resident.values().map(|&id| self[id].size()).sum()
    }

    pub fn viewed_bytes(&self) -> u64 {
        self.viewed_bytes
    }

    pub fn has_pins(&self) -> bool {
        self.pins > 0
    }

    pub fn has_lost_buffers(&self) -> bool {
        self.lost_buffers > 0
    }

    /// Gives a buffer that has no slot an empty one. Returns whether one of `banks` had room.
    pub fn take_slot(&mut self, id: MemoryId, banks: &[usize]) -> Result<bool, BoardError> {
        let size = self[id].size();
        let Some(allocation) = self.banks.allocate(banks, size)? else { return Ok(false) };
        self.clock += 1;
        let now = self.clock;
        self.resident.insert(now, id);
        self.get_mut(id).slot = Some(Slot { allocation, listed_at: now, used_at: now });
        Ok(true)
    }

    pub fn release_slot(&mut self, id: MemoryId) {
        let buffer = self.get_mut(id);
        buffer.contents.forget_board();
        if let Some(slot) = buffer.slot.take() {
            self.resident.remove(&slot.listed_at);
            self.banks.free(slot.allocation);
        }
    }

    /// Keeps a buffer where it is until `unpin`, and counts that as a use.
    pub fn pin(&mut self, id: MemoryId) {
        self.pins += 1;
        self.clock += 1;
        let now = self.clock;
        let buffer = self.get_mut(id);
        buffer.pins += 1;
        if let Some(slot) = &mut buffer.slot {
            slot.used_at = now;
        }
    }

    /// The same for a move, which is no use.
    pub fn pin_to_move(&mut self, id: MemoryId) {
        self.pins += 1;
        self.get_mut(id).pins += 1;
    }

    pub fn unpin(&mut self, id: MemoryId) {
        self.pins -= 1;
        let buffer = self.get_mut(id);
        buffer.pins -= 1;
        if buffer.is_freed {
            self.remove(id);
        } else {
            self.release_slot_if_lost(id);
        }
    }

    pub fn add_view(&mut self, id: MemoryId) {
        if !self[id].has_views() {
            self.viewed_bytes += self[id].size();
        }
        self.get_mut(id).views += 1;
    }

    pub fn remove_view(&mut self, id: MemoryId) {
        // The buffer may have been released while it was mapped.
        let Some(buffer) = self.buffers.get_mut(&id) else { return };
        buffer.views -= 1;
        if buffer.views == 0 {
            self.viewed_bytes -= buffer.size();
        }
        self.release_slot_if_lost(id);
    }

    /// The buffers on the board that nothing holds there.
    pub fn evictable(&self) -> Vec<MemoryId> {
        self.resident.values().copied().filter(|&id| self[id].can_move()).collect()
    }

    /// The evictable buffer in `banks` that has been unused for longest.
    pub fn least_recently_used(&mut self, banks: &[usize]) -> Option<MemoryId> {
        let mut from = 0;
        loop {
            let (&listed_at, &id) = self.resident.range(from..).next()?;
            let buffer = self.buffers.get_mut(&id)?;
            let can_move = buffer.can_move();
            let slot = buffer.slot.as_mut()?;
            if slot.used_at > listed_at {
                self.resident.remove(&listed_at);
                self.resident.insert(slot.used_at, id);
                slot.listed_at = slot.used_at;
            } else if can_move && banks.contains(&slot.allocation.bank) {
                return Some(id);
            }
            from = listed_at + 1;
        }
    }

    /// Forgets the contents of every slot. A buffer that had no other copy is lost, for the reason `why`.
    /// A slot that is pinned or viewed keeps its addresses, because the host may still write there.
    pub fn lose_board_contents(&mut self, why: &str) {
        let why: Arc<str> = why.into();
        for id in Vec::from_iter(self.resident.values().copied()) {
            let buffer = self.get_mut(id);
            let is_lost =
                buffer.loss.is_none() && (buffer.contents.depends_on_board() || buffer.has_views());
            if is_lost {
                buffer.loss = Some(why.clone());
            }
            buffer.contents.forget_board();
            if buffer.can_move() {
                self.release_slot(id);
            }
            self.lost_buffers += usize::from(is_lost);
        }
    }

    /// Drops all pins and writers, for when the work that held them has been abandoned.
    pub fn release_all_holds(&mut self) {
        self.pins = 0;
        for id in Vec::from_iter(self.buffers.keys().copied()) {
            let buffer = self.get_mut(id);
            buffer.pins = 0;
            buffer.contents.forget_work();
            if buffer.is_freed {
                self.remove(id);
            } else {
                self.release_slot_if_lost(id);
            }
        }
    }

    fn release_slot_if_lost(&mut self, id: MemoryId) {
        if self.has_lost_buffers() && self[id].loss.is_some() && self[id].can_move() {
            self.release_slot(id);
        }
    }
}

//! The record of where each byte of one buffer is. It moves no bytes.

use std::ops::Range;

use almacl_device::{Fault, HostSpan};

use super::byte_set::{ByteSet, Ranges};
use super::endpoint::Endpoint;

/// Bytes go to the board in blocks of this size, and are saved in them, so that small neighbouring
/// launches do not each cost a transfer.
pub const BLOCK: u64 = 16 << 10;

/// A byte is in the buffer's slot if it is `dirty`, else in `saved` if there is one, else it is zero.
pub struct Contents {
    size: u64,
    saved: Option<HostSpan>,
    /// The bytes that are current in the slot. The rest of the slot holds whatever others left there.
    on_board: ByteSet,
    /// Those of them that are current nowhere else.
    dirty: ByteSet,
    /// The transfers and CPU slices in flight that write to `saved`.
    host_writers: usize,
    in_flight: Option<Box<InFlight>>,
}

/// The bytes that other threads are copying.
#[derive(Default)]
struct InFlight {
    /// The targets of the application's writes, which count as on the board once those have succeeded.
    writing: ByteSet,
    /// What is being copied from the host to the slot.
    filling: ByteSet,
    /// The part of that which has been written on the host meanwhile.
    outdated: ByteSet,
    /// What is being copied from the slot to the host, less what has been written there meanwhile.
    saving: ByteSet,
}

/// Questions.
impl Contents {
    pub fn new(size: u64, saved: Option<HostSpan>) -> Self {
        let (on_board, dirty) = Default::default();
        Self { size, saved, on_board, dirty, host_writers: 0, in_flight: None }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    #[inline]
    pub fn is_on_board(&self, range: &Range<u64>) -> bool {
        self.on_board.contains(range)
    }

    pub fn has_any_on_board(&self) -> bool {
        !self.on_board.is_empty()
    }

    /// Whether the loss of the board would take bytes that the application has, or is about to have.
    pub fn depends_on_board(&self) -> bool {
        !self.dirty.is_empty() || self.in_flight.as_ref().is_some_and(|it| !it.writing.is_empty())
    }

    #[inline]
    pub fn is_being_saved(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|it| !it.saving.is_empty())
    }

    /// Whether another thread's work must end before the missing bytes of `range` can be put in the slot.
    pub fn blocks_filling(&self, range: &Range<u64>) -> bool {
        self.host_writers > 0
            || (self.in_flight.as_ref())
                .is_some_and(|it| it.writing.overlaps(range) || it.filling.overlaps(range))
    }

    /// The parts of `range` that are neither in the slot nor on their way there.
    pub fn missing(&self, range: &Range<u64>) -> Ranges {
        let gaps = self.on_board.gaps_in(range);
        let Some(in_flight) = &self.in_flight else { return gaps };
        let unwritten = gaps.iter().flat_map(|gap| in_flight.writing.gaps_in(gap));
        unwritten.flat_map(|gap| in_flight.filling.gaps_in(&gap)).collect()
    }

    /// What must be saved before the slot can be given up.
    pub fn dirty_ranges(&self) -> Ranges {
        self.dirty.parts_in(&(0..self.size))
    }

    /// The least range of whole `unit`s, or of the buffer's last bytes, that has all of `range`.
    #[inline]
    pub fn round_out(&self, range: &Range<u64>, unit: u64) -> Range<u64> {
        range.start / unit * unit..range.end.next_multiple_of(unit).min(self.size)
    }

    /// Where the bytes that are not dirty can be read.
    pub fn off_board(&self) -> Endpoint {
        self.saved.clone().map_or(Endpoint::Pattern(vec![0]), Endpoint::Host)
    }

    /// Where `range` can be read, if the slot is at `address`.
    pub fn source(&self, range: &Range<u64>, address: Option<u64>) -> Endpoint {
        match address {
            Some(address) if self.dirty.contains(range) => Endpoint::Board(address),
            Some(address) if self.dirty.overlaps(range) => {
                Endpoint::split(address, self.dirty.parts_in(range), self.off_board())
            }
            _ => self.off_board(),
        }
    }
}

/// Changes.
impl Contents {
    /// The copy on the host, which is made if there is none.
    pub fn host_copy(&mut self) -> Result<HostSpan, Fault> {
        match &self.saved {
            Some(saved) => Ok(saved.clone()),
            None => Ok(self.saved.insert(HostSpan::zeroed(self.size)?).clone()),
        }
    }

    /// Records that the slot has the same bytes in `range` as the host.
    pub fn mark_on_board(&mut self, range: Range<u64>) {
        self.on_board.insert(range);
    }

    /// Records that the host has newer bytes in `range` than the slot. None of them is dirty.
    pub fn mark_stale(&mut self, range: Range<u64>) {
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.outdated.extend(in_flight.filling.parts_in(&range));
        }
        self.on_board.remove(range);
    }

    /// Records that only the slot has `range` from now on.
    #[inline]
    pub fn mark_dirty(&mut self, range: Range<u64>) {
        if !range.is_empty() && (self.in_flight.is_some() || !self.dirty.contains(&range)) {
            self.add_dirty(range);
        }
    }

    /// Begins a write of each byte of `range` wherever that is now. Returns where that is. If any are on
    /// the host, `end_host_write` must follow.
    pub fn begin_write(
        &mut self,
        range: &Range<u64>,
        address: Option<u64>,
    ) -> Result<Endpoint, Fault> {
        let in_slot = self.on_board.parts_in(range);
        let endpoint = match address {
            Some(address) if self.is_on_board(range) => Endpoint::Board(address),
            Some(address) if !in_slot.is_empty() => {
                Endpoint::split(address, in_slot.clone(), Endpoint::Host(self.host_copy()?))
            }
            _ => Endpoint::Host(self.host_copy()?),
        };
        self.host_writers += usize::from(endpoint.is_on_host());
        for gap in self.on_board.gaps_in(range) {
            self.mark_stale(gap);
        }
        for part in in_slot {
            self.mark_dirty(part);
        }
        Ok(endpoint)
    }

    pub fn end_host_write(&mut self) {
        self.host_writers -= 1;
    }

    /// Begins a write of every byte of `range` to the slot. The bytes that are not there yet stay out of
    /// reach until it has succeeded, so they need not be cleared first.
    pub fn begin_overwrite(&mut self, range: &Range<u64>) {
        self.in_flight.get_or_insert_default().writing.insert(range.clone());
        for part in self.on_board.parts_in(range) {
            self.mark_dirty(part);
        }
    }

    pub fn end_overwrite(&mut self, range: &Range<u64>, has_succeeded: bool) {
        self.change_in_flight(|in_flight| in_flight.writing.remove(range.clone()));
        if has_succeeded {
            self.mark_dirty(range.clone());
        }
    }

    pub fn begin_fill(&mut self, ranges: &Ranges) {
        self.in_flight.get_or_insert_default().filling.extend(ranges.iter().cloned());
    }

    pub fn end_fill(&mut self, ranges: &Ranges, has_succeeded: bool) {
        let outdated = self.change_in_flight(|in_flight| {
            in_flight.filling = ByteSet::default();
            std::mem::take(&mut in_flight.outdated)
        });
        if has_succeeded {
            self.on_board.extend(ranges.iter().flat_map(|range| outdated.gaps_in(range)));
        }
    }

    pub fn begin_save(&mut self, ranges: &Ranges) {
        self.in_flight.get_or_insert_default().saving.extend(ranges.iter().cloned());
    }

    pub fn end_save(&mut self, has_succeeded: bool) {
        let unchanged = self.change_in_flight(|in_flight| std::mem::take(&mut in_flight.saving));
        if has_succeeded {
            for range in unchanged.parts_in(&(0..self.size)) {
                self.dirty.remove(range);
            }
        }
    }

    /// Records that the slot holds nothing any more.
    pub fn forget_board(&mut self) {
        (self.on_board, self.dirty) = Default::default();
    }

    /// Forgets all writers and moves, for when their work has been abandoned.
    pub fn forget_work(&mut self) {
        (self.host_writers, self.in_flight) = (0, None);
    }

    fn add_dirty(&mut self, range: Range<u64>) {
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.saving.remove(range.clone());
        }
        self.on_board.insert(range.clone());
        self.dirty.extend(self.on_board.parts_in(&self.round_out(&range, BLOCK)));
        if self.dirty.contains(&(0..self.size)) && !self.is_being_saved() {
            self.saved = None;
        }
    }

    fn change_in_flight<T>(&mut self, change: impl FnOnce(&mut InFlight) -> T) -> T {
        let in_flight = self.in_flight.get_or_insert_default();
        let result = change(in_flight);
        let InFlight { writing, filling, saving, .. } = &**in_flight;
        if writing.is_empty() && filling.is_empty() && saving.is_empty() {
            self.in_flight = None;
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(range: Range<u64>) -> Ranges {
        Ranges::from_elem(range, 1)
    }

    #[test]
    fn bytes_that_the_host_writes_during_their_fill_stay_off_the_board() {
        let mut contents = Contents::new(100, None);
        contents.begin_fill(&ranges(0..100));
        assert!(!contents.begin_write(&(10..20), Some(0)).unwrap().is_on_board());
        contents.end_host_write();
        contents.end_fill(&ranges(0..100), true);
        assert_eq!(contents.missing(&(0..100)), ranges(10..20));
    }

    #[test]
    fn bytes_that_the_board_writes_during_their_save_stay_dirty() {
        let mut contents = Contents::new(100, None);
        contents.mark_dirty(0..100);
        contents.host_copy().unwrap();
        contents.begin_save(&ranges(0..100));
        contents.mark_dirty(10..20);
        contents.end_save(true);
        assert_eq!(contents.dirty_ranges(), ranges(10..20));
        assert!(contents.off_board().is_on_host());
    }

    #[test]
    fn a_write_makes_its_bytes_reachable_only_by_succeeding() {
        let mut contents = Contents::new(100, None);
        contents.begin_overwrite(&(10..20));
        assert!(contents.blocks_filling(&(0..11)) && !contents.is_on_board(&(10..20)));
        assert_eq!(contents.missing(&(0..100))[..], [0..10, 20..100]);
        contents.end_overwrite(&(10..20), false);
        assert!(!contents.has_any_on_board() && !contents.blocks_filling(&(0..100)));
    }
}

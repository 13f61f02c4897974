//! A set of holders for each byte of a buffer.

use std::ops::Range;

use rangemap::RangeMap;

/// A set of holders, with one bit for each.
pub(super) type Holders = u64;

/// Most buffers are only ever used whole, and need no map, which is slow to make.
pub(super) struct HolderMap {
    size: u64,
    /// The holders of every byte, for as long as `parts` is empty.
    of_all: Holders,
    parts: RangeMap<u64, Holders>,
}

impl HolderMap {
    pub(super) fn new(size: u64, holders: Holders) -> Self {
        Self { size, of_all: holders, parts: RangeMap::new() }
    }

    /// The runs of a range's bytes that have the same holders, in rising order. The range is not empty.
    pub(super) fn runs(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Holders)> {
        let whole = self.parts.is_empty().then(|| (range.clone(), self.of_all));
        let parts = self.parts.overlapping(range.clone());
        whole.into_iter().chain(parts.map(move |(part, &holders)| (clip(part, &range), holders)))
    }

    pub(super) fn set(&mut self, range: Range<u64>, holders: Holders) {
        if range == (0..self.size) {
            *self = Self::new(self.size, holders);
            return;
        }
        if self.parts.is_empty() {
            self.parts.insert(0..self.size, self.of_all);
        }
        self.parts.insert(range, holders);
    }
}

pub(super) fn clip(range: &Range<u64>, bounds: &Range<u64>) -> Range<u64> {
    range.start.max(bounds.start)..range.end.min(bounds.end)
}

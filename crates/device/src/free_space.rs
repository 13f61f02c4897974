//! The unused parts of an address range. Taking and returning cost a logarithm, however fragmented.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use almacl_host::ALIGNMENT;

pub struct FreeSpace {
    capacity: u64,
    /// Each gap's end, by its start. No two touch.
    gaps: BTreeMap<u64, u64>,
    /// Each gap's size and start.
    by_size: BTreeSet<(u64, u64)>,
}

impl FreeSpace {
    pub fn new(range: Range<u64>) -> Self {
        let aligned = range.start.next_multiple_of(ALIGNMENT)..range.end / ALIGNMENT * ALIGNMENT;
        let capacity = aligned.end.saturating_sub(aligned.start);
        let mut space = Self { capacity, gaps: BTreeMap::new(), by_size: BTreeSet::new() };
        space.add_gap(aligned);
        space
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The size of all the gaps. It takes time for each.
    pub fn free_bytes(&self) -> u64 {
        self.by_size.iter().map(|&(size, _)| size).sum()
    }

    /// An aligned range of at least `size` bytes, from the smallest gap that has room.
    pub fn take(&mut self, size: u64) -> Option<Range<u64>> {
        let size = size.next_multiple_of(ALIGNMENT);
        let &(_, start) = self.by_size.range((size, 0)..).next()?;
        let end = self.remove_gap(start)?;
        self.add_gap(start + size..end);
        Some(start..start + size)
    }

    pub fn give_back(&mut self, Range { mut start, end }: Range<u64>) {
        if let Some((&before, _)) =
            self.gaps.range(..start).next_back().filter(|&(_, &end)| end == start)
        {
            self.remove_gap(before);
            start = before;
        }
        let end = self.remove_gap(end).unwrap_or(end);
        self.add_gap(start..end);
    }

    fn add_gap(&mut self, gap: Range<u64>) {
        if !gap.is_empty() {
            self.gaps.insert(gap.start, gap.end);
            self.by_size.insert((gap.end - gap.start, gap.start));
        }
    }

    /// Returns the end of the gap that started here, if one did.
    fn remove_gap(&mut self, start: u64) -> Option<u64> {
        let end = self.gaps.remove(&start)?;
        self.by_size.remove(&(end - start, start));
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_aligned_and_apart_and_join_up_again() {
        let (mut rng, mut space) = (fastrand::Rng::with_seed(5), FreeSpace::new(100..12_900));
        let mut taken: Vec<Range<u64>> = Vec::new();
        for _ in 0..5000 {
            let size = rng.u64(1..1000);
            match space.take(size) {
                Some(range) => {
                    assert!(range.start % 128 == 0 && range.start >= 100 && range.end <= 12_900);
                    assert!(range.end - range.start >= size);
                    assert!(
                        taken
                            .iter()
                            .all(|other| other.end <= range.start || range.end <= other.start)
                    );
                    taken.push(range);
                }
                None => space.give_back(taken.swap_remove(rng.usize(..taken.len()))),
            }
        }
        taken.into_iter().for_each(|range| space.give_back(range));
        assert_eq!(space.take(space.capacity()), Some(128..12_800));
    }
}

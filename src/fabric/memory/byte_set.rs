//! A set of offsets in a buffer. It is nearly always one range, which needs no allocation.

use std::ops::Range;

use rangemap::RangeSet;
use smallvec::SmallVec;

/// Ranges that are not empty and do not touch, in rising order.
pub type Ranges = SmallVec<[Range<u64>; 2]>;

#[derive(Clone)]
pub enum ByteSet {
    /// The range may be empty.
    One(Range<u64>),
    /// There are at least two.
    Many(Box<RangeSet<u64>>),
}

impl Default for ByteSet {
    fn default() -> Self {
        Self::One(0..0)
    }
}

impl Extend<Range<u64>> for ByteSet {
    fn extend<T: IntoIterator<Item = Range<u64>>>(&mut self, ranges: T) {
        for range in ranges {
            self.insert(range);
        }
    }
}

impl FromIterator<Range<u64>> for ByteSet {
    fn from_iter<T: IntoIterator<Item = Range<u64>>>(ranges: T) -> Self {
        let mut set = Self::default();
        set.extend(ranges);
        set
    }
}

impl ByteSet {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::One(range) if range.is_empty())
    }

    #[inline]
    pub fn contains(&self, range: &Range<u64>) -> bool {
        let own = match self {
            Self::One(own) => Some(own),
            Self::Many(set) => set.get(&range.start),
        };
        range.is_empty() || own.is_some_and(|own| own.start <= range.start && range.end <= own.end)
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        match self {
            Self::One(own) => !clip(own, range).is_empty(),
            Self::Many(set) => !range.is_empty() && set.overlaps(range),
        }
    }

    /// The parts of `range` that are in the set.
    pub fn parts_in(&self, range: &Range<u64>) -> Ranges {
        match self {
            _ if !self.overlaps(range) => Ranges::new(),
            Self::One(own) => Ranges::from_elem(clip(own, range), 1),
            Self::Many(set) => set.overlapping(range).map(|own| clip(own, range)).collect(),
        }
    }

    /// The parts of `range` that are not.
    pub fn gaps_in(&self, range: &Range<u64>) -> Ranges {
        let mut gaps = Ranges::new();
        let mut start = range.start;
        for part in self.parts_in(range) {
            gaps.push(start..part.start);
            start = part.end;
        }
        gaps.push(start..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    pub fn insert(&mut self, range: Range<u64>) {
        match self {
            _ if range.is_empty() => {}
            Self::One(own) if own.is_empty() => *own = range,
            Self::One(own) if own.start <= range.end && range.start <= own.end => {
                *own = own.start.min(range.start)..own.end.max(range.end);
            }
            Self::One(own) => *self = Self::Many(Box::new([own.clone(), range].into())),
            Self::Many(set) => {
                set.insert(range);
                self.shrink();
            }
        }
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if !self.overlaps(&range) {
            return;
        }
        match self {
            Self::One(own) => {
                *self = Self::from_iter([own.start..range.start, range.end..own.end]);
            }
            Self::Many(set) => {
                set.remove(range);
                self.shrink();
            }
        }
    }

    fn shrink(&mut self) {
        if let Self::Many(set) = self
            && set.len() < 2
        {
            *self = Self::One(set.first().cloned().unwrap_or_default());
        }
    }
}

/// The number of bytes in some ranges.
pub fn size_of_all(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

fn clip(range: &Range<u64>, bounds: &Range<u64>) -> Range<u64> {
    range.start.max(bounds.start)..range.end.min(bounds.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_an_array_of_flags() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut set, mut flags) = (ByteSet::default(), [false; 24]);
        for _ in 0..5000 {
            let mut any_range = || {
                let start = rng.u64(0..24);
                start..rng.u64(start..=24)
            };
            let (changed, asked) = (any_range(), any_range());
            let is_inserted = rng.bool();
            flags[changed.start as usize..changed.end as usize].fill(is_inserted);
            if is_inserted {
                set.insert(changed);
            } else {
                set.remove(changed);
            }

            let (inside, outside): (Vec<u64>, Vec<u64>) =
                asked.clone().partition(|&offset| flags[offset as usize]);
            assert_eq!(Vec::from_iter(set.parts_in(&asked).into_iter().flatten()), inside);
            assert_eq!(Vec::from_iter(set.gaps_in(&asked).into_iter().flatten()), outside);
            assert_eq!(set.contains(&asked), outside.is_empty());
            assert_eq!(set.overlaps(&asked), !inside.is_empty());
            assert_eq!(set.is_empty(), !flags.contains(&true));
        }
    }
}

//! The bytes of a buffer that a command touches.

use std::ops::Range;

use almacl_device::{Extent, Placement};

/// A range of bytes, or the rows of a rectangle. The bytes between its rows are not part of it, so that
/// devices can work on the left and right halves of one picture at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub placement: Placement,
    pub extent: Extent,
}

impl Region {
    /// The rows of a block whose bounds have been checked.
    pub fn of_block(placement: Placement, extent: Extent) -> Self {
        let bytes = extent.iter().product::<u64>();
        match placement.bounds(extent) {
            Some(bounds) if bounds.end - bounds.start == bytes => bounds.into(),
            _ => Self { placement, extent },
        }
    }

    pub fn is_empty(&self) -> bool {
        self.extent[0] == 0
    }

    pub fn rows(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        self.placement.rows(self.extent).filter(|row| !row.is_empty())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let mut others = other.rows().peekable();
        self.rows().any(|row| {
            while others.next_if(|other| other.end <= row.start).is_some() {}
            others.peek().is_some_and(|other| other.start < row.end)
        })
    }

    /// Whether this is one range of bytes, and has all of `other`.
    pub fn contains(&self, other: &Self) -> bool {
        let [width, 1, 1] = self.extent else { return false };
        let start = self.placement.offset;
        other.rows().all(|row| start <= row.start && row.end <= start + width)
    }

    /// Adds `row` to a region of one slice, if it has the same width and comes next at the same pitch.
    pub fn try_append(&mut self, row: &Range<u64>) -> bool {
        let [width, height, _] = self.extent;
        if height == 1 && row.end - row.start == width {
            self.placement.row_pitch = row.start - self.placement.offset;
        }
        let is_next = row.start == self.placement.offset + height * self.placement.row_pitch;
        if is_next && row.end - row.start == width {
            self.extent[1] += 1;
            self.placement.slice_pitch = self.extent[1] * self.placement.row_pitch;
            return true;
        }
        false
    }
}

impl From<Range<u64>> for Region {
    fn from(range: Range<u64>) -> Self {
        Self { placement: Placement::at(range.start), extent: [range.end - range.start, 1, 1] }
    }
}

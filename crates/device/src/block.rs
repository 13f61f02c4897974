//! Rectangular blocks of bytes. A plain range is a block of one row.

use std::convert::Infallible;
use std::ops::Range;

use almacl_host::{VolatileSlice, VolatileSliceMut, pool};
use serde::{Deserialize, Serialize};

/// A larger block is copied by several threads, in groups of rows of about this many bytes.
const PARALLEL_BLOCK: u64 = 2 << 20;
const ROW_GROUP: u64 = 256 << 10;

/// Bytes in a row, rows in a slice, and slices. Only the first can be zero.
pub type Extent = [u64; 3];

/// Where a block lies in its memory. Rows rise and do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub offset: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Placement {
    /// The placement of a block that has one row.
    pub fn at(offset: u64) -> Self {
        Self { offset, row_pitch: 0, slice_pitch: 0 }
    }

    /// The placement of a block whose rows lie end to end, from the offset 0.
    pub fn packed([width, height, _]: Extent) -> Self {
        Self { offset: 0, row_pitch: width, slice_pitch: width * height }
    }

    pub fn rows(self, [width, height, depth]: Extent) -> impl Iterator<Item = Range<u64>> {
        (0..depth).flat_map(move |z| {
            (0..height).map(move |y| {
                let start = self.offset + z * self.slice_pitch + y * self.row_pitch;
                start..start + width
            })
        })
    }

    /// The range from the block's first byte to its last, or `None` if that overflows.
    pub fn bounds(self, [width, height, depth]: Extent) -> Option<Range<u64>> {
        let last_row = self
            .row_pitch
            .checked_mul(height - 1)?
            .checked_add(self.slice_pitch.checked_mul(depth - 1)?)?;
        Some(self.offset..self.offset.checked_add(last_row)?.checked_add(width)?)
    }

    /// Whether two blocks in one memory share a byte.
    pub fn overlaps(self, other: Self, extent: Extent) -> bool {
        let mut others = other.rows(extent).peekable();
        self.rows(extent).any(|row| {
            while others.next_if(|other| other.end <= row.start).is_some() {}
            others.peek().is_some_and(|other| other.start < row.end)
        })
    }
}

/// Copies a block within the host's memory. It panics if the block is outside either view.
pub fn copy_block(
    (source, from): (VolatileSlice, Placement),
    (target, to): (VolatileSliceMut, Placement),
    [width, height, depth]: Extent,
) {
    let copy_rows = |z: u64, rows: Range<u64>| {
        for y in rows {
            let [from, to] = [from, to].map(|it| it.offset + z * it.slice_pitch + y * it.row_pitch);
            target.part(to..to + width).copy_from(source.part(from..from + width));
        }
    };
    for z in 0..depth {
        if width * height <= PARALLEL_BLOCK {
            copy_rows(z, 0..height);
            continue;
        }
        let group = ROW_GROUP.div_ceil(width);
        let Ok(()) = pool::try_for_each::<Infallible>(height.div_ceil(group) as usize, |index| {
            let first = index as u64 * group;
            copy_rows(z, first..height.min(first + group));
            Ok(())
        });
    }
}

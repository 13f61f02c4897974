//! Loops over the 3x3 neighbourhoods of a picture, written so that the compiler can vectorise them.

use std::ops::Range;

use crate::slice::Slice;

/// The number of pixels that are computed together. As bytes, they fill the widest vector register.
const BLOCK: usize = 64;

pub(super) type Window<T> = [[T; 3]; 3];

/// The part of one row that belongs to a slice.
pub(super) struct Row {
    pub y: usize,
    pub columns: Range<usize>,
    /// The same pixels, counted from the slice's first pixel.
    pub own: Range<usize>,
}

impl Slice<'_> {
    #[inline(always)]
    pub(super) fn rows(&self) -> impl Iterator<Item = Row> + use<> {
        let (width, Range { start, end }) = (self.grid.width as usize, self.items.clone());
        (start / width..end.div_ceil(width)).map(move |y| {
            let (first, last) = (start.max(y * width), end.min((y + 1) * width));
            Row {
                y,
                columns: first - y * width..last - y * width,
                own: first - start..last - start,
            }
        })
    }

    /// The numbers of the rows above, at and below `y`. One outside the picture becomes the nearest inside.
    #[inline(always)]
    pub(super) fn neighbours(&self, y: usize) -> [usize; 3] {
        [y.saturating_sub(1), y, (y + 1).min(self.grid.height as usize - 1)]
    }

    #[inline(always)]
    pub(super) fn rows_around<'p, T>(&self, picture: &'p [T], y: usize) -> [&'p [T]; 3] {
        let (width, [above, here, below]) = (self.grid.width as usize, self.neighbours(y));
        [
            &picture[above * width..][..width],
            &picture[here * width..][..width],
            &picture[below * width..][..width],
        ]
    }
}

/// Computes one row of a stencil. For each column, it passes the clamped neighbourhood and that column's
/// element of `extra` to `compute`, and stores the result in `out`. The three rows are equally long, and
/// `out` and `extra` are as long as `columns`.
#[inline(always)]
pub(super) fn sweep<T: Copy, B: Copy, U>(
    rows: [&[T]; 3],
    columns: Range<usize>,
    (out, extra): (&mut [U], &[B]),
    compute: impl Fn(Window<T>, B) -> U,
) {
    let ([upper, middle, lower], first) = (rows, columns.start);
    let mut inner = first.max(1)..columns.end.min(middle.len() - 1);
    if inner.len() < BLOCK {
        inner = first..first;
    }
    // The last block overlaps the one before, so that there is no remainder to do slowly.
    for start in inner.clone().step_by(BLOCK).map(|start| start.min(inner.end - BLOCK)) {
        let span = start - 1..start + BLOCK + 1;
        let rows = (&upper[span.clone()], &middle[span.clone()], &lower[span]);
        block(
            rows.0,
            rows.1,
            rows.2,
            &mut out[start - first..][..BLOCK],
            &extra[start - first..][..BLOCK],
            &compute,
        );
    }
    for x in (first..inner.start).chain(inner.end..columns.end) {
        let (left, right) = (x.saturating_sub(1), (x + 1).min(middle.len() - 1));
        let three = |row: &[T]| [row[left], row[x], row[right]];
        out[x - first] = compute([three(upper), three(middle), three(lower)], extra[x - first]);
    }
}

/// The `extra` input of a [`sweep`] that needs none.
pub(super) const NO_EXTRA: &[()] = &[(); usize::MAX];

/// Computes one block. The slices are separate parameters so that the compiler knows that they do not
/// overlap, which it needs in order to vectorise.
#[inline(always)]
fn block<T: Copy, B: Copy, U>(
    upper: &[T],
    middle: &[T],
    lower: &[T],
    out: &mut [U],
    extra: &[B],
    compute: &impl Fn(Window<T>, B) -> U,
) {
    for x in 0..BLOCK {
        let three = |row: &[T]| [row[x], row[x + 1], row[x + 2]];
        out[x] = compute([three(upper), three(middle), three(lower)], extra[x]);
    }
}

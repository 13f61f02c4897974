//! The unit in which a kernel runs on the CPU: a range of work-items, within the whole input.

use std::ops::Range;

use super::description::{Access, Description, Extent, Kind};
use super::plan::Grid;

/// Computes one slice. `outputs` has, in argument order, the bytes that
/// [`Description::slice_outputs`] names. A launch's slices run in order, and its fixed-size outputs
/// carry the state from each to the next.
pub type CpuFunction = fn(slice: &Slice, outputs: &mut [&mut [u8]]);

pub struct Slice<'a> {
    pub grid: Grid,
    /// In row-major order; never empty.
    pub items: Range<usize>,
    /// All that the launch reads of each input, in argument order.
    pub inputs: &'a [&'a [u8]],
    pub scalars: &'a [u64],
}

impl Description {
    /// For each output, the bytes that a slice writes, counted from the first that its launch writes.
    pub fn slice_outputs(
        &self,
        items: Range<usize>,
        launch_sizes: impl IntoIterator<Item = usize>,
    ) -> impl Iterator<Item = Range<usize>> {
        let outputs =
            self.arguments.iter().filter(|argument| argument.access() == Some(Access::Write));
        outputs.zip(launch_sizes).map(move |(output, whole)| match output.kind {
            Kind::Buffer { extent: Extent::PerItem, .. } => {
                items.start * output.element.size()..items.end * output.element.size()
            }
            _ => 0..whole,
        })
    }
}

impl<'a> Slice<'a> {
    /// Whether the carried state starts afresh here.
    pub(super) fn is_first(&self) -> bool {
        self.items.start == 0
    }

    /// All of an input, as little-endian elements of `N` bytes.
    pub(super) fn whole<const N: usize>(&self, input: usize) -> &'a [[u8; N]] {
        self.inputs[input].as_chunks().0
    }

    /// The elements of an input that belong to this slice's items.
    pub(super) fn own<const N: usize>(&self, input: usize) -> &'a [[u8; N]] {
        &self.whole(input)[self.items.clone()]
    }

    /// Fills `out` from the matching elements of the first two inputs.
    pub(super) fn combine<const N: usize, const M: usize>(
        &self,
        out: &mut [u8],
        combine: impl Fn([u8; N], [u8; N]) -> [u8; M],
    ) {
        for (out, (a, b)) in elements(out).iter_mut().zip(self.own(0).iter().zip(self.own(1))) {
            *out = combine(*a, *b);
        }
    }

    /// Calls `visit` with each of the slice's pixels and its index within the slice.
    pub(super) fn for_each_pixel(&self, mut visit: impl FnMut(usize, Pixel)) {
        let (width, height) = (self.grid.width as usize, self.grid.height as usize);
        for y in self.items.start / width..self.items.end.div_ceil(width) {
            let row = y * width;
            for x in self.items.start.saturating_sub(row)..width.min(self.items.end - row) {
                visit(row + x - self.items.start, Pixel { x, y, width, height });
            }
        }
    }
}

pub(super) fn elements<const N: usize>(bytes: &mut [u8]) -> &mut [[u8; N]] {
    bytes.as_chunks_mut().0
}

#[derive(Clone, Copy)]
pub(super) struct Pixel {
    x: usize,
    y: usize,
    width: usize,
    height: usize,
}

impl Pixel {
    pub(super) fn index(self) -> usize {
        self.y * self.width + self.x
    }

    pub(super) fn is_outermost(self) -> bool {
        self.x == 0 || self.y == 0 || self.x == self.width - 1 || self.y == self.height - 1
    }

    /// The pixel at this distance, or the nearest one inside the picture.
    pub(super) fn neighbour(self, dx: isize, dy: isize) -> Self {
        let x = self.x.saturating_add_signed(dx).min(self.width - 1);
        let y = self.y.saturating_add_signed(dy).min(self.height - 1);
        Self { x, y, ..self }
    }

    /// The clamped 3x3 neighbourhood in `picture`, row by row.
    pub(super) fn window<T: Copy>(self, picture: &[T]) -> [[T; 3]; 3] {
        let at = |dx, dy| picture[self.neighbour(dx, dy).index()];
        let row = |dy| [at(-1, dy), at(0, dy), at(1, dy)];
        [row(-1), row(0), row(1)]
    }
}

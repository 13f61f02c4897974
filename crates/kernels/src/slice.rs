//! Slices. A slice is a range of a launch's work-items that is computed at one time. It can read all of
//! the launch's inputs, but writes only its own part of the outputs.

use std::ops::Range;

use super::description::{Access, Argument, Description, Extent, Kind};
use super::plan::Grid;

/// Computes one slice. `outputs` has, in argument order, the bytes that
/// [`Description::slice_outputs`] names. A launch's slices run in order, and its fixed-size outputs
/// carry the state from each to the next.
pub type CpuFunction = fn(slice: &Slice, outputs: &mut [&mut [u8]]);

pub struct Slice<'a> {
    pub grid: Grid,
    /// The slice's work-items, numbered in row-major order. The range is never empty.
    pub items: Range<usize>,
    /// All that the launch reads of each input, in argument order.
    pub inputs: &'a [&'a [u8]],
    pub scalars: &'a [u64],
}

impl Argument {
    /// The bytes of this output that `items` write, given that the whole launch writes `whole`.
    pub fn written_by(&self, items: &Range<u32>, whole: Range<u64>) -> Range<u64> {
        let at = |item: u32| whole.start + u64::from(item) * self.element.size() as u64;
        match self.kind {
            Kind::Buffer { extent: Extent::PerItem, .. } => at(items.start)..at(items.end),
            _ => whole,
        }
    }
}

impl Description {
    /// Whether a launch's slices can run in parallel, because no output carries state between them.
    pub fn splits_freely(&self) -> bool {
        self.arguments.iter().all(|argument| match argument.kind {
            Kind::Buffer { access: Access::Write, extent } => extent == Extent::PerItem,
            _ => true,
        })
    }

    /// For each output, the bytes that the slice `items` writes, counted from the first byte that the
    /// launch writes. `launch_sizes` has the number of bytes that the launch writes to each output.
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
    /// Whether this is the launch's first slice, so that the outputs hold no earlier state.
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
    #[inline(always)]
    pub(super) fn combine<const N: usize, const M: usize>(
        &self,
        out: &mut [u8],
        combine: impl Fn([u8; N], [u8; N]) -> [u8; M],
    ) {
        for (out, (a, b)) in elements(out).iter_mut().zip(self.own(0).iter().zip(self.own(1))) {
            *out = combine(*a, *b);
        }
    }
}

/// Views an output as little-endian elements of `N` bytes.
pub(super) fn elements<const N: usize>(bytes: &mut [u8]) -> &mut [[u8; N]] {
    bytes.as_chunks_mut().0
}

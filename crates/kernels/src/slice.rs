//! Slices. A slice is a part of a launch that is computed at one time: a range of the indices of the axis
//! along which the kernel is split. It can read all of the launch's inputs, but writes only its own part of
//! the outputs.

use std::ops::Range;

use crate::description::{Description, Kind};
use crate::geometry::{Geometry, Grid};

/// Computes one slice. `outputs` has, for each buffer that is written, the bytes that
/// [`Description::slice_outputs`] names. If there is an output that the slices share, they run in order,
/// and it carries the state from each to the next.
pub type CpuFunction = fn(slice: &Slice, outputs: &mut [&mut [u8]]);

pub struct Slice<'a> {
    pub grid: Grid,
    /// The slice's indices. Unless the kernel has a split, those are its work-items, numbered in row-major
    /// order. The range is never empty.
    pub items: Range<usize>,
    /// All that the launch reads of each buffer that it does not write, in argument order.
    pub inputs: &'a [&'a [u8]],
    /// The bits of each scalar argument, and then each derived value.
    pub scalars: &'a [u64],
}

impl Description {
    /// Whether a launch's slices can run in parallel, because no output carries state between them.
    pub fn splits_freely(&self) -> bool {
        self.arguments.iter().all(|argument| match &argument.kind {
            Kind::Buffer { access, extent } => !access.writes() || extent.follows_slices(),
            Kind::Scalar { .. } => true,
        })
    }

    /// For each buffer that is written, the bytes that the slice `indices` may write, counted from the
    /// first byte that the launch does.
    pub fn slice_outputs(
        &self,
        geometry: &Geometry,
        indices: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> {
        let buffers = self.buffer_arguments().zip(&geometry.buffers);
        buffers.filter(|(argument, _)| argument.is_written()).map(move |(_, span)| {
            let part = span.part(indices.start as u64..indices.end as u64);
            part.start as usize..part.end as usize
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

//! Runs a built-in kernel's CPU function.

#![expect(unsafe_code)]

use std::ops::Range;

use almacl_host::{VolatileSlice, VolatileSliceMut, pool};
use almacl_kernels::{CpuFunction, Description, Few, Geometry, Grid, Kernel, Shape, Slice, Span};
use smallvec::SmallVec;

/// The work in a piece. It is little enough for a stop to be felt at once, and for a copy of the output to
/// stay in the cache.
const PIECE_WORK: u64 = 16 << 10;
/// A piece of a picture has this many rows, since it reads two more than it writes, up to this size.
const PIECE_ROWS: u64 = 32;
const LARGEST_PIECE: u64 = 1 << 20;
/// Less work is done before another thread has woken.
const PARALLEL_WORK: u64 = 256 << 10;

/// A slice of a launch, with its arguments.
pub struct Run<'a> {
    description: &'a Description,
    function: CpuFunction,
    geometry: &'a Geometry,
    indices: Range<usize>,
    buffers: &'a [VolatileSliceMut<'a>],
}

impl<'a> Run<'a> {
    /// `buffers` has the bytes that the whole launch touches of each buffer argument. Returns `None` if
    /// the kernel has no CPU function.
    pub fn new(
        kernel: &'a Kernel,
        geometry: &'a Geometry,
        indices: Range<u32>,
        buffers: &'a [VolatileSliceMut<'a>],
    ) -> Option<Self> {
        let description = &kernel.description;
        let indices = indices.start as usize..indices.end as usize;
        Some(Self { description, function: kernel.function()?, geometry, indices, buffers })
    }

    /// Cuts the indices into pieces for `visit`, which is to `compute` each. They come on several threads
    /// where that pays, unless they must be `in_order`.
    pub fn try_for_each_piece<E: Send>(
        &self,
        in_order: bool,
        visit: impl Fn(Range<usize>) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let Self { geometry, indices, .. } = self;
        let piece_work = if self.description.shape == Shape::Picture && !in_order {
            (PIECE_ROWS * u64::from(geometry.grid.width)).clamp(PIECE_WORK, LARGEST_PIECE)
        } else {
            PIECE_WORK
        };
        let steps = (piece_work / geometry.work_of(geometry.step.into()).max(1)).max(1);
        let length = (steps as usize).saturating_mul(geometry.step as usize);
        let count = indices.len().div_ceil(length);
        let visit_piece = |piece: usize| {
            let first = indices.start + piece * length;
            visit(first..indices.end.min(first.saturating_add(length)))
        };
        let is_long = geometry.work_of(indices.len() as u64) >= PARALLEL_WORK;
        if is_long && !in_order && self.description.splits_freely() {
            pool::try_for_each(count, visit_piece)
        } else {
            (0..count).try_for_each(visit_piece)
        }
    }

    /// The bytes of each output that some indices write.
    pub fn outputs_of(&self, indices: &Range<usize>) -> impl Iterator<Item = VolatileSliceMut<'a>> {
        let ranges = self.description.slice_outputs(self.geometry, indices.clone());
        ranges.zip(self.outputs()).map(|(it, output)| output.part(it.start as u64..it.end as u64))
    }

    /// # Safety
    /// Nothing else may write the bytes that these items read, or use those that they write. Arguments
    /// may overlap only as the kernel's plan allows.
    pub unsafe fn compute(&self, items: Range<usize>) {
        // An element-wise piece is a launch of its own, and sees nothing that another piece writes.
        let is_element_wise = self.description.shape == Shape::ElementWise;
        let mut copies = Few::<(usize, SmallVec<[u8; 16]>)>::new();
        let mut inputs = Few::<&[u8]>::new();
        for (whole, span) in self.inputs() {
            let input = if is_element_wise {
                whole.part(span.part(items.start as u64..items.end as u64))
            } else {
                whole
            };
            // SAFETY: nothing else writes the bytes. If this call does, they are copied before that.
            let bytes = unsafe { input.as_slice() };
            if self.outputs().any(|output| output.read_only().as_ptr() == whole.as_ptr()) {
                copies.push((inputs.len(), SmallVec::from_slice(bytes)));
                inputs.push(&[]);
            } else {
                inputs.push(bytes);
            }
        }
        for (index, copy) in &copies {
            inputs[*index] = copy;
        }
        let mut outputs = Few::new();
        for output in self.outputs_of(&items) {
            // SAFETY: nothing else uses the bytes, and an input that overlaps them has been copied.
            outputs.push(unsafe { output.as_mut_slice() });
        }
        let (grid, items) = if is_element_wise {
            (Grid::new(items.len() as u32, 1, 1), 0..items.len())
        } else {
            (self.geometry.grid, items)
        };
        let slice = Slice { grid, items, inputs: &inputs, scalars: &self.geometry.scalars };
        (self.function)(&slice, &mut outputs);
    }

    /// All that the launch reads of each buffer that it does not write.
    fn inputs(&self) -> impl Iterator<Item = (VolatileSlice<'a>, &'a Span)> {
        let buffers = self.buffers.iter().zip(&self.geometry.buffers);
        (self.description.buffer_arguments().zip(buffers))
            .filter(|(argument, _)| !argument.is_written())
            .map(|(_, (buffer, span))| (buffer.read_only(), span))
    }

    /// All that it writes of each other buffer.
    fn outputs(&self) -> impl Iterator<Item = VolatileSliceMut<'a>> {
        (self.description.buffer_arguments().zip(self.buffers))
            .filter(|(argument, _)| argument.is_written())
            .map(|(_, &buffer)| buffer)
    }
}

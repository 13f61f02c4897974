//! Runs a built-in kernel's CPU function.

#![expect(unsafe_code)]

use std::ops::Range;

use almacl_host::{VolatileSlice, VolatileSliceMut, pool};
use almacl_kernels::{Access, CpuFunction, Description, Few, Grid, Kernel, Shape, Slice};
use smallvec::SmallVec;

/// The work-items in a piece. They are few enough for a stop to be felt at once, and for a copy of the
/// output to stay in the cache.
const PIECE_ITEMS: usize = 16 << 10;
/// A piece of a picture has this many rows, since it reads two more than it writes, up to this size.
const PIECE_ROWS: usize = 32;
const LARGEST_PIECE: usize = 1 << 20;
/// Fewer work-items are done before another thread has woken.
const PARALLEL_ITEMS: usize = 256 << 10;

/// Some of a launch's work-items, with their arguments.
pub struct Run<'a> {
    description: &'a Description,
    function: CpuFunction,
    grid: Grid,
    items: Range<usize>,
    /// All that the launch reads of each input, and all that it writes of each output.
    inputs: Few<VolatileSlice<'a>>,
    outputs: Few<VolatileSliceMut<'a>>,
    scalars: Few<u64>,
}

impl<'a> Run<'a> {
    /// `buffers` has the bytes that the whole launch touches of each buffer argument. Returns `None` if
    /// the kernel has no CPU function.
    pub fn new(
        kernel: &'a Kernel,
        grid: Grid,
        items: Range<u32>,
        buffers: &[VolatileSliceMut<'a>],
        scalars: Few<u64>,
    ) -> Option<Self> {
        let description = &kernel.description;
        let mut inputs = Few::new();
        let mut outputs = Few::new();
        let accesses = description.arguments.iter().filter_map(|argument| argument.access());
        for (access, &buffer) in accesses.zip(buffers) {
            match access {
                Access::Read => inputs.push(buffer.read_only()),
                Access::Write => outputs.push(buffer),
            }
        }
        let items = items.start as usize..items.end as usize;
        Some(Self { description, function: kernel.cpu?, grid, items, inputs, outputs, scalars })
    }

    /// Cuts the items into pieces for `visit`, which is to `compute` each. They come on several threads
    /// where that pays, unless they must be `in_order`.
    pub fn try_for_each_piece<E: Send>(
        &self,
        in_order: bool,
        visit: impl Fn(Range<usize>) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let step = if self.description.shape == Shape::Picture && !in_order {
            PIECE_ROWS.saturating_mul(self.grid.width as usize).clamp(PIECE_ITEMS, LARGEST_PIECE)
        } else {
            PIECE_ITEMS
        };
        let count = self.items.len().div_ceil(step);
        let visit_piece = |index: usize| {
            let first = self.items.start + index * step;
            visit(first..self.items.end.min(first.saturating_add(step)))
        };
        if self.items.len() >= PARALLEL_ITEMS && !in_order && self.description.splits_freely() {
            pool::try_for_each(count, visit_piece)
        } else {
            (0..count).try_for_each(visit_piece)
        }
    }

    /// The bytes of each output that some items write.
    pub fn outputs_of(&self, items: &Range<usize>) -> impl Iterator<Item = VolatileSliceMut<'a>> {
        let sizes = self.outputs.iter().map(|output| output.len());
        let ranges = self.description.slice_outputs(items.clone(), sizes);
        ranges.zip(&self.outputs).map(|(it, output)| output.part(it.start as u64..it.end as u64))
    }

    /// # Safety
    /// Nothing else may write the bytes that these items read, or use those that they write. Arguments
    /// may overlap only as the kernel's plan allows.
    pub unsafe fn compute(&self, items: Range<usize>) {
        // An element-wise piece is a launch of its own, and sees nothing that another piece writes.
        let is_element_wise = self.description.shape == Shape::ElementWise;
        let arguments = self.description.arguments.iter();
        let input_arguments = arguments.filter(|argument| argument.access() == Some(Access::Read));
        let mut copies = Few::<(usize, SmallVec<[u8; 16]>)>::new();
        let mut inputs = Few::<&[u8]>::new();
        for (&whole, argument) in self.inputs.iter().zip(input_arguments) {
            let offset_of = |item: usize| (item * argument.element.size()) as u64;
            let input = if is_element_wise {
                whole.part(offset_of(items.start)..offset_of(items.end))
            } else {
                whole
            };
            // SAFETY: nothing else writes the bytes. If this call does, they are copied before that.
            let bytes = unsafe { input.as_slice() };
            if self.outputs.iter().any(|output| output.read_only().as_ptr() == whole.as_ptr()) {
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
            (Grid { width: items.len() as u32, height: 1 }, 0..items.len())
        } else {
            (self.grid, items)
        };
        let slice = Slice { grid, items, inputs: &inputs, scalars: &self.scalars };
        (self.function)(&slice, &mut outputs);
    }
}

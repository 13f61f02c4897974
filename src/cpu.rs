//! Running a kernel's CPU function, for the virtual board and in place of any board.

use std::ops::Range;

use almacl_host::{HostSpan, pool};
use almacl_kernels::{Access, CpuFunction, Description, Few, Grid, Shape, Slice};
use smallvec::SmallVec;

/// Small enough for a stop to be felt at once, and for a copy of its output to stay in cache.
const SLICE_ITEMS: usize = 16 << 10;
/// A picture's slice has this many rows, since each reads two more than it writes, up to this size.
const SLICE_ROWS: usize = 32;
const LARGEST_SLICE: usize = 1 << 20;
/// Less is done before a helper has woken.
const SHARED_ITEMS: usize = 256 << 10;

/// Some of a launch's work-items.
pub struct Run<'a> {
    pub description: &'a Description,
    pub function: CpuFunction,
    pub grid: Grid,
    pub items: Range<usize>,
    /// All that the launch reads of each.
    pub inputs: Few<HostSpan>,
    /// What these items write of each.
    pub outputs: Few<HostSpan>,
    pub scalars: Few<u64>,
}

impl Run<'_> {
    /// Cuts the items into slices for `visit`, which is to `compute` each. They come on several threads
    /// where that pays, unless they must be `in_order`.
    pub fn try_for_each_slice<E: Send>(
        &self,
        in_order: bool,
        visit: impl Fn(Range<usize>) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let step = match self.description.shape == Shape::Picture && !in_order {
            true => SLICE_ROWS
                .saturating_mul(self.grid.width as usize)
                .clamp(SLICE_ITEMS, LARGEST_SLICE),
            false => SLICE_ITEMS,
        };
        let (count, slice) = (self.items.len().div_ceil(step), |index| {
            let first: usize = self.items.start + index * step;
            visit(first..self.items.end.min(first.saturating_add(step)))
        });
        match self.items.len() >= SHARED_ITEMS && !in_order && self.description.splits_freely() {
            true => pool::try_for_each(count, slice),
            false => (0..count).try_for_each(slice),
        }
    }

    /// The bytes of each output that a slice writes.
    pub fn outputs_of(&self, items: &Range<usize>) -> impl Iterator<Item = &mut [u8]> {
        let own = items.start - self.items.start..items.end - self.items.start;
        let ranges = self
            .description
            .slice_outputs(own, self.outputs.iter().map(|output| output.size() as usize));
        ranges
            .zip(&self.outputs)
            .map(|(range, output)| output.bytes_mut(range.start as u64..range.end as u64))
    }

    pub fn compute(&self, items: Range<usize>) {
        // An element-wise slice is a launch of its own, and sees nothing that another slice writes.
        let is_element_wise = self.description.shape == Shape::ElementWise;
        let mut copies = Few::<(usize, SmallVec<[u8; 16]>)>::new();
        let mut inputs = Few::new();
        let described = self
            .description
            .arguments
            .iter()
            .filter(|argument| argument.access() == Some(Access::Read));
        for (input, argument) in self.inputs.iter().zip(described) {
            let at = |item: usize| (item * argument.element.size()) as u64;
            let bytes = input.bytes(if is_element_wise {
                at(items.start)..at(items.end)
            } else {
                0..input.size()
            });
            // An input that is an output too is read from a copy. A plan allows no other overlap.
            if is_element_wise
                && self
                    .outputs
                    .iter()
                    .any(|output| output.address(0) == input.address(at(self.items.start)))
            {
                copies.push((inputs.len(), SmallVec::from_slice(bytes)));
                inputs.push(&[][..]);
            } else {
                inputs.push(bytes);
            }
        }
        copies.iter().for_each(|(index, copy)| inputs[*index] = copy);
        let mut outputs = Few::new();
        self.outputs_of(&items).for_each(|output| outputs.push(output));
        let (grid, items) = match is_element_wise {
            true => (Grid { width: items.len() as u32, height: 1 }, 0..items.len()),
            false => (self.grid, items),
        };
        (self.function)(
            &Slice { grid, items, inputs: &inputs, scalars: &self.scalars },
            &mut outputs,
        );
    }
}

//! The control flow of a finished kernel as nested regions: the whole function, and the body of each loop.
//!
//! With its back edge removed and each inner loop taken as one part, a region is acyclic, and the order of its blocks
//! is a topological one.

use crate::ir::{Block, Function};
use std::ops::RangeInclusive;

/// For each block that is a loop's header, its latch.
pub fn latches(function: &Function) -> Vec<Option<Block>> {
    let mut latches = vec![None; function.blocks.len()];
    for block in function.block_ids() {
        for successor in function[block].terminator.successors() {
            if successor <= block {
                latches[successor.index()] = Some(block);
            }
        }
    }
    latches
}

/// A block of a region, or a whole loop within it.
pub struct Part {
    pub first: Block,
    /// The latch, if this is a loop.
    pub latch: Option<Block>,
    /// The index of the part that immediately dominates it. The first part has its own.
    pub dominator: usize,
    /// Every work-item that reaches the dominator also reaches this part.
    pub always_follows: bool,
}

pub struct Region {
    pub parts: Vec<Part>,
    blocks: RangeInclusive<Block>,
}

impl Region {
    /// The first of `blocks` is the function's entry, or the header of the loop whose body this is.
    pub fn new(
        function: &Function,
        latches: &[Option<Block>],
        blocks: RangeInclusive<Block>,
    ) -> Region {
        let mut region = Region { parts: Vec::new(), blocks };
        let mut first = *region.blocks.start();
        while first <= *region.blocks.end() {
            let latch = latches[first.index()].filter(|_| !region.parts.is_empty());
            region.parts.push(Part { first, latch, dominator: 0, always_follows: false });
            first = Block(latch.unwrap_or(first).0 + 1);
        }

        // One more index stands for the end of the region: a return, an exit or the back edge.
        let end = region.parts.len();
        let successors: Vec<Vec<usize>> =
            region.parts.iter().map(|part| region.successors(function, part)).collect();
        let mut dominators: Vec<Option<usize>> = vec![None; end + 1];
        for (index, targets) in successors.iter().enumerate() {
            for &target in targets {
                let (mut a, mut b) = (index, dominators[target].unwrap_or(index));
                while a != b {
                    let later = if a > b { &mut a } else { &mut b };
                    *later = dominators[*later].unwrap_or(0);
                }
                dominators[target] = Some(a);
            }
        }
        let mut post_dominators = vec![end; end + 1];
        for (index, targets) in successors.iter().enumerate().rev() {
            let mut common = targets.first().copied().unwrap_or(end);
            for &target in targets {
                let mut other = target;
                while common != other {
                    let earlier = if common < other { &mut common } else { &mut other };
                    *earlier = post_dominators[*earlier];
                }
            }
            post_dominators[index] = common;
        }
        for (index, part) in region.parts.iter_mut().enumerate() {
            part.dominator = dominators[index].unwrap_or(0);
            part.always_follows = index == 0 || post_dominators[part.dominator] == index;
        }
        region
    }

    /// The part that an edge to `target` enters, unless the edge leaves the region or is its back edge.
    pub fn entered_part(&self, target: Block) -> Option<usize> {
        let index = self.parts.binary_search_by_key(&target, |part| part.first).ok()?;
        (index > 0).then_some(index)
    }

    fn successors(&self, function: &Function, part: &Part) -> Vec<usize> {
        let last = part.latch.unwrap_or(part.first);
        let mut successors = Vec::new();
        for block in (part.first.0..=last.0).map(Block) {
            for target in function[block].terminator.successors() {
                if part.latch.is_none() || !(part.first..=last).contains(&target) {
                    successors.push(self.entered_part(target).unwrap_or(self.parts.len()));
                }
            }
        }
        successors
    }
}

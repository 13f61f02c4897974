//! The natural loops of a function with reducible control flow.

use super::dominators::Dominators;
use crate::ir::{Block, Function};

/// A natural loop.
#[derive(Clone, Debug)]
pub struct Loop {
    pub header: Block,
    /// The index of the next loop outward.
    pub parent: Option<usize>,
    /// 1 for an outermost loop.
    pub depth: usize,
    /// The part of `Loops::order` that the loop's blocks take.
    span: std::ops::Range<usize>,
}

/// The loops of a function. Each has an index, which is greater than that of the loops around it.
pub struct Loops {
    loops: Vec<Loop>,
    innermost: Vec<Option<usize>>,
    order: Vec<Block>,
    /// Each block's index in `order`.
    position: Vec<usize>,
}

impl Loops {
    pub fn new(function: &Function, dominators: &Dominators) -> Loops {
        let back_edges = |header: Block| {
            dominators
                .predecessors(header)
                .iter()
                .copied()
                .filter(move |&from| dominators.dominates(header, from))
        };
        let headers =
            dominators.order().iter().filter(|&&block| back_edges(block).next().is_some());
        let mut loops: Vec<Loop> =
            headers.map(|&header| Loop { header, parent: None, depth: 1, span: 0..0 }).collect();
        let mut innermost = vec![None; function.blocks.len()];
        let mut sizes = vec![1; loops.len()];

        // Inner loops come first. The search for an outer loop's blocks steps over each of them as a whole.
        for index in (0..loops.len()).rev() {
            innermost[loops[index].header.index()] = Some(index);
            let mut pending: Vec<Block> = back_edges(loops[index].header).collect();
            while let Some(block) = pending.pop() {
                let Some(mut inner) = innermost[block.index()] else {
                    innermost[block.index()] = Some(index);
                    sizes[index] += 1;
                    pending.extend(dominators.predecessors(block));
                    continue;
                };
                while let Some(parent) = loops[inner].parent {
                    inner = parent;
                }
                if inner != index {
                    loops[inner].parent = Some(index);
                    sizes[index] += sizes[inner];
                    pending.extend(dominators.predecessors(loops[inner].header));
                }
            }
        }

        // Each loop gets room for all its blocks at the place where its header would go.
        let mut order = dominators.order().to_vec();
        let mut position = vec![usize::MAX; function.blocks.len()];
        let mut next_outside = 0;
        let mut next_inside = vec![0; loops.len()];
        for &block in dominators.order() {
            let starts = innermost[block.index()].filter(|&index| loops[index].header == block);
            let container = starts.map_or(innermost[block.index()], |index| loops[index].parent);
            let next = container.map_or(&mut next_outside, |index| &mut next_inside[index]);
            let start = *next;
            *next += starts.map_or(1, |index| sizes[index]);
            order[start] = block;
            position[block.index()] = start;
            if let Some(index) = starts {
                next_inside[index] = start + 1;
                loops[index].span = start..start + sizes[index];
                loops[index].depth = container.map_or(1, |parent| loops[parent].depth + 1);
            }
        }
        Loops { loops, innermost, order, position }
    }

    pub fn all(&self) -> &[Loop] {
        &self.loops
    }

    /// The index of the innermost loop that a block is in.
    pub fn innermost(&self, block: Block) -> Option<usize> {
        self.innermost[block.index()]
    }

    /// The index of the loop that a block is the header of.
    pub fn headed_by(&self, block: Block) -> Option<usize> {
        self.innermost(block).filter(|&index| self.loops[index].header == block)
    }

    pub fn contains(&self, index: usize, block: Block) -> bool {
        self.loops[index].span.contains(&self.position[block.index()])
    }

    /// Whether `to` is outside a loop that `from` is in.
    pub fn leaves_loop(&self, from: Block, to: Block) -> bool {
        self.innermost(from).is_some_and(|index| !self.contains(index, to))
    }

    /// The blocks of a loop, with those of its inner loops. The header is first, and a single latch is last.
    pub fn blocks(&self, index: usize) -> &[Block] {
        &self.order[self.loops[index].span.clone()]
    }

    /// The reachable blocks, with those of each loop together, and each before its successors except along back edges.
    pub fn order(&self) -> &[Block] {
        &self.order
    }
}

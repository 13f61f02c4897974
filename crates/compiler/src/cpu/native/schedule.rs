//! The order in which a gang runs blocks, and the shapes of values that follow from it.
//!
//! When the lanes of a gang branch different ways, they wait at their targets, and the gang goes on
//! with the earliest block at which any lane waits. This analysis finds, for each block, where lanes
//! may be waiting while it runs. Where none can be, the code has the kernel's own jumps and tests no
//! mask.

use super::shape::{self, Gang, Shape};
use crate::analysis::Dominators;
use crate::ir::{Block, Function, Kernel, Terminator};
use std::collections::BTreeSet;

pub struct Schedule {
    pub gang: Gang,
    /// The blocks in a topological order in which each is followed by those that it dominates.
    /// So a value that a block uses has been computed, whichever blocks the gang has skipped.
    pub order: Vec<Block>,
    /// By block, its index in `order`.
    positions: Vec<usize>,
    /// By block, the last block that is sure to run before lanes are sent to it, and that does not
    /// run again until they have moved on. Its mask is cleared there.
    pub parents: Vec<Block>,
    /// By block, the positions at which other lanes may wait while it runs.
    waiting: Vec<BTreeSet<usize>>,
    /// By block, whether the gang can arrive at it with no lane waiting there.
    pub may_be_empty: Vec<bool>,
    /// By value.
    pub shapes: Vec<Shape>,
}

impl Schedule {
    pub fn new(kernel: &Kernel, gang: Gang) -> Schedule {
        let function = &kernel.function;
        let parents = parents(function);
        let order = preorder(&parents);
        let mut positions = vec![0; order.len()];
        for (position, block) in order.iter().enumerate() {
            positions[block.index()] = position;
        }
        let mut schedule = Schedule {
            gang,
            waiting: vec![BTreeSet::new(); order.len()],
            may_be_empty: vec![false; order.len()],
            shapes: vec![Shape::Uniform; function.values.len()],
            order,
            positions,
            parents,
        };
        if gang.lanes > 1 {
            let mut has_edge = vec![false; function.blocks.len()];
            while schedule.propagate(kernel, &mut has_edge) {}
        }
        schedule
    }

    /// Whether lanes may be waiting at `target` while `block` runs.
    pub fn is_waiting(&self, block: Block, target: Block) -> bool {
        self.waiting[block.index()].contains(&self.positions[target.index()])
    }

    /// The blocks at which lanes may be waiting while `block` runs.
    pub fn waiting_during(&self, block: Block) -> impl Iterator<Item = Block> {
        self.waiting[block.index()].iter().map(|&position| self.order[position])
    }

    /// The block that the gang goes to after `block` has sent its lanes to `targets`.
    pub fn next(&self, block: Block, targets: &[Block]) -> Option<Block> {
        let candidates = self.waiting_during(block).take(1).chain(targets.iter().copied());
        candidates.min_by_key(|candidate| self.positions[candidate.index()])
    }

    pub fn is_divergent(&self, terminator: &Terminator) -> bool {
        terminator.condition().is_some_and(|it| self.shapes[it.index()] != Shape::Uniform)
    }

    /// Visits each block once, and returns whether anything has changed.
    fn propagate(&mut self, kernel: &Kernel, has_edge: &mut [bool]) -> bool {
        let function = &kernel.function;
        let mut has_changed = false;
        for position in 0..self.order.len() {
            let block = self.order[position];
            for &value in &function[block].instructions {
                self.shapes[value.index()] =
                    shape::of_instruction(kernel, self.gang, &self.shapes, value);
            }

            let terminator = &function[block].terminator;
            for edge in terminator.edges() {
                let is_first = !std::mem::replace(&mut has_edge[edge.target.index()], true);
                for (parameter, argument) in
                    function[edge.target].parameters.iter().zip(&edge.arguments)
                {
                    let old = self.shapes[parameter.index()];
                    let mut new = self.shapes[argument.index()];
                    if self.is_waiting(block, edge.target) {
                        // Other lanes got there on another edge or in an earlier iteration.
                        new = Shape::Varying;
                    } else if !is_first {
                        new = new.join(old);
                    }
                    self.shapes[parameter.index()] = new;
                    has_changed |= new != old;
                }
            }

            let targets: Vec<Block> = terminator.successors().collect();
            if targets.is_empty() || self.may_be_empty[block.index()] {
                has_changed |= self.leave(block, &[]);
            }
            if self.is_divergent(terminator) {
                has_changed |= self.leave(block, &targets);
            } else {
                for target in targets {
                    has_changed |= self.leave(block, &[target]);
                }
            }
        }
        has_changed
    }

    /// Records one way of leaving `block`, and returns whether that is news.
    fn leave(&mut self, block: Block, targets: &[Block]) -> bool {
        let Some(next) = self.next(block, targets) else { return false };
        let mut waiting = self.waiting[block.index()].clone();
        waiting.extend(targets.iter().map(|target| self.positions[target.index()]));
        waiting.remove(&self.positions[next.index()]);

        let mut has_changed = !waiting.is_subset(&self.waiting[next.index()]);
        self.waiting[next.index()].extend(waiting);
        if targets != [next] && !self.may_be_empty[next.index()] {
            self.may_be_empty[next.index()] = true;
            has_changed = true;
        }
        has_changed
    }
}

/// The dominator tree, except that a block after a loop is a child of the loop's preheader.
fn parents(function: &Function) -> Vec<Block> {
    let dominators = Dominators::new(function);
    let mut latches = vec![None; function.blocks.len()];
    for block in function.block_ids() {
        for header in function[block].terminator.successors().filter(|&target| target <= block) {
            latches[header.index()] = Some(block);
        }
    }
    let dominator = |block| dominators.parent(block).unwrap_or(Block::ENTRY);
    // By block, the header of its innermost loop. A loop's blocks have consecutive numbers.
    let mut headers: Vec<Option<Block>> = Vec::new();
    let mut parents = Vec::new();
    for block in function.block_ids() {
        let mut parent = dominator(block);
        let mut header = headers.get(parent.index()).copied().flatten();
        while let Some(left) = header.filter(|header| latches[header.index()] < Some(block)) {
            parent = dominator(left);
            header = headers[parent.index()];
        }
        parents.push(parent);
        headers.push(if latches[block.index()].is_some() { Some(block) } else { header });
    }
    parents
}

fn preorder(parents: &[Block]) -> Vec<Block> {
    let mut children = vec![Vec::new(); parents.len()];
    for (index, parent) in parents.iter().enumerate().skip(1) {
        children[parent.index()].push(Block::new(index));
    }
    let mut order = Vec::new();
    let mut stack = vec![Block::ENTRY];
    while let Some(block) = stack.pop() {
        order.push(block);
        stack.extend(children[block.index()].iter().rev());
    }
    order
}

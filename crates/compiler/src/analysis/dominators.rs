//! The dominator tree, by the iterative algorithm of Cooper, Harvey and Kennedy.

use super::order::reverse_post_order;
use crate::ir::{Block, Function};

const UNREACHABLE: usize = usize::MAX;

/// Which blocks lie on every path from the entry to a block.
pub struct Dominators {
    order: Vec<Block>,
    /// Each block's index in `order`.
    rank: Vec<usize>,
    parent: Vec<Option<Block>>,
    predecessors: Vec<Vec<Block>>,
    tree_order: Vec<Block>,
    /// The part of `tree_order` that each block dominates.
    subtree: Vec<std::ops::Range<usize>>,
}

impl Dominators {
    pub fn new(function: &Function) -> Dominators {
        let count = function.blocks.len();
        let order = reverse_post_order(function);
        let mut rank = vec![UNREACHABLE; count];
        let mut predecessors = vec![Vec::new(); count];
        for (index, &block) in order.iter().enumerate() {
            rank[block.index()] = index;
            for successor in function[block].terminator.successors() {
                predecessors[successor.index()].push(block);
            }
        }

        // Here blocks are named by their rank.
        let mut parents = vec![UNREACHABLE; order.len()];
        parents[0] = 0;
        let mut changed = true;
        while changed {
            changed = false;
            for index in 1..order.len() {
                let ranks = predecessors[order[index].index()]
                    .iter()
                    .rev()
                    .map(|block| rank[block.index()]);
                let known = ranks.filter(|&other| parents[other] != UNREACHABLE);
                let parent = known.reduce(|a, b| common_ancestor(&parents, a, b)).unwrap_or(0);
                changed |= parents[index] != parent;
                parents[index] = parent;
            }
        }

        let mut sizes = vec![1; order.len()];
        for index in (1..order.len()).rev() {
            sizes[parents[index]] += sizes[index];
        }
        let mut parent = vec![None; count];
        let mut subtree = vec![0..0; count];
        let mut tree_order = order.clone();
        let mut next_child_position = vec![1; order.len()];
        subtree[0] = 0..order.len();
        for (index, &block) in order.iter().enumerate().skip(1) {
            let start = next_child_position[parents[index]];
            next_child_position[parents[index]] += sizes[index];
            next_child_position[index] = start + 1;
            parent[block.index()] = Some(order[parents[index]]);
            subtree[block.index()] = start..start + sizes[index];
            tree_order[start] = block;
        }
        Dominators { order, rank, parent, predecessors, tree_order, subtree }
    }

    /// The reachable blocks in reverse post-order.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The reachable blocks in a pre-order of the dominator tree. If the control flow is reducible, each block also
    /// comes after its predecessors, except along back edges.
    pub fn tree_order(&self) -> &[Block] {
        &self.tree_order
    }

    /// The reachable blocks with an edge to a block, once for each edge.
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.rank[block.index()] != UNREACHABLE
    }

    /// The immediate dominator, which the entry and unreachable blocks lack.
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.parent[block.index()]
    }

    /// Whether every path to the reachable block `b` passes through `a`. A block dominates itself.
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.is_reachable(b) && self.subtree[a.index()].contains(&self.subtree[b.index()].start)
    }

    /// Whether a block dominates no other.
    pub fn is_leaf(&self, block: Block) -> bool {
        self.subtree[block.index()].len() <= 1
    }

    /// Whether each cycle is entered at only one block.
    pub fn is_reducible(&self) -> bool {
        self.order.iter().all(|&block| {
            let is_forward = |from: Block| self.rank[from.index()] < self.rank[block.index()];
            self.predecessors(block)
                .iter()
                .all(|&from| is_forward(from) || self.dominates(block, from))
        })
    }

    /// For each block, its dominance frontier: the blocks at which its paths meet paths that avoid it.
    pub fn frontiers(&self) -> Vec<Vec<Block>> {
        let mut frontiers = vec![Vec::new(); self.rank.len()];
        for &block in &self.order {
            for &predecessor in self.predecessors(block) {
                let mut runner = Some(predecessor);
                while let Some(current) = runner
                    && runner != self.parent(block)
                    && frontiers[current.index()].last() != Some(&block)
                {
                    frontiers[current.index()].push(block);
                    runner = self.parent(current);
                }
            }
        }
        frontiers
    }
}

fn common_ancestor(parents: &[usize], mut a: usize, mut b: usize) -> usize {
    while a != b {
        if a > b {
            a = parents[a];
        } else {
            b = parents[b];
        }
    }
    a
}

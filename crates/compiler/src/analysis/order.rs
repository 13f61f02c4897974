//! Depth-first orders of blocks.

use crate::ir::{Block, Function};

/// The blocks that can be reached from `roots`, in post-order. `enter` is asked about each block that the search
/// meets, and must agree at most once for each.
pub fn post_order(
    function: &Function,
    roots: &[Block],
    mut enter: impl FnMut(Block) -> bool,
) -> Vec<Block> {
    let mut order = Vec::new();
    let mut stack = Vec::new();
    // Successors are taken last first, so that the reverse order has the true side of a branch first.
    let visit = |block: Block| (block, function[block].terminator.successors().rev());
    for &root in roots {
        if enter(root) {
            stack.push(visit(root));
        }
        while let Some((block, successors)) = stack.last_mut() {
            match successors.next() {
                Some(successor) if enter(successor) => stack.push(visit(successor)),
                Some(_) => {}
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
    }
    order
}

/// The reachable blocks, each before its successors except along the back edges of loops.
pub fn reverse_post_order(function: &Function) -> Vec<Block> {
    let mut seen = vec![false; function.blocks.len()];
    let mut order = post_order(function, &[Block::ENTRY], |block| {
        !std::mem::replace(&mut seen[block.index()], true)
    });
    order.reverse();
    order
}

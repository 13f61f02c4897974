//! Passes control from one block to the next.

use crate::ir::{Block, Function, Terminator};

/// Takes the edge that `terminator` selects, and sets the parameters of the block that it leads to. Returns
/// that block, or `None` for a return. `scratch` holds the arguments meanwhile, because an argument may be
/// one of the parameters that are being set.
#[inline]
pub(super) fn follow(
    function: &Function,
    terminator: &Terminator,
    registers: &mut [u64],
    scratch: &mut Vec<u64>,
) -> Option<Block> {
    let edge = match terminator {
        Terminator::Return => return None,
        Terminator::Jump(next) | Terminator::Barrier { next, .. } => next,
        Terminator::Branch { condition, edges } => {
            &edges[usize::from(registers[condition.index()] == 0)]
        }
    };
    scratch.clear();
    scratch.extend(edge.arguments.iter().map(|argument| registers[argument.index()]));
    for (parameter, &bits) in function[edge.target].parameters.iter().zip(scratch.iter()) {
        registers[parameter.index()] = bits;
    }
    Some(edge.target)
}

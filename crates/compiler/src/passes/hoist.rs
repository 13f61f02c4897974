//! Moves computations out of the loops in which they do not change.

use crate::analysis::{Dominators, Loops};
use crate::ir::Function;

/// Hoists pure instructions to the preheaders of normalised loops. No pure operation can fail, so it does no harm if
/// the loop would not have reached it.
pub fn hoist_invariants(function: &mut Function) {
    let dominators = Dominators::new(function);
    let loops = Loops::new(function, &dominators);
    let mut defining_blocks = function.defining_blocks();
    for &block in loops.order() {
        for value in std::mem::take(&mut function[block].instructions) {
            let op = function[value].op;
            let mut home = block;
            while let Some(index) = loops.innermost(home)
                && op.is_pure()
                && !op
                    .operands()
                    .any(|operand| loops.contains(index, defining_blocks[operand.index()]))
                && let Some(preheader) = dominators.parent(loops.all()[index].header)
            {
                home = preheader;
            }
            defining_blocks[value.index()] = home;
            function[home].instructions.push(value);
        }
    }
}

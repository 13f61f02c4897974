//! Shorthands for building Cranelift's control flow.

use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder};
use cranelift_frontend::FunctionBuilder;

/// A block that rarely runs. It is placed out of the way, and gets registers last.
pub fn cold_block(b: &mut FunctionBuilder) -> clif::Block {
    let block = b.create_block();
    b.set_cold_block(block);
    block
}

/// A block that is cold if the current one is.
pub fn block_like_current(b: &mut FunctionBuilder) -> clif::Block {
    let is_cold = b.current_block().is_some_and(|block| b.func.layout.is_cold(block));
    if is_cold { cold_block(b) } else { b.create_block() }
}

/// The first jump to a block gives it its parameters.
pub fn jump(b: &mut FunctionBuilder, target: clif::Block, arguments: &[clif::Value]) -> clif::Inst {
    let arguments = pass(b, target, arguments);
    b.ins().jump(target, &arguments)
}

/// Goes to `target` if `condition` is not zero, and otherwise on in a new block.
pub fn jump_if(
    b: &mut FunctionBuilder,
    condition: clif::Value,
    target: clif::Block,
    arguments: &[clif::Value],
) {
    let (arguments, next) = (pass(b, target, arguments), block_like_current(b));
    b.ins().brif(condition, target, &arguments, next, &[]);
    enter(b, next);
}

/// Goes on in a new block if `condition` is not zero, and otherwise to `otherwise`.
pub fn require(b: &mut FunctionBuilder, condition: clif::Value, otherwise: clif::Block) {
    let next = block_like_current(b);
    b.ins().brif(condition, next, &[], otherwise, &[]);
    enter(b, next);
}

/// Goes on in a block to which all jumps have been made, and gives its parameters.
pub fn enter(b: &mut FunctionBuilder, block: clif::Block) -> Vec<clif::Value> {
    b.seal_block(block);
    b.switch_to_block(block);
    b.block_params(block).to_vec()
}

/// Goes on in the header of a new loop, and gives it and its parameters. The caller seals it.
pub fn enter_loop(
    b: &mut FunctionBuilder,
    initial: &[clif::Value],
) -> (clif::Block, Vec<clif::Value>) {
    let header = block_like_current(b);
    jump(b, header, initial);
    b.switch_to_block(header);
    (header, b.block_params(header).to_vec())
}

fn pass(b: &mut FunctionBuilder, target: clif::Block, arguments: &[clif::Value]) -> Vec<BlockArg> {
    for &argument in arguments.iter().skip(b.block_params(target).len()) {
        let ty = b.func.dfg.value_type(argument);
        b.append_block_param(target, ty);
    }
    arguments.iter().map(|&argument| argument.into()).collect()
}

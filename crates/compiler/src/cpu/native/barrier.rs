//! Lets a gang stop at a barrier, and go on from there in a later call.
//!
//! The translator first treats a barrier as a jump. This pass makes it a jump to the next gang, and
//! adds a jump from the start of the gang to the block after the barrier. A value whose definition
//! then no longer dominates a use is kept in the gang's frame.

use super::vector::CHECKED;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{self as clif, InstBuilder, JumpTableData, ValueDef};
use rustc_hash::{FxHashMap, FxHashSet};

/// A jump that stands for a barrier.
pub struct Barrier {
    pub jump: clif::Inst,
    pub resume: clif::Block,
}

/// The code that starts a gang.
pub struct Dispatch {
    /// The jump to `start`, which becomes a switch on `state`.
    pub jump: clif::Inst,
    /// 0 at first, `i + 1` at barrier `i`, and anything else once the gang has returned.
    pub state: clif::Value,
    pub start: clif::Block,
    pub next_gang: clif::Block,
    /// The address of the gang's frame.
    pub frame: clif::Value,
}

/// Saves values in the frame from offset `frame_size` on, and returns the new size.
pub fn split(
    function: &mut clif::Function,
    dispatch: &Dispatch,
    barriers: &[Barrier],
    mut frame_size: u32,
) -> u32 {
    let mut targets = vec![function.dfg.block_call(dispatch.start, &[])];
    for barrier in barriers {
        function.replace(barrier.jump).jump(dispatch.next_gang, &[]);
        targets.push(function.dfg.block_call(barrier.resume, &[]));
    }
    let returned = function.dfg.block_call(dispatch.next_gang, &[]);
    let table = function.create_jump_table(JumpTableData::new(returned, &targets));
    function.replace(dispatch.jump).br_table(dispatch.state, table);

    function.dfg.resolve_all_aliases();
    remove_unused(function);
    let graph = ControlFlowGraph::with_function(function);
    let dominators = DominatorTree::with_function(function, &graph);
    let mut offsets = FxHashMap::default();
    let mut cursor = FuncCursor::new(function);
    for &block in dominators.cfg_postorder() {
        let instructions: Vec<_> = cursor.func.layout.block_insts(block).collect();
        for instruction in instructions {
            let mut operands: Vec<_> = cursor.func.dfg.inst_values(instruction).collect();
            for operand in &mut operands {
                if dominators.block_dominates(defining_block(cursor.func, *operand), block) {
                    continue;
                }
                let ty = cursor.func.dfg.value_type(*operand);
                let offset = *offsets.entry(*operand).or_insert_with(|| {
                    let offset = frame_size.next_multiple_of(ty.bytes());
                    frame_size = offset + ty.bytes();
                    go_to_definition(&mut cursor, *operand);
                    cursor.ins().store(CHECKED, *operand, dispatch.frame, offset as i32);
                    offset
                });
                cursor.goto_inst(instruction);
                *operand = cursor.ins().load(ty, CHECKED, dispatch.frame, offset as i32);
            }
            cursor.func.dfg.overwrite_inst_values(instruction, operands.into_iter());
        }
    }
    frame_size
}

/// Removes arithmetic whose result is not used, so that its operands are not saved for it.
fn remove_unused(function: &mut clif::Function) {
    let layout = &function.layout;
    let all: Vec<_> = layout.blocks().flat_map(|block| layout.block_insts(block)).collect();
    let has_effect = |&instruction: &clif::Inst| {
        !function.dfg.has_results(instruction)
            || function.dfg.insts[instruction].opcode().can_store()
    };
    let mut stack: Vec<_> = all.iter().copied().filter(has_effect).collect();
    let mut used = FxHashSet::default();
    while let Some(instruction) = stack.pop() {
        if used.insert(instruction) {
            let operands = function.dfg.inst_values(instruction);
            stack.extend(operands.filter_map(|operand| function.dfg.value_def(operand).inst()));
        }
    }
    for instruction in all.into_iter().filter(|instruction| !used.contains(instruction)) {
        function.layout.remove_inst(instruction);
    }
}

fn defining_block(function: &clif::Function, value: clif::Value) -> clif::Block {
    match function.dfg.value_def(value) {
        ValueDef::Param(block, _) => block,
        definition => {
            function.layout.inst_block(definition.unwrap_inst()).expect("a used value is defined")
        }
    }
}

/// Moves the cursor to just after the definition of a value.
fn go_to_definition(cursor: &mut FuncCursor, value: clif::Value) {
    match cursor.func.dfg.value_def(value) {
        ValueDef::Param(block, _) => cursor.goto_first_insertion_point(block),
        definition => cursor.goto_after_inst(definition.unwrap_inst()),
    }
}

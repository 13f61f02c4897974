//! Builds the function that runs each gang of a work-group up to its next barrier, or to its end.
//!
//! Its one parameter is the address of the context.

use super::barrier::{self, Dispatch};
use super::blocks::{enter, enter_loop, jump, jump_if};
use super::body::{self, Surroundings};
use super::context::{Context, Field, Input};
use super::objects::{FRAME_HEADER, Objects};
use super::scalar;
use super::schedule::Schedule;
use super::shape::Gang;
use super::values::{Parts, Values};
use super::vector::{self, CHECKED};
use crate::ir::{Block, Kernel, Op, Query, Terminator, Type};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, Signature, types};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

pub struct GroupFunction {
    pub function: clif::Function,
    pub inputs: Vec<Input>,
    /// The size of a gang's frame, a multiple of 16.
    pub frame_size: u32,
    pub has_barriers: bool,
}

/// `watchdog_call` is the address of the code of [`watchdog_call`].
pub fn translate(
    isa: &dyn TargetIsa,
    kernel: &Kernel,
    schedule: &Schedule,
    watchdog_call: usize,
) -> GroupFunction {
    let gang = schedule.gang;
    let is_barrier = |terminator: &Terminator| matches!(terminator, Terminator::Barrier { .. });
    let has_barriers = kernel.function.blocks.iter().any(|block| is_barrier(&block.terminator));
    let mut function = clif::Function::new();
    function.signature = signature(isa.default_call_conv());
    let mut builder_context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut builder_context);
    let b = &mut builder;
    let mut context = enter_function(b);
    let [start, returned, next_gang, exit] = [(); 4].map(|()| b.create_block());

    let zero = b.ins().iconst(types::I64, 0);
    let frames = context.get(b, Field::Frames);
    let (header, parameters) = enter_loop(b, &[zero, zero, zero, frames]);
    let (local_id, frame) = ([parameters[0], parameters[1], parameters[2]], parameters[3]);
    let mask = active_lanes(b, &mut context, gang, local_id);
    let mut values = Values::new(&kernel.function, &schedule.shapes, gang.lanes);
    for &value in &kernel.function[Block::ENTRY].instructions {
        let (op, ty) = (kernel.function[value].op, kernel.function[value].ty);
        if op.is_leaf() && !matches!(op, Op::Const(_)) {
            let base = leaf(b, &mut context, op, ty, local_id);
            values.define(b, value, Parts::scalar(base));
        }
    }
    let state = b.ins().load(types::I32, CHECKED, frame, 0);
    let dispatch = Dispatch { jump: jump(b, start, &[]), state, start, next_gang, frame };

    enter(b, start);
    let mut objects = Objects::new(kernel, gang.lanes, context, frame, exit);
    clear_private_arrays(b, frame, objects.private_size);
    let watchdog = (watchdog_call as i64, b.import_signature(signature(CallConv::PreserveAll)));
    let surroundings = Surroundings { mask, frame, returned, exit, watchdog };
    let barriers = body::emit(b, schedule, values, &mut objects, &surroundings);

    enter(b, returned);
    if has_barriers {
        let state = b.ins().iconst(types::I64, -1);
        b.ins().store(CHECKED, state, frame, 0);
    }
    jump(b, next_gang, &[]);
    enter(b, next_gang);
    repeat_for_next_gang(b, &mut objects.context, gang, local_id, frame, header);
    jump(b, exit, &[]);
    enter(b, exit);
    b.ins().return_(&[]);
    builder.finalize(isa.frontend_config());

    let mut frame_size = FRAME_HEADER + objects.private_size as u32;
    if has_barriers {
        frame_size = barrier::split(&mut function, &dispatch, &barriers, frame_size);
    }
    let (inputs, frame_size) = (objects.context.inputs, frame_size.next_multiple_of(16));
    GroupFunction { function, inputs, frame_size, has_barriers }
}

/// A function that passes the watchdog to `poll`, and records whether that ends the run.
///
/// It preserves all registers, so that the loops that call it can keep their values in them.
pub fn watchdog_call(isa: &dyn TargetIsa, poll: usize) -> clif::Function {
    let mut function = clif::Function::new();
    function.signature = signature(CallConv::PreserveAll);
    let mut builder_context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut function, &mut builder_context);
    let context = enter_function(&mut b);
    let mut poll_signature = signature(isa.default_call_conv());
    poll_signature.returns.push(AbiParam::new(types::I64));
    let poll_signature = b.import_signature(poll_signature);
    let poll = b.ins().iconst(types::I64, poll as i64);
    let watchdog = context.get(&mut b, Field::Watchdog);
    let call = b.ins().call_indirect(poll_signature, poll, &[watchdog]);
    let is_interrupted = b.inst_results(call)[0];
    context.set(&mut b, Field::IsInterrupted, is_interrupted);
    b.ins().return_(&[]);
    b.finalize(isa.frontend_config());
    function
}

/// The signature of a function that takes one pointer.
fn signature(convention: CallConv) -> Signature {
    let mut signature = Signature::new(convention);
    signature.params.push(AbiParam::new(types::I64));
    signature
}

fn enter_function(b: &mut FunctionBuilder) -> Context {
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    Context::new(enter(b, entry)[0])
}

fn query(
    b: &mut FunctionBuilder,
    context: &mut Context,
    query: Query,
    dimension: usize,
) -> clif::Value {
    context.input(b, Input::Query(query, dimension as u8), types::I64)
}

/// The last gang of a row has fewer lanes if the row's length is no multiple of their number.
fn active_lanes(
    b: &mut FunctionBuilder,
    context: &mut Context,
    gang: Gang,
    local_id: [clif::Value; 3],
) -> clif::Value {
    let one = b.ins().iconst(types::I32, 1);
    if gang.lanes == 1 {
        return one;
    }
    let size = query(b, context, Query::LocalSize, gang.dimension);
    let remaining = b.ins().isub(size, local_id[gang.dimension]);
    let lanes = b.ins().iconst(types::I64, i64::from(gang.lanes));
    let count = b.ins().umin(remaining, lanes);
    let above = b.ins().ishl(one, count);
    b.ins().iadd_imm_s(above, -1)
}

/// The value in lane 0 of an operation without operands.
fn leaf(
    b: &mut FunctionBuilder,
    context: &mut Context,
    op: Op,
    ty: Type,
    local_id: [clif::Value; 3],
) -> clif::Value {
    match op {
        Op::Query(Query::LocalId, dimension) => local_id[usize::from(dimension)],
        Op::Query(Query::GroupId, dimension) => {
            context.get(b, Field::GROUP_ID[usize::from(dimension)])
        }
        Op::Query(Query::GlobalId, dimension) => {
            let dimension = usize::from(dimension);
            let size = query(b, context, Query::LocalSize, dimension);
            let group = context.get(b, Field::GROUP_ID[dimension]);
            let before = b.ins().imul(size, group);
            let offset = query(b, context, Query::GlobalOffset, dimension);
            let first = b.ins().iadd(before, offset);
            b.ins().iadd(first, local_id[dimension])
        }
        Op::Query(which, dimension) => query(b, context, which, usize::from(dimension)),
        Op::Address(object) => context.input(b, Input::Address(object), types::I64),
        Op::Argument { index, offset } => {
            context.input(b, Input::Argument { index, offset, ty }, scalar::clif_type(ty))
        }
        _ => unreachable!("{op:?} does not depend on the launch"),
    }
}

fn clear_private_arrays(b: &mut FunctionBuilder, frame: clif::Value, size: u64) {
    const STEP: u64 = 128;
    let zeros = vector::zero(b, types::I32X4);
    let clear = |b: &mut FunctionBuilder, address: clif::Value, size: u64| {
        for offset in (0..size as i32).step_by(16) {
            b.ins().store(CHECKED, zeros, address, offset);
        }
    };
    let mut address = b.ins().iadd_imm_u(frame, i64::from(FRAME_HEADER));
    if size >= STEP {
        let end = b.ins().iadd_imm_u(address, (size - size % STEP) as i64);
        let (header, current) = enter_loop(b, &[address]);
        clear(b, current[0], STEP);
        address = b.ins().iadd_imm_u(current[0], STEP as i64);
        let has_more = b.ins().icmp(IntCC::NotEqual, address, end);
        jump_if(b, has_more, header, &[address]);
        b.seal_block(header);
    }
    clear(b, address, size % STEP);
}

/// Goes back to `header` with the ids and the frame of the next gang, unless this was the last.
fn repeat_for_next_gang(
    b: &mut FunctionBuilder,
    context: &mut Context,
    gang: Gang,
    mut local_id: [clif::Value; 3],
    frame: clif::Value,
    header: clif::Block,
) {
    let pitch = context.get(b, Field::FramePitch);
    let frame = b.ins().iadd(frame, pitch);
    for dimension in 0..3 {
        let step = if dimension == gang.dimension { gang.lanes } else { 1 };
        local_id[dimension] = b.ins().iadd_imm_u(local_id[dimension], i64::from(step));
        let size = query(b, context, Query::LocalSize, dimension);
        let has_more = b.ins().icmp(IntCC::UnsignedLessThan, local_id[dimension], size);
        jump_if(b, has_more, header, &[local_id[0], local_id[1], local_id[2], frame]);
        local_id[dimension] = b.ins().iconst(types::I64, 0);
    }
    b.seal_block(header);
}

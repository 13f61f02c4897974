//! Chooses how many work-items of a kernel run together.

use super::schedule::Schedule;
use super::shape::{Gang, Shape};
use super::vector;
use crate::analysis::{Dominators, Loops};
use crate::ir::{AtomicOp, Block, Function, Kernel, ObjectKind, Op, Space, Terminator, Value};

/// The numbers of lanes that a gang of more than one can have.
pub const WIDTHS: [u32; 3] = [4, 8, 16];

/// Wider code takes longer to generate. This many Cranelift instructions take about 0.1 seconds.
const MAX_CODE_SIZE: usize = 40_000;

/// The most bytes of private arrays for a gang of several lanes. They should fit the cache.
const MAX_PRIVATE_MEMORY: u64 = 256 << 10;

/// The widest gang that suits a work-group size. Dimension 0 is preferred, since kernels usually
/// give its neighbours adjacent addresses.
pub fn widest_gang(local_size: [u64; 3]) -> Gang {
    match local_size.iter().position(|&size| size >= 3) {
        Some(dimension) => {
            Gang { lanes: local_size[dimension].min(16).next_power_of_two() as u32, dimension }
        }
        None => Gang::SCALAR,
    }
}

/// Schedules a kernel for `widest`, or for fewer lanes if that is better or needed.
pub fn schedule(kernel: &Kernel, widest: Gang) -> Schedule {
    if kernel.function.values.len() < MAX_CODE_SIZE && !needs_item_order(kernel) {
        for lanes in WIDTHS.into_iter().rev().filter(|&lanes| lanes <= widest.lanes) {
            if kernel.static_memory(Space::Private) * u64::from(lanes) > MAX_PRIVATE_MEMORY {
                continue;
            }
            let schedule = Schedule::new(kernel, Gang { lanes, ..widest });
            if leaves_work_behind_barrier(&kernel.function, &schedule) {
                break;
            }
            if code_size(&kernel.function, &schedule) <= MAX_CODE_SIZE {
                return schedule;
            }
        }
    }
    Schedule::new(kernel, Gang::SCALAR)
}

/// Whether each work-item should finish before the next starts. That keeps the lines of `printf`
/// in order. And a loop that exchanges a word may be waiting for a lock, which in lockstep another
/// lane could hold for ever.
fn needs_item_order(kernel: &Kernel) -> bool {
    let function = &kernel.function;
    let loops = Loops::new(function, &Dominators::new(function));
    let may_wait = |block: Block| {
        function[block].instructions.iter().any(|&value| {
            matches!(
                function[value].op,
                Op::CompareExchange { .. } | Op::Atomic(AtomicOp::Exchange, ..)
            )
        })
    };
    kernel.objects.iter().any(|object| object.kind == ObjectKind::Print)
        || function.block_ids().any(|block| loops.innermost(block).is_some() && may_wait(block))
}

/// Whether a gang could stop at a barrier while some of its lanes have not reached one, and still
/// have something to do.
fn leaves_work_behind_barrier(function: &Function, schedule: &Schedule) -> bool {
    let only_returns = |mut block: Block| loop {
        match &function[block].terminator {
            _ if !function[block].instructions.is_empty() => return false,
            Terminator::Jump(edge) if edge.target > block => block = edge.target,
            terminator => return *terminator == Terminator::Return,
        }
    };
    function.block_ids().any(|block| {
        matches!(function[block].terminator, Terminator::Barrier { .. })
            && !schedule.waiting_during(block).all(only_returns)
    })
}

/// Estimates the number of Cranelift instructions.
fn code_size(function: &Function, schedule: &Schedule) -> usize {
    let lanes = schedule.gang.lanes;
    let mut size = 0;
    for value in function.value_ids() {
        let (op, ty) = (function[value].op, function[value].ty);
        let from = op.operands().next().map_or(ty, |operand| function[operand].ty);
        let is_uniform = |operand: Value| schedule.shapes[operand.index()] == Shape::Uniform;
        size += match op {
            _ if op.access().is_some() => 40 + 5 * lanes as usize,
            _ if !schedule.shapes[value.index()].has_vectors() => 1,
            Op::Binary(op, _, count) if vector::is_shift(op) && is_uniform(count) => {
                vector::count(ty, lanes)
            }
            _ if vector::supports(op, ty, from) => 2 * vector::count(ty, lanes),
            _ => 6 * lanes as usize,
        };
    }
    size
}

//! Decides whether a loop's body can be repeated several times in hardware, and what that has to assume.
//!
//! Lanes cannot help a loop in which each work-item walks along its own row, since neighbouring work-items are then in
//! different lines. Neighbouring iterations are in the same line, so the copies of an access can share a port.
//!
//! That moves the loads of later iterations ahead of the stores of earlier ones. So if a buffer that the loop writes
//! overlaps another in a launch, only the first copy runs, and it keeps no accumulators in registers.

use crate::ir::{Access, Block, Instruction, Kernel, Object, ObjectKind, Op, Terminator, Value};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

pub struct Unrolling {
    /// The buffers that must overlap no other for more than the first copy to run.
    pub exclusive: Vec<Object>,
    /// A store to each accumulator, such as `y[i]` in `y[i] += x`. That is the only place of its object which the loop
    /// accesses, and each iteration writes it, so it can stay in a register until the loop ends.
    pub accumulators: Vec<Value>,
}

impl Unrolling {
    /// Gives `None` unless `blocks` are an innermost loop that has memory accesses and does not synchronise.
    pub fn of(kernel: &Kernel, blocks: &RangeInclusive<Block>) -> Option<Unrolling> {
        let function = &kernel.function;
        let mut own_values = FxHashSet::default();
        let mut accesses: BTreeMap<Object, Vec<Value>> = BTreeMap::new();
        let mut is_straight = true;
        for block in (blocks.start().0..=blocks.end().0).map(Block) {
            let data = &function[block];
            let inside: Vec<Block> =
                data.terminator.successors().filter(|target| blocks.contains(target)).collect();
            let has_inner_loop = block != *blocks.end() && inside.iter().any(|&next| next <= block);
            if has_inner_loop || matches!(data.terminator, Terminator::Barrier { .. }) {
                return None;
            }
            is_straight &= inside.len() == 1;
            own_values.extend(data.parameters.iter().chain(&data.instructions).copied());
            for &value in &data.instructions {
                match function[value].op {
                    Op::Load(access) | Op::Store(access, _) if !access.volatile => {
                        accesses.entry(access.object).or_default().push(value);
                    }
                    op if op.is_pure() => {}
                    _ => return None,
                }
            }
        }

        let is_buffer = |object: Object| matches!(kernel[object].kind, ObjectKind::Buffer { .. });
        let buffers = accesses.keys().filter(|&&object| is_buffer(object)).count();
        let mut unrolling = Unrolling { exclusive: Vec::new(), accumulators: Vec::new() };
        for (&object, values) in &accesses {
            let is_store = |value: &&Value| function[**value].op.writes_memory();
            let Some(&store) = values.iter().find(is_store) else { continue };
            if is_buffer(object) && buffers > 1 {
                unrolling.exclusive.push(object);
            }
            let Instruction { op, ty, .. } = &function[store];
            let is_fixed = |access: &Access| {
                access.condition.is_none() && !own_values.contains(&access.offset)
            };
            let is_same = |value: &Value| {
                function[*value].op.access() == op.access() && function[*value].ty == *ty
            };
            if is_straight && op.access().is_some_and(is_fixed) && values.iter().all(is_same) {
                unrolling.accumulators.push(store);
            }
        }
        (!accesses.is_empty()).then_some(unrolling)
    }
}

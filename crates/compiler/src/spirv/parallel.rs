//! The instructions through which work-items cooperate: barriers, atomic operations and work-group copies.

use super::emitter::{Emitter, Operand, Pointer};
use super::error::{Error, Result};
use super::memory::copy_value;
use super::operation::Operation;
use crate::ir::{
    self, Access, AtomicOp, BinaryOp, Builder, CastOp, CompareOp, Query, Space, Type, Value,
};
use spirv::{MemorySemantics, Op, Scope};

/// Translates an operation, if it is one of this file's.
pub fn translate(emitter: &mut Emitter, operation: &Operation) -> Result<Option<Vec<Value>>> {
    Ok(Some(match (operation.op, &operation.operands[..]) {
        (Op::ControlBarrier, [scope, _, semantics]) => {
            require_work_group(emitter, scope)?;
            let global = may_have(emitter, semantics, MemorySemantics::CROSS_WORKGROUP_MEMORY)?;
            emitter.builder.barrier(global);
            Vec::new()
        }
        (Op::MemoryBarrier, _) => {
            emitter.builder.push(ir::Op::Fence, Type::I1);
            Vec::new()
        }
        (Op::GroupAsyncCopy, [scope, target, source, count, stride, event]) => {
            require_work_group(emitter, scope)?;
            group_copy(emitter, operation, [target, source], count, stride)?;
            event.parts.to_vec()
        }
        (Op::GroupWaitEvents, _) => {
            emitter.builder.barrier(true);
            Vec::new()
        }
        (op, [pointer, _, semantics, values @ ..]) if is_atomic(op) => {
            // The IR's atomic operations are relaxed, like those of OpenCL 1.2.
            let orders = MemorySemantics::ACQUIRE
                | MemorySemantics::RELEASE
                | MemorySemantics::ACQUIRE_RELEASE
                | MemorySemantics::SEQUENTIALLY_CONSISTENT;
            let is_ordered = may_have(emitter, semantics, orders)?;
            let fence = |emitter: &mut Emitter| {
                is_ordered.then(|| emitter.builder.push(ir::Op::Fence, Type::I1))
            };
            fence(emitter);
            let access = emitter.access(pointer.pointer()?);
            let result = atomic(&mut emitter.builder, operation, access, values)?;
            fence(emitter);
            result
        }
        _ => return Ok(None),
    }))
}

fn is_atomic(op: Op) -> bool {
    (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&(op as u32))
        || matches!(op, Op::AtomicFlagTestAndSet | Op::AtomicFlagClear)
}

fn require_work_group(emitter: &Emitter, scope: &Operand) -> Result {
    if emitter.builder.as_constant(scope.scalar()?) == Some(Scope::Workgroup as u64) {
        Ok(())
    } else {
        Err(Error::unsupported("sub-groups"))
    }
}

/// Whether memory semantics, which need not be constant, may have any of some flags.
fn may_have(emitter: &Emitter, semantics: &Operand, flags: MemorySemantics) -> Result<bool> {
    Ok(emitter
        .builder
        .as_constant(semantics.scalar()?)
        .is_none_or(|bits| bits & u64::from(flags.bits()) != 0))
}

fn atomic(
    builder: &mut Builder,
    operation: &Operation,
    access: Access,
    values: &[Operand],
) -> Result<Vec<Value>> {
    let volatile = Access { volatile: true, ..access };
    let mut integers = Vec::new();
    for value in values {
        integers.push(builder.cast(
            CastOp::Bitcast,
            value.scalar()?,
            value.layout.scalar()?.as_integer(),
        ));
    }
    match (operation.op, &integers[..]) {
        (Op::AtomicStore, &[value]) => builder.store(volatile, value),
        (Op::AtomicFlagClear, []) => {
            let zero = builder.constant(Type::I32, 0);
            builder.store(volatile, zero);
        }
        (Op::AtomicFlagTestAndSet, []) => {
            let one = builder.constant(Type::I32, 1);
            let old = builder.push(ir::Op::Atomic(AtomicOp::Exchange, access, one), Type::I32);
            return Ok(vec![builder.compare_constant(CompareOp::Ne, old, 0)]);
        }
        (op, integers) => {
            let result = operation.result_layout()?.scalar()?;
            let ty = result.as_integer();
            let op = match (op, integers) {
                (Op::AtomicLoad, []) => ir::Op::Load(volatile),
                (
                    Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak,
                    &[_, new, expected],
                ) => ir::Op::CompareExchange { access, expected, new },
                (Op::AtomicIIncrement, []) => {
                    ir::Op::Atomic(AtomicOp::Add, access, builder.int(ty, 1))
                }
                (Op::AtomicIDecrement, []) => {
                    ir::Op::Atomic(AtomicOp::Add, access, builder.int(ty, -1))
                }
                (Op::AtomicISub, &[value]) => {
                    let zero = builder.constant(ty, 0);
                    ir::Op::Atomic(
                        AtomicOp::Add,
                        access,
                        builder.binary(BinaryOp::Sub, zero, value),
                    )
                }
                (op, &[value]) if let Some(op) = combination(op) => {
                    ir::Op::Atomic(op, access, value)
                }
                _ => return Err(operation.malformed()),
            };
            let old = builder.push(op, ty);
            return Ok(vec![builder.cast(CastOp::Bitcast, old, result)]);
        }
    }
    Ok(Vec::new())
}

fn combination(op: Op) -> Option<AtomicOp> {
    Some(match op {
        Op::AtomicExchange => AtomicOp::Exchange,
        Op::AtomicIAdd => AtomicOp::Add,
        Op::AtomicSMin => AtomicOp::SMin,
        Op::AtomicUMin => AtomicOp::UMin,
        Op::AtomicSMax => AtomicOp::SMax,
        Op::AtomicUMax => AtomicOp::UMax,
        Op::AtomicAnd => AtomicOp::And,
        Op::AtomicOr => AtomicOp::Or,
        Op::AtomicXor => AtomicOp::Xor,
        _ => return None,
    })
}

/// A position in three dimensions as one number, with dimension 0 changing fastest.
pub fn linear_index(builder: &mut Builder, position: [Value; 3], size: Query) -> Value {
    let mut index = position[2];
    for dimension in [1, 0] {
        let size = builder.query(size, dimension);
        index = builder.binary(BinaryOp::Mul, index, size);
        index = builder.binary(BinaryOp::Add, index, position[usize::from(dimension)]);
    }
    index
}

/// Each work-item copies its share of the elements at once, so that waiting for the copy is only a barrier.
fn group_copy(
    emitter: &mut Emitter,
    operation: &Operation,
    ends: [&Operand; 2],
    count: &Operand,
    stride: &Operand,
) -> Result {
    let element = operation.module.pointee(&ends[0].layout)?;
    let pointers = [ends[0].pointer()?, ends[1].pointer()?];
    let (count, stride) = (emitter.index(count, false)?, emitter.index(stride, false)?);
    let builder = &mut emitter.builder;
    let local_id = [0, 1, 2].map(|dimension| builder.query(Query::LocalId, dimension));
    let first = linear_index(builder, local_id, Query::LocalSize);
    let [width, height, depth] =
        [0, 1, 2].map(|dimension| builder.query(Query::LocalSize, dimension));
    let area = builder.binary(BinaryOp::Mul, width, height);
    let group_size = builder.binary(BinaryOp::Mul, area, depth);
    emitter.count(first, count, group_size, |emitter, index| {
        let strided = emitter.builder.binary(BinaryOp::Mul, index, stride);
        let place = |pointer: Pointer| {
            emitter.advance(
                pointer,
                if pointer.space == Some(Space::Local) { index } else { strided },
                element.size,
            )
        };
        let [to, from] = pointers.map(place);
        copy_value(emitter, to, from, element)
    })
}

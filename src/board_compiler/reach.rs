//! Works out how far into each buffer a launch can reach, so that a small launch on a large buffer does
//! not pay for moving or clearing all of it.
//!
//! It follows the range of each integer that an offset is computed from. A value that comes from memory
//! or from a loop can be anything. The kernel still checks each access against the size that it is given.

use std::ops::Range;

use almacl_compiler::ir::{self, BinaryOp, CastOp, ObjectKind, Op, Query, Type, Value};
use almacl_compiler::launch::NdRange;
use almacl_device::{Argument, MemoryId};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A smaller buffer is cheaper to move whole than to think about.
const SMALLEST_NARROWED: u64 = 256 << 10;
/// A narrowed window has a power of two bytes, and at least this many, so that like launches get equal ones.
const SMALLEST_WINDOW: u64 = 4 << 10;

/// The instructions that a kernel's offsets into buffers come from.
pub(super) struct Offsets {
    /// Each with its type. An operand is the index of an earlier one.
    steps: Vec<(Op, Type)>,
    accesses: Vec<Access>,
}

struct Access {
    parameter: usize,
    /// The step that gives the offset.
    offset: usize,
    size: u32,
}

/// The least and the greatest that a value can be, read as a signed number.
#[derive(Clone, Copy, Debug)]
struct Interval {
    low: i128,
    high: i128,
}

impl Offsets {
    pub(super) fn of(kernel: &ir::Kernel) -> Self {
        let function = &kernel.function;
        let parameter_of = |op: &Op| match kernel[op.access()?.object].kind {
            ObjectKind::Buffer { parameter } => Some(parameter as usize),
            _ => None,
        };
        let mut is_needed = vec![false; function.values.len()];
        let mut accesses = Vec::new();
        for instruction in &function.values {
            if let (Some(parameter), Some(access)) =
                (parameter_of(&instruction.op), instruction.op.access())
            {
                is_needed[access.offset.index()] = true;
                accesses.push((parameter, access.offset, instruction.ty.bytes()));
            }
        }
        for value in function.value_ids().rev() {
            if is_needed[value.index()] && function[value].op.is_pure() {
                for operand in function[value].op.operands() {
                    is_needed[operand.index()] = true;
                }
            }
        }

        let mut steps = Vec::new();
        let mut step_of = FxHashMap::default();
        for value in function.value_ids().filter(|value| is_needed[value.index()]) {
            let mut op = function[value].op;
            if op.is_pure() && op.operands().all(|operand| step_of.contains_key(&operand)) {
                op.map_operands(|operand| Value::new(step_of[&operand]));
            } else {
                op = Op::Parameter;
            }
            step_of.insert(value, steps.len());
            steps.push((op, function[value].ty));
        }
        let accesses = (accesses.into_iter())
            .map(|(parameter, offset, size)| Access { parameter, offset: step_of[&offset], size })
            .collect();
        Self { steps, accesses }
    }

    /// Whether any of a launch's buffers is large enough for `narrow` to be worth its time.
    pub(super) fn may_pay(arguments: &[Argument]) -> bool {
        let mut windows = arguments.iter().filter_map(bytes_of);
        windows.any(|(_, window)| window.end - window.start >= SMALLEST_NARROWED)
    }

    /// Ends the window of each large buffer soon after the last byte that the launch can reach.
    pub(super) fn narrow(&self, range: &NdRange, arguments: &mut [Argument]) {
        let mut intervals = SmallVec::<[Interval; 32]>::new();
        for (op, ty) in &self.steps {
            let operand = |value: Value| (intervals[value.index()], self.steps[value.index()].1);
            let interval = evaluate(op, *ty, range, arguments, operand);
            intervals.push(Interval::fit(interval, *ty));
        }
        let mut sizes: SmallVec<[u64; 8]> = smallvec![SMALLEST_WINDOW; arguments.len()];
        for access in &self.accesses {
            let end = (intervals[access.offset].high + i128::from(access.size)).max(0) as u64;
            let size = end.checked_next_power_of_two().unwrap_or(u64::MAX);
            // Arguments that name the same bytes must go on doing so, since a kernel can compare them.
            for (index, other) in arguments.iter().enumerate() {
                if bytes_of(other) == bytes_of(&arguments[access.parameter]) {
                    sizes[index] = sizes[index].max(size);
                }
            }
        }
        for (argument, size) in arguments.iter_mut().zip(sizes) {
            if let Argument::Buffer(buffer) = argument
                && buffer.window.end - buffer.window.start >= SMALLEST_NARROWED
            {
                buffer.window.end = buffer.window.end.min(buffer.window.start.saturating_add(size));
            }
        }
    }
}

impl Interval {
    fn new(low: impl Into<i128>, high: impl Into<i128>) -> Self {
        Self { low: low.into(), high: high.into() }
    }

    fn exactly(number: impl Into<i128> + Copy) -> Self {
        Self::new(number, number)
    }

    /// All the values of a type, unless `exact` is known and does not wrap in it.
    fn fit(exact: Option<Self>, ty: Type) -> Self {
        let all = Self::new(ty.signed(ty.sign_bit()), ty.sign_bit() - 1);
        exact
            .filter(|it| ty.is_integer() && all.low <= it.low && it.high <= all.high)
            .unwrap_or(all)
    }

    /// The range of a function that only rises or only falls in each of its operands.
    fn corners(self, other: Self, function: impl Fn(i128, i128) -> i128) -> Self {
        let with = |own| [function(own, other.low), function(own, other.high)];
        let ([first, second], [third, fourth]) = (with(self.low), with(self.high));
        Self::new(
            first.min(second).min(third).min(fourth),
            first.max(second).max(third).max(fourth),
        )
    }
}

fn bytes_of(argument: &Argument) -> Option<(MemoryId, &Range<u64>)> {
    match argument {
        Argument::Buffer(buffer) => Some((buffer.memory, &buffer.window)),
        _ => None,
    }
}

/// The range of an operation's result before it wraps, or `None` if nothing is known of it.
fn evaluate(
    op: &Op,
    ty: Type,
    range: &NdRange,
    arguments: &[Argument],
    operand: impl Fn(Value) -> (Interval, Type),
) -> Option<Interval> {
    match *op {
        Op::Const(bits) => Some(Interval::exactly(ty.signed(bits))),
        Op::Argument { index, offset } => {
            let Argument::Bytes(bytes) = arguments.get(index as usize)? else { return None };
            Some(Interval::exactly(ty.signed(ty.read(bytes.get(offset as usize..)?)?)))
        }
        Op::Query(query, dimension) => Some(query_range(query, dimension, range)),
        Op::Binary(op, left, right) => binary(op, ty, operand(left).0, operand(right).0),
        Op::Cast(op, value) => cast(op, operand(value)),
        Op::Select(_, first, second) => {
            let (first, second) = (operand(first).0, operand(second).0);
            Some(Interval::new(first.low.min(second.low), first.high.max(second.high)))
        }
        _ => None,
    }
}

fn query_range(query: Query, dimension: u8, range: &NdRange) -> Interval {
    let last_group = range.group_counts().map(|count| count - 1);
    let of_last_item = range.query(query, dimension, last_group, range.group_size() - 1);
    Interval::new(range.query(query, dimension, [0; 3], 0), of_last_item)
}

fn binary(op: BinaryOp, ty: Type, left: Interval, right: Interval) -> Option<Interval> {
    let is_shift_count = right.low >= 0 && right.high < ty.bits().into();
    let is_plain_division = left.low >= 0 && right.low > 0;
    Some(match op {
        BinaryOp::Add => left.corners(right, |a, b| a + b),
        BinaryOp::Sub => left.corners(right, |a, b| a - b),
        BinaryOp::Mul => left.corners(right, |a, b| a * b),
        BinaryOp::Shl if is_shift_count => left.corners(right, |a, b| a << b),
        BinaryOp::AShr if is_shift_count => left.corners(right, |a, b| a >> b),
        BinaryOp::LShr if is_shift_count && left.low >= 0 => left.corners(right, |a, b| a >> b),
        BinaryOp::UDiv | BinaryOp::SDiv if is_plain_division => left.corners(right, |a, b| a / b),
        BinaryOp::URem | BinaryOp::SRem if is_plain_division => {
            Interval::new(0, left.high.min(right.high - 1))
        }
        BinaryOp::And => {
            let not_negative = [left, right].into_iter().filter(|operand| operand.low >= 0);
            Interval::new(0, not_negative.map(|operand| operand.high).min()?)
        }
        BinaryOp::Or | BinaryOp::Xor if left.low >= 0 && right.low >= 0 => {
            Interval::new(0, left.high + right.high)
        }
        _ => return None,
    })
}

fn cast(op: CastOp, (value, from): (Interval, Type)) -> Option<Interval> {
    match op {
        CastOp::ZExt if value.low < 0 => Some(Interval::new(0, from.mask())),
        CastOp::ZExt | CastOp::SExt | CastOp::Trunc => Some(value),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use almacl_compiler::ir::semantics;

    use super::*;

    const TYPES: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];

    /// An interval of any scale, and the bits of a value in it, which is often at one of its ends.
    fn any_value(rng: &mut fastrand::Rng, ty: Type) -> (Interval, u64) {
        let mut any_number = || ty.signed(rng.u64(..)) >> rng.u32(0..ty.bits());
        let (first, second) = (any_number(), any_number());
        let (low, high) = (first.min(second), first.max(second));
        let number = [low, high, rng.i64(low..=high)][rng.usize(..3)];
        (Interval::new(low, high), number as u64 & ty.mask())
    }

    #[test]
    fn every_result_lies_in_its_interval() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut bounded = 0;
        let mut check = |interval: Option<Interval>, ty: Type, bits: u64| {
            let Interval { low, high } = Interval::fit(interval, ty);
            bounded += usize::from(high - low < ty.mask().into());
            (low..=high).contains(&ty.signed(bits).into())
        };
        for _ in 0..5000 {
            let ty = TYPES[rng.usize(..4)];
            let ((left, a), (right, b)) = (any_value(&mut rng, ty), any_value(&mut rng, ty));
            for &op in BinaryOp::ALL.iter().filter(|op| !op.is_float()) {
                let is_inside =
                    check(binary(op, ty, left, right), ty, semantics::binary(op, ty, a, b));
                assert!(is_inside, "{op:?} {ty:?} {left:?} {right:?} {a} {b}");
            }
            let to = TYPES[rng.usize(..4)];
            let casts: &[_] =
                if to > ty { &[CastOp::ZExt, CastOp::SExt] } else { &[CastOp::Trunc] };
            for &op in casts {
                let is_inside = check(cast(op, (left, ty)), to, semantics::cast(op, ty, to, a));
                assert!(is_inside, "{op:?} {ty:?} {to:?} {left:?} {a}");
            }
        }
        assert!(bounded > 10_000);
    }
}

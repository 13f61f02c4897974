//! The last steps by which an access computes its offset.
//!
//! Those are usually all that needs vectors of 64-bit integers, which are slow. So the code that
//! checks an access repeats them in scalars, for the lanes that it needs.

use super::scalar;
use super::shape::Shape;
use super::values::Values;
use crate::ir::{BinaryOp, CastOp, Op, Type, Value};
use cranelift_codegen::ir as clif;
use cranelift_frontend::FunctionBuilder;

const MAX_STEPS: usize = 6;

/// No offset wraps around between two indices whose scale is below this.
const MAX_SCALE: u64 = 1 << 20;

/// The offset is `value * scale` plus something uniform, wherever `value` is between 0 and 2^31.
#[derive(Clone, Copy)]
pub struct Index {
    /// An integer of up to 32 bits.
    pub value: Value,
    pub scale: u64,
}

pub struct OffsetSteps {
    /// The value that the first step takes, or the offset itself if there are no steps.
    pub source: Value,
    /// Each takes the result of the one before, and perhaps a value that is uniform or linear.
    steps: Vec<Value>,
}

impl OffsetSteps {
    pub fn new(values: &Values, offset: Value) -> OffsetSteps {
        let has_vectors = |value: Value| values.shape(value).has_vectors();
        let (mut steps, mut source) = (Vec::new(), offset);
        while has_vectors(source) && values.ty(source) == Type::I64 && steps.len() < MAX_STEPS {
            let previous = match values.function[source].op {
                Op::Cast(_, x) if values.ty(x).is_integer() && values.ty(x) != Type::I1 => x,
                Op::Binary(_, x, y) if has_vectors(x) && !has_vectors(y) => x,
                Op::Binary(_, x, y) if has_vectors(y) && !has_vectors(x) => y,
                _ => break,
            };
            steps.insert(0, source);
            source = previous;
        }
        OffsetSteps { source, steps }
    }

    /// Computes the offset of `lane`, an `I64`, from that lane's value of `source`.
    pub fn compute(
        &self,
        b: &mut FunctionBuilder,
        values: &Values,
        source: clif::Value,
        lane: clif::Value,
    ) -> clif::Value {
        let (mut previous, mut result) = (self.source, source);
        for &step in &self.steps {
            let op = values.function[step].op;
            let mut scalars = Vec::new();
            for operand in op.operands() {
                scalars.push(if operand == previous {
                    result
                } else {
                    values.lane(b, operand, lane)
                });
            }
            result = scalar::compute(b, op, Type::I64, values.ty(previous), &scalars);
            previous = step;
        }
        result
    }

    /// The offset as a function of a narrow index, if it is a simple one.
    pub fn index(&self, values: &Values) -> Option<Index> {
        let function = values.function;
        let (&first, rest) = self.steps.split_first()?;
        match function[first].op {
            Op::Cast(CastOp::ZExt, _) => {}
            Op::Cast(CastOp::SExt, narrow) if values.ty(narrow) == Type::I32 => {}
            _ => return None,
        }
        let is_uniform = |value: Value| values.shape(value) == Shape::Uniform;
        let mut scale = 1u64;
        for &step in rest {
            let factor = match function[step].op {
                Op::Binary(BinaryOp::Add, x, y) if is_uniform(x) || is_uniform(y) => 1,
                Op::Binary(BinaryOp::Sub, _, y) if is_uniform(y) => 1,
                Op::Binary(BinaryOp::Mul, _, y) => function.constant(y)?,
                Op::Binary(BinaryOp::Shl, _, y) => 1 << (function.constant(y)? % 64),
                _ => return None,
            };
            scale = scale.checked_mul(factor).filter(|&scale| scale < MAX_SCALE)?;
        }
        Some(Index { value: self.source, scale })
    }
}

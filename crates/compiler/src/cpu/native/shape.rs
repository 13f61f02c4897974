//! How a value differs between the lanes of a gang.

use crate::ir::{BinaryOp, CastOp, Kernel, Op, Query, Space, Type, Value};

/// Which work-items run together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gang {
    /// 1, 4, 8 or 16.
    pub lanes: u32,
    /// The dimension in which the lanes are neighbours.
    pub dimension: usize,
}

impl Gang {
    pub const SCALAR: Gang = Gang { lanes: 1, dimension: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// All lanes have the same value, which is computed once.
    Uniform,
    /// Lane `i` has the integer `base + i * stride`, wrapped to its type.
    Linear {
        /// The bits of the stride, if it is a constant.
        stride: Option<u64>,
        /// The value comes from extending a narrower one, so it is linear only if that did not
        /// wrap between two lanes. The code checks this, and also computes the value as a vector.
        is_guarded: bool,
    },
    Varying,
}

impl Shape {
    /// The bits of the stride, if it is a constant.
    pub fn stride(self) -> Option<u64> {
        match self {
            Shape::Uniform => Some(0),
            Shape::Linear { stride, .. } => stride,
            Shape::Varying => None,
        }
    }

    pub fn is_guarded(self) -> bool {
        matches!(self, Shape::Linear { is_guarded: true, .. })
    }

    /// Whether the value is held in vectors, because no two scalars are sure to describe it.
    pub fn has_vectors(self) -> bool {
        self == Shape::Varying || self.is_guarded()
    }

    /// The shape of a value that all lanes take from either of two others.
    pub fn join(self, other: Shape) -> Shape {
        if self == other {
            return self;
        }
        let stride = self.stride().filter(|_| self.stride() == other.stride());
        linear(stride, self, other)
    }
}

/// The shape of a linear function of two operands.
fn linear(stride: Option<u64>, a: Shape, b: Shape) -> Shape {
    if a == Shape::Varying || b == Shape::Varying {
        return Shape::Varying;
    }
    Shape::Linear { stride, is_guarded: a.is_guarded() || b.is_guarded() }
}

/// The shape of an instruction's result, given the shapes of its operands.
pub fn of_instruction(kernel: &Kernel, gang: Gang, shapes: &[Shape], value: Value) -> Shape {
    let function = &kernel.function;
    let (op, ty) = (function[value].op, function[value].ty);
    let shape = |operand: Value| shapes[operand.index()];
    if gang.lanes == 1 {
        return Shape::Uniform;
    }
    let is_private = op.access().is_some_and(|it| kernel[it.object].kind.space() == Space::Private);
    match op {
        Op::Query(Query::GlobalId | Query::LocalId, dimension)
            if usize::from(dimension) == gang.dimension =>
        {
            Shape::Linear { stride: Some(1), is_guarded: false }
        }
        _ if is_private || op.is_atomic() => Shape::Varying,
        _ if op.operands().all(|operand| shape(operand) == Shape::Uniform) => Shape::Uniform,
        _ if ty == Type::I1 => Shape::Varying,
        Op::Binary(op, a, b) => {
            let factors = match op {
                BinaryOp::Add | BinaryOp::Sub => (shape(a).stride(), shape(b).stride()),
                BinaryOp::Mul | BinaryOp::Shl if shape(b) == Shape::Uniform => {
                    (shape(a).stride(), function.constant(b))
                }
                BinaryOp::Mul if shape(a) == Shape::Uniform => {
                    (function.constant(a), shape(b).stride())
                }
                _ => return Shape::Varying,
            };
            let stride = match factors {
                (Some(a), Some(b)) => Some(crate::ir::semantics::binary(op, ty, a, b)),
                _ => None,
            };
            linear(stride, shape(a), shape(b))
        }
        Op::Cast(CastOp::Trunc, a) => {
            linear(shape(a).stride().map(|stride| stride & ty.mask()), shape(a), shape(a))
        }
        Op::Cast(CastOp::ZExt | CastOp::SExt, a) if shape(a) != Shape::Varying => {
            let extend = |stride| function[a].ty.signed(stride) as u64 & ty.mask();
            Shape::Linear { stride: shape(a).stride().map(extend), is_guarded: true }
        }
        _ => Shape::Varying,
    }
}

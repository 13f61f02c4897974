//! The Cranelift values that stand for each value of the kernel, and the arithmetic on them.

use super::nan::NanPlan;
use super::scalar;
use super::shape::Shape;
use super::vector::{self, Vectors};
use crate::ir::{BinaryOp, CastOp, Function, Op, Type, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use cranelift_frontend::FunctionBuilder;

/// The parts of one value. Its [`Shape`] says which are present.
#[derive(Clone, Default)]
pub struct Parts {
    /// The value of lane 0, unless the value is varying.
    pub base: Option<clif::Value>,
    /// The stride of a linear value, unless it is a constant.
    pub stride: Option<clif::Value>,
    /// The conditions under which a guarded value is linear.
    pub guards: Vec<clif::Value>,
    pub vectors: Vectors,
}

impl Parts {
    pub fn scalar(base: clif::Value) -> Parts {
        Parts { base: Some(base), ..Parts::default() }
    }

    pub fn vectors(vectors: Vectors) -> Parts {
        Parts { vectors, ..Parts::default() }
    }
}

pub struct Values<'a> {
    pub function: &'a Function,
    pub lanes: u32,
    shapes: &'a [Shape],
    nan_plan: NanPlan,
    parts: Vec<Parts>,
}

impl<'a> Values<'a> {
    pub fn new(function: &'a Function, shapes: &'a [Shape], lanes: u32) -> Values<'a> {
        let parts = vec![Parts::default(); function.values.len()];
        Values { function, lanes, shapes, nan_plan: NanPlan::new(function), parts }
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.shapes[value.index()]
    }

    pub fn ty(&self, value: Value) -> Type {
        self.function[value].ty
    }

    pub fn define(&mut self, b: &mut FunctionBuilder, value: Value, mut parts: Parts) {
        if let (Shape::Uniform, Some(base), true) = (self.shape(value), parts.base, self.lanes > 1)
        {
            // Made here, the copies are outside the loops that use them.
            parts.vectors = vector::splat(b, self.ty(value), self.lanes, base);
        }
        self.parts[value.index()] = parts;
    }

    /// The value of lane 0 of a uniform or linear value.
    pub fn base(&self, b: &mut FunctionBuilder, value: Value) -> clif::Value {
        // Constants are made where they are used, so that they occupy no register until then.
        match self.function.constant(value) {
            Some(bits) => scalar::constant(b, self.ty(value), bits),
            None => self.parts[value.index()].base.expect("the value is not varying"),
        }
    }

    /// The stride of a uniform or linear value.
    pub fn stride(&self, b: &mut FunctionBuilder, value: Value) -> clif::Value {
        match self.shape(value).stride() {
            Some(bits) => scalar::constant(b, self.ty(value), bits),
            None => self.parts[value.index()].stride.expect("the value is linear"),
        }
    }

    /// The value that `lane`, an `I64`, has of a uniform or linear value.
    pub fn lane(&self, b: &mut FunctionBuilder, value: Value, lane: clif::Value) -> clif::Value {
        let base = self.base(b, value);
        if self.shape(value) == Shape::Uniform {
            return base;
        }
        let lane = scalar::resize(b, self.ty(value), lane, false);
        let stride = self.stride(b, value);
        let distance = b.ins().imul(lane, stride);
        b.ins().iadd(base, distance)
    }

    pub fn guards(&self, value: Value) -> &[clif::Value] {
        &self.parts[value.index()].guards
    }

    /// A value of any shape, as vectors.
    pub fn vectors(&self, b: &mut FunctionBuilder, value: Value) -> Vectors {
        let (shape, ty) = (self.shape(value), self.ty(value));
        if let Some(bits) = self.function.constant(value) {
            return vec![vector::repeated(b, ty, bits); vector::count(ty, self.lanes)];
        }
        if shape.has_vectors() || shape == Shape::Uniform {
            return self.parts[value.index()].vectors.clone();
        }
        let base = self.base(b, value);
        let bases = vector::splat(b, ty, self.lanes, base);
        let steps = match shape.stride() {
            Some(stride) => vector::constant(b, ty, self.lanes, |lane| lane.wrapping_mul(stride)),
            None => {
                let stride = self.stride(b, value);
                let strides = vector::splat(b, ty, self.lanes, stride);
                let lanes = vector::constant(b, ty, self.lanes, |lane| lane);
                vector::binary(b, BinaryOp::Mul, ty, &strides, &lanes)
            }
        };
        vector::binary(b, BinaryOp::Add, ty, &bases, &steps)
    }

    /// A uniform operand, with the bits that `user` must see.
    pub fn scalar_for(&self, b: &mut FunctionBuilder, user: Value, operand: Value) -> clif::Value {
        let base = self.base(b, operand);
        if self.nan_plan.must_replace(user, operand) {
            scalar::replace_nan(b, self.ty(operand), base)
        } else {
            base
        }
    }

    /// An operand of any shape, with the bits that `user` must see.
    pub fn vectors_for(&self, b: &mut FunctionBuilder, user: Value, operand: Value) -> Vectors {
        let vectors = self.vectors(b, operand);
        if self.nan_plan.must_replace(user, operand) {
            vector::replace_nan(b, self.ty(operand), &vectors)
        } else {
            vectors
        }
    }

    /// The lanes of `mask` in which `condition` is true.
    pub fn restrict(
        &self,
        b: &mut FunctionBuilder,
        mask: clif::Value,
        condition: Value,
    ) -> clif::Value {
        let lanes = if self.shape(condition) == Shape::Uniform {
            let condition = self.base(b, condition);
            scalar::cast(b, CastOp::SExt, Type::I1, Type::I32, condition)
        } else {
            let vectors = self.vectors(b, condition);
            vector::to_mask(b, &vectors)
        };
        b.ins().band(mask, lanes)
    }

    /// Computes an arithmetic instruction. Cranelift drops the parts that nothing uses.
    pub fn compute(&mut self, b: &mut FunctionBuilder, value: Value) {
        let (op, ty, shape) = (self.function[value].op, self.ty(value), self.shape(value));
        let operands: Vec<Value> = op.operands().collect();
        let mut parts = Parts::default();
        if shape != Shape::Varying {
            let bases: Vec<_> = operands.iter().map(|&it| self.scalar_for(b, value, it)).collect();
            parts.base = Some(scalar::compute(b, op, ty, self.ty(operands[0]), &bases));
            if shape.stride().is_none() {
                parts.stride = Some(self.compute_stride(b, op, ty));
            }
        }
        if shape.is_guarded() {
            parts.guards = self.compute_guards(b, op);
        }
        if shape.has_vectors() {
            parts.vectors = self.compute_vectors(b, value, &operands);
        }
        self.define(b, value, parts);
    }

    fn compute_stride(&self, b: &mut FunctionBuilder, op: Op, ty: Type) -> clif::Value {
        match op {
            Op::Binary(BinaryOp::Add | BinaryOp::Sub, x, y) if self.shape(y) == Shape::Uniform => {
                self.stride(b, x)
            }
            Op::Binary(BinaryOp::Add, x, y) if self.shape(x) == Shape::Uniform => self.stride(b, y),
            Op::Binary(op, x, y) => {
                let is_sum = matches!(op, BinaryOp::Add | BinaryOp::Sub);
                let [x, y] = [x, y].map(|operand| {
                    if is_sum || self.shape(operand) != Shape::Uniform {
                        self.stride(b, operand)
                    } else {
                        self.base(b, operand)
                    }
                });
                scalar::binary(b, op, ty, x, y)
            }
            Op::Cast(_, x) => {
                let stride = self.stride(b, x);
                scalar::resize(b, ty, stride, true)
            }
            _ => unreachable!("{op:?} is not linear"),
        }
    }

    fn compute_guards(&self, b: &mut FunctionBuilder, op: Op) -> Vec<clif::Value> {
        let mut guards: Vec<_> = op.operands().flat_map(|it| self.guards(it)).copied().collect();
        if let Op::Cast(op @ (CastOp::ZExt | CastOp::SExt), narrow) = op {
            guards.push(self.does_not_wrap(b, narrow, op == CastOp::SExt));
        }
        guards.sort_unstable();
        guards.dedup();
        // Each guard is a branch at each access, so long lists are folded into one condition.
        if guards.len() > 2 { vec![all_of(b, &guards)] } else { guards }
    }

    /// Whether the last lane of a narrow linear value is reached from the first without wrapping.
    fn does_not_wrap(&self, b: &mut FunctionBuilder, narrow: Value, signed: bool) -> clif::Value {
        let (ty, base) = (self.ty(narrow), self.base(b, narrow));
        let steps = u64::from(self.lanes - 1);
        if let Some(stride) = self.shape(narrow).stride()
            && stride * steps < ty.sign_bit()
        {
            let (condition, largest) = if signed {
                (IntCC::SignedLessThanOrEqual, ty.sign_bit() - 1)
            } else {
                (IntCC::UnsignedLessThanOrEqual, ty.mask())
            };
            let limit = scalar::constant(b, ty, largest - stride * steps);
            return b.ins().icmp(condition, base, limit);
        }
        let first = scalar::resize(b, Type::I64, base, signed);
        let stride = self.stride(b, narrow);
        let stride = scalar::resize(b, Type::I64, stride, true);
        let span = b.ins().imul_imm_u(stride, steps as i64);
        let last = b.ins().iadd(first, span);
        let wrapped = scalar::resize(b, ty, last, signed);
        let wrapped = scalar::resize(b, Type::I64, wrapped, signed);
        b.ins().icmp(IntCC::Equal, wrapped, last)
    }

    fn compute_vectors(
        &self,
        b: &mut FunctionBuilder,
        value: Value,
        operands: &[Value],
    ) -> Vectors {
        let (op, ty, from) = (self.function[value].op, self.ty(value), self.ty(operands[0]));
        let vectors: Vec<_> = operands.iter().map(|&it| self.vectors_for(b, value, it)).collect();
        if let Op::Binary(op, _, count) = op
            && vector::is_shift(op)
            && self.shape(count) == Shape::Uniform
        {
            let count = match self.function.constant(count) {
                Some(bits) => scalar::constant(b, ty, bits % u64::from(ty.bits())),
                None => {
                    let count = self.base(b, count);
                    b.ins().band_imm_u(count, i64::from(ty.bits() - 1))
                }
            };
            return vector::shift(b, op, ty, &vectors[0], count);
        }
        if vector::supports(op, ty, from) {
            return vector::compute(b, op, ty, from, &vectors);
        }
        vector::build(b, ty, self.lanes, |b, lane| {
            let mut scalars = Vec::new();
            for (&operand, vectors) in operands.iter().zip(&vectors) {
                scalars.push(match self.shape(operand) {
                    Shape::Uniform => self.base(b, operand),
                    _ => vector::extract(b, self.ty(operand), vectors, lane),
                });
            }
            scalar::compute(b, op, ty, from, &scalars)
        })
    }

    /// The types of the list that `flatten` makes for a block parameter.
    pub fn flat_types(&self, parameter: Value) -> Vec<clif::Type> {
        let (shape, ty) = (self.shape(parameter), self.ty(parameter));
        let mut list = Vec::new();
        if shape.has_vectors() {
            list.resize(vector::count(ty, self.lanes), vector::clif_type(ty));
        }
        if shape != Shape::Varying {
            list.push(scalar::clif_type(ty));
            if shape.stride().is_none() {
                list.push(scalar::clif_type(ty));
            }
        }
        if shape.is_guarded() {
            list.push(types::I8);
        }
        list
    }

    /// Lists the parts that a block parameter gets from an argument.
    pub fn flatten(
        &self,
        b: &mut FunctionBuilder,
        parameter: Value,
        argument: Value,
    ) -> Vec<clif::Value> {
        let shape = self.shape(parameter);
        let mut list = Vec::new();
        if shape.has_vectors() {
            list = self.vectors_for(b, parameter, argument);
        }
        if shape != Shape::Varying {
            list.push(self.scalar_for(b, parameter, argument));
            if shape.stride().is_none() {
                list.push(self.stride(b, argument));
            }
        }
        if shape.is_guarded() {
            list.push(all_of(b, self.guards(argument)));
        }
        list
    }

    /// Defines a block parameter from a list that `flatten` made.
    pub fn define_flat(
        &mut self,
        b: &mut FunctionBuilder,
        parameter: Value,
        mut list: Vec<clif::Value>,
    ) {
        let shape = self.shape(parameter);
        let mut parts = Parts::default();
        if shape.is_guarded() {
            parts.guards.extend(list.pop());
        }
        if shape != Shape::Varying {
            if shape.stride().is_none() {
                parts.stride = list.pop();
            }
            parts.base = list.pop();
        }
        parts.vectors = list;
        self.define(b, parameter, parts);
    }
}

fn all_of(b: &mut FunctionBuilder, conditions: &[clif::Value]) -> clif::Value {
    let all = conditions.iter().copied().reduce(|x, y| b.ins().band(x, y));
    all.unwrap_or_else(|| scalar::constant(b, Type::I1, 1))
}

//! Loads, stores and atomic operations of a gang.
//!
//! If the offsets are linear, one check covers all lanes, and adjacent elements move as vectors.
//! Everything else, and every access that fails that check, goes through a loop over the active
//! lanes that checks each of them.

use super::blocks::{cold_block, enter, enter_loop, jump, jump_if, require};
use super::objects::{LaneAccess, Objects};
use super::scalar;
use super::shape::Shape;
use super::values::{Parts, Values};
use super::vector::{self, CHECKED, Vectors};
use crate::ir::{Access, Op, Type, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use cranelift_frontend::FunctionBuilder;

/// The loop over lanes passes values through rows of a stack slot. A row holds 16 lanes of 8 bytes.
const ROW_SIZE: i32 = 128;
const OFFSET_ROW: i32 = 0;
const RESULT_ROW: i32 = 1;
const FIRST_OPERAND_ROW: i32 = 2;
pub const SCRATCH_SIZE: u32 = 4 * ROW_SIZE as u32;

/// How many of the last steps of an offset's computation the loop over lanes repeats in scalars.
const MAX_OFFSET_STEPS: usize = 6;

/// The addresses of all lanes, after they have passed the checks.
enum Addresses {
    Adjacent(clif::Value),
    Strided { first: clif::Value, stride: clif::Value },
}

/// Translates one instruction that accesses memory.
pub struct GangAccess<'a, 'k> {
    pub values: &'a Values<'k>,
    pub objects: &'a mut Objects<'k>,
    pub scratch: clif::StackSlot,
    pub instruction: Value,
    pub access: Access,
    pub ty: Type,
}

impl GangAccess<'_, '_> {
    /// `mask` holds the active lanes, of which there is at least one.
    pub fn emit(&mut self, b: &mut FunctionBuilder, mask: clif::Value) -> Parts {
        let result = match self.access.condition {
            Some(condition) => self.conditional(b, mask, condition),
            None => self.unconditional(b, mask),
        };
        match self.values.shape(self.instruction) {
            Shape::Uniform => Parts { base: result.first().copied(), ..Parts::default() },
            _ => Parts::vectors(result),
        }
    }

    fn op(&self) -> Op {
        self.values.function[self.instruction].op
    }

    fn operands(&self) -> Vec<Value> {
        match self.op() {
            Op::Store(_, value) | Op::Atomic(_, _, value) => vec![value],
            Op::CompareExchange { expected, new, .. } => vec![expected, new],
            _ => Vec::new(),
        }
    }

    fn conditional(
        &mut self,
        b: &mut FunctionBuilder,
        mask: clif::Value,
        condition: Value,
    ) -> Vectors {
        let zeros = match self.values.shape(self.instruction) {
            _ if !self.op().has_result() => Vec::new(),
            Shape::Uniform => vec![scalar::constant(b, self.ty, 0)],
            _ => vector::constant(b, self.ty, self.values.lanes, |_| 0),
        };
        let done = b.create_block();
        let mask = self.values.restrict(b, mask, condition);
        let is_empty = b.ins().icmp_imm_u(IntCC::Equal, mask, 0);
        jump_if(b, is_empty, done, &zeros);
        let mut result = self.unconditional(b, mask);
        if self.op().has_result() && self.values.shape(condition) != Shape::Uniform {
            let condition = self.values.vectors(b, condition);
            result = vector::select(b, self.ty, &condition, &result, &zeros);
        }
        jump(b, done, &result);
        enter(b, done)
    }

    /// Gives the one scalar of a uniform result, or the vectors of any other.
    fn unconditional(&mut self, b: &mut FunctionBuilder, mask: clif::Value) -> Vectors {
        let (values, instruction, operands) = (self.values, self.instruction, self.operands());
        let offset_shape = values.shape(self.access.offset);
        let is_same_for_all = offset_shape == Shape::Uniform
            && operands.iter().all(|&operand| values.shape(operand) == Shape::Uniform)
            && self.objects.placement(self.access.object).lane_pitch == 0
            && !self.op().is_atomic();
        if values.lanes == 1 || is_same_for_all {
            let offset = values.base(b, self.access.offset);
            let operands =
                operands.iter().map(|&it| values.scalar_for(b, instruction, it)).collect();
            let lane = LaneAccess { lane: None, offset, operands };
            return match self.objects.access(b, instruction, &lane) {
                None => Vec::new(),
                Some(result) if values.shape(instruction) == Shape::Uniform => vec![result],
                Some(result) => vector::splat(b, self.ty, values.lanes, result),
            };
        }

        let operands: Vec<_> =
            operands.iter().map(|&operand| values.vectors_for(b, instruction, operand)).collect();
        match self.op() {
            Op::Load(_) if offset_shape != Shape::Varying => self.linear_load(b, mask),
            Op::Store(..) if offset_shape != Shape::Varying => {
                self.linear_store(b, mask, &operands);
                Vec::new()
            }
            op => {
                let results = self.each_lane(b, mask, &operands);
                if op.has_result() {
                    vector::load(b, self.ty, values.lanes, results)
                } else {
                    Vec::new()
                }
            }
        }
    }

    /// Inactive lanes are loaded too. That is harmless, since they have passed the check.
    fn linear_load(&mut self, b: &mut FunctionBuilder, mask: clif::Value) -> Vectors {
        let (ty, lanes) = (self.ty, self.values.lanes);
        let (slow, done) = (cold_block(b), b.create_block());
        let (mut address, stride) = match self.check_all_lanes(b, slow) {
            Addresses::Strided { first, stride } => (first, stride),
            Addresses::Adjacent(first) => {
                jump(b, done, &[first]);
                enter(b, slow);
                let results = self.each_lane(b, mask, &[]);
                jump(b, done, &[results]);
                let source = enter(b, done)[0];
                return vector::load(b, ty, lanes, source);
            }
        };
        let loaded = vector::build(b, ty, lanes, |b, lane| {
            if lane > 0 {
                address = b.ins().iadd(address, stride);
            }
            b.ins().load(scalar::clif_type(ty), CHECKED, address, 0)
        });
        jump(b, done, &loaded);
        enter(b, slow);
        let results = self.each_lane(b, mask, &[]);
        let loaded = vector::load(b, ty, lanes, results);
        jump(b, done, &loaded);
        enter(b, done)
    }

    fn linear_store(&mut self, b: &mut FunctionBuilder, mask: clif::Value, operands: &[Vectors]) {
        let (ty, lanes, stored) = (self.ty, self.values.lanes, &operands[0]);
        let (slow, done) = (cold_block(b), b.create_block());
        let is_full = b.ins().icmp_imm_u(IntCC::Equal, mask, (1 << lanes) - 1);
        match self.check_all_lanes(b, slow) {
            Addresses::Adjacent(first) if !self.objects.is_shared(self.access.object) => {
                // No other thread sees this memory, so inactive lanes can store what is there.
                let partial = b.create_block();
                require(b, is_full, partial);
                vector::store(b, ty, stored, first);
                jump(b, done, &[]);
                enter(b, partial);
                let old = vector::load(b, ty, lanes, first);
                let is_active = vector::from_mask(b, lanes, mask);
                let merged = vector::select(b, ty, &is_active, stored, &old);
                vector::store(b, ty, &merged, first);
            }
            Addresses::Adjacent(first) => {
                require(b, is_full, slow);
                vector::store(b, ty, stored, first);
            }
            Addresses::Strided { first: mut address, stride } => {
                require(b, is_full, slow);
                for lane in 0..lanes {
                    let element = vector::extract(b, ty, stored, lane);
                    b.ins().store(CHECKED, element, address, 0);
                    address = b.ins().iadd(address, stride);
                }
            }
        }
        jump(b, done, &[]);
        enter(b, slow);
        self.each_lane(b, mask, operands);
        jump(b, done, &[]);
        enter(b, done);
    }

    /// Goes to `otherwise` unless the offsets are linear and all, of inactive lanes too, are good.
    fn check_all_lanes(&mut self, b: &mut FunctionBuilder, otherwise: clif::Block) -> Addresses {
        let Access { object, offset, .. } = self.access;
        let (size, steps) = (u64::from(self.ty.bytes()), u64::from(self.values.lanes - 1));
        let placement = self.objects.placement(object);
        for &guard in self.values.guards(offset) {
            require(b, guard, otherwise);
        }
        let first = self.values.base(b, offset);
        self.objects.require_aligned(b, offset, first, self.ty, otherwise);

        let known_stride = self.values.shape(offset).stride();
        if let Some(stride) = known_stride.filter(|&it| it < 1 << 32 && it.is_multiple_of(size)) {
            self.objects.require_inside(b, object, first, stride * steps + size, otherwise);
            let first = self.objects.address(b, object, first);
            let stride = stride * placement.scale + placement.lane_pitch;
            if stride == size {
                return Addresses::Adjacent(first);
            }
            return Addresses::Strided { first, stride: b.ins().iconst(types::I64, stride as i64) };
        }

        let mut stride = self.values.stride(b, offset);
        self.objects.require_aligned(b, offset, stride, self.ty, otherwise);
        Objects::require_short(b, stride, otherwise);
        let span = b.ins().imul_imm_u(stride, steps as i64);
        let last = b.ins().iadd(first, span);
        self.objects.require_inside(b, object, first, size, otherwise);
        self.objects.require_inside(b, object, last, size, otherwise);
        if placement.lane_pitch > 0 {
            stride = b.ins().imul_imm_u(stride, placement.scale as i64);
            stride = b.ins().iadd_imm_u(stride, placement.lane_pitch as i64);
        }
        Addresses::Strided { first: self.objects.address(b, object, first), stride }
    }

    /// Makes the access for each active lane in turn, and gives the address of the results.
    fn each_lane(
        &mut self,
        b: &mut FunctionBuilder,
        mask: clif::Value,
        operands: &[Vectors],
    ) -> clif::Value {
        let (values, ty) = (self.values, self.ty);
        let (steps, source) = self.offset_steps();
        if values.shape(source).has_vectors() {
            let (vectors, row) = (values.vectors(b, source), self.row(b, OFFSET_ROW));
            vector::store(b, values.ty(source), &vectors, row);
        }
        for (row, vectors) in (FIRST_OPERAND_ROW..).zip(operands) {
            let row = self.row(b, row);
            vector::store(b, ty, vectors, row);
        }

        let (header, remaining) = enter_loop(b, &[mask]);
        let remaining = remaining[0];
        let lane = b.ins().ctz(remaining);
        let lane = b.ins().uextend(types::I64, lane);
        let mut offset = if values.shape(source).has_vectors() {
            self.load_element(b, OFFSET_ROW, values.ty(source), lane)
        } else {
            self.lane_of_linear(b, source, lane)
        };
        for &step in steps.iter().rev() {
            let op = values.function[step].op;
            let mut scalars = Vec::new();
            for operand in op.operands() {
                let is_previous = values.shape(operand).has_vectors() || operand == source;
                scalars.push(if is_previous {
                    offset
                } else {
                    self.lane_of_linear(b, operand, lane)
                });
            }
            let from = op.operands().next().map_or(Type::I64, |operand| values.ty(operand));
            offset = scalar::compute(b, op, Type::I64, from, &scalars);
        }
        let rows = (FIRST_OPERAND_ROW..).take(operands.len());
        let operands = rows.map(|row| self.load_element(b, row, ty, lane)).collect();
        let access = LaneAccess { lane: Some(lane), offset, operands };
        if let Some(result) = self.objects.access(b, self.instruction, &access) {
            let address = self.element(b, RESULT_ROW, ty, lane);
            b.ins().store(CHECKED, result, address, 0);
        }
        let below = b.ins().iadd_imm_s(remaining, -1);
        let remaining = b.ins().band(remaining, below);
        jump_if(b, remaining, header, &[remaining]);
        b.seal_block(header);
        self.row(b, RESULT_ROW)
    }

    /// The last steps of the offset's computation, last first, and the value that they start from.
    /// Vectors of 64-bit integers are slow, and these steps are usually all that needs them.
    fn offset_steps(&self) -> (Vec<Value>, Value) {
        let values = self.values;
        let has_vectors = |value: Value| values.shape(value).has_vectors();
        let (mut steps, mut source) = (Vec::new(), self.access.offset);
        while has_vectors(source)
            && values.ty(source) == Type::I64
            && steps.len() < MAX_OFFSET_STEPS
        {
            let previous = match values.function[source].op {
                Op::Cast(_, x) if values.ty(x).is_integer() && values.ty(x) != Type::I1 => x,
                Op::Binary(_, x, y) if has_vectors(x) && !has_vectors(y) => x,
                Op::Binary(_, x, y) if has_vectors(y) && !has_vectors(x) => y,
                _ => break,
            };
            steps.push(source);
            source = previous;
        }
        (steps, source)
    }

    fn lane_of_linear(
        &self,
        b: &mut FunctionBuilder,
        value: Value,
        lane: clif::Value,
    ) -> clif::Value {
        let base = self.values.base(b, value);
        if self.values.shape(value) == Shape::Uniform {
            return base;
        }
        let lane = scalar::resize(b, self.values.ty(value), lane, false);
        let stride = self.values.stride(b, value);
        let distance = b.ins().imul(lane, stride);
        b.ins().iadd(base, distance)
    }

    fn row(&self, b: &mut FunctionBuilder, row: i32) -> clif::Value {
        b.ins().stack_addr(types::I64, self.scratch, row * ROW_SIZE)
    }

    fn element(
        &self,
        b: &mut FunctionBuilder,
        row: i32,
        ty: Type,
        lane: clif::Value,
    ) -> clif::Value {
        let row = self.row(b, row);
        let distance = b.ins().ishl_imm_u(lane, i64::from(ty.bytes().ilog2()));
        b.ins().iadd(row, distance)
    }

    fn load_element(
        &self,
        b: &mut FunctionBuilder,
        row: i32,
        ty: Type,
        lane: clif::Value,
    ) -> clif::Value {
        let address = self.element(b, row, ty, lane);
        b.ins().load(scalar::clif_type(ty), CHECKED, address, 0)
    }
}

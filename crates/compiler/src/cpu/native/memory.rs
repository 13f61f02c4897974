//! Loads, stores and atomic operations of a gang.
//!
//! If the offsets have a pattern, one check covers all lanes, and adjacent elements move as vectors.
//! Everything else, and every access that fails that check, goes through a loop over the active
//! lanes that checks each of them.

use super::addresses::{Addresses, Check};
use super::blocks::{cold_block, enter, enter_loop, jump, jump_if, require};
use super::objects::{LaneAccess, Objects};
use super::offset::OffsetSteps;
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

/// Translates one instruction that accesses memory.
pub struct GangAccess<'a, 'k> {
    pub values: &'a Values<'k>,
    pub objects: &'a mut Objects<'k>,
    pub scratch: clif::StackSlot,
    pub instruction: Value,
    pub access: Access,
    pub ty: Type,
}

impl<'k> GangAccess<'_, 'k> {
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
        let mut patterns = self.check().patterns();
        let is_one_place = offset_shape == Shape::Uniform
            && self.objects.placement(self.access.object).lane_pitch == 0;
        if self.op().is_atomic() || is_one_place {
            patterns.clear();
        }
        let done = b.create_block();
        for (index, &pattern) in patterns.iter().enumerate() {
            let otherwise =
                if index + 1 < patterns.len() { b.create_block() } else { cold_block(b) };
            let addresses = self.check().emit(b, pattern, otherwise);
            if let Some(stored) = operands.first() {
                self.store(b, mask, addresses, stored);
                jump(b, done, &[]);
            } else {
                let loaded = self.load(b, addresses);
                jump(b, done, &loaded);
            }
            enter(b, otherwise);
        }
        let results = self.each_lane(b, mask, &operands);
        jump(b, done, &results);
        enter(b, done)
    }

    fn check(&mut self) -> Check<'_, 'k> {
        Check { values: self.values, objects: self.objects, access: self.access, ty: self.ty }
    }

    fn load(&self, b: &mut FunctionBuilder, mut addresses: Addresses) -> Vectors {
        let (ty, lanes) = (self.ty, self.values.lanes);
        if let Addresses::Adjacent(first) = addresses {
            return vector::load(b, ty, lanes, first);
        }
        vector::build(b, ty, lanes, |b, lane| {
            let (address, distance) = addresses.next(b, ty, lane);
            b.ins().load(scalar::clif_type(ty), CHECKED, address, distance)
        })
    }

    fn store(
        &self,
        b: &mut FunctionBuilder,
        mask: clif::Value,
        addresses: Addresses,
        stored: &[clif::Value],
    ) {
        let (ty, lanes) = (self.ty, self.values.lanes);
        let Addresses::Adjacent(first) = addresses else {
            return self.store_lanes(b, mask, addresses, stored);
        };
        let (partial, done) = (cold_block(b), b.create_block());
        let is_full = b.ins().icmp_imm_u(IntCC::Equal, mask, (1 << lanes) - 1);
        require(b, is_full, partial);
        vector::store(b, ty, stored, first);
        jump(b, done, &[]);

        enter(b, partial);
        if self.objects.is_shared(self.access.object) {
            self.store_lanes(b, mask, addresses, stored);
        } else {
            // No other thread sees this memory, so inactive lanes can store what is there.
            let old = vector::load(b, ty, lanes, first);
            let is_active = vector::from_mask(b, lanes, mask);
            let merged = vector::select(b, ty, &is_active, stored, &old);
            vector::store(b, ty, &merged, first);
        }
        jump(b, done, &[]);
        enter(b, done);
    }

    /// Inactive lanes store to the stack, which is cheaper than a branch that is hard to predict.
    fn store_lanes(
        &self,
        b: &mut FunctionBuilder,
        mask: clif::Value,
        mut addresses: Addresses,
        stored: &[clif::Value],
    ) {
        let discard = self.row(b, RESULT_ROW);
        for lane in 0..self.values.lanes {
            let (mut address, mut distance) = addresses.next(b, self.ty, lane);
            if distance + self.ty.bytes() as i32 > ROW_SIZE {
                address = b.ins().iadd_imm_u(address, i64::from(std::mem::take(&mut distance)));
            }
            let is_active = b.ins().band_imm_u(mask, 1 << lane);
            let address = b.ins().select(is_active, address, discard);
            let element = vector::extract(b, self.ty, stored, lane);
            b.ins().store(CHECKED, element, address, distance);
        }
    }

    /// Makes the access for each active lane in turn, and gives the results.
    fn each_lane(
        &mut self,
        b: &mut FunctionBuilder,
        mask: clif::Value,
        operands: &[Vectors],
    ) -> Vectors {
        let (values, ty) = (self.values, self.ty);
        let steps = OffsetSteps::new(values, self.access.offset);
        let source = steps.source;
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
        let source = if values.shape(source).has_vectors() {
            self.load_element(b, OFFSET_ROW, values.ty(source), lane)
        } else {
            values.lane(b, source, lane)
        };
        let offset = steps.compute(b, values, source, lane);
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
        if !self.op().has_result() {
            return Vec::new();
        }
        let results = self.row(b, RESULT_ROW);
        vector::load(b, ty, values.lanes, results)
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

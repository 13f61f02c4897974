//! Checks the offsets of all lanes of a gang at once, and computes their addresses.
//!
//! Inactive lanes are checked too. So once the check has passed, any lane can be loaded.

use super::blocks::require;
use super::objects::Objects;
use super::offset::{Index, OffsetSteps};
use super::scalar;
use super::shape::Shape;
use super::values::Values;
use super::vector::{self, Vectors};
use crate::ir::{ADDRESS_SHIFT, Access, Type};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use cranelift_frontend::FunctionBuilder;

/// A form that the offsets of an access may have.
#[derive(Clone, Copy)]
pub enum Pattern {
    /// The offset is uniform or linear.
    Linear,
    /// The index is varying, but turns out to count up by one. `i % width` and `min(i, last)`
    /// do that in most gangs.
    Consecutive(Index),
    Indexed(Index),
}

/// The addresses of all lanes.
pub enum Addresses {
    Adjacent(clif::Value),
    Strided { next: clif::Value, stride: clif::Value },
    Indexed { base: clif::Value, indices: Vectors, scale: u64, lane_pitch: u64 },
}

impl Addresses {
    /// An address and a distance from it. The lanes must be asked for in order.
    pub fn next(&mut self, b: &mut FunctionBuilder, ty: Type, lane: u32) -> (clif::Value, i32) {
        match self {
            Addresses::Adjacent(first) => (*first, (lane * ty.bytes()) as i32),
            Addresses::Strided { next, stride } => {
                let address = *next;
                *next = b.ins().iadd(address, *stride);
                (address, 0)
            }
            Addresses::Indexed { base, indices, scale, lane_pitch } => {
                let index = vector::extract(b, Type::I32, indices, lane);
                let index = b.ins().uextend(types::I64, index);
                let distance = scalar::scale(b, index, *scale);
                (b.ins().iadd(*base, distance), (u64::from(lane) * *lane_pitch) as i32)
            }
        }
    }
}

/// The check of one access.
pub struct Check<'a, 'k> {
    pub values: &'a Values<'k>,
    pub objects: &'a mut Objects<'k>,
    pub access: Access,
    pub ty: Type,
}

impl Check<'_, '_> {
    /// The patterns that are worth trying, fastest first.
    pub fn patterns(&self) -> Vec<Pattern> {
        if self.values.shape(self.access.offset) != Shape::Varying {
            return vec![Pattern::Linear];
        }
        let size = u64::from(self.ty.bytes());
        let index = OffsetSteps::new(self.values, self.access.offset).index(self.values);
        let Some(index) = index.filter(|index| index.scale.is_multiple_of(size)) else {
            return Vec::new();
        };
        if index.scale == size && self.objects.placement(self.access.object).lane_pitch == 0 {
            vec![Pattern::Consecutive(index), Pattern::Indexed(index)]
        } else {
            vec![Pattern::Indexed(index)]
        }
    }

    /// Goes to `otherwise` unless the offsets have this pattern and are all good.
    pub fn emit(
        &mut self,
        b: &mut FunctionBuilder,
        pattern: Pattern,
        otherwise: clif::Block,
    ) -> Addresses {
        match pattern {
            Pattern::Linear => self.linear(b, otherwise),
            Pattern::Consecutive(index) => self.consecutive(b, index, otherwise),
            Pattern::Indexed(index) => self.indexed(b, index, otherwise),
        }
    }

    /// Checks `span` bytes from the offset `first`.
    fn require_good(
        &mut self,
        b: &mut FunctionBuilder,
        first: clif::Value,
        span: u64,
        otherwise: clif::Block,
    ) {
        self.objects.require_aligned(b, self.access.offset, first, self.ty, otherwise);
        self.objects.require_inside(b, self.access.object, first, span, otherwise);
    }

    fn linear(&mut self, b: &mut FunctionBuilder, otherwise: clif::Block) -> Addresses {
        let Access { object, offset, .. } = self.access;
        let (size, steps) = (u64::from(self.ty.bytes()), u64::from(self.values.lanes - 1));
        let placement = self.objects.placement(object);
        for &guard in self.values.guards(offset) {
            require(b, guard, otherwise);
        }
        let first = self.values.base(b, offset);

        let known_stride = self.values.shape(offset).stride();
        if let Some(stride) = known_stride.filter(|&it| it < 1 << 32 && it.is_multiple_of(size)) {
            self.require_good(b, first, stride * steps + size, otherwise);
            let next = self.objects.address(b, object, first);
            let stride = stride * placement.scale + placement.lane_pitch;
            if stride == size {
                return Addresses::Adjacent(next);
            }
            return Addresses::Strided { next, stride: b.ins().iconst(types::I64, stride as i64) };
        }

        // The lanes between two good ones are good too, unless the stride is so long that it wraps.
        let mut stride = self.values.stride(b, offset);
        self.objects.require_aligned(b, offset, stride, self.ty, otherwise);
        let biased = b.ins().iadd_imm_u(stride, 1 << ADDRESS_SHIFT);
        let high_bits = b.ins().ushr_imm_u(biased, i64::from(ADDRESS_SHIFT + 1));
        let is_short = b.ins().icmp_imm_u(IntCC::Equal, high_bits, 0);
        require(b, is_short, otherwise);
        let span = scalar::scale(b, stride, steps);
        let last = b.ins().iadd(first, span);
        self.require_good(b, first, size, otherwise);
        self.objects.require_inside(b, object, last, size, otherwise);
        if placement.lane_pitch > 0 {
            stride = scalar::scale(b, stride, placement.scale);
            stride = b.ins().iadd_imm_u(stride, placement.lane_pitch as i64);
        }
        Addresses::Strided { next: self.objects.address(b, object, first), stride }
    }

    fn consecutive(
        &mut self,
        b: &mut FunctionBuilder,
        index: Index,
        otherwise: clif::Block,
    ) -> Addresses {
        let lanes = self.values.lanes;
        let indices = self.values.vectors(b, index.value);
        let is_consecutive = vector::counts_up(b, &indices);
        require(b, is_consecutive, otherwise);
        let first = vector::extract(b, Type::I32, &indices, 0);
        require_positive(b, first, lanes - 1, otherwise);
        let offset = self.offset_of(b, index, first);
        self.require_good(b, offset, u64::from(lanes * self.ty.bytes()), otherwise);
        Addresses::Adjacent(self.objects.address(b, self.access.object, offset))
    }

    /// All lanes are good if the indices 0 and the largest one are.
    fn indexed(
        &mut self,
        b: &mut FunctionBuilder,
        index: Index,
        otherwise: clif::Block,
    ) -> Addresses {
        let (object, size) = (self.access.object, u64::from(self.ty.bytes()));
        let indices = self.values.vectors(b, index.value);
        let largest = vector::largest(b, &indices);
        require_positive(b, largest, 0, otherwise);
        let zero = b.ins().iconst(types::I32, 0);
        let (start, end) = (self.offset_of(b, index, zero), self.offset_of(b, index, largest));
        self.require_good(b, start, size, otherwise);
        self.objects.require_inside(b, object, end, size, otherwise);
        let placement = self.objects.placement(object);
        Addresses::Indexed {
            base: self.objects.address(b, object, start),
            indices,
            scale: index.scale * placement.scale,
            lane_pitch: placement.lane_pitch,
        }
    }

    /// The offset for a value of the index, which is an `I32`.
    fn offset_of(&self, b: &mut FunctionBuilder, index: Index, number: clif::Value) -> clif::Value {
        let number = scalar::resize(b, self.values.ty(index.value), number, false);
        let lane = b.ins().iconst(types::I64, 0);
        OffsetSteps::new(self.values, self.access.offset).compute(b, self.values, number, lane)
    }
}

/// Goes to `otherwise` unless `index` and the `more` after it are the same signed and unsigned.
fn require_positive(
    b: &mut FunctionBuilder,
    index: clif::Value,
    more: u32,
    otherwise: clif::Block,
) {
    let limit = i64::from(i32::MAX) - i64::from(more);
    let is_positive = b.ins().icmp_imm_u(IntCC::UnsignedLessThanOrEqual, index, limit);
    require(b, is_positive, otherwise);
}

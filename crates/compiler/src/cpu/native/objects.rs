//! Where objects lie, and the checks of accesses to them.

use super::blocks::{block_like_current, cold_block, enter, jump, require};
use super::context::{Context, Field, Input};
use super::scalar;
use super::vector::CHECKED;
use crate::ir::{AtomicOp, Kernel, Object, ObjectKind, Op, Space, Type, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, AtomicRmwOp, InstBuilder, types};
use cranelift_frontend::FunctionBuilder;

/// A frame starts with a word that says at which barrier its gang waits. Private arrays follow.
pub const FRAME_HEADER: u32 = 16;

/// Lane `i` finds the byte at `offset` of an object at `base + offset * scale + i * lane_pitch`.
#[derive(Clone, Copy)]
pub struct Placement {
    /// Where a private array starts in the frame.
    frame_offset: Option<u64>,
    pub scale: u64,
    pub lane_pitch: u64,
}

/// One lane's part in an instruction that accesses memory.
pub struct LaneAccess {
    /// The lane, as an `I64`, or `None` for lane 0.
    pub lane: Option<clif::Value>,
    pub offset: clif::Value,
    /// The operands other than the offset and the condition.
    pub operands: Vec<clif::Value>,
}

pub struct Objects<'a> {
    kernel: &'a Kernel,
    pub context: Context,
    placements: Vec<Placement>,
    /// The size of a gang's private arrays, a multiple of 16.
    pub private_size: u64,
    /// By value, how many of its low bits are sure to be zero.
    trailing_zeros: Vec<u32>,
    frame: clif::Value,
    /// The block that ends the call.
    exit: clif::Block,
}

impl<'a> Objects<'a> {
    pub fn new(
        kernel: &'a Kernel,
        lanes: u32,
        context: Context,
        frame: clif::Value,
        exit: clif::Block,
    ) -> Objects<'a> {
        let lanes = u64::from(lanes);
        // By object, the sizes of its accesses, or-ed together.
        let mut sizes = vec![0; kernel.objects.len()];
        for instruction in &kernel.function.values {
            if let Some(access) = instruction.op.access() {
                sizes[access.object.index()] |= u64::from(instruction.ty.bytes());
            }
        }
        let mut private_size = 0;
        let mut placements = Vec::new();
        for (object, sizes) in kernel.objects.iter().zip(sizes) {
            let mut placement = Placement { frame_offset: None, scale: 1, lane_pitch: 0 };
            if let ObjectKind::Private { size } = object.kind {
                placement.frame_offset = Some(u64::from(FRAME_HEADER) + private_size);
                private_size += (size * lanes).next_multiple_of(16);
                // If all elements have one size, the lanes' copies of each lie side by side.
                if sizes.is_power_of_two() {
                    placement.scale = lanes;
                    placement.lane_pitch = sizes;
                } else {
                    placement.lane_pitch = size;
                }
            }
            placements.push(placement);
        }
        let trailing_zeros = super::alignment::trailing_zeros(&kernel.function);
        Objects { kernel, context, placements, private_size, trailing_zeros, frame, exit }
    }

    pub fn placement(&self, object: Object) -> Placement {
        self.placements[object.index()]
    }

    /// Whether other threads may use the object at the same time.
    pub fn is_shared(&self, object: Object) -> bool {
        self.kernel[object].kind.space() == Space::Global
    }

    /// The address of lane 0's byte at `offset`.
    pub fn address(
        &mut self,
        b: &mut FunctionBuilder,
        object: Object,
        offset: clif::Value,
    ) -> clif::Value {
        let placement = self.placement(object);
        let Some(frame_offset) = placement.frame_offset else {
            let base = self.context.input(b, Input::Base(object), types::I64);
            return b.ins().iadd(offset, base);
        };
        let scaled = scalar::scale(b, offset, placement.scale);
        let address = b.ins().iadd(self.frame, scaled);
        b.ins().iadd_imm_u(address, frame_offset as i64)
    }

    /// Goes to `otherwise` unless `span` bytes from `offset` lie in the object.
    pub fn require_inside(
        &mut self,
        b: &mut FunctionBuilder,
        object: Object,
        offset: clif::Value,
        span: u64,
        otherwise: clif::Block,
    ) {
        let limit = self.context.input(b, Input::Limit { object, span }, types::I64);
        let is_inside = b.ins().icmp(IntCC::UnsignedLessThan, offset, limit);
        require(b, is_inside, otherwise);
    }

    /// Goes to `otherwise` unless `part`, a lane's value or the stride of `offset`, is aligned.
    pub fn require_aligned(
        &self,
        b: &mut FunctionBuilder,
        offset: Value,
        part: clif::Value,
        ty: Type,
        otherwise: clif::Block,
    ) {
        if self.trailing_zeros[offset.index()] < ty.bytes().ilog2() {
            let low_bits = b.ins().band_imm_u(part, i64::from(ty.bytes() - 1));
            let is_aligned = b.ins().icmp_imm_u(IntCC::Equal, low_bits, 0);
            require(b, is_aligned, otherwise);
        }
    }

    /// Checks and makes one lane's access, and gives its result.
    pub fn access(
        &mut self,
        b: &mut FunctionBuilder,
        instruction: Value,
        lane: &LaneAccess,
    ) -> Option<clif::Value> {
        let (op, ty) = (self.kernel.function[instruction].op, self.kernel.function[instruction].ty);
        let access = op.access()?;
        let (object, clif_type) = (access.object, scalar::clif_type(ty));
        let (bad, done) = (cold_block(b), block_like_current(b));
        self.require_inside(b, object, lane.offset, ty.bytes().into(), bad);
        self.require_aligned(b, access.offset, lane.offset, ty, bad);
        let mut address = self.address(b, object, lane.offset);
        let lane_pitch = self.placement(object).lane_pitch;
        if let Some(index) = lane.lane.filter(|_| lane_pitch > 0) {
            let distance = scalar::scale(b, index, lane_pitch);
            address = b.ins().iadd(address, distance);
        }
        let result = match op {
            Op::Load(_) => Some(b.ins().load(clif_type, CHECKED, address, 0)),
            Op::Store(..) => {
                b.ins().store(CHECKED, lane.operands[0], address, 0);
                None
            }
            _ if self.is_shared(object) => Some(atomic(b, op, clif_type, address, &lane.operands)),
            _ => Some(update(b, op, clif_type, address, &lane.operands)),
        };
        jump(b, done, result.as_slice());

        enter(b, bad);
        let number = b.ins().iconst(types::I64, i64::from(object.0) + 1);
        if !self.kernel.fails_if_bad(&op) {
            // The first bad read stays on record.
            let earlier = self.context.get(b, Field::BadReadObject);
            for (field, new) in
                [(Field::BadReadObject, number), (Field::BadReadOffset, lane.offset)]
            {
                let old = self.context.get(b, field);
                let kept = b.ins().select(earlier, old, new);
                self.context.set(b, field, kept);
            }
            let zero = result.map(|_| scalar::constant(b, ty, 0));
            jump(b, done, zero.as_slice());
        } else {
            self.context.set(b, Field::BadWriteObject, number);
            self.context.set(b, Field::BadWriteOffset, lane.offset);
            jump(b, self.exit, &[]);
        }
        enter(b, done).pop()
    }
}

fn atomic(
    b: &mut FunctionBuilder,
    op: Op,
    ty: clif::Type,
    address: clif::Value,
    operands: &[clif::Value],
) -> clif::Value {
    let Op::Atomic(op, ..) = op else {
        return b.ins().atomic_cas(CHECKED, address, operands[0], operands[1]);
    };
    let op = match op {
        AtomicOp::Add => AtomicRmwOp::Add,
        AtomicOp::And => AtomicRmwOp::And,
        AtomicOp::Or => AtomicRmwOp::Or,
        AtomicOp::Xor => AtomicRmwOp::Xor,
        AtomicOp::SMin => AtomicRmwOp::Smin,
        AtomicOp::SMax => AtomicRmwOp::Smax,
        AtomicOp::UMin => AtomicRmwOp::Umin,
        AtomicOp::UMax => AtomicRmwOp::Umax,
        AtomicOp::Exchange => AtomicRmwOp::Xchg,
    };
    b.ins().atomic_rmw(ty, CHECKED, op, address, operands[0])
}

/// An atomic operation on local memory, which only this thread uses.
fn update(
    b: &mut FunctionBuilder,
    op: Op,
    ty: clif::Type,
    address: clif::Value,
    operands: &[clif::Value],
) -> clif::Value {
    let old = b.ins().load(ty, CHECKED, address, 0);
    let operand = operands[0];
    let new = match op {
        Op::Atomic(AtomicOp::Add, ..) => b.ins().iadd(old, operand),
        Op::Atomic(AtomicOp::And, ..) => b.ins().band(old, operand),
        Op::Atomic(AtomicOp::Or, ..) => b.ins().bor(old, operand),
        Op::Atomic(AtomicOp::Xor, ..) => b.ins().bxor(old, operand),
        Op::Atomic(AtomicOp::SMin, ..) => b.ins().smin(old, operand),
        Op::Atomic(AtomicOp::SMax, ..) => b.ins().smax(old, operand),
        Op::Atomic(AtomicOp::UMin, ..) => b.ins().umin(old, operand),
        Op::Atomic(AtomicOp::UMax, ..) => b.ins().umax(old, operand),
        Op::Atomic(AtomicOp::Exchange, ..) => operand,
        _ => {
            let is_expected = b.ins().icmp(IntCC::Equal, old, operand);
            b.ins().select(is_expected, operands[1], old)
        }
    };
    b.ins().store(CHECKED, new, address, 0);
    old
}

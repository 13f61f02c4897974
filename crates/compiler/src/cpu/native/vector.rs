//! The IR's arithmetic on all lanes of a gang, in 128-bit vectors.
//!
//! A vector holds two values of 64 bits, or four of any other type. Narrow integers are extended
//! with zeros, and a truth value is 32 ones or zeros.

use super::scalar::{self, bitcast};
use crate::ir::{BinaryOp, CastOp, CompareOp, Op, Type, UnaryOp, semantics};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, types};
use cranelift_frontend::FunctionBuilder;

/// The vectors that hold one value of each lane.
pub type Vectors = Vec<clif::Value>;

/// The flags of every access to memory. It has been checked, and it need not be aligned.
pub const CHECKED: MemFlagsData = MemFlagsData::new().with_notrap();

pub fn clif_type(ty: Type) -> clif::Type {
    match ty {
        Type::I64 => types::I64X2,
        Type::F32 => types::F32X4,
        Type::F64 => types::F64X2,
        _ => types::I32X4,
    }
}

fn lanes_per_vector(ty: Type) -> u32 {
    clif_type(ty).lane_count()
}

/// The number of vectors that a value needs.
pub fn count(ty: Type, lanes: u32) -> usize {
    (lanes / lanes_per_vector(ty)) as usize
}

fn is_narrow(ty: Type) -> bool {
    matches!(ty, Type::I8 | Type::I16)
}

fn map(
    b: &mut FunctionBuilder,
    x: &[clif::Value],
    mut op: impl FnMut(&mut FunctionBuilder, clif::Value) -> clif::Value,
) -> Vectors {
    x.iter().map(|&x| op(b, x)).collect()
}

fn zip(
    b: &mut FunctionBuilder,
    x: &[clif::Value],
    y: &[clif::Value],
    mut op: impl FnMut(&mut FunctionBuilder, clif::Value, clif::Value) -> clif::Value,
) -> Vectors {
    x.iter().zip(y).map(|(&x, &y)| op(b, x, y)).collect()
}

/// The constant whose lane `i` has the bits `element(i)`.
pub fn constant(
    b: &mut FunctionBuilder,
    ty: Type,
    lanes: u32,
    element: impl Fn(u64) -> u64,
) -> Vectors {
    let width = clif_type(ty).lane_type().bytes() as usize;
    let mut bytes = Vec::new();
    for lane in 0..lanes {
        bytes.extend(&element(lane.into()).to_le_bytes()[..width]);
    }
    let vector = |bytes: &[u8]| {
        let handle = b.func.dfg.constants.insert(bytes.into());
        b.ins().vconst(clif_type(ty), handle)
    };
    bytes.chunks(16).map(vector).collect()
}

/// One vector with the same bits in each lane.
pub fn repeated(b: &mut FunctionBuilder, ty: Type, bits: u64) -> clif::Value {
    let bits = if ty == Type::I1 { bits.wrapping_neg() } else { bits };
    constant(b, ty, lanes_per_vector(ty), |_| bits)[0]
}

/// The zero of a scalar or vector type.
pub fn zero(b: &mut FunctionBuilder, ty: clif::Type) -> clif::Value {
    match ty {
        types::F32 => b.ins().f32const(0.0),
        types::F64 => b.ins().f64const(0.0),
        _ if ty.is_vector() => {
            let handle = b.func.dfg.constants.insert([0; 16].as_slice().into());
            b.ins().vconst(ty, handle)
        }
        _ => b.ins().iconst(ty, 0),
    }
}

fn to_element(b: &mut FunctionBuilder, ty: Type, scalar: clif::Value) -> clif::Value {
    match ty {
        Type::I1 => scalar::cast(b, CastOp::SExt, ty, Type::I32, scalar),
        Type::I8 | Type::I16 => b.ins().uextend(types::I32, scalar),
        _ => scalar,
    }
}

pub fn splat(b: &mut FunctionBuilder, ty: Type, lanes: u32, scalar: clif::Value) -> Vectors {
    let element = to_element(b, ty, scalar);
    vec![b.ins().splat(clif_type(ty), element); count(ty, lanes)]
}

pub fn extract(b: &mut FunctionBuilder, ty: Type, x: &[clif::Value], lane: u32) -> clif::Value {
    let per_vector = lanes_per_vector(ty);
    let element = b.ins().extractlane(x[(lane / per_vector) as usize], (lane % per_vector) as u8);
    if ty.bits() < 32 { scalar::cast(b, CastOp::Trunc, Type::I32, ty, element) } else { element }
}

/// Builds vectors from the scalars that `scalar` computes for each lane in turn.
pub fn build(
    b: &mut FunctionBuilder,
    ty: Type,
    lanes: u32,
    mut scalar: impl FnMut(&mut FunctionBuilder, u32) -> clif::Value,
) -> Vectors {
    let mut vectors = Vectors::new();
    for lane in 0..lanes {
        let scalar = scalar(b, lane);
        let element = to_element(b, ty, scalar);
        let index = (lane % lanes_per_vector(ty)) as u8;
        match vectors.last_mut() {
            Some(vector) if index > 0 => *vector = b.ins().insertlane(*vector, element, index),
            _ => vectors.push(b.ins().scalar_to_vector(clif_type(ty), element)),
        }
    }
    vectors
}

/// Rearranges two vectors. `source` gives, for each byte of the result, its index in both.
fn shuffle(
    b: &mut FunctionBuilder,
    to: clif::Type,
    pair: [clif::Value; 2],
    source: impl Fn(u8) -> u8,
) -> clif::Value {
    let indices: Vec<u8> = (0..16).map(source).collect();
    let indices = b.func.dfg.immediates.push(indices.into());
    let [x, y] = pair.map(|vector| bitcast(b, types::I8X16, vector));
    let bytes = b.ins().shuffle(x, y, indices);
    bitcast(b, to, bytes)
}

/// The low (`half` 0) or high (`half` 1) 32 bits of each 64-bit value.
fn narrow(b: &mut FunctionBuilder, x: &[clif::Value], half: u8) -> Vectors {
    let source = |byte: u8| byte / 4 * 8 + half * 4 + byte % 4;
    x.chunks(2).map(|pair| shuffle(b, types::I32X4, [pair[0], pair[1]], source)).collect()
}

/// Extends 32-bit values to 64 bits.
fn widen(b: &mut FunctionBuilder, x: &[clif::Value], signed: bool) -> Vectors {
    let mut wide = Vectors::new();
    for &x in x {
        if signed {
            wide.extend([b.ins().swiden_low(x), b.ins().swiden_high(x)]);
        } else {
            wide.extend([b.ins().uwiden_low(x), b.ins().uwiden_high(x)]);
        }
    }
    wide
}

/// Clears the bits above those of a narrow integer.
fn wrap(b: &mut FunctionBuilder, ty: Type, x: Vectors) -> Vectors {
    if !is_narrow(ty) {
        return x;
    }
    let mask = repeated(b, ty, ty.mask());
    map(b, &x, |b, x| b.ins().band(x, mask))
}

/// Copies the highest of `bits` bits into the rest of each 32-bit lane.
fn extend_sign(b: &mut FunctionBuilder, bits: u32, x: &[clif::Value]) -> Vectors {
    if bits >= 32 {
        return x.to_vec();
    }
    map(b, x, |b, x| {
        let high = b.ins().ishl_imm_u(x, i64::from(32 - bits));
        b.ins().sshr_imm_u(high, i64::from(32 - bits))
    })
}

/// Loads one element for each lane from consecutive addresses.
pub fn load(b: &mut FunctionBuilder, ty: Type, lanes: u32, address: clif::Value) -> Vectors {
    let step = (ty.bytes() * lanes_per_vector(ty)) as i32;
    let vector = |index: i32| match ty {
        Type::I8 => {
            let word = b.ins().load(types::I32, CHECKED, address, index * step);
            let words = b.ins().scalar_to_vector(types::I32X4, word);
            let bytes = bitcast(b, types::I8X16, words);
            let halves = b.ins().uwiden_low(bytes);
            b.ins().uwiden_low(halves)
        }
        Type::I16 => b.ins().uload16x4(CHECKED, address, index * step),
        _ => b.ins().load(clif_type(ty), CHECKED, address, index * step),
    };
    (0..count(ty, lanes) as i32).map(vector).collect()
}

/// Stores one element for each lane at consecutive addresses.
pub fn store(b: &mut FunctionBuilder, ty: Type, x: &[clif::Value], address: clif::Value) {
    let step = (ty.bytes() * lanes_per_vector(ty)) as i32;
    for (index, &vector) in (0..).zip(x) {
        let mut packed = vector;
        if is_narrow(ty) {
            packed = b.ins().unarrow(packed, packed);
            let mut words = types::I64X2;
            if ty == Type::I8 {
                packed = b.ins().unarrow(packed, packed);
                words = types::I32X4;
            }
            packed = bitcast(b, words, packed);
            packed = b.ins().extractlane(packed, 0);
        }
        b.ins().store(CHECKED, packed, address, index * step);
    }
}

/// Turns truth values into a mask: an `I32` with one bit for each lane.
pub fn to_mask(b: &mut FunctionBuilder, x: &[clif::Value]) -> clif::Value {
    if let [only] = *x {
        return b.ins().vhigh_bits(types::I32, only);
    }
    let halves: Vectors = x.chunks(2).map(|pair| b.ins().snarrow(pair[0], pair[1])).collect();
    let bytes = b.ins().snarrow(halves[0], halves[halves.len() - 1]);
    let mask = b.ins().vhigh_bits(types::I32, bytes);
    if halves.len() == 1 { b.ins().band_imm_u(mask, 0xff) } else { mask }
}

pub fn from_mask(b: &mut FunctionBuilder, lanes: u32, mask: clif::Value) -> Vectors {
    let masks = splat(b, Type::I32, lanes, mask);
    let bits = constant(b, Type::I32, lanes, |lane| 1 << lane);
    zip(b, &masks, &bits, |b, mask, bit| {
        let own = b.ins().band(mask, bit);
        b.ins().icmp(IntCC::Equal, own, bit)
    })
}

/// Whether each 32-bit lane holds one more than the lane before.
pub fn counts_up(b: &mut FunctionBuilder, x: &[clif::Value]) -> clif::Value {
    let firsts = shuffle(b, types::I32X4, [x[0], x[0]], |byte| byte % 4);
    let steps = constant(b, Type::I32, 4 * x.len() as u32, |lane| lane);
    let errors = zip(b, x, &steps, |b, x, step| {
        let expected = b.ins().iadd(firsts, step);
        b.ins().bxor(x, expected)
    });
    let errors = errors[1..].iter().fold(errors[0], |all, &more| b.ins().bor(all, more));
    let has_error = b.ins().vany_true(errors);
    b.ins().icmp_imm_u(IntCC::Equal, has_error, 0)
}

/// The largest of unsigned 32-bit lanes.
pub fn largest(b: &mut FunctionBuilder, x: &[clif::Value]) -> clif::Value {
    let mut largest = x[1..].iter().fold(x[0], |largest, &x| b.ins().umax(largest, x));
    for distance in [8, 4] {
        let swapped = shuffle(b, types::I32X4, [largest, largest], |byte| byte ^ distance);
        largest = b.ins().umax(largest, swapped);
    }
    b.ins().extractlane(largest, 0)
}

pub fn select(
    b: &mut FunctionBuilder,
    ty: Type,
    condition: &[clif::Value],
    x: &[clif::Value],
    y: &[clif::Value],
) -> Vectors {
    let condition = if ty.bits() == 64 { widen(b, condition, true) } else { condition.to_vec() };
    let condition = map(b, &condition, |b, it| bitcast(b, clif_type(ty), it));
    (0..x.len()).map(|index| b.ins().bitselect(condition[index], x[index], y[index])).collect()
}

pub fn replace_nan(b: &mut FunctionBuilder, ty: Type, x: &[clif::Value]) -> Vectors {
    let nan = repeated(b, ty, semantics::nan(ty));
    map(b, x, |b, x| {
        let is_nan = b.ins().fcmp(FloatCC::Unordered, x, x);
        let is_nan = bitcast(b, clif_type(ty), is_nan);
        b.ins().bitselect(is_nan, nan, x)
    })
}

pub fn is_shift(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr)
}

/// Shifts each lane by the same scalar count, which is less than the width.
pub fn shift(
    b: &mut FunctionBuilder,
    op: BinaryOp,
    ty: Type,
    x: &[clif::Value],
    count: clif::Value,
) -> Vectors {
    let x = if op == BinaryOp::AShr { extend_sign(b, ty.bits(), x) } else { x.to_vec() };
    let shifted = map(b, &x, |b, x| scalar::binary(b, op, ty, x, count));
    wrap(b, ty, shifted)
}

/// Whether `compute` takes an operation. The others are computed one lane at a time.
pub fn supports(op: Op, ty: Type, from: Type) -> bool {
    use BinaryOp::{SDiv, SRem, UDiv, UMulHigh, URem};
    match op {
        Op::Unary(op, _) => !matches!(op, UnaryOp::Clz | UnaryOp::Popcount),
        Op::Binary(UMulHigh | UDiv | SDiv | URem | SRem, ..) => ty != Type::I64,
        Op::Binary(op, ..) => !is_shift(op),
        Op::Cast(CastOp::SToF | CastOp::UToF, _) => from.bits() <= ty.bits(),
        Op::Cast(CastOp::FToS | CastOp::FToU, _) => from == Type::F32 && ty == Type::I32,
        _ => true,
    }
}

/// Computes an arithmetic operation of type `ty`, whose first operand has type `from`.
pub fn compute(
    b: &mut FunctionBuilder,
    op: Op,
    ty: Type,
    from: Type,
    operands: &[Vectors],
) -> Vectors {
    let x = &operands[0];
    match op {
        Op::Unary(op, _) => map(b, x, |b, x| scalar::unary(b, op, x)),
        Op::Binary(op, ..) => binary(b, op, ty, x, &operands[1]),
        Op::Compare(op, ..) => compare(b, op, from, x, &operands[1]),
        Op::Cast(op, _) => cast(b, op, from, ty, x),
        Op::Fma(..) => {
            (0..x.len()).map(|at| b.ins().fma(x[at], operands[1][at], operands[2][at])).collect()
        }
        Op::Select(..) => select(b, ty, x, &operands[1], &operands[2]),
        _ => unreachable!("{op:?} is not arithmetic"),
    }
}

pub fn binary(
    b: &mut FunctionBuilder,
    op: BinaryOp,
    ty: Type,
    x: &[clif::Value],
    y: &[clif::Value],
) -> Vectors {
    if matches!(op, BinaryOp::UDiv | BinaryOp::SDiv | BinaryOp::URem | BinaryOp::SRem) {
        return divide(b, op, ty, x, y);
    }
    if op == BinaryOp::UMulHigh && ty == Type::I32 {
        let (x, y) = (widen(b, x, false), widen(b, y, false));
        let products = zip(b, &x, &y, |b, x, y| b.ins().imul(x, y));
        return narrow(b, &products, 1);
    }
    if op == BinaryOp::UMulHigh {
        return zip(b, x, y, |b, x, y| {
            let product = b.ins().imul(x, y);
            b.ins().ushr_imm_u(product, i64::from(ty.bits()))
        });
    }
    let result = zip(b, x, y, |b, x, y| scalar::binary(b, op, ty, x, y));
    if matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul) {
        wrap(b, ty, result)
    } else {
        result
    }
}

/// Divides integers of up to 32 bits as doubles, whose quotient is exact once it is truncated.
fn divide(
    b: &mut FunctionBuilder,
    op: BinaryOp,
    ty: Type,
    x: &[clif::Value],
    y: &[clif::Value],
) -> Vectors {
    let is_signed = matches!(op, BinaryOp::SDiv | BinaryOp::SRem);
    let [dividends, divisors] = [x, y].map(|operand| {
        let words = extend_sign(b, if is_signed { ty.bits() } else { 32 }, operand);
        to_doubles(b, if is_signed { CastOp::SToF } else { CastOp::UToF }, &words)
    });
    // Adding this leaves a small integer in the low bits of a double.
    let bias = repeated(b, Type::F64, ((3u64 << 51) as f64).to_bits());
    let quotients = zip(b, &dividends, &divisors, |b, dividend, divisor| {
        let quotient = b.ins().fdiv(dividend, divisor);
        let whole = b.ins().trunc(quotient);
        b.ins().fadd(whole, bias)
    });
    let (quotients, zero) = (narrow(b, &quotients, 0), repeated(b, ty, 0));
    let quotients = zip(b, &quotients, y, |b, quotient, divisor| {
        let is_zero = b.ins().icmp(IntCC::Equal, divisor, zero);
        b.ins().bor(quotient, is_zero)
    });
    if matches!(op, BinaryOp::UDiv | BinaryOp::SDiv) {
        return wrap(b, ty, quotients);
    }
    let multiples = binary(b, BinaryOp::Mul, ty, &quotients, y);
    binary(b, BinaryOp::Sub, ty, x, &multiples)
}

/// Converts 32-bit floats or integers. Cranelift does that well only from the low half of a vector.
fn to_doubles(b: &mut FunctionBuilder, op: CastOp, x: &[clif::Value]) -> Vectors {
    let mut halves = Vectors::new();
    for &x in x {
        let ty = b.func.dfg.value_type(x);
        halves.extend([x, shuffle(b, ty, [x, x], |byte| 8 + byte % 8)]);
    }
    map(b, &halves, |b, half| {
        let wide = match op {
            CastOp::FConvert => return b.ins().fvpromote_low(half),
            CastOp::SToF => b.ins().swiden_low(half),
            _ => b.ins().uwiden_low(half),
        };
        scalar::convert(b, op, types::F64X2, wide)
    })
}

fn compare(
    b: &mut FunctionBuilder,
    op: CompareOp,
    ty: Type,
    x: &[clif::Value],
    y: &[clif::Value],
) -> Vectors {
    let bits = if matches!(op, CompareOp::SLt | CompareOp::SLe) { ty.bits() } else { 32 };
    let (x, y) = (extend_sign(b, bits, x), extend_sign(b, bits, y));
    let result = zip(b, &x, &y, |b, x, y| scalar::compare(b, op, x, y));
    if ty.bits() == 64 { narrow(b, &result, 0) } else { result }
}

fn cast(b: &mut FunctionBuilder, op: CastOp, from: Type, to: Type, x: &[clif::Value]) -> Vectors {
    match op {
        CastOp::ZExt | CastOp::SExt => {
            let words = match op {
                CastOp::ZExt if from == Type::I1 => map(b, x, |b, x| b.ins().ineg(x)),
                CastOp::SExt if is_narrow(from) => {
                    let extended = extend_sign(b, from.bits(), x);
                    wrap(b, to, extended)
                }
                CastOp::SExt => wrap(b, to, x.to_vec()),
                _ => x.to_vec(),
            };
            if to == Type::I64 { widen(b, &words, op == CastOp::SExt) } else { words }
        }
        CastOp::Trunc => {
            let words = if from == Type::I64 { narrow(b, x, 0) } else { x.to_vec() };
            if to == Type::I1 { extend_sign(b, 1, &words) } else { wrap(b, to, words) }
        }
        CastOp::Bitcast => map(b, x, |b, x| bitcast(b, clif_type(to), x)),
        CastOp::FConvert | CastOp::SToF | CastOp::UToF if from.bits() < to.bits() => {
            to_doubles(b, op, x)
        }
        CastOp::FConvert => {
            let halves = map(b, x, |b, x| b.ins().fvdemote(x));
            let source = |byte: u8| byte / 8 * 16 + byte % 8;
            halves.chunks(2).map(|it| shuffle(b, types::F32X4, [it[0], it[1]], source)).collect()
        }
        CastOp::SToF | CastOp::UToF | CastOp::FToS | CastOp::FToU => {
            map(b, x, |b, x| scalar::convert(b, op, clif_type(to), x))
        }
    }
}

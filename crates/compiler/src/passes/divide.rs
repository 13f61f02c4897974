//! Replaces division by a constant with a multiplication, by the method of Granlund and Montgomery.
//!
//! It also takes a remainder from the quotient, where the kernel computes both. A divider is slow
//! on a CPU and large in hardware.

use super::edit::{Substitution, keep, take_instructions, with_builder};
use crate::ir::BinaryOp::{AShr, Add, LShr, Mul, SDiv, SRem, Sub, UDiv, UMulHigh, URem, Xor};
use crate::ir::{Builder, Instruction, Kernel, Op, Value};
use rustc_hash::FxHashSet;

pub fn replace_divisions(kernel: &mut Kernel) {
    let is_quotient = |op: &Op| matches!(op, Op::Binary(UDiv | SDiv, ..));
    let ops = kernel.function.values.iter().map(|instruction| instruction.op);
    let quotients: FxHashSet<Op> = ops.filter(is_quotient).collect();
    with_builder(kernel, |builder| {
        let mut substitution = Substitution::default();
        for block in builder.kernel.function.block_ids() {
            for value in take_instructions(builder, block) {
                let Instruction { op, location, .. } = builder.kernel.function[value];
                let Op::Binary(op @ (UDiv | SDiv | URem | SRem), dividend, divisor) = op else {
                    keep(builder, value);
                    continue;
                };
                builder.location = location;
                let division = if matches!(op, UDiv | URem) { UDiv } else { SDiv };
                let has_quotient = quotients.contains(&Op::Binary(division, dividend, divisor));
                let mut result = match builder.as_constant(divisor) {
                    Some(bits @ 1..) if division == UDiv => {
                        unsigned_quotient(builder, dividend, bits, false)
                    }
                    Some(bits @ 1..) => signed_quotient(builder, dividend, bits),
                    // The two divisions are merged as common subexpressions.
                    _ if op != division && has_quotient => {
                        builder.binary(division, dividend, divisor)
                    }
                    _ => {
                        keep(builder, value);
                        continue;
                    }
                };
                if op != division {
                    let multiple = builder.binary(Mul, result, divisor);
                    result = builder.binary(Sub, dividend, multiple);
                }
                substitution.insert(value, result);
            }
        }
        substitution.apply(&mut builder.kernel.function);
    });
}

/// `is_magnitude` says that the dividend is at most 2^(width - 1), which allows a larger error.
fn unsigned_quotient(b: &mut Builder, dividend: Value, divisor: u64, is_magnitude: bool) -> Value {
    let shift = divisor.ilog2();
    if divisor.is_power_of_two() {
        return b.binary_constant(LShr, dividend, shift.into());
    }
    let (width, divisor) = (b.ty(dividend).bits(), u128::from(divisor));
    let scale = 1u128 << (width + shift);
    let factor = scale.div_ceil(divisor);
    if is_magnitude || factor * divisor - scale <= 1 << shift {
        let high = b.binary_constant(UMulHigh, dividend, factor as u64);
        return b.binary_constant(LShr, high, shift.into());
    }
    // The factor needs one bit more than the type has. That bit stands for adding the dividend.
    let factor = (((2 << shift) - divisor) << width) / divisor + 1;
    let high = b.binary_constant(UMulHigh, dividend, factor as u64);
    let difference = b.binary(Sub, dividend, high);
    let half = b.binary_constant(LShr, difference, 1);
    let mean = b.binary(Add, high, half);
    b.binary_constant(LShr, mean, shift.into())
}

fn signed_quotient(b: &mut Builder, dividend: Value, divisor: u64) -> Value {
    let ty = b.ty(dividend);
    let divisor = ty.signed(divisor);
    let mut sign = b.binary_constant(AShr, dividend, u64::from(ty.bits() - 1));
    let magnitude = negate_if(b, dividend, sign);
    let quotient = unsigned_quotient(b, magnitude, divisor.unsigned_abs(), true);
    if divisor < 0 {
        sign = b.not(sign);
    }
    negate_if(b, quotient, sign)
}

/// Negates `value` if `sign` is all ones, and keeps it if that is zero.
fn negate_if(b: &mut Builder, value: Value, sign: Value) -> Value {
    let flipped = b.binary(Xor, value, sign);
    b.binary(Sub, flipped, sign)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interpreter::Evaluator;
    use crate::ir::{Access, Type, semantics};

    fn check(ty: Type, divisor: u64, dividends: &[u64]) {
        for op in [UDiv, SDiv, URem, SRem] {
            let mut b = Builder::new("divide");
            let (dividend, out) = (b.scalar_parameter("x", ty), b.buffer_parameter("out"));
            let (result, start) = (b.binary_constant(op, dividend, divisor), b.int(Type::I64, 0));
            b.store(Access::new(out, start), result);
            let mut kernel = b.finish();
            replace_divisions(&mut kernel);

            let function = &kernel.function;
            let store = function.blocks[0].instructions.last().unwrap();
            let Op::Store(_, replacement) = function[*store].op else { panic!("no store") };
            assert_ne!(replacement, result);
            let mut evaluator = Evaluator::new(kernel);
            for &dividend in dividends {
                let expected = semantics::binary(op, ty, dividend, divisor);
                let actual = evaluator.run(&[dividend]).get(replacement);
                assert_eq!(actual, expected, "{op:?} of {dividend} and {divisor} as {ty:?}");
            }
        }
    }

    #[test]
    fn every_division_of_bytes_is_right() {
        let dividends: Vec<u64> = (0..256).collect();
        for divisor in 1..256 {
            check(Type::I8, divisor, &dividends);
        }
    }

    #[test]
    fn wider_divisions_are_right_beside_the_largest_multiples() {
        let mut rng = fastrand::Rng::with_seed(1);
        for ty in [Type::I16, Type::I32, Type::I64] {
            for _ in 0..300 {
                let size = (rng.u64(..) & ty.mask()) >> rng.u32(..ty.bits()) | 1;
                let mut dividends = vec![0, rng.u64(..), ty.sign_bit(), ty.mask()];
                for limit in [ty.sign_bit(), ty.mask()] {
                    let multiple = limit - limit % size;
                    for near in [multiple, multiple.wrapping_sub(1)] {
                        dividends.extend([near, near.wrapping_neg()]);
                    }
                }
                let dividends: Vec<u64> = dividends.iter().map(|it| it & ty.mask()).collect();
                check(ty, size, &dividends);
                check(ty, size.wrapping_neg() & ty.mask(), &dividends);
            }
        }
    }
}

//! Finds the offsets that are aligned in any case, so that they need no check.

use crate::ir::{BinaryOp, CastOp, Function, Op, Value};

/// No access is wider than 8 bytes, so higher counts make no difference.
const ENOUGH: u32 = 3;

/// By value, how many of its low bits are sure to be zero.
pub fn trailing_zeros(function: &Function) -> Vec<u32> {
    let mut zeros = vec![ENOUGH; function.values.len()];
    let mut has_changed = true;
    while has_changed {
        has_changed = false;
        for block in &function.blocks {
            for &value in &block.instructions {
                zeros[value.index()] = of_instruction(function, &zeros, value).min(ENOUGH);
            }
            for edge in block.terminator.edges() {
                for (parameter, argument) in
                    function[edge.target].parameters.iter().zip(&edge.arguments)
                {
                    if zeros[argument.index()] < zeros[parameter.index()] {
                        zeros[parameter.index()] = zeros[argument.index()];
                        has_changed = true;
                    }
                }
            }
        }
    }
    zeros
}

fn of_instruction(function: &Function, zeros: &[u32], value: Value) -> u32 {
    let of = |operand: Value| zeros[operand.index()];
    match function[value].op {
        Op::Const(bits) => bits.trailing_zeros(),
        Op::Address(_) => ENOUGH,
        Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Or | BinaryOp::Xor, a, b)
        | Op::Select(_, a, b) => of(a).min(of(b)),
        Op::Binary(BinaryOp::And, a, b) => of(a).max(of(b)),
        Op::Binary(BinaryOp::Mul, a, b) => of(a) + of(b),
        Op::Binary(BinaryOp::Shl, a, count) => {
            let count = function.constant(count).unwrap_or(0) % u64::from(function[a].ty.bits());
            of(a) + count as u32
        }
        Op::Cast(CastOp::ZExt | CastOp::SExt | CastOp::Trunc, a) => of(a),
        _ => 0,
    }
}

//! The hardware's arithmetic against the host processor's, which `ir::semantics` uses.

use almacl_compiler::ir::{BinaryOp, CastOp, CompareOp, Op, Type, UnaryOp, Value, semantics};
use almacl_compiler::library::soft;
use fastrand::Rng;

use crate::support::{FLOATS, Function, INTEGERS, operand_lists};

/// Replaces the last operand, so that a sum nearly cancels or a quotient is nearly exact.
fn related(op: Op, ty: Type, operands: &[u64], rng: &mut Rng) -> Option<Vec<u64>> {
    let product = |a, b| semantics::binary(BinaryOp::FMul, ty, a, b);
    let noise = (rng.u64(..) & ty.mask()) >> rng.u32(4..ty.bits()) >> 1;
    Some(match op {
        Op::Binary(BinaryOp::FAdd | BinaryOp::FSub, ..) => {
            vec![operands[0], operands[0] ^ noise ^ (operands[1] & ty.sign_bit())]
        }
        Op::Binary(BinaryOp::FDiv, ..) => vec![product(operands[0], operands[1]), operands[1]],
        Op::Unary(UnaryOp::Sqrt, _) => vec![product(operands[0], operands[0])],
        Op::Fma(..) => {
            vec![
                operands[0],
                operands[1],
                product(operands[0], operands[1]) ^ noise ^ ty.sign_bit(),
            ]
        }
        _ => return None,
    })
}

/// Compares an operation, whose operands are numbered from 0, with its expansion.
fn check(mut op: Op, ty: Type, operand_type: Type, count: usize) {
    let types = vec![operand_type; op.operands().count()];
    let mut function = Function::new(&types, |builder, operands| {
        op.map_operands(|position| operands[position.index()]);
        let expected = builder.push(op, ty);
        let expanded = soft::expand(builder, op, ty).unwrap();
        for instruction in &builder.kernel.function.values[expected.index() + 1..] {
            assert!(!soft::is_expanded(&instruction.op), "{op:?} expands to {instruction:?}");
        }
        assert_eq!(builder.ty(expanded), ty);
        vec![expanded, expected]
    });
    let mut rng = Rng::with_seed(3);
    for operands in operand_lists(&types, count) {
        let related = related(op, operand_type, &operands, &mut rng);
        for operands in std::iter::once(operands).chain(related) {
            let result = function.run(&operands);
            let expected = function.result(1);
            assert!(
                result == expected,
                "{op:?} of {operand_type:?} {operands:x?} is {result:x}, and not {expected:x}"
            );
        }
    }
}

fn check_all(count: usize) {
    let [a, b, c] = [0, 1, 2].map(Value);
    for ty in FLOATS {
        for &op in UnaryOp::ALL.iter().filter(|op| op.is_float()) {
            check(Op::Unary(op, a), ty, ty, count);
        }
        for &op in BinaryOp::ALL.iter().filter(|op| op.is_float()) {
            check(Op::Binary(op, a, b), ty, ty, count);
        }
        for &op in CompareOp::ALL.iter().filter(|op| op.is_float()) {
            check(Op::Compare(op, a, b), Type::I1, ty, count);
        }
        check(Op::Fma(a, b, c), ty, ty, 4 * count);
        for integer in [Type::I32, Type::I64] {
            check(Op::Cast(CastOp::SToF, a), ty, integer, count);
            check(Op::Cast(CastOp::UToF, a), ty, integer, count);
            check(Op::Cast(CastOp::FToS, a), integer, ty, count);
            check(Op::Cast(CastOp::FToU, a), integer, ty, count);
        }
    }
    check(Op::Cast(CastOp::FConvert, a), Type::F32, Type::F64, 4 * count);
    check(Op::Cast(CastOp::FConvert, a), Type::F64, Type::F32, count);
    for ty in INTEGERS {
        for op in [BinaryOp::UDiv, BinaryOp::SDiv, BinaryOp::URem, BinaryOp::SRem] {
            check(Op::Binary(op, a, b), ty, ty, count / 4);
        }
    }
}

#[test]
fn expansions_equal_the_primitives() {
    check_all(5_000);
}

#[test]
#[ignore = "long"]
fn expansions_equal_the_primitives_in_a_dense_sweep() {
    check_all(300_000);
}

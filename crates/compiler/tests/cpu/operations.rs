//! Each arithmetic operation, on all pairs of awkward values, with operands of each shape.

use crate::support::{Case, first_difference, lanes, load};
use almacl_compiler::ir::{
    BinaryOp, Builder, CastOp, CompareOp, Object, Query, Type, UnaryOp, Value, semantics,
};
use almacl_compiler::launch::NdRange;
use almacl_compiler::{interpreter, passes};

const COUNT: u64 = 32;

fn awkward_values(ty: Type) -> Vec<u64> {
    let (sign, mut rng) = (ty.sign_bit(), fastrand::Rng::with_seed(1));
    let mut values = vec![0, 1, 2, 7, sign, sign + 1, sign - 1, ty.mask(), ty.mask() - 1];
    if ty.is_float() {
        let infinity = semantics::from_float(ty, f64::INFINITY);
        values.extend([infinity, infinity | sign, infinity + 1, infinity - 1]);
        let powers = [31, 32, 63, 64].map(|exponent| 2f64.powi(exponent));
        let numbers = [0.5, -0.5, 1.0, -1.0, 1.5, 2.5, 1e-40, -powers[0], -powers[2]];
        values.extend(numbers.into_iter().chain(powers).map(|it| semantics::from_float(ty, it)));
    } else {
        // The last two lie just above a tie when they are converted to a float.
        let width = u64::from(ty.bits());
        values.extend([width - 1, width, width + 1, 0x8000_0080_0000_0001, 0x8000_0081]);
    }
    values.resize_with(COUNT as usize, || rng.u64(..));
    values.into_iter().map(|bits| bits & ty.mask()).collect()
}

/// Element `index` of a buffer of 64-bit words, as a `ty`.
fn read(b: &mut Builder, input: Object, index: Value, ty: Type) -> Value {
    let index = b.binary_constant(BinaryOp::And, index, COUNT - 1);
    let access = b.element(input, Type::I64, index);
    let loaded = b.load(access, if ty == Type::I1 { Type::I8 } else { ty });
    b.cast(CastOp::Trunc, loaded, ty)
}

fn is_valid_cast(op: CastOp, from: Type, to: Type) -> bool {
    let is_word = |ty: Type| matches!(ty, Type::I32 | Type::I64);
    match op {
        CastOp::ZExt | CastOp::SExt | CastOp::Trunc if from.is_float() || to.is_float() => false,
        CastOp::ZExt | CastOp::SExt => from.bits() < to.bits(),
        CastOp::Trunc => from.bits() > to.bits(),
        CastOp::Bitcast => from != to && from.bits() == to.bits(),
        CastOp::FConvert => from != to && from.is_float() && to.is_float(),
        CastOp::SToF | CastOp::UToF => is_word(from) && to.is_float(),
        CastOp::FToS | CastOp::FToU => from.is_float() && is_word(to),
    }
}

/// The result of each operation that takes these operands, with its name.
fn all_results(b: &mut Builder, x: Value, y: Value) -> Vec<(String, Value)> {
    let ty = b.ty(x);
    let mut results = Vec::new();
    for &op in UnaryOp::ALL.iter().filter(|op| op.is_float() == ty.is_float() && ty != Type::I1) {
        results.push((op.name().to_owned(), b.unary(op, x)));
    }
    for &op in BinaryOp::ALL.iter().filter(|op| op.is_float() == ty.is_float()) {
        if ty != Type::I1 || matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) {
            results.push((op.name().to_owned(), b.binary(op, x, y)));
        }
    }
    for &op in CompareOp::ALL.iter().filter(|op| op.is_float() == ty.is_float()) {
        if ty != Type::I1 || matches!(op, CompareOp::Eq | CompareOp::Ne) {
            let condition = b.compare(op, x, y);
            results.push((op.name().to_owned(), condition));
            results.push((format!("select by {}", op.name()), b.select(condition, x, y)));
        }
    }
    for &op in CastOp::ALL {
        for to in Type::ALL.into_iter().filter(|&to| is_valid_cast(op, ty, to)) {
            results.push((format!("{} to {to:?}", op.name()), b.cast(op, x, to)));
        }
    }
    if ty.is_float() {
        // A NaN that arithmetic has made, and one that was loaded, pass through the same moves.
        let (fused, is_less) = (b.fma(x, y, x), b.compare(CompareOp::FLt, y, x));
        results.push(("fma".to_owned(), fused));
        results.push(("fneg of fma".to_owned(), b.unary(UnaryOp::FNeg, fused)));
        results.push(("select of fma".to_owned(), b.select(is_less, x, fused)));
        results.push(("select beside fma".to_owned(), b.select(is_less, fused, x)));
    }
    results
}

#[derive(Clone, Copy, Debug)]
enum Operands {
    BothVarying,
    SecondUniform,
    SecondConstant,
    /// A remainder without its quotient is computed in another way.
    RemainderOnly,
    FirstLinear,
}

fn check(ty: Type, operands: Operands, width: u64) {
    let mut b = Builder::new("operations");
    let (input, output) = (b.buffer_parameter("input"), b.buffer_parameter("output"));
    let (column, row) = (b.query(Query::GlobalId, 0), b.query(Query::GlobalId, 1));
    let diagonal = b.binary(BinaryOp::Add, column, row);
    let mut x = read(&mut b, input, column, ty);
    let mut y = read(&mut b, input, row, ty);
    match operands {
        Operands::BothVarying => y = read(&mut b, input, diagonal, ty),
        Operands::SecondUniform | Operands::RemainderOnly => {}
        Operands::SecondConstant => y = b.constant(ty, 0x4049_0fdb_4049_0f87),
        Operands::FirstLinear => {
            let column = b.cast(CastOp::Trunc, column, ty);
            x = b.binary(BinaryOp::Mul, column, y);
        }
    }

    let mut results = all_results(&mut b, x, y);
    if let Operands::RemainderOnly = operands {
        results.retain(|(name, _)| name.ends_with("rem"));
    }
    let row_start = b.binary_constant(BinaryOp::Mul, row, COUNT);
    let mut index = b.binary(BinaryOp::Add, row_start, column);
    for &(_, mut result) in &results {
        if b.ty(result) == Type::I1 {
            result = b.cast(CastOp::ZExt, result, Type::I8);
        }
        let access = b.element(output, Type::I64, index);
        b.store(access, result);
        index = b.binary_constant(BinaryOp::Add, index, COUNT * COUNT);
    }

    // The reference is the kernel as it was built, so the passes are tested too.
    let built = b.finish();
    let kernel = load(passes::finish(built.clone()).unwrap());
    let (global_size, local_size) = ([COUNT, COUNT, 1], [width, 1, 1]);
    assert_eq!(u64::from(lanes(&kernel, local_size)), width);
    let size = (COUNT * COUNT * 8) as usize;
    let input = awkward_values(ty).into_iter().flat_map(u64::to_le_bytes).collect();
    let case = Case {
        range: NdRange { dimensions: 2, global_offset: [0; 3], global_size, local_size },
        buffers: vec![input, vec![0; size * results.len()]],
        scalars: Vec::new(),
    };
    let native = case.run(&kernel);
    let expected = case.run_with(|launch| interpreter::run(&built, &launch).unwrap());
    assert_eq!(native.outcome, expected.outcome);
    if let Some((_, offset)) = first_difference(&native.buffers, &expected.buffers) {
        let (name, item) = (&results[offset / size].0, offset % size / 8);
        panic!("{name} of {ty:?}, {operands:?}, {width} lanes: work-item {item} is wrong");
    }
}

#[test]
fn each_operation_agrees_with_the_interpreter() {
    for ty in Type::ALL {
        check(ty, Operands::BothVarying, 1);
        check(ty, Operands::BothVarying, 16);
        check(ty, Operands::SecondUniform, 8);
        check(ty, Operands::SecondConstant, 4);
        if ty.is_integer() && ty != Type::I1 {
            check(ty, Operands::FirstLinear, 16);
            check(ty, Operands::RemainderOnly, 1);
            check(ty, Operands::RemainderOnly, 4);
        }
    }
}

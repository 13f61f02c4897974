//! Building a function of scalars, and seeded operands for it.

use almacl_compiler::interpreter::Evaluator;
use almacl_compiler::ir::{Builder, Type, Value};
use almacl_compiler::library;
use fastrand::Rng;
use spirv::OpenclStd100Op as Name;

pub const FLOATS: [Type; 2] = [Type::F32, Type::F64];
pub const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];

pub struct Function {
    evaluator: Evaluator,
    results: Vec<Value>,
}

impl Function {
    pub fn new(types: &[Type], build: impl FnOnce(&mut Builder, &[Value]) -> Vec<Value>) -> Self {
        let mut builder = Builder::new("test");
        let operands: Vec<Value> =
            types.iter().map(|&ty| builder.scalar_parameter("operand", ty)).collect();
        let results = build(&mut builder, &operands);
        Function { evaluator: Evaluator::new(builder.finish()), results }
    }

    pub fn built_in(name: Name, result: Type, types: &[Type]) -> Self {
        Function::new(types, |builder, operands| {
            let results = library::call(builder, name as u32, result, operands).unwrap();
            std::iter::once(results.value).chain(results.second).collect()
        })
    }

    /// Gives the first result.
    pub fn run(&mut self, operands: &[u64]) -> u64 {
        self.evaluator.run(operands).get(self.results[0])
    }

    /// A result of the last run.
    pub fn result(&self, index: usize) -> u64 {
        self.evaluator.get(self.results[index])
    }
}

pub fn bits(ty: Type, number: f64) -> u64 {
    if ty == Type::F32 { u64::from((number as f32).to_bits()) } else { number.to_bits() }
}

pub fn number(ty: Type, bits: u64) -> f64 {
    if ty == Type::F32 { f64::from(f32::from_bits(bits as u32)) } else { f64::from_bits(bits) }
}

pub fn fraction_bits(ty: Type) -> u32 {
    if ty == Type::F32 { 23 } else { 52 }
}

/// Whether two floats are the same, where the sign of zero counts and all NaNs are alike.
pub fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// Zeros, infinities, NaNs, the ends of each range, and small numbers, with their neighbours.
pub fn special_values(ty: Type) -> Vec<u64> {
    let mut centres = vec![0];
    if ty.is_float() {
        let numbers = [0.25, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, f64::INFINITY, f64::NAN];
        centres.extend(numbers.map(|number| bits(ty, number)));
        centres.push(1 << fraction_bits(ty));
        for exponent in [fraction_bits(ty), fraction_bits(ty) + 1, 31, 32, 63, 64] {
            centres.push(bits(ty, (1_u128 << exponent) as f64));
        }
    } else {
        centres.extend([3, ty.sign_bit() / 2, 1 << (ty.bits() / 2)]);
    }
    let mut values = Vec::new();
    for centre in centres {
        for value in [centre.wrapping_sub(1), centre, centre + 1] {
            values.extend([value & ty.mask(), (value ^ ty.sign_bit()) & ty.mask()]);
        }
    }
    values
}

/// Random bits, often with long runs of zeros or ones, which provoke ties and carries.
fn pattern(rng: &mut Rng, width: u32) -> u64 {
    let run = (u64::MAX >> rng.u32(64 - width..64)) << rng.u32(..width);
    let bits = match rng.u32(..6) {
        0 => run,
        1 => rng.u64(..) & run,
        2 => rng.u64(..) | run,
        3 => rng.u64(..) & !run,
        _ => rng.u64(..),
    };
    bits & (u64::MAX >> (64 - width))
}

/// A random operand. Floats are spread over all exponents, with more of them near 1 and at the ends.
pub fn random_value(rng: &mut Rng, ty: Type) -> u64 {
    if !ty.is_float() {
        return pattern(rng, ty.bits());
    }
    let bias = bits(ty, 1.0) >> fraction_bits(ty);
    let exponent = match rng.u32(..10) {
        0 => rng.u64(..30).saturating_sub(15),
        1 => rng.u64(2 * bias - 3..=2 * bias),
        2 | 3 => rng.u64(..=2 * bias),
        4 => rng.u64(bias - 66..bias + 66),
        5..=7 => rng.u64(bias - 4..bias + 11),
        _ => rng.u64(bias - 2..bias + 2),
    };
    let sign = if rng.bool() { ty.sign_bit() } else { 0 };
    sign | (exponent << fraction_bits(ty)) | pattern(rng, fraction_bits(ty))
}

/// Lists of operands: all combinations of special values for the first two, and `count` random lists.
pub fn operand_lists(types: &[Type], count: usize) -> Vec<Vec<u64>> {
    let mut rng = Rng::with_seed(1);
    let mut lists = vec![Vec::new()];
    for (index, &ty) in types.iter().enumerate() {
        let special = special_values(ty);
        let mut longer = Vec::new();
        for list in &lists {
            let chosen = rng.usize(..special.len());
            let values = if index < 2 { &special[..] } else { &special[chosen..=chosen] };
            longer.extend(values.iter().map(|&value| [&list[..], &[value]].concat()));
        }
        lists = longer;
    }
    for _ in 0..count {
        lists.push(types.iter().map(|&ty| random_value(&mut rng, ty)).collect());
    }
    lists
}

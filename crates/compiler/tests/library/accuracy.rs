//! The error of each math function, in ulps, against the system's C library in `long double`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use almacl_compiler::ir::Type;
use fastrand::Rng;
use spirv::OpenclStd100Op as Name;

use crate::support::{FLOATS, Function, bits, number, operand_lists, random_value};

/// Half an ulp, and a little for the rounding of the reference.
const CORRECTLY_ROUNDED: f64 = 0.501;

/// The bounds of OpenCL 1.2, section 7.4.
#[rustfmt::skip]
const BOUNDS: &[(f64, &[Name])] = {
    use Name::*;
    &[
        (0.0, &[ceil, copysign, fabs, floor, fmod, logb, remainder, rint, round, trunc]),
        (CORRECTLY_ROUNDED, &[fdim, ldexp, sqrt]),
        (2.0, &[cbrt, degrees, log1p, radians, rsqrt]),
        (3.0, &[exp, exp10, exp2, expm1, log, log10, log2]),
        (4.0, &[acos, acosh, asin, asinh, cos, cosh, cospi, hypot, sin, sinh, sinpi]),
        (5.0, &[acospi, asinpi, atan, atanh, atanpi, tan, tanh]),
        (6.0, &[atan2, atan2pi, tanpi]),
        (16.0, &[erf, erfc, pow, pown, powr, rootn, tgamma]),
        // OpenCL gives no bound for lgamma. This one is ours, and is not for negative arguments.
        (32.0, &[lgamma]),
        (8192.0, &[
            half_cos, half_divide, half_exp, half_exp10, half_exp2, half_log, half_log10, half_log2,
            half_powr, half_recip, half_rsqrt, half_sin, half_sqrt, half_tan,
        ]),
        // OpenCL leaves these open. They are held to the bound of the half_ functions, and the
        // trigonometric ones only for arguments up to 100.
        (8192.0, &[
            native_cos, native_divide, native_exp, native_exp10, native_exp2, native_log, native_log10,
            native_log2, native_powr, native_recip, native_rsqrt, native_sin, native_sqrt, native_tan,
        ]),
    ]
};

fn operand_types(name: Name, ty: Type) -> Vec<Type> {
    use Name::*;
    match name {
        atan2 | atan2pi | copysign | fdim | fmod | hypot | pow | powr | remainder => vec![ty, ty],
        half_divide | half_powr | native_divide | native_powr => vec![ty, ty],
        ldexp | pown | rootn => vec![ty, Type::I32],
        _ => vec![ty],
    }
}

/// Operands at which a function is hardest, and which random ones would rarely hit.
fn hard_operands(name: Name, ty: Type, rng: &mut Rng) -> Option<Vec<u64>> {
    let range = if ty == Type::F32 { 105.0 } else { 750.0 };
    let logarithm = (2.0 * rng.f64() - 1.0) * range;
    let x = random_value(rng, ty);
    // The exponent that makes the power about as large or as small as can be represented.
    let exponent = logarithm / number(ty, x).abs().ln();
    Some(match name {
        Name::pow | Name::powr | Name::half_powr => vec![x & !ty.sign_bit(), bits(ty, exponent)],
        Name::pown => vec![x, u64::from(exponent as i32 as u32)],
        Name::rootn => vec![x, u64::from(rng.i32(-9..10) as u32)],
        Name::ldexp => vec![x, u64::from((3.0 * logarithm) as i32 as u32)],
        Name::sin | Name::cos | Name::tan | Name::native_sin | Name::native_cos => {
            vec![bits(ty, f64::from(rng.u32(..) >> rng.u32(..32)) * std::f64::consts::FRAC_PI_2)]
        }
        Name::exp | Name::expm1 | Name::sinh | Name::cosh => vec![bits(ty, logarithm)],
        Name::tgamma => vec![bits(ty, logarithm / 3.0)],
        _ => return None,
    })
}

/// The floats that lie nearest to a multiple of π / 2.
fn nearest_to_right_angles(ty: Type) -> u64 {
    let (significand, exponent) =
        if ty == Type::F32 { (16_367_173.0, 72) } else { (6_381_956_970_095_103.0, 797) };
    bits(ty, significand * 2_f64.powi(exponent))
}

fn is_in_domain(name: Name, x: f64) -> bool {
    match name {
        Name::lgamma => x >= 0.0 || x.is_nan() || x == x.trunc(),
        Name::native_sin | Name::native_cos | Name::native_tan => x.abs() <= 100.0,
        _ => true,
    }
}

struct Reference {
    directory: tempfile::TempDir,
}

impl Reference {
    fn compile() -> Reference {
        let reference = Reference { directory: tempfile::tempdir().unwrap() };
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/library/reference.c");
        let mut command = Command::new("cc");
        command.args(["-Wall", "-Wextra", "-Werror", "-o"]).arg(reference.path("reference"));
        assert!(command.arg(source).arg("-lm").status().unwrap().success());
        reference
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The error of each record of two operands and a result.
    fn errors(&self, name: Name, ty: Type, records: &[[f64; 3]]) -> Vec<f64> {
        let bytes: Vec<u8> = records.iter().flatten().flat_map(|x| x.to_ne_bytes()).collect();
        std::fs::write(self.path("records"), bytes).unwrap();
        let name = format!("{name:?}").replace("half_", "").replace("native_", "");
        let output = Command::new(self.path("reference"))
            .args([name, ty.bits().to_string()])
            .stdin(File::open(self.path("records")).unwrap())
            .output()
            .unwrap();
        assert_eq!(output.stdout.len(), 8 * records.len(), "{:?}", output.status);
        output.stdout.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect()
    }
}

/// Runs a function on special, hard and random operands.
fn sample(name: Name, ty: Type, count: usize) -> Vec<[f64; 3]> {
    let types = operand_types(name, ty);
    let mut rng = Rng::with_seed(2);
    let mut lists = operand_lists(&types, count);
    lists.extend((0..count / 2).filter_map(|_| hard_operands(name, ty, &mut rng)));
    lists.push(vec![nearest_to_right_angles(ty); types.len()]);
    let mut function = Function::built_in(name, ty, &types);
    let mut records = Vec::new();
    for operands in lists {
        let x = number(ty, operands[0]);
        let y = match types.get(1) {
            Some(Type::I32) => f64::from(operands[1] as i32),
            Some(_) => number(ty, operands[1]),
            None => 0.0,
        };
        if is_in_domain(name, x) {
            records.push([x, y, number(ty, function.run(&operands))]);
        }
    }
    records
}

fn check_all(count: usize) {
    let reference = Reference::compile();
    let mut failures = Vec::new();
    for &(bound, names) in BOUNDS {
        for (&name, ty) in names.iter().flat_map(|name| FLOATS.map(|ty| (name, ty))) {
            let records = sample(name, ty, count);
            let errors = reference.errors(name, ty, &records);
            let (error, record) =
                errors.iter().zip(records).max_by(|a, b| a.0.total_cmp(b.0)).unwrap();
            let line = format!("{name:?} {ty:?}: {error:.2} ulps of {bound} at {record:?}");
            println!("{line}");
            if *error > bound {
                failures.push(line);
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn math_functions_meet_their_bounds() {
    check_all(5_000);
}

#[test]
#[ignore = "long"]
fn math_functions_meet_their_bounds_in_a_dense_sweep() {
    check_all(500_000);
}

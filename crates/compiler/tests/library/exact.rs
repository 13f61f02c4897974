//! Functions whose results are defined exactly, against their definitions in wider arithmetic.

use almacl_compiler::ir::{Builder, Type, Value};
use almacl_compiler::library;
use spirv::OpenclStd100Op as Name;

use crate::support::{FLOATS, Function, INTEGERS, bits, number, operand_lists, same};

/// The high half of a product of two numbers of `width` bits, signed or not.
fn high_half(x: i128, y: i128, width: u32) -> i128 {
    match x.checked_mul(y) {
        Some(product) => product >> width,
        None => ((x as u128 * y as u128) >> width) as i128,
    }
}

#[test]
fn integer_functions_follow_their_definitions() {
    /// The signed and the unsigned function, the number of operands, and whether it saturates.
    type Case = (Name, Name, usize, bool, fn(&[i128], u32) -> i128);
    let cases: [Case; 18] = [
        (Name::s_abs, Name::u_abs, 1, false, |x, _| x[0].abs()),
        (Name::s_abs_diff, Name::u_abs_diff, 2, false, |x, _| (x[0] - x[1]).abs()),
        (Name::s_add_sat, Name::u_add_sat, 2, true, |x, _| x[0] + x[1]),
        (Name::s_sub_sat, Name::u_sub_sat, 2, true, |x, _| x[0] - x[1]),
        (Name::s_hadd, Name::u_hadd, 2, false, |x, _| (x[0] + x[1]) >> 1),
        (Name::s_rhadd, Name::u_rhadd, 2, false, |x, _| (x[0] + x[1] + 1) >> 1),
        (Name::s_min, Name::u_min, 2, false, |x, _| x[0].min(x[1])),
        (Name::s_max, Name::u_max, 2, false, |x, _| x[0].max(x[1])),
        (Name::s_clamp, Name::u_clamp, 3, false, |x, _| x[0].max(x[1]).min(x[2])),
        (Name::s_mul24, Name::u_mul24, 2, false, |x, _| x[0].wrapping_mul(x[1])),
        (Name::s_mad24, Name::u_mad24, 3, false, |x, _| x[0].wrapping_mul(x[1]).wrapping_add(x[2])),
        (Name::s_mul_hi, Name::u_mul_hi, 2, false, |x, width| high_half(x[0], x[1], width)),
        (Name::s_mad_hi, Name::u_mad_hi, 3, false, |x, width| high_half(x[0], x[1], width) + x[2]),
        (Name::s_mad_sat, Name::u_mad_sat, 3, true, |x, _| {
            x[0].saturating_mul(x[1]).saturating_add(x[2])
        }),
        (Name::clz, Name::clz, 1, false, |x, width| {
            (0..width).rev().take_while(|bit| x[0] >> bit & 1 == 0).count() as i128
        }),
        (Name::ctz, Name::ctz, 1, false, |x, width| x[0].trailing_zeros().min(width).into()),
        (Name::popcount, Name::popcount, 1, false, |x, width| {
            (0..width).map(|bit| x[0] >> bit & 1).sum()
        }),
        (Name::rotate, Name::rotate, 2, false, |x, width| {
            let count = x[1].rem_euclid(width.into()) as u32;
            (0..width).map(|bit| (x[0] >> bit & 1) << ((bit + count) % width)).sum()
        }),
    ];
    for (signed_name, unsigned_name, arity, saturates, definition) in cases {
        for ty in INTEGERS {
            for (name, signed) in [(signed_name, true), (unsigned_name, false)] {
                let read = |bits: u64| if signed { ty.signed(bits).into() } else { bits.into() };
                let lowest: i128 = if signed { read(ty.sign_bit()) } else { 0 };
                let types = vec![ty; arity];
                let mut function = Function::built_in(name, ty, &types);
                for operands in operand_lists(&types, 1000) {
                    let numbers: Vec<i128> = operands.iter().map(|&bits| read(bits)).collect();
                    let mut expected = definition(&numbers, ty.bits());
                    if saturates {
                        expected = expected.clamp(lowest, lowest + i128::from(ty.mask()));
                    }
                    let result = function.run(&operands);
                    assert_eq!(result, expected as u64 & ty.mask(), "{name:?} {ty:?} {numbers:?}");
                }
            }
        }
    }
}

#[test]
fn bits_are_moved_as_defined() {
    use Type::{F32, F64, I8, I16, I32, I64};
    let run = |name, result, types: &[Type], operands: &[u64]| {
        Function::built_in(name, result, types).run(operands)
    };
    assert_eq!(run(Name::s_upsample, I16, &[I8, I8], &[0x81, 0xf2]), 0x81f2);
    assert_eq!(run(Name::u_upsample, I64, &[I32, I32], &[7, 1 << 31]), 0x7_8000_0000);
    assert_eq!(run(Name::bitselect, F32, &[F32; 3], &[0x1234, 0xabcd, 0x0ff0]), 0x1bc4);
    assert_eq!(run(Name::select, F32, &[F32, F32, I32], &[5, 6, 2]), 6);
    assert_eq!(run(Name::select, I8, &[I8; 3], &[5, 6, 0]), 5);
    assert!(number(F64, run(Name::nan, F64, &[I64], &[0])).is_nan());
    let mut select =
        Function::new(&[I16; 3], |builder, x| vec![library::select(builder, x[0], x[1], x[2])]);
    assert_eq!([select.run(&[5, 6, 0x7fff]), select.run(&[5, 6, 0x8000])], [5, 6]);
}

/// Checks a function of floats against its definition in doubles.
fn check_floats(name: Name, arity: usize, definition: impl Fn(Type, &[f64]) -> f64) {
    for ty in FLOATS {
        let types = vec![ty; arity];
        let mut function = Function::built_in(name, ty, &types);
        for operands in operand_lists(&types, 2000) {
            let x: Vec<f64> = operands.iter().map(|&bits| number(ty, bits)).collect();
            let result = number(ty, function.run(&operands));
            let expected = number(ty, bits(ty, definition(ty, &x)));
            // The choice between two zeros is open.
            let either_zero = x.iter().filter(|&&x| x == 0.0).count() > 1 && result == expected;
            assert!(same(result, expected) || either_zero, "{name:?} {ty:?} {x:?} is {result}");
        }
    }
}

#[test]
fn choices_between_floats_follow_their_definitions() {
    check_floats(Name::fmin, 2, |_, x| x[0].min(x[1]));
    check_floats(Name::fmax, 2, |_, x| x[0].max(x[1]));
    check_floats(Name::fclamp, 3, |_, x| x[0].max(x[1]).min(x[2]));
    check_floats(Name::step, 2, |_, x| if x[1] < x[0] { 0.0 } else { 1.0 });
    check_floats(Name::sign, 1, |_, x| match x[0] {
        x if x.is_nan() => 0.0,
        0.0 => x[0],
        x => x.signum(),
    });
    check_floats(Name::maxmag, 2, |_, x| match x[0].abs().partial_cmp(&x[1].abs()) {
        Some(std::cmp::Ordering::Greater) => x[0],
        Some(std::cmp::Ordering::Less) => x[1],
        _ => x[0].max(x[1]),
    });
    check_floats(Name::minmag, 2, |_, x| match x[0].abs().partial_cmp(&x[1].abs()) {
        Some(std::cmp::Ordering::Greater) => x[1],
        Some(std::cmp::Ordering::Less) => x[0],
        _ => x[0].min(x[1]),
    });
    check_floats(Name::nextafter, 2, |ty, x| match (x[0].partial_cmp(&x[1]), ty) {
        (None, _) => f64::NAN,
        (Some(std::cmp::Ordering::Equal), _) => x[1],
        (Some(std::cmp::Ordering::Less), Type::F32) => (x[0] as f32).next_up().into(),
        (Some(std::cmp::Ordering::Less), _) => x[0].next_up(),
        (_, Type::F32) => (x[0] as f32).next_down().into(),
        _ => x[0].next_down(),
    });
}

#[test]
fn floats_are_split_exactly() {
    for ty in FLOATS {
        let [mut fract, mut modf, mut frexp] =
            [Name::fract, Name::modf, Name::frexp].map(|name| Function::built_in(name, ty, &[ty]));
        let mut ilogb = Function::built_in(Name::ilogb, Type::I32, &[ty]);
        let below_one = number(ty, bits(ty, 1.0) - 1);
        for operands in operand_lists(&[ty], 2000) {
            let x = number(ty, operands[0]);
            let zero = 0_f64.copysign(x);
            let fraction = number(ty, bits(ty, x - x.floor())).clamp(0.0, below_one);
            let expected = if x.is_infinite() || x == 0.0 { zero } else { fraction };
            assert!(same(number(ty, fract.run(&operands)), expected), "fract({x})");
            assert!(same(number(ty, fract.result(1)), x.floor()), "fract({x})");

            let expected = if x.is_infinite() { zero } else { x.fract().copysign(x) };
            assert!(same(number(ty, modf.run(&operands)), expected), "modf({x})");
            assert!(same(number(ty, modf.result(1)), x.trunc()), "modf({x})");

            let significand = number(ty, frexp.run(&operands));
            let exponent = frexp.result(1) as i32;
            let logarithm = ilogb.run(&operands) as i32;
            if x == 0.0 || !x.is_finite() {
                assert!(same(significand, x) && exponent == 0, "frexp({x})");
                assert_eq!(logarithm, if x == 0.0 { i32::MIN } else { i32::MAX });
            } else {
                let half = exponent / 2;
                assert!((0.5..1.0).contains(&significand.abs()), "frexp({x})");
                assert_eq!(significand * 2_f64.powi(half) * 2_f64.powi(exponent - half), x);
                assert_eq!(logarithm, exponent - 1);
            }
        }
    }
}

#[test]
fn floats_are_classified() {
    type Predicate = fn(&mut Builder, Value) -> Value;
    let predicates: [Predicate; 5] = [
        library::is_nan,
        library::is_inf,
        library::is_finite,
        library::is_normal,
        library::sign_bit,
    ];
    for ty in FLOATS {
        let mut function = Function::new(&[ty], |builder, x| {
            predicates.iter().map(|predicate| predicate(builder, x[0])).collect()
        });
        for operands in operand_lists(&[ty], 200) {
            function.run(&operands);
            let x = number(ty, operands[0]);
            let normal = if ty == Type::F32 { (x as f32).is_normal() } else { x.is_normal() };
            let negative = operands[0] & ty.sign_bit() != 0;
            let expected = [x.is_nan(), x.is_infinite(), x.is_finite(), normal, negative];
            assert_eq!([0, 1, 2, 3, 4].map(|index| function.result(index) == 1), expected, "{x}");
        }
    }
}

#[test]
fn well_known_values_are_exact() {
    let cases: &[(Name, &[f64], f64)] = &[
        (Name::acospi, &[-1.0], 1.0),
        (Name::atan2pi, &[f64::INFINITY, f64::NEG_INFINITY], 0.75),
        (Name::atanpi, &[f64::INFINITY], 0.5),
        (Name::cbrt, &[-27.0], -3.0),
        (Name::cos, &[0.0], 1.0),
        (Name::cosh, &[0.0], 1.0),
        (Name::erf, &[f64::INFINITY], 1.0),
        (Name::erfc, &[0.0], 1.0),
        (Name::erfc, &[f64::NEG_INFINITY], 2.0),
        (Name::exp, &[0.0], 1.0),
        (Name::exp2, &[-140.0], 1.0 / (1_u128 << 70) as f64 / (1_u128 << 70) as f64),
        (Name::expm1, &[f64::NEG_INFINITY], -1.0),
        (Name::hypot, &[3.0, -4.0], 5.0),
        (Name::log10, &[1000.0], 3.0),
        (Name::log2, &[1024.0], 10.0),
        (Name::mad, &[2.0, 3.0, 4.0], 10.0),
        (Name::mix, &[2.0, 6.0, 0.25], 3.0),
        (Name::pow, &[-2.0, 3.0], -8.0),
        (Name::pow, &[10.0, 2.0], 100.0),
        (Name::smoothstep, &[2.0, 6.0, 3.0], 0.15625),
        (Name::smoothstep, &[2.0, 6.0, 7.0], 1.0),
        (Name::tanh, &[f64::NEG_INFINITY], -1.0),
        (Name::tgamma, &[6.0], 120.0),
    ];
    for ty in FLOATS {
        for &(name, x, expected) in cases {
            let operands: Vec<u64> = x.iter().map(|&x| bits(ty, x)).collect();
            let result = Function::built_in(name, ty, &vec![ty; x.len()]).run(&operands);
            assert_eq!(number(ty, result), expected, "{name:?} {ty:?} {x:?}");
        }
    }
}

#[test]
fn second_results_are_right() {
    for ty in FLOATS {
        let mut remquo = Function::built_in(Name::remquo, ty, &[ty, ty]);
        let mut modulo = Function::new(&[ty, ty], |b, x| vec![library::modulo(b, x[0], x[1])]);
        for x in (-4_000_000..4_000_000).step_by(9973).map(f64::from) {
            for y in [2.0, -3.0, 0.0625, 1001.0] {
                let operands = [bits(ty, x), bits(ty, y)];
                let quotient = (x / y).round_ties_even();
                assert_eq!(number(ty, remquo.run(&operands)), x - quotient * y);
                assert_eq!(remquo.result(1) as i32, quotient as i32 % 128, "remquo({x}, {y})");
                assert_eq!(number(ty, modulo.run(&operands)), x - (x / y).floor() * y);
            }
        }

        let mut sincos = Function::built_in(Name::sincos, ty, &[ty]);
        assert!((number(ty, sincos.run(&[bits(ty, 2.0)])) - 2_f64.sin()).abs() < 1e-6);
        assert!((number(ty, sincos.result(1)) - 2_f64.cos()).abs() < 1e-6);

        let mut lgamma = Function::built_in(Name::lgamma_r, ty, &[ty]);
        let root_pi = std::f64::consts::PI.sqrt();
        for (x, gamma) in [(0.5, root_pi), (-0.5, -2.0 * root_pi), (-1.5, root_pi / 0.75)] {
            assert!((number(ty, lgamma.run(&[bits(ty, x)])) - gamma.abs().ln()).abs() < 1e-6);
            assert_eq!(lgamma.result(1) as i32, gamma.signum() as i32);
        }
    }
}

#[test]
fn wrong_operands_are_refused() {
    let mut builder = Builder::new("test");
    let [float, double, int] =
        [Type::F32, Type::F64, Type::I32].map(|ty| builder.scalar_parameter("x", ty));
    let mut refusal = |name: u32, result, operands: &[Value]| {
        library::call(&mut builder, name, result, operands).unwrap_err()
    };
    assert!(refusal(999, Type::F32, &[float]).contains("999"));
    assert!(refusal(Name::sin as u32, Type::F32, &[]).contains("sin"));
    assert!(refusal(Name::sin as u32, Type::F32, &[int]).contains("I32"));
    assert!(refusal(Name::sin as u32, Type::F64, &[float]).contains("F64"));
    assert!(refusal(Name::pow as u32, Type::F32, &[float, double]).contains("pow"));
    let cross = library::geometric(&mut builder, Name::cross as u32, &[&[float], &[float]]);
    assert!(cross.unwrap_err().contains("cross"));
    assert!(library::dot(&mut builder, &[], &[]).unwrap_err().contains("dot"));
}

//! Conversions. A rounded result is checked by comparing it and its neighbours with the exact value.

use std::cmp::Ordering;

use almacl_compiler::ir::Type;
use almacl_compiler::library::Rounding::{NearestEven, TowardNegative, TowardPositive, TowardZero};
use almacl_compiler::library::Signedness::{Signed, Unsigned};
use almacl_compiler::library::{self, Conversion, Rounding, Signedness};

use crate::support::{FLOATS, Function, INTEGERS, bits, number, operand_lists, same};

const ROUNDINGS: [Rounding; 4] = [NearestEven, TowardZero, TowardPositive, TowardNegative];

#[derive(Clone, Copy, Debug)]
struct Integer {
    ty: Type,
    sign: Signedness,
}

impl Integer {
    fn all() -> impl Iterator<Item = Integer> {
        INTEGERS.into_iter().flat_map(|ty| [Signed, Unsigned].map(|sign| Integer { ty, sign }))
    }

    fn read(self, bits: u64) -> i128 {
        if self.sign == Signed { self.ty.signed(bits).into() } else { bits.into() }
    }

    fn saturate(self, number: i128) -> i128 {
        let lowest = self.read(self.ty.sign_bit()).min(0);
        number.clamp(lowest, lowest + i128::from(self.ty.mask()))
    }
}

fn converter(from: Type, conversion: Conversion) -> Function {
    Function::new(&[from], |builder, x| vec![library::convert(builder, x[0], conversion)])
}

const PLAIN: Conversion = Conversion {
    from_sign: Signed,
    to: Type::F32,
    to_sign: Signed,
    rounding: None,
    saturate: false,
};

#[test]
fn integers_wrap_or_saturate() {
    for (from, to) in Integer::all().flat_map(|from| Integer::all().map(move |to| (from, to))) {
        let wrapping = Conversion { from_sign: from.sign, to: to.ty, to_sign: to.sign, ..PLAIN };
        let mut wrap = converter(from.ty, wrapping);
        let mut saturate = converter(from.ty, Conversion { saturate: true, ..wrapping });
        for operands in operand_lists(&[from.ty], 300) {
            let x = from.read(operands[0]);
            assert_eq!(wrap.run(&operands), x as u64 & to.ty.mask(), "{from:?} {to:?}");
            assert_eq!(to.read(saturate.run(&operands)), to.saturate(x), "{from:?} {to:?}");
        }
    }
}

#[test]
fn floats_round_and_saturate_to_integers() {
    for (from, to) in Integer::all().flat_map(|to| FLOATS.map(|from| (from, to))) {
        for rounding in ROUNDINGS {
            let conversion = Conversion { to: to.ty, to_sign: to.sign, saturate: true, ..PLAIN };
            let mut function =
                converter(from, Conversion { rounding: Some(rounding), ..conversion });
            for operands in operand_lists(&[from], 1000) {
                let x = number(from, operands[0]);
                let rounded = match rounding {
                    NearestEven => x.round_ties_even(),
                    TowardZero => x.trunc(),
                    TowardPositive => x.ceil(),
                    TowardNegative => x.floor(),
                };
                let result = to.read(function.run(&operands));
                assert_eq!(result, to.saturate(rounded as i128), "{x} {to:?} {rounding:?}");
            }
        }
    }
}

/// Rounds in a direction, given the bits of the nearest magnitude and how it compares with the exact one.
fn directed(nearest: u64, order: Option<Ordering>, negative: bool, rounding: Rounding) -> u64 {
    let away = rounding == if negative { TowardNegative } else { TowardPositive };
    match order {
        Some(Ordering::Less) if away => nearest + 1,
        Some(Ordering::Greater) if !away && rounding != NearestEven => nearest - 1,
        _ => nearest,
    }
}

#[test]
fn integers_round_to_floats() {
    for (from, to) in Integer::all().flat_map(|from| FLOATS.map(|to| (from, to))) {
        for rounding in ROUNDINGS {
            let conversion =
                Conversion { from_sign: from.sign, to, rounding: Some(rounding), ..PLAIN };
            let mut function = converter(from.ty, conversion);
            for operands in operand_lists(&[from.ty], 1000) {
                let x = from.read(operands[0]);
                let nearest = if to == Type::F32 { f64::from(x as f32) } else { x as f64 };
                let order = (nearest as i128).abs().partial_cmp(&x.abs());
                let expected = directed(bits(to, nearest), order, x < 0, rounding);
                assert_eq!(function.run(&operands), expected, "{x} {to:?} {rounding:?}");
            }
        }
    }
}

#[test]
fn doubles_round_to_floats() {
    for rounding in ROUNDINGS {
        let mut function = converter(Type::F64, Conversion { rounding: Some(rounding), ..PLAIN });
        let mut numbers: Vec<f64> =
            operand_lists(&[Type::F64], 5000).iter().map(|x| f64::from_bits(x[0])).collect();
        for x in operand_lists(&[Type::F32], 5000).iter().map(|x| number(Type::F32, x[0])) {
            numbers.extend([x, x.next_up(), x.next_down(), x * 0.75, x * 1.5]);
        }
        for x in numbers {
            let order = f64::from(x as f32).abs().partial_cmp(&x.abs());
            let expected = directed(bits(Type::F32, x), order, x.is_sign_negative(), rounding);
            let result = function.run(&[x.to_bits()]);
            assert!(
                same(number(Type::F32, result), number(Type::F32, expected)),
                "{x} {rounding:?}"
            );
        }
    }
}

/// The value of a half's magnitude, in which infinity counts as 65536.
fn half_magnitude(bits: u64) -> f64 {
    let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64);
    if exponent == 0 {
        fraction * 2_f64.powi(-24)
    } else {
        (1024.0 + fraction) * 2_f64.powi(exponent - 25)
    }
}

#[test]
fn every_half_loads_exactly() {
    for ty in FLOATS {
        let mut function =
            Function::new(&[Type::I16], |b, x| vec![library::half_to_float(b, x[0], ty)]);
        for half in 0..=0xffff {
            let magnitude = match half & 0x7fff {
                0x7c00 => f64::INFINITY,
                0x7c01.. => f64::NAN,
                _ => half_magnitude(half),
            };
            let expected = if half < 0x8000 { magnitude } else { -magnitude };
            assert!(same(number(ty, function.run(&[half])), expected), "{half:x}");
        }
    }
}

#[test]
fn floats_round_to_halves() {
    let halves: Vec<f64> = (0..=0x7c00).map(half_magnitude).collect();
    for (ty, rounding) in FLOATS.into_iter().flat_map(|ty| ROUNDINGS.map(|rounding| (ty, rounding)))
    {
        let mut function =
            Function::new(&[ty], |b, x| vec![library::float_to_half(b, x[0], rounding)]);
        let mut operands: Vec<u64> = operand_lists(&[ty], 2000).concat();
        for pair in halves.windows(2).rev().step_by(7) {
            for centre in [bits(ty, pair[1]), bits(ty, -(pair[0] + pair[1]) / 2.0)] {
                operands.extend([centre - 1, centre, centre + 1]);
            }
        }
        for operand in operands {
            let x = number(ty, operand);
            let result = function.run(&[operand]);
            if x.is_nan() {
                assert!(result & 0x7fff > 0x7c00);
                continue;
            }
            let above = halves.partition_point(|&half| half < x.abs()).clamp(1, 0x7c00);
            let middle = (halves[above - 1] + halves[above]) / 2.0;
            let up = x.abs() > middle || (x.abs() == middle && above % 2 == 0);
            let nearest = if up { above } else { above - 1 };
            let value = if nearest == 0x7c00 { f64::INFINITY } else { halves[nearest] };
            let negative = x.is_sign_negative();
            let expected =
                directed(nearest as u64, value.partial_cmp(&x.abs()), negative, rounding);
            assert_eq!(result, expected | (u64::from(negative) << 15), "{x} {ty:?} {rounding:?}");
        }
    }
}

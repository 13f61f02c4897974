//! Finds the function that a SPIR-V instruction names, and checks its operands.

use std::f64::consts::PI;

use spirv::OpenclStd100Op as Name;

use super::expr::{Bool, Emitter, Expr, Float, Int, Node, emit};
use super::format::Format;
use super::integer::Signedness::{Signed, Unsigned};
use super::inverse_trig::Unit::{HalfTurns, Radians};
use super::trig::Angle;
use super::{exp, float, geometry, integer, inverse_trig, log, power, remainder, special};
use crate::ir::{Builder, CastOp, Type, Value};

/// What a built-in function computes.
#[derive(Clone, Copy, Debug)]
pub struct Results {
    pub value: Value,
    /// What `fract`, `frexp`, `lgamma_r`, `modf`, `remquo` and `sincos` store through their pointer.
    pub second: Option<Value>,
}

fn one<'a>(value: impl Expr<'a>) -> Results {
    Results { value: value.node().value, second: None }
}

fn two<'a>((value, second): (Float<'a>, impl Expr<'a>)) -> Results {
    Results { value: value.0.value, second: Some(second.node().value) }
}

fn name_of(number: u32) -> Result<Name, String> {
    Name::from_u32(number).ok_or_else(|| format!("OpenCL.std has no instruction {number}"))
}

/// Builds one component of instruction `number` of the OpenCL.std set. `operands` leaves out any
/// pointer. The vector form of `select` is [`select`], and functions of whole vectors are [`geometric`].
pub fn call(
    builder: &mut Builder,
    number: u32,
    result: Type,
    operands: &[Value],
) -> Result<Results, String> {
    let name = name_of(number)?;
    let types: Vec<Type> = operands.iter().map(|&operand| builder.ty(operand)).collect();
    let results = emit(builder, |emitter| {
        let nodes: Vec<Node> = operands.iter().map(|&value| Node { emitter, value }).collect();
        by_operand_types(name, &nodes, &types)
    });
    match results {
        Some(results) if builder.ty(results.value) == result => Ok(results),
        _ => Err(format!("there is no built-in function {name:?} from {types:?} to {result:?}")),
    }
}

fn by_operand_types(name: Name, operands: &[Node], types: &[Type]) -> Option<Results> {
    use Type::{F32, F64, I1, I32};
    let first = *types.first().filter(|&&ty| ty != I1)?;
    let alike = types.iter().all(|&ty| ty == first);
    match (name, operands) {
        (Name::select, &[if_false, if_true, condition]) => {
            Some(one(condition.bits().ne(0).select(if_true, if_false)))
        }
        (Name::bitselect, &[x, y, mask]) if alike => {
            let bits = integer::bitselect(x.bits(), y.bits(), mask.bits());
            Some(one(bits.0.cast(CastOp::Bitcast, first)))
        }
        (_, &[x, n]) if matches!(types, [F32 | F64, I32]) => {
            of_float_and_int(name, Float(x), Int(n))
        }
        _ if !alike => None,
        (_, &[x]) if first.is_float() => of_one_float(name, Float(x)),
        (_, &[x, y]) if first.is_float() => of_two_floats(name, Float(x), Float(y)),
        (_, &[x, y, z]) if first.is_float() => of_three_floats(name, Float(x), Float(y), Float(z)),
        (_, &[x]) => of_one_int(name, Int(x)),
        (_, &[x, y]) => of_two_ints(name, Int(x), Int(y)),
        (_, &[x, y, z]) => of_three_ints(name, Int(x), Int(y), Int(z)),
        _ => None,
    }
}

fn of_one_float(name: Name, x: Float) -> Option<Results> {
    Some(one(match name {
        Name::acos => inverse_trig::acos(x, Radians),
        Name::acosh => log::acosh(x),
        Name::acospi => inverse_trig::acos(x, HalfTurns),
        Name::asin => inverse_trig::asin(x, Radians),
        Name::asinh => log::asinh(x),
        Name::asinpi => inverse_trig::asin(x, HalfTurns),
        Name::atan => inverse_trig::atan(x, Radians),
        Name::atanh => log::atanh(x),
        Name::atanpi => inverse_trig::atan(x, HalfTurns),
        Name::cbrt => power::cbrt(x),
        Name::ceil => x.ceil(),
        Name::cos | Name::half_cos => Angle::from_radians(x).cos(),
        Name::cosh => exp::cosh(x),
        Name::cospi => Angle::from_half_turns(x).cos(),
        Name::degrees => x * (180.0 / PI),
        Name::erf => special::erf(x),
        Name::erfc => special::erfc(x),
        Name::exp | Name::half_exp | Name::native_exp => exp::exp(x),
        Name::exp2 | Name::half_exp2 | Name::native_exp2 => exp::exp2(x),
        Name::exp10 | Name::half_exp10 | Name::native_exp10 => exp::exp10(x),
        Name::expm1 => exp::expm1(x),
        Name::fabs => x.abs(),
        Name::floor => x.floor(),
        Name::fract => return Some(two(float::fract(x))),
        Name::frexp => return Some(two(float::frexp(x))),
        Name::half_recip | Name::native_recip => 1.0 / x,
        Name::ilogb => return Some(one(float::ilogb(x))),
        Name::lgamma => special::lgamma(x).0,
        Name::lgamma_r => return Some(two(special::lgamma(x))),
        Name::log | Name::half_log | Name::native_log => log::log(x),
        Name::log2 | Name::half_log2 | Name::native_log2 => log::log2(x),
        Name::log10 | Name::half_log10 | Name::native_log10 => log::log10(x),
        Name::log1p => log::log1p(x),
        Name::logb => float::logb(x),
        Name::modf => return Some(two(float::modf(x))),
        Name::native_cos => Angle::from_few_radians(x).cos(),
        Name::native_sin => Angle::from_few_radians(x).sin(),
        Name::native_tan => Angle::from_few_radians(x).tan(),
        Name::radians => x * (PI / 180.0),
        Name::rint => x.rint(),
        Name::round => float::round(x),
        Name::rsqrt | Name::half_rsqrt | Name::native_rsqrt => 1.0 / x.sqrt(),
        Name::sign => float::sign(x),
        Name::sin | Name::half_sin => Angle::from_radians(x).sin(),
        Name::sincos => {
            let angle = Angle::from_radians(x);
            return Some(two((angle.sin(), angle.cos())));
        }
        Name::sinh => exp::sinh(x),
        Name::sinpi => Angle::from_half_turns(x).sin(),
        Name::sqrt | Name::half_sqrt | Name::native_sqrt => x.sqrt(),
        Name::tan | Name::half_tan => Angle::from_radians(x).tan(),
        Name::tanh => exp::tanh(x),
        Name::tanpi => Angle::from_half_turns(x).tan(),
        Name::tgamma => special::tgamma(x),
        Name::trunc => x.trunc(),
        _ => return None,
    }))
}

fn of_two_floats<'a>(name: Name, x: Float<'a>, y: Float<'a>) -> Option<Results> {
    Some(one(match name {
        Name::atan2 => inverse_trig::atan2(x, y, Radians),
        Name::atan2pi => inverse_trig::atan2(x, y, HalfTurns),
        Name::copysign => x.copysign(y),
        Name::fdim => float::fdim(x, y),
        Name::fmax | Name::fmax_common => float::fmax(x, y),
        Name::fmin | Name::fmin_common => float::fmin(x, y),
        Name::fmod => remainder::fmod(x, y),
        Name::half_divide | Name::native_divide => x / y,
        Name::half_powr | Name::native_powr => exp::exp2(y * log::log2(x)),
        Name::hypot => geometry::hypot(x, y),
        Name::maxmag => float::maxmag(x, y),
        Name::minmag => float::minmag(x, y),
        Name::nextafter => float::nextafter(x, y),
        Name::pow => power::pow(x, y),
        Name::powr => power::powr(x, y),
        Name::remainder => remainder::remquo(x, y).0,
        Name::remquo => return Some(two(remainder::remquo(x, y))),
        Name::step => float::step(x, y),
        _ => return None,
    }))
}

fn of_three_floats<'a>(name: Name, x: Float<'a>, y: Float<'a>, z: Float<'a>) -> Option<Results> {
    Some(one(match name {
        Name::fclamp => float::fmin(float::fmax(x, y), z),
        Name::fma | Name::mad => x.fma(y, z),
        Name::mix => (y - x).fma(z, x),
        Name::smoothstep => float::smoothstep(x, y, z),
        _ => return None,
    }))
}

fn of_float_and_int<'a>(name: Name, x: Float<'a>, n: Int<'a>) -> Option<Results> {
    Some(one(match name {
        Name::ldexp => float::ldexp(x, n),
        Name::pown => power::pown(x, n),
        Name::rootn => power::rootn(x, n),
        _ => return None,
    }))
}

fn of_one_int(name: Name, x: Int) -> Option<Results> {
    Some(one(match name {
        Name::clz => x.leading_zeros(),
        Name::ctz => integer::trailing_zeros(x),
        Name::nan if x.width() >= 32 => {
            let format = Format::of(x.0.ty());
            return Some(one(((x & format.fraction_mask()) | format.nan()).as_float()));
        }
        Name::popcount => x.count_ones(),
        Name::s_abs => integer::abs(x),
        Name::u_abs => x,
        _ => return None,
    }))
}

fn of_two_ints<'a>(name: Name, x: Int<'a>, y: Int<'a>) -> Option<Results> {
    Some(one(match name {
        Name::rotate => integer::rotate(x, y),
        Name::s_abs_diff => integer::abs_diff(x, y, Signed),
        Name::u_abs_diff => integer::abs_diff(x, y, Unsigned),
        Name::s_add_sat => integer::add_sat(x, y, Signed),
        Name::u_add_sat => integer::add_sat(x, y, Unsigned),
        Name::s_hadd => integer::hadd(x, y, Signed),
        Name::u_hadd => integer::hadd(x, y, Unsigned),
        Name::s_max => integer::max(x, y, Signed),
        Name::u_max => integer::max(x, y, Unsigned),
        Name::s_min => integer::min(x, y, Signed),
        Name::u_min => integer::min(x, y, Unsigned),
        Name::s_mul24 | Name::u_mul24 => x * y,
        Name::s_mul_hi => integer::mul_hi(x, y, Signed),
        Name::u_mul_hi => integer::mul_hi(x, y, Unsigned),
        Name::s_rhadd => integer::rhadd(x, y, Signed),
        Name::u_rhadd => integer::rhadd(x, y, Unsigned),
        Name::s_sub_sat => integer::sub_sat(x, y, Signed),
        Name::u_sub_sat => integer::sub_sat(x, y, Unsigned),
        Name::s_upsample | Name::u_upsample if x.width() < 64 => integer::upsample(x, y),
        _ => return None,
    }))
}

fn of_three_ints<'a>(name: Name, x: Int<'a>, y: Int<'a>, z: Int<'a>) -> Option<Results> {
    Some(one(match name {
        Name::s_clamp => integer::min(integer::max(x, y, Signed), z, Signed),
        Name::u_clamp => integer::min(integer::max(x, y, Unsigned), z, Unsigned),
        Name::s_mad24 | Name::u_mad24 => x * y + z,
        Name::s_mad_hi => integer::mul_hi(x, y, Signed) + z,
        Name::u_mad_hi => integer::mul_hi(x, y, Unsigned) + z,
        Name::s_mad_sat => integer::mad_sat(x, y, z, Signed),
        Name::u_mad_sat => integer::mad_sat(x, y, z, Unsigned),
        _ => return None,
    }))
}

/// One component of the vector form of `select`, which tests the highest bit of `condition`.
pub fn select(builder: &mut Builder, if_false: Value, if_true: Value, condition: Value) -> Value {
    let chosen = sign_bit(builder, condition);
    builder.select(chosen, if_true, if_false)
}

/// Wraps vectors of floats, if they have one type and one length, and are not empty.
fn float_vectors<'a>(emitter: &'a Emitter, vectors: &[&[Value]]) -> Option<Vec<Vec<Float<'a>>>> {
    let ty = emitter.borrow().ty(*vectors.first()?.first()?);
    let mut wrapped = Vec::new();
    for vector in vectors {
        let floats: Vec<Float> =
            vector.iter().map(|&value| Float(Node { emitter, value })).collect();
        if !ty.is_float()
            || floats.len() != vectors[0].len()
            || floats.iter().any(|x| x.0.ty() != ty)
        {
            return None;
        }
        wrapped.push(floats);
    }
    Some(wrapped)
}

/// Builds `cross`, `distance`, `length`, `normalize` or a `fast_` variant, by its OpenCL.std number.
pub fn geometric(
    builder: &mut Builder,
    number: u32,
    operands: &[&[Value]],
) -> Result<Vec<Value>, String> {
    let name = name_of(number)?;
    let result = emit(builder, |emitter| {
        let result = match (name, float_vectors(emitter, operands)?.as_slice()) {
            (Name::cross, [p, q]) if matches!(p.len(), 3 | 4) => geometry::cross(p, q),
            (Name::distance, [p, q]) => vec![geometry::length(&geometry::difference(p, q))],
            (Name::fast_distance, [p, q]) => {
                vec![geometry::fast_length(&geometry::difference(p, q))]
            }
            (Name::fast_length, [p]) => vec![geometry::fast_length(p)],
            (Name::fast_normalize, [p]) => geometry::fast_normalize(p),
            (Name::length, [p]) => vec![geometry::length(p)],
            (Name::normalize, [p]) => geometry::normalize(p),
            _ => return None,
        };
        Some(result.iter().map(|component| component.0.value).collect())
    });
    result.ok_or_else(|| format!("the built-in function {name:?} has operands of the wrong type"))
}

pub fn dot(builder: &mut Builder, p: &[Value], q: &[Value]) -> Result<Value, String> {
    let result = emit(builder, |emitter| {
        let vectors = float_vectors(emitter, &[p, q])?;
        Some(geometry::dot(&vectors[0], &vectors[1]).0.value)
    });
    result.ok_or_else(|| "the built-in function dot has operands of the wrong type".to_owned())
}

/// The remainder of two floats with the sign of `x`, for `OpFRem`.
pub fn fmod(builder: &mut Builder, x: Value, y: Value) -> Value {
    emit(builder, |emitter| {
        let [x, y] = [x, y].map(|value| Float(Node { emitter, value }));
        remainder::fmod(x, y).0.value
    })
}

/// The remainder of two floats with the sign of `y`, for `OpFMod`.
pub fn modulo(builder: &mut Builder, x: Value, y: Value) -> Value {
    emit(builder, |emitter| {
        let [x, y] = [x, y].map(|value| Float(Node { emitter, value }));
        remainder::modulo(x, y).0.value
    })
}

fn test(
    builder: &mut Builder,
    value: Value,
    predicate: impl for<'a> FnOnce(Float<'a>) -> Bool<'a>,
) -> Value {
    emit(builder, |emitter| predicate(Float(Node { emitter, value })).0.value)
}

pub fn is_nan(builder: &mut Builder, x: Value) -> Value {
    test(builder, x, |x| x.is_nan())
}

pub fn is_inf(builder: &mut Builder, x: Value) -> Value {
    test(builder, x, |x| x.is_infinite())
}

pub fn is_finite(builder: &mut Builder, x: Value) -> Value {
    test(builder, x, |x| x.is_finite())
}

pub fn is_normal(builder: &mut Builder, x: Value) -> Value {
    test(builder, x, |x| x.is_finite() & x.abs().ge(x.format().min_normal()))
}

pub fn sign_bit(builder: &mut Builder, x: Value) -> Value {
    test(builder, x, |x| x.sign_bit())
}

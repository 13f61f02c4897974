//! Typed handles on IR values, with operators, so that the library reads as ordinary arithmetic.
//!
//! Each operation appends instructions to the builder that its operands came from. A Rust number
//! that is used as an operand becomes a constant of the other operand's type.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use super::constants::Table;
use super::format::Format;
use crate::ir::{BinaryOp, Builder, CastOp, CompareOp, Type, UnaryOp, Value};

/// A builder that many handles share.
pub type Emitter = RefCell<Builder>;

/// Lends `builder` to `build`, which can wrap its values in handles.
pub fn emit<T>(builder: &mut Builder, build: impl FnOnce(&Emitter) -> T) -> T {
    let emitter = RefCell::new(std::mem::replace(builder, Builder::new("")));
    let result = build(&emitter);
    *builder = emitter.into_inner();
    result
}

/// A value of any type.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub emitter: &'a Emitter,
    pub value: Value,
}

impl<'a> Node<'a> {
    pub fn ty(self) -> Type {
        self.emitter.borrow().ty(self.value)
    }

    fn as_constant(self) -> Option<u64> {
        self.emitter.borrow().as_constant(self.value)
    }

    fn build(self, build: impl FnOnce(&mut Builder) -> Value) -> Self {
        Node { emitter: self.emitter, value: build(&mut self.emitter.borrow_mut()) }
    }

    fn unary(self, op: UnaryOp) -> Self {
        self.build(|builder| builder.unary(op, self.value))
    }

    fn binary(self, op: BinaryOp, other: Self) -> Self {
        use BinaryOp::{AShr, Add, LShr, Or, Shl, Sub, Xor};
        if matches!(op, Add | Sub | Or | Xor | Shl | LShr | AShr) && other.as_constant() == Some(0)
        {
            return self;
        }
        if matches!(op, Add | Or | Xor) && self.as_constant() == Some(0) {
            return other;
        }
        self.build(|builder| builder.binary(op, self.value, other.value))
    }

    fn compare(self, op: CompareOp, other: Self) -> Bool<'a> {
        Bool(self.build(|builder| builder.compare(op, self.value, other.value)))
    }

    pub fn cast(self, op: CastOp, to: Type) -> Self {
        self.build(|builder| builder.cast(op, self.value, to))
    }

    /// The same bits as an integer.
    pub fn bits(self) -> Int<'a> {
        Int(self.cast(CastOp::Bitcast, self.ty().as_integer()))
    }
}

/// A typed handle.
pub trait Expr<'a>: Copy {
    fn node(self) -> Node<'a>;

    fn from_node(node: Node<'a>) -> Self;

    /// `replacement` where `condition` holds, and otherwise this value.
    fn replace_if(self, condition: Bool<'a>, replacement: impl Operand<Self>) -> Self {
        condition.select(replacement.like(self), self)
    }
}

/// A handle of type `T`, or a number that can become one.
pub trait Operand<T>: Copy {
    fn like(self, other: T) -> T;
}

impl<'a> Expr<'a> for Node<'a> {
    fn node(self) -> Self {
        self
    }

    fn from_node(node: Self) -> Self {
        node
    }
}

impl<T: Copy> Operand<T> for T {
    fn like(self, _: T) -> T {
        self
    }
}

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'a>(pub Node<'a>);

        impl<'a> Expr<'a> for $name<'a> {
            fn node(self) -> Node<'a> {
                self.0
            }

            fn from_node(node: Node<'a>) -> Self {
                $name(node)
            }
        }
    };
}

macro_rules! operators {
    ($name:ident: $($trait:ident $method:ident $op:ident),*) => {$(
        impl<'a, T: Operand<$name<'a>>> $trait<T> for $name<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                $name(self.0.binary(BinaryOp::$op, other.like(self).0))
            }
        }
    )*};
}

/// The operators whose left operand is a Rust number.
macro_rules! number_operators {
    ($number:ty, $name:ident: $($trait:ident $method:ident),*) => {
        impl<'a> Operand<$name<'a>> for $number {
            fn like(self, other: $name<'a>) -> $name<'a> {
                other.constant(self)
            }
        }

        $(impl<'a> $trait<$name<'a>> for $number {
            type Output = $name<'a>;

            fn $method(self, other: $name<'a>) -> $name<'a> {
                other.constant(self).$method(other)
            }
        })*
    };
}

handle!(
    /// A truth value.
    Bool
);
handle!(
    /// An integer of 8 to 64 bits. `>>` shifts in zeros.
    Int
);
handle!(
    /// A float or a double.
    Float
);
operators!(Bool: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
operators!(Int: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr LShr);
operators!(Int: Add add Add, Sub sub Sub, Mul mul Mul, Div div UDiv);
operators!(Float: Add add FAdd, Sub sub FSub, Mul mul FMul, Div div FDiv);
number_operators!(i64, Int: Sub sub);
number_operators!(f64, Float: Add add, Sub sub, Mul mul, Div div);

/// The integer type of `width` bits, which is that of some value's type.
fn integer_type(width: i64) -> Type {
    Type::integer(width as u32).unwrap_or(Type::I64)
}

fn float_type(width: i64) -> Type {
    if width == 64 { Type::F64 } else { Type::F32 }
}

impl<'a> Bool<'a> {
    pub fn constant(self, value: bool) -> Self {
        Bool(self.0.build(|builder| builder.constant(Type::I1, u64::from(value))))
    }

    pub fn select<T: Expr<'a>>(self, if_true: T, if_false: impl Operand<T>) -> T {
        let if_false = if_false.like(if_true).node().value;
        let if_true = if_true.node().value;
        T::from_node(self.0.build(|builder| builder.select(self.0.value, if_true, if_false)))
    }

    /// 1 or 0.
    pub fn to_int(self, width: i64) -> Int<'a> {
        Int(self.0.cast(CastOp::ZExt, integer_type(width)))
    }

    /// All ones or 0.
    pub fn to_mask(self, width: i64) -> Int<'a> {
        Int(self.0.cast(CastOp::SExt, integer_type(width)))
    }
}

impl Not for Bool<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ self.constant(true)
    }
}

impl<'a> Int<'a> {
    pub fn width(self) -> i64 {
        i64::from(self.0.ty().bits())
    }

    /// A constant of this value's type.
    pub fn constant(self, number: i64) -> Self {
        let ty = self.0.ty();
        Int(self.0.build(|builder| builder.int(ty, number)))
    }

    pub fn is_constant(self, number: i64) -> bool {
        self.0.as_constant() == Some(number as u64 & self.0.ty().mask())
    }

    pub fn eq(self, other: impl Operand<Self>) -> Bool<'a> {
        self.0.compare(CompareOp::Eq, other.like(self).0)
    }

    pub fn ne(self, other: impl Operand<Self>) -> Bool<'a> {
        self.0.compare(CompareOp::Ne, other.like(self).0)
    }

    /// Signed `<`.
    pub fn lt(self, other: impl Operand<Self>) -> Bool<'a> {
        self.0.compare(CompareOp::SLt, other.like(self).0)
    }

    /// Unsigned `<`.
    pub fn below(self, other: impl Operand<Self>) -> Bool<'a> {
        self.0.compare(CompareOp::ULt, other.like(self).0)
    }

    /// Unsigned `>`.
    pub fn above(self, other: impl Operand<Self>) -> Bool<'a> {
        other.like(self).below(self)
    }

    /// The signed minimum.
    pub fn min(self, other: impl Operand<Self>) -> Self {
        self.lt(other).select(self, other)
    }

    /// The signed maximum.
    pub fn max(self, other: impl Operand<Self>) -> Self {
        self.replace_if(self.lt(other), other)
    }

    pub fn clamp(self, lowest: i64, highest: i64) -> Self {
        self.max(lowest).min(highest)
    }

    pub fn bit(self, position: i64) -> Bool<'a> {
        ((self >> position) & 1).ne(0)
    }

    /// The `width` bits from `position` up, as an unsigned number.
    pub fn field(self, position: i64, width: i64) -> Self {
        (self >> position) & low_bits(width)
    }

    pub fn negate_if(self, condition: Bool<'a>) -> Self {
        (self ^ condition.to_mask(self.width())) + condition.to_int(self.width())
    }

    pub fn shift_right_signed(self, count: impl Operand<Self>) -> Self {
        Int(self.0.binary(BinaryOp::AShr, count.like(self).0))
    }

    /// Shifts left by `count`, modulo the width, and fills in the highest bits of `next`.
    pub fn shift_in(self, next: Self, count: impl Operand<Self>) -> Self {
        let count = count.like(self);
        (self << count) | ((next >> 1) >> (!count & (self.width() - 1)))
    }

    /// The high half of the unsigned product.
    pub fn mul_high(self, other: Self) -> Self {
        Int(self.0.binary(BinaryOp::UMulHigh, other.0))
    }

    pub fn leading_zeros(self) -> Self {
        Int(self.0.unary(UnaryOp::Clz))
    }

    pub fn count_ones(self) -> Self {
        Int(self.0.unary(UnaryOp::Popcount))
    }

    /// Truncates, or extends with zeros.
    pub fn resize(self, width: i64) -> Self {
        Int(self.0.build(|builder| builder.resize(self.0.value, integer_type(width), false)))
    }

    /// Truncates, or extends the sign.
    pub fn sign_extend(self, width: i64) -> Self {
        Int(self.0.build(|builder| builder.resize(self.0.value, integer_type(width), true)))
    }

    /// The float with these bits.
    pub fn as_float(self) -> Float<'a> {
        Float(self.0.cast(CastOp::Bitcast, float_type(self.width())))
    }

    /// The float that is nearest to this signed number.
    pub fn to_float(self, format: Format) -> Float<'a> {
        Float(self.0.cast(CastOp::SToF, float_type(format.bits)))
    }
}

/// A mask of the `count` lowest bits, for a count from 0 to 64.
pub fn low_bits(count: i64) -> i64 {
    ((1_i128 << count) - 1) as i64
}

impl Not for Int<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ -1
    }
}

impl Neg for Int<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        0 - self
    }
}

impl<'a> Float<'a> {
    pub fn format(self) -> Format {
        Format::of(self.0.ty())
    }

    /// The constant of this value's type that is nearest to `number`.
    pub fn constant(self, number: f64) -> Self {
        let ty = self.0.ty();
        Float(self.0.build(|builder| builder.float(ty, number)))
    }

    /// The entries of `table` for this value's type.
    pub fn constants(self, table: &Table) -> Vec<Self> {
        if self.format() == Format::SINGLE {
            table.single.iter().map(|&number| self.constant(f64::from(number))).collect()
        } else {
            table.double.iter().map(|&number| self.constant(number)).collect()
        }
    }

    pub fn is_constant(self, number: f64) -> bool {
        self.0.as_constant() == self.constant(number).0.as_constant()
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: impl Operand<Self>, addend: impl Operand<Self>) -> Self {
        let (factor, addend) = (factor.like(self).0.value, addend.like(self).0.value);
        Float(self.0.build(|builder| builder.fma(self.0.value, factor, addend)))
    }

    /// Evaluates the polynomial with these coefficients, lowest degree first.
    pub fn horner(self, coefficients: &[Self]) -> Self {
        let sum = coefficients.iter().copied().rev().reduce(|sum, next| sum.fma(self, next));
        sum.unwrap_or_else(|| self.constant(0.0))
    }

    pub fn polynomial(self, table: &Table) -> Self {
        self.horner(&self.constants(table))
    }

    pub fn abs(self) -> Self {
        Float(self.0.unary(UnaryOp::FAbs))
    }

    pub fn sqrt(self) -> Self {
        Float(self.0.unary(UnaryOp::Sqrt))
    }

    pub fn floor(self) -> Self {
        Float(self.0.unary(UnaryOp::Floor))
    }

    pub fn ceil(self) -> Self {
        Float(self.0.unary(UnaryOp::Ceil))
    }

    pub fn trunc(self) -> Self {
        Float(self.0.unary(UnaryOp::FTrunc))
    }

    pub fn rint(self) -> Self {
        Float(self.0.unary(UnaryOp::Rint))
    }

    pub fn eq(self, other: impl Operand<Self>) -> Bool<'a> {
        self.0.compare(CompareOp::FEq, other.like(self).0)
    }

    pub fn lt(self, other: impl Operand<Self>) -> Bool<'a> {
        self.0.compare(CompareOp::FLt, other.like(self).0)
    }

    pub fn le(self, other: impl Operand<Self>) -> Bool<'a> {
        self.0.compare(CompareOp::FLe, other.like(self).0)
    }

    pub fn gt(self, other: impl Operand<Self>) -> Bool<'a> {
        other.like(self).lt(self)
    }

    pub fn ge(self, other: impl Operand<Self>) -> Bool<'a> {
        other.like(self).le(self)
    }

    /// The smaller of this value and `limit`. A NaN stays a NaN.
    pub fn at_most(self, limit: f64) -> Self {
        self.replace_if(self.gt(limit), limit)
    }

    /// A NaN stays a NaN.
    pub fn clamp(self, lowest: f64, highest: f64) -> Self {
        self.at_most(highest).replace_if(self.lt(lowest), lowest)
    }

    pub fn is_nan(self) -> Bool<'a> {
        !self.eq(self)
    }

    pub fn is_infinite(self) -> Bool<'a> {
        self.abs().eq(f64::INFINITY)
    }

    pub fn is_finite(self) -> Bool<'a> {
        self.abs().lt(f64::INFINITY)
    }

    pub fn is_zero_or_not_finite(self) -> Bool<'a> {
        self.eq(0.0) | !self.is_finite()
    }

    /// Infinities count as integers.
    pub fn is_integer(self) -> Bool<'a> {
        self.eq(self.trunc())
    }

    pub fn bits(self) -> Int<'a> {
        self.0.bits()
    }

    pub fn sign_bit(self) -> Bool<'a> {
        self.bits().lt(0)
    }

    pub fn copysign(self, sign: Self) -> Self {
        (self.abs().bits() | (sign.bits() & self.format().sign_mask())).as_float()
    }

    pub fn negate_if(self, condition: Bool<'a>) -> Self {
        self.replace_if(condition, -self)
    }

    /// Rounds toward zero to a signed integer of 32 or 64 bits, and saturates.
    pub fn to_int(self, width: i64) -> Int<'a> {
        Int(self.0.cast(CastOp::FToS, integer_type(width)))
    }
}

impl Neg for Float<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Float(self.0.unary(UnaryOp::FNeg))
    }
}

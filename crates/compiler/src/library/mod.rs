//! OpenCL's built-in functions, written in the IR.
//!
//! Each function appends scalar instructions at the builder's position. It uses no memory, and no
//! branch apart from the loop of `fmod`, `remainder` and `remquo`, so it vectorises and pipelines.
//! Each algorithm serves for both precisions, and a function of floats uses no doubles.
//!
//! [`soft`] goes one level down for the hardware, and builds floating-point primitives and integer
//! division from integer operations.

mod call;
mod constants;
mod convert;
mod exp;
mod expr;
mod fields;
mod float;
mod format;
mod geometry;
mod integer;
mod inverse_trig;
mod log;
mod pair;
mod power;
mod remainder;
pub mod soft;
mod special;
mod trig;

pub use call::{
    Results, call, dot, fmod, geometric, is_finite, is_inf, is_nan, is_normal, modulo, select,
    sign_bit,
};
pub use convert::{Conversion, convert, float_to_half, half_to_float};
pub use fields::Rounding;
pub use integer::Signedness;

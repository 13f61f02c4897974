//! Tests of the built-in functions and of the hardware's arithmetic, through the IR's evaluator.

mod accuracy;
mod conversions;
mod exact;
mod soft;
mod support;
mod vectors;

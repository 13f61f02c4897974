//! Runs kernels one instruction at a time. It is the reference for the back ends.

mod evaluator;

pub use evaluator::Evaluator;

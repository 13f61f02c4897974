//! Runs kernels one instruction at a time. It is the reference for the back ends.

mod control;
mod evaluator;
mod machine;
mod memory;

pub use evaluator::Evaluator;
pub use machine::run;

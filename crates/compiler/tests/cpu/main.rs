//! Tests of the CPU code.

mod lanes;
mod operations;
mod pocl;
mod random;
mod safety;
mod support;

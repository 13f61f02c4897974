//! Tests of the CPU code.

mod operations;
mod support;

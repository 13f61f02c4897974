//! A kernel as a graph of operations on tokens, in which only loops are left of its control flow.

pub mod access;
mod affine;
pub mod arrays;
pub mod costs;
pub mod graph;
pub mod inputs;
mod integer;
mod loop_variables;
mod lower;
pub mod operators;
mod regions;
pub mod timing;
mod unrolling;
pub mod widths;

pub use lower::Dataflow;

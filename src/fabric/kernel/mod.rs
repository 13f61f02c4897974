//! Kernels and launches in the one form that the rest of the fabric knows.

pub mod board_kernel;
pub mod built_in;
pub mod compiled;
pub mod plan;
pub mod series;

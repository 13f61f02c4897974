//! Compiles OpenCL C and SPIR-V to a small intermediate representation (IR), and runs it or turns it into hardware.

pub mod abi;
pub mod analysis;
pub mod cpu;
pub mod interpreter;
pub mod ir;
pub mod launch;
pub mod library;
pub mod limits;
pub mod passes;
pub mod printf;
pub mod text;
pub mod verifier;
pub mod verilog;

//! Compiles OpenCL C and SPIR-V to a small intermediate representation (IR), and runs it or turns it into hardware.

pub mod abi;
pub mod cpu;
pub mod interpreter;
pub mod ir;
pub mod launch;
pub mod library;
pub mod verilog;

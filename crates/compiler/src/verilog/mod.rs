//! Generates SystemVerilog for a kernel.

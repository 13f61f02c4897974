//! Compiles a kernel to machine code for the host CPU.

//! The front end: from OpenCL C, SPIR-V and binaries to finished kernels, which run in the interpreter.

mod cache;
mod fingerprint;
mod fuzz;
mod il;
mod language;
mod passes;
mod printf;
mod programs;
mod safety;
mod support;
mod verifier;

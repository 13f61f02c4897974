//! OpenCL's built-in functions, written in the IR.

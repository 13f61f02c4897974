//! The largest input that the compiler takes. All limits are well above what real programs need.

use std::time::Duration;

/// The most bytes of OpenCL C in a program, not counting the files that it includes.
pub const MAX_SOURCE_BYTES: usize = 16 << 20;

/// The most bytes in a SPIR-V module or a program binary.
pub const MAX_BINARY_BYTES: usize = 256 << 20;

/// How long one build, compilation or link may take.
pub const MAX_BUILD_TIME: Duration = Duration::from_secs(300);

/// The most instructions in a finished kernel.
pub const MAX_INSTRUCTIONS: usize = 1 << 20;

/// The most instructions in a kernel after inlining and before optimisation.
pub const MAX_UNOPTIMISED_INSTRUCTIONS: usize = 1 << 22;

/// The most basic blocks in a kernel.
pub const MAX_BLOCKS: usize = 1 << 17;

/// The most arrays and buffers in a finished kernel.
pub const MAX_OBJECTS: usize = 1 << 12;

/// How deep loops may be nested, after inlining.
pub const MAX_LOOP_DEPTH: usize = 128;

/// How deep function calls may be nested, and also types and constants.
pub const MAX_NESTING: usize = 64;

/// The most bytes that a kernel's arguments may have together.
pub const MAX_ARGUMENT_BYTES: u64 = 1 << 16;

/// The most work-items in a work-group.
pub const MAX_WORK_GROUP_SIZE: u64 = 1024;

/// The most bytes of local memory for a work-group, counting arrays and arguments.
pub const MAX_LOCAL_MEMORY: u64 = 4 << 20;

/// The most bytes of private arrays for a work-item.
pub const MAX_PRIVATE_MEMORY: u64 = 1 << 20;

/// The most bytes of constant data in a kernel.
pub const MAX_CONSTANT_MEMORY: u64 = 16 << 20;

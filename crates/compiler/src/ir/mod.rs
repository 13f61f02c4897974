//! The intermediate representation: scalar SSA with block parameters in place of phi nodes.
//!
//! 1. A [`Kernel`] is one [`Function`] that a work-item runs, with no calls, vectors or structs.
//! 2. There is no pointer type. Each memory [`Access`] names an [`Object`] and a 64-bit offset in it. A pointer
//!    that a program stores or compares is the integer [`Op::Address`] plus an offset.
//! 3. Nothing is undefined. [`semantics`] says what each operation computes, and [`Access`] what a bad access does.
//!
//! A finished kernel, which is what the front end produces and the back ends take, also has this form:
//!
//! - Every block is reachable, and blocks are numbered in reverse post-order. So an edge to a block with a lower or
//!   equal number is the back edge of a loop, and the control flow is reducible.
//! - The blocks of a loop have consecutive numbers, from its header to its latch.
//! - A loop's header has two predecessors: the preheader, which ends in a [`Terminator::Jump`], and the latch.
//! - A block that an edge leaves a loop for has no other predecessor.
//! - A value that is defined in a loop is used outside it only as a parameter of such a block.
//! - The two edges of a branch lead to different blocks.
//! - Operations without operands, such as constants, are in the entry block, which no edge leads to.

mod builder;
mod function;
mod ids;
mod kernel;
mod op;
pub mod semantics;
mod types;

pub use builder::Builder;
pub use function::{BlockData, Edge, Function, Instruction, Location, Terminator};
pub use ids::{Block, Object, Value};
pub use kernel::{
    ADDRESS_SHIFT, Attributes, Kernel, ObjectData, ObjectKind, PRINT_BUFFER_SIZE, Parameter,
    ParameterKind, PrintArgument, PrintFormat, Qualifiers, Space, static_address,
};
pub use op::{Access, AtomicOp, BinaryOp, CastOp, CompareOp, Op, Query, UnaryOp};
pub use types::Type;

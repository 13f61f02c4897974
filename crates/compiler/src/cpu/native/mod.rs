//! Generates machine code for a kernel with Cranelift, and runs it.
//!
//! 1. Up to 16 neighbouring work-items, the lanes of a gang, run in lockstep. `plan` chooses how many.
//! 2. `schedule` orders the blocks, and finds which values are uniform, linear or varying across
//!    the lanes (`shape`).
//! 3. `group` builds the loop over the gangs of a work-group, and `body` the control flow of one
//!    gang. `values` translates arithmetic, with `scalar`, `vector` and `nan`. `memory` translates
//!    accesses, with `addresses`, `offset`, `objects` and `alignment`. `barrier` then splits the
//!    function at barriers.
//! 4. `code` compiles the function, and `variant` calls it for each work-group.

mod addresses;
mod alignment;
mod barrier;
mod blocks;
mod body;
mod code;
mod context;
mod group;
mod memory;
mod nan;
mod objects;
mod offset;
mod plan;
mod scalar;
mod schedule;
mod shape;
mod values;
mod variant;
mod variants;
mod vector;
mod watchdog;

pub use variants::Variants;

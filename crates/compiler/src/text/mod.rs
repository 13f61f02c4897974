//! The text form of a kernel, for people and for tests. Each line is one declaration, label or instruction:
//!
//! ```text
//! kernel "scale"
//! parameter global "data" "float*"
//! parameter value 4 "factor" "float"
//! object m0 "data" buffer 0
//! file "scale.cl"
//! b0:
//!   v0: i64 = global_id 0
//!   v1: i64 = const 0x2
//!   v2: f32 = argument 1, 0
//!   v3: i64 = shl v0, v1 @0:2
//!   v4: f32 = load m0[v3] @0:2
//!   v5: f32 = fmul v2, v4 @0:2
//!   v6: f32 = store m0[v3], v5 @0:2
//!   return
//! ```
//!
//! `@0:2` is line 2 of file 0, and a `;` starts a comment. Commas, colons and square brackets are only for the reader.

mod parse;
mod print;

pub use parse::{ParseError, parse};
pub use print::print;

//! Floating-point primitives and integer division, built from integer operations, for the hardware.
//!
//! Each expansion is straight-line code that equals `ir::semantics` in every bit, so the generator can
//! pipeline it like any other code. Results are masked to the bits that they really have, which
//! lets the generator narrow its wires, and the forms are chosen to map to few LUTs.

mod arithmetic;
mod conversion;
mod division;
mod expand;
mod rounding;
mod wide;

pub use expand::{expand, is_expanded};

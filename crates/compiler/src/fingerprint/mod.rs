//! Recognises a source without compiling it, so that a machine without clang can find its published program.
//!
//! Two compilations have the same fingerprint only if they mean the same. Comments, blank lines, indentation and the
//! paths of include folders do not count. Conditions are not evaluated, so every file that an `#include` names counts.
//! A wrong match would run the wrong code, so a source whose meaning cannot be told in this way has no fingerprint.

mod includes;
mod normalize;

pub use includes::Fingerprint;

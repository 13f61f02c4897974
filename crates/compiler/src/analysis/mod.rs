//! Facts about a function's control flow.

mod dominators;
mod loops;
mod order;

pub use dominators::Dominators;
pub use loops::{Loop, Loops};
pub use order::{post_order, reverse_post_order};

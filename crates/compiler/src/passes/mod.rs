//! Optimises a kernel and brings it into the finished form. `pipeline` gives the order of the passes.

mod cleanup;
mod control_flow;
mod divide;
mod edit;
mod forward;
mod hoist;
mod loop_form;
mod pipeline;
mod pointers;
mod promote;
mod reducible;
mod simplify;
mod unroll;

pub use pipeline::{finish, finish_with_pointers};
pub use pointers::Pointers;

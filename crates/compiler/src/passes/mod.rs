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
mod svm;
mod unroll;

pub use pipeline::{Finished, finish, finish_with_pointers, svm_form};
pub use pointers::Pointers;

//! `almacl daemon`, and the commands that talk to it.

mod cdi;
pub mod operate;
mod serve;

pub use cdi::Cdi;
pub use serve::Serve;

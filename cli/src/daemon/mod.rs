//! `almacl daemon`, and the commands that talk to it.

pub mod operate;
mod serve;

pub use serve::Serve;

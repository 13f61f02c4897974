//! Stands in for the code generator on processors that it does not support, and in builds without it.

use crate::ir::Kernel;
use crate::launch::{Launch, LaunchError, Outcome};
use std::sync::Arc;

/// No value of this type exists.
pub enum Variant {}

impl Variant {
    pub fn lanes(&self) -> u32 {
        match *self {}
    }

    pub fn run(&self, _launch: &Launch) -> Result<Outcome, LaunchError> {
        match *self {}
    }
}

pub struct Variants;

impl Variants {
    pub fn new(_kernel: Arc<Kernel>) -> Variants {
        Variants
    }

    pub fn get(&self, _local_size: [u64; 3]) -> Result<&Variant, &str> {
        Err("this build has no code generator for this processor")
    }
}

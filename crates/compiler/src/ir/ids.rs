//! Indices into the arenas of a kernel.

use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

index_type!(
    /// An instruction or a block parameter, and the value that it defines.
    Value,
    "v"
);
index_type!(
    /// A basic block.
    Block,
    "b"
);
index_type!(
    /// A piece of memory that accesses are checked against: a buffer argument or an array.
    Object,
    "m"
);

impl Block {
    /// The block at which each work-item starts.
    pub const ENTRY: Block = Block(0);
}

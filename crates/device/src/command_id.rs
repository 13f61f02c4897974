//! Names for commands, and a map by them that stays quick with millions of entries.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A later one is greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId(u64);

impl CommandId {
    pub fn issue() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

impl From<CommandId> for u64 {
    fn from(id: CommandId) -> Self {
        id.0
    }
}

/// Values are boxed, so that growing the table moves none of them.
pub type CommandIdMap<T> = HashMap<CommandId, Box<T>, BuildHasherDefault<Neighbourly>>;

/// Keeps each run of ids together in the table, since commands come and go in order.
#[derive(Default)]
pub struct Neighbourly(u64);

impl Hasher for Neighbourly {
    fn write_u64(&mut self, id: u64) {
        const RUN: u64 = 32;
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        // Every other bucket, so that searches end soon. The table's tag is the top seven bits.
        let place = ((id / RUN).wrapping_mul(GOLDEN) >> 32) + 2 * (id % RUN);
        self.0 = place | id.wrapping_mul(GOLDEN) & 0x7F << 57;
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("an id is one number")
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

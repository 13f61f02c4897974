//! Names for commands.

use std::num::NonZero;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Names a command. An id that is issued later is greater. It is never zero, so that an optional one is
/// no larger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId(NonZero<u64>);

impl CommandId {
    pub fn issue() -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self(Self::default().0.saturating_add(ISSUED.fetch_add(1, Relaxed)))
    }
}

/// The least id.
impl Default for CommandId {
    fn default() -> Self {
        Self(NonZero::<u64>::MIN)
    }
}

impl From<CommandId> for u64 {
    fn from(id: CommandId) -> Self {
        id.0.get()
    }
}

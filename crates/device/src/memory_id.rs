use serde::{Deserialize, Serialize};

/// Names one allocation of one device. A device never uses a name twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemoryId(pub u64);

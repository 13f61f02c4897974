//! Why buffers cannot be made ready.

use almacl_device::Fault;

pub enum MemoryError {
    /// Commands in flight hold the memory. It is worth trying again when one has ended.
    InUse,
    /// Bytes must be moved first, which takes [`Effort::Full`].
    NeedsManager,
    /// Another thread is moving bytes. Other commands may go ahead until it has finished.
    Moving,
    Failed(Fault),
}

impl From<Fault> for MemoryError {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

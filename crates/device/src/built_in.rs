//! The built-in kernels that a device offers.

use std::sync::Arc;

use almacl_kernels::{Kernel, Plan};

use crate::fault::Fault;
use crate::launch::Launch;
use crate::memory_id::MemoryId;

pub trait BuiltInKernels: Send + Sync {
    /// The kernels on offer. The first call may read a database, but no call fetches a bitstream.
    fn list(&self) -> Result<Vec<Arc<Kernel>>, Fault>;

    /// The kernel with this name or alias, or the reason why it is not on offer.
    fn find(&self, name: &str) -> Result<Arc<Kernel>, Fault>;

    /// Hints that a kernel will be launched, so that its bitstream can be fetched meanwhile.
    fn prefetch(&self, kernel: &Arc<Kernel>);

    /// Prepares a launch, or refuses one that nothing could run. The device must have been started.
    fn admit(&self, kernel: Arc<Kernel>, plan: Plan<MemoryId>) -> Result<Arc<dyn Launch>, Fault>;
}

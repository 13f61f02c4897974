//! The work that a daemon's board takes.

use std::sync::Arc;

use almacl_device::{MemoryId, Transfer};
use almacl_kernels::{Kernel, Plan};

pub(super) type Command = almacl_device::Command<Work>;

pub(super) enum Work {
    Transfer(Arc<Transfer>),
    Launch(Arc<Launch>),
}

pub(super) struct Launch {
    pub kernel: Arc<Kernel>,
    pub plan: Plan<MemoryId>,
}

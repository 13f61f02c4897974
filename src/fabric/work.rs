//! The work that a board takes.

use std::sync::Arc;

use almacl_device::{Fault, MemoryId, Transfer};
use almacl_kernels::{Kernel, Plan};

pub type Command = almacl_device::Command<Work>;

pub enum Work {
    Transfer(Arc<Transfer>),
    Launch(Arc<Launch>),
}

pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub plan: Plan<MemoryId>,
    /// Those of the device's images that can take it. With none, it is for the CPU.
    pub images: Arc<[usize]>,
    /// Why there is none.
    pub misfit: Option<Box<Fault>>,
}

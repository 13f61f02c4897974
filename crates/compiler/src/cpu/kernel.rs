//! The type that the driver uses to run a kernel on the CPU.

use super::float_mode::DefaultFloatMode;
use super::native::Variants;
use crate::interpreter;
use crate::ir::Kernel;
use crate::launch::{Launch, LaunchError, Outcome};
use crate::verifier::{VerifyError, verify};
use std::sync::Arc;

/// What runs the launches of a kernel that have a given work-group size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Machine code that runs this many work-items at once.
    Native { lanes: u32 },
    /// The interpreter, because machine code could not be made.
    Interpreter { reason: String },
}

/// A kernel that any number of threads can run at once. Dropping it frees its machine code.
///
/// Code is generated at the first launch, and again for a work-group size that needs other lanes.
pub struct CpuKernel {
    kernel: Arc<Kernel>,
    variants: Variants,
}

impl CpuKernel {
    /// Fails unless the kernel is finished and passes the verifier.
    pub fn new(kernel: Arc<Kernel>) -> Result<CpuKernel, VerifyError> {
        verify(&kernel)?;
        Ok(CpuKernel { variants: Variants::new(Arc::clone(&kernel)), kernel })
    }

    pub fn kernel(&self) -> &Arc<Kernel> {
        &self.kernel
    }

    /// Generates the code for a work-group size, unless it exists. `run` does that too.
    pub fn prepare(&self, local_size: [u64; 3]) -> Engine {
        match self.variants.get(local_size) {
            Ok(variant) => Engine::Native { lanes: variant.lanes() },
            Err(reason) => Engine::Interpreter { reason: reason.to_owned() },
        }
    }

    /// Runs the work-groups of a launch on the calling thread.
    pub fn run(&self, launch: &Launch) -> Result<Outcome, LaunchError> {
        let _float_mode = DefaultFloatMode::enter();
        match self.variants.get(launch.range.local_size) {
            Ok(variant) => variant.run(launch),
            Err(_) => interpreter::run(&self.kernel, launch),
        }
    }
}

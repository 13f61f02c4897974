//! The compiled programs of a shared board's users. Their code is not trusted, and they outlive catalogs.

use std::sync::{Arc, Weak};

use almacl_compiler::ir;
use almacl_device::{Fault, Kernel};
use bitstream_db::Digest;
use parking_lot::Mutex;

use super::programs::{HostedKernel, HostedProgram, Tenant};
use super::services::Services;
use crate::board_compiler;

/// The kernels of all of a board's tenants.
#[derive(Default)]
pub(super) struct TenantKernels(Mutex<Vec<Weak<HostedKernel>>>);

/// One build of a tenant's program, whose kernels may share a bitstream.
pub struct TenantProgram {
    program: Arc<HostedProgram>,
    all_kernels: Arc<TenantKernels>,
}

impl TenantKernels {
    pub(super) fn add_program(
        self: &Arc<Self>,
        services: Arc<Services>,
        tenant: Arc<Tenant>,
    ) -> TenantProgram {
        TenantProgram {
            program: HostedProgram::new(services, Some(tenant)),
            all_kernels: self.clone(),
        }
    }

    /// Switches every kernel to the bitstreams of the board's present catalog.
    pub(super) fn follow_catalog(&self) {
        let kernels = Vec::from_iter(self.0.lock().iter().filter_map(Weak::upgrade));
        for kernel in kernels {
            kernel.follow_catalog();
        }
    }

    fn add(&self, kernel: &Arc<HostedKernel>) {
        let mut kernels = self.0.lock();
        if kernels.len() == kernels.capacity() {
            kernels.retain(|other| other.strong_count() > 0);
        }
        kernels.push(Arc::downgrade(kernel));
    }
}

impl TenantProgram {
    /// Adds a verified kernel, unless it is past a board's limits. The result checks each launch.
    ///
    /// With `pins`, the kernel uses no other image from a database, and unless they are empty it needs one.
    pub fn add_kernel(
        &self,
        code: ir::Kernel,
        pins: Option<Vec<Digest>>,
    ) -> Result<Arc<dyn Kernel>, Fault> {
        let code = Arc::new(code);
        let hosted = HostedKernel::new(self.program.clone(), code.clone(), pins)?;
        self.all_kernels.add(&hosted);
        board_compiler::checked_kernel(code, hosted)
    }
}

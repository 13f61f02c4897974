//! The other driver's shared virtual memory.
//!
//! Boards read and write the host's copy at any time, and OpenCL allows that only in fine-grained buffers. So
//! those are what a companion allocates, although the application is promised only coarse-grained ones.

use std::sync::Arc;

use almacl_device::{ALIGNMENT, Fault, FaultKind, HostSpan};
use opencl_sys as cl;

use super::driver::{OwnContext, Raw, call};
use super::engine::Engine;
use super::raw_device::RawDevice;

/// Frees an allocation when it is dropped.
struct Owner {
    engine: Arc<Engine>,
    address: usize,
}

pub(super) fn is_supported(device: &RawDevice) -> bool {
    device.driver.version >= [2, 0]
        && device.number(cl::CL_DEVICE_SVM_CAPABILITIES) & cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER != 0
}

/// The engine's device is one that [`is_supported`].
pub(super) fn allocate(engine: &Arc<Engine>, size: u64) -> Result<HostSpan, Fault> {
    let OwnContext(driver, context) = &engine.memories.context;
    driver.require([2, 0], "clSVMAlloc")?;
    let flags = cl::CL_MEM_READ_WRITE | cl::CL_MEM_SVM_FINE_GRAIN_BUFFER;
    // SAFETY: the table has the entry, and the context is alive.
    let (_, start) =
        unsafe { call!(driver, clSVMAlloc(*context, flags, size as usize, ALIGNMENT as u32)) }?;
    if start.is_null() {
        let message =
            format!("the companion has no room for {size} bytes of shared virtual memory");
        return Err(Fault::new(FaultKind::DeviceMemory, message));
    }
    let owner = Arc::new(Owner { engine: engine.clone(), address: start.expose_provenance() });
    // SAFETY: the host may use a fine-grained buffer until it is freed, which only the owner does.
    Ok(unsafe { HostSpan::owned(start.cast(), size as usize, owner) })
}

impl Drop for Owner {
    fn drop(&mut self) {
        let OwnContext(driver, context) = &self.engine.memories.context;
        let start: Raw = std::ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: the allocation is this context's, and each command that uses it keeps its span.
        let _ = unsafe { call!(driver, clSVMFree(*context, start)) };
    }
}

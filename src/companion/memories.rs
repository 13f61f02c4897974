//! The other driver's buffer for each of our memories.

use std::sync::Arc;

use almacl_device::{Fault, HostSpan, MemoryId};
use opencl_sys as cl;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::driver::{OwnContext, OwnMemory, create};

pub(super) struct Memory {
    /// It is released before the host's copy that it is made over.
    pub buffer: OwnMemory,
    pub host: HostSpan,
}

/// A memory that could not be made has the fault that every command on it gets.
#[derive(Default)]
pub(super) struct Memories(Mutex<FxHashMap<MemoryId, Result<Arc<Memory>, Fault>>>);

impl Memories {
    pub(super) fn add(&self, id: MemoryId, context: &OwnContext, host: Result<HostSpan, Fault>) {
        let OwnContext(driver, context) = context;
        let memory = host.and_then(|host| {
            let (size, start) = (host.size() as usize, host.address(0).cast());
            // SAFETY: the span has that size, and is kept for as long as the buffer.
            let raw = unsafe {
                create!(driver, clCreateBuffer(*context, cl::CL_MEM_USE_HOST_PTR, size, start))
            }?;
            Ok(Arc::new(Memory { buffer: OwnMemory(driver.clone(), raw), host }))
        });
        self.0.lock().insert(id, memory);
    }

    pub(super) fn get(&self, id: MemoryId) -> Result<Arc<Memory>, Fault> {
        self.0.lock()[&id].clone()
    }

    pub(super) fn remove(&self, id: MemoryId) {
        let removed = self.0.lock().remove(&id);
        // The buffer is released without the lock, since the driver may be busy.
        drop(removed);
    }
}

//! A launch in the other driver's calls.

use std::ptr::{from_ref, null, null_mut};
use std::sync::Arc;

use almacl_device::{Argument, BufferArgument, Fault, NdRange};
use opencl_sys as cl;
use parking_lot::Mutex;

use super::driver::{OwnEvent, OwnKernel, OwnMemory, OwnQueue, Raw, Result, check, create};
use super::memories::{Memories, Memory};

/// A kernel of the other driver's. The lock is held from setting its arguments until a launch has taken them.
pub(super) type SharedKernel = Arc<Mutex<OwnKernel>>;

/// A launch keeps its own arguments, since it may reach the other driver long after it was enqueued.
pub(super) struct Launch {
    pub kernel: SharedKernel,
    pub range: NdRange,
    pub arguments: Vec<Argument>,
}

impl Launch {
    /// Returns the launch's event. Its sub-buffers are added to `sub_buffers`, because not every driver
    /// keeps them until the launch has ended.
    pub(super) fn enqueue(
        &self,
        memories: &Memories,
        OwnQueue(driver, queue): &OwnQueue,
        sub_buffers: &mut Vec<OwnMemory>,
    ) -> std::result::Result<OwnEvent, Fault> {
        let kernel = self.kernel.lock();
        for (index, argument) in self.arguments.iter().enumerate() {
            match argument {
                Argument::Bytes(bytes) => set_argument(&kernel, index, bytes.len(), Some(bytes))?,
                Argument::Null { size } => set_argument(&kernel, index, *size, None)?,
                Argument::Buffer(argument) => {
                    let memory = memories.get(argument.memory)?;
                    let raw = buffer_for(argument, &memory, sub_buffers)?;
                    let handle = raw.expose_provenance().to_ne_bytes();
                    set_argument(&kernel, index, handle.len(), Some(&handle))?;
                }
            }
        }
        let narrow = |sizes: [u64; 3]| sizes.map(|size| size as usize);
        let (offset, global) = (narrow(self.range.offset), narrow(self.range.global));
        let local = self.range.local.map(narrow);
        let mut event = null_mut();
        // SAFETY: the objects are alive, and each list is null or has three sizes.
        unsafe {
            check!(
                driver,
                clEnqueueNDRangeKernel(
                    *queue,
                    kernel.1,
                    self.range.dimensions as u32,
                    offset.as_ptr(),
                    global.as_ptr(),
                    local.as_ref().map_or(null(), |local| local.as_ptr()),
                    0,
                    null(),
                    &raw mut event
                )
            )
        }?;
        Ok(OwnEvent(driver.clone(), event))
    }
}

/// `bytes` is `None` for a null pointer, and otherwise has `size` bytes.
pub(super) fn set_argument(
    OwnKernel(driver, kernel): &OwnKernel,
    index: usize,
    size: usize,
    bytes: Option<&[u8]>,
) -> Result<()> {
    let (size, value) = bytes.map_or((size, null()), |bytes| (bytes.len(), bytes.as_ptr().cast()));
    // SAFETY: the kernel is alive, and the value is null or has that size.
    unsafe { check!(driver, clSetKernelArg(*kernel, index as u32, size, value)) }
}

/// The other driver's buffer for an argument, which is a new sub-buffer unless it is all of the memory.
fn buffer_for(
    argument: &BufferArgument,
    memory: &Memory,
    sub_buffers: &mut Vec<OwnMemory>,
) -> Result<Raw> {
    let (OwnMemory(driver, whole), window) = (&memory.buffer, &argument.window);
    if *window == (0..memory.host.size()) {
        return Ok(*whole);
    }
    let region = cl::cl_buffer_region {
        origin: window.start as usize,
        size: (window.end - window.start) as usize,
    };
    let kind = cl::CL_BUFFER_CREATE_TYPE_REGION;
    // SAFETY: the buffer is alive, and the pointer is to a region.
    let raw =
        unsafe { create!(driver, clCreateSubBuffer(*whole, 0, kind, from_ref(&region).cast())) }?;
    sub_buffers.push(OwnMemory(driver.clone(), raw));
    Ok(raw)
}

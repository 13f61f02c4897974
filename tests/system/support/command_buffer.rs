//! cl_khr_command_buffer, called through opencl-sys's copy of the prototypes in Khronos's current header.
//! Distributions' headers are older than the extension's present version.

use std::ptr::{from_ref, null, null_mut};

use opencl_sys as ext;

use super::host::*;

/// Looks up one of the extension's functions, and calls it.
macro_rules! call {
    ($name:ident: $prototype:ident($($argument:expr),*)) => {{
        let name = concat!(stringify!($name), "\0").as_ptr().cast();
        let address = cl!(clGetExtensionFunctionAddressForPlatform(platform(), name));
        let function = cl!(std::mem::transmute::<*mut std::ffi::c_void, opencl_sys::$prototype>(address));
        cl!(function.unwrap()($($argument),*))
    }};
}

pub struct CommandBuffer(pub ext::cl_command_buffer_khr);

// SAFETY: OpenCL objects may be used from any thread.
unsafe impl Sync for CommandBuffer {}

impl Drop for CommandBuffer {
    fn drop(&mut self) {
        assert_eq!(call!(clReleaseCommandBufferKHR: clReleaseCommandBufferKHR_t(self.0)), 0);
    }
}

impl CommandBuffer {
    pub fn new(queue: &Queue) -> Self {
        let mut status = 1;
        let raw = call!(clCreateCommandBufferKHR: clCreateCommandBufferKHR_t(1, &queue.0, null(), &mut status));
        assert_eq!(status, 0);
        Self(raw)
    }

    /// Returns the command's sync point.
    pub fn fill(&self, buffer: &Buffer, byte: u8) -> u32 {
        let (pattern, mut point) = (from_ref(&byte).cast(), 0);
        let status = call!(clCommandFillBufferKHR: clCommandFillBufferKHR_t(
            self.0, null_mut(), null(), buffer.0, pattern, 1, 0, buffer.size(), 0, null(), &mut point, null_mut()
        ));
        assert_eq!(status, 0);
        point
    }

    pub fn barrier(&self, after: u32) -> cl_int {
        call!(clCommandBarrierWithWaitListKHR: clCommandBarrierWithWaitListKHR_t(
            self.0, null_mut(), null(), 1, &after, null_mut(), null_mut()
        ))
    }

    pub fn copy(&self, from: &Buffer, to: &Buffer, to_offset: usize, size: usize) -> cl_int {
        call!(clCommandCopyBufferKHR: clCommandCopyBufferKHR_t(
            self.0, null_mut(), null(), from.0, to.0, 0, to_offset, size, 0, null(), null_mut(), null_mut()
        ))
    }

    /// Copies bytes 2 and 3, as two rows of a rectangle.
    pub fn copy_last_rows(&self, from: &Buffer, to: &Buffer) -> cl_int {
        let (origin, region) = ([0, 2, 0], [1, 2, 1]);
        call!(clCommandCopyBufferRectKHR: clCommandCopyBufferRectKHR_t(
            self.0, null_mut(), null(), from.0, to.0, origin.as_ptr(), origin.as_ptr(), region.as_ptr(),
            1, 0, 1, 0, 0, null(), null_mut(), null_mut()
        ))
    }

    pub fn launch(&self, kernel: &Kernel, items: usize) -> cl_int {
        call!(clCommandNDRangeKernelKHR: clCommandNDRangeKernelKHR_t(
            self.0, null_mut(), null(), kernel.0, 1, null(), &items, null(), 0, null(), null_mut(), null_mut()
        ))
    }

    pub fn finalize(&self) -> cl_int {
        call!(clFinalizeCommandBufferKHR: clFinalizeCommandBufferKHR_t(self.0))
    }

    pub fn enqueue(&self, queue: &Queue, after: &[&Event]) -> Result<Event, cl_int> {
        let mut queue = queue.0;
        enqueue(
            after,
            |count, list, event| call!(clEnqueueCommandBufferKHR: clEnqueueCommandBufferKHR_t(1, &mut queue, self.0, count, list, event)),
        )
    }

    pub fn ask(&self, query: u32) -> u64 {
        number(size_then_value(
            |room, value, size| call!(clGetCommandBufferInfoKHR: clGetCommandBufferInfoKHR_t(self.0, query, room, value, size)),
        ))
    }
}

//! Enqueuing kernels.

use std::sync::Arc;

use almacl_device::NdRange;
use opencl_sys as cl;

use super::enqueue::Submission;
use super::pointers;
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Kernel, Queue, Result, Task, ensure};

pub(super) unsafe extern "C" fn enqueue_range(
    queue: Raw,
    kernel: Raw,
    dimensions: cl::cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, wait_count, wait_list, event) };
    submission.call("clEnqueueNDRangeKernel", cl::CL_COMMAND_NDRANGE_KERNEL, |queue| {
        // SAFETY: the contract.
        unsafe { task(queue, kernel, dimensions, [offset, global, local]) }
    })
}

/// # Safety
/// The offset, the global size and the local size are each null or have `dimensions` entries.
pub(super) unsafe fn task(
    queue: &Queue,
    kernel: Raw,
    dimensions: cl::cl_uint,
    [offset, global, local]: [*const usize; 3],
) -> Result<Arc<Task>> {
    let kernel = handle::find::<Kernel>(kernel)?;
    ensure!(
        (1..=3).contains(&dimensions),
        cl::CL_INVALID_WORK_DIMENSION,
        "a launch has 1 to 3 dimensions, not {dimensions}"
    );
    let dimensions = dimensions as usize;
    let read = |pointer: *const usize, unused: u64| {
        // SAFETY: the caller's promise.
        let given = unsafe { pointers::array(pointer, dimensions) }?;
        Some(std::array::from_fn(|axis| given.get(axis).map_or(unused, |&size| size as u64)))
    };
    let range = NdRange {
        dimensions,
        offset: read(offset, 0).unwrap_or([0; 3]),
        // Since OpenCL 2.1, a null global size is an empty launch.
        global: read(global, 1).unwrap_or([0; 3]),
        local: read(local, 1),
    };
    kernel.launch(queue, range)
}

pub(super) unsafe extern "C" fn enqueue_task(
    queue: Raw,
    kernel: Raw,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, wait_count, wait_list, event) };
    submission.call("clEnqueueTask", cl::CL_COMMAND_TASK, |queue| {
        let kernel = handle::find::<Kernel>(kernel)?;
        kernel.launch(queue, kernel.task_range())
    })
}

//! Enqueuing kernels.

use opencl_sys as cl;

use super::device::MAX_WORK_GROUP_SIZE;
use super::enqueue::Submission;
use super::pointers;
use crate::companion::Range;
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
) -> Result<Task> {
    let kernel = handle::find::<Kernel>(kernel)?;
    ensure!(
        (1..=3).contains(&dimensions),
        cl::CL_INVALID_WORK_DIMENSION,
        "a launch has 1 to 3 dimensions, not {dimensions}"
    );
    let [mut first, mut second, mut third] = [[0; 3]; 3];
    // SAFETY: the caller's promise.
    let given = |pointer| unsafe { pointers::array(pointer, dimensions as usize) };
    let (offset, global, local) = (
        widen(given(offset), &mut first),
        widen(given(global), &mut second),
        widen(given(local), &mut third),
    );
    if kernel.built_in().is_some() {
        check_local_size(local, global)?;
    }
    // Since OpenCL 2.1, a null global size is an empty launch.
    kernel.launch(
        queue,
        Range { offset, global: if global.is_empty() { &[0] } else { global }, local },
    )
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
        // A built-in kernel may be one for pictures.
        let global = &[1, 1][usize::from(kernel.built_in().is_none())..];
        kernel.launch(queue, Range { offset: &[], global, local: global })
    })
}

fn widen<'a>(sizes: Option<&[usize]>, room: &'a mut [u64; 3]) -> &'a [u64] {
    let sizes = sizes.unwrap_or_default();
    room.iter_mut().zip(sizes).for_each(|(wide, &size)| *wide = size as u64);
    &room[..sizes.len()]
}

/// The local size has no effect on a built-in kernel, but a wrong one is still a mistake.
fn check_local_size(local: &[u64], global: &[u64]) -> Result<()> {
    let most = MAX_WORK_GROUP_SIZE as u64;
    ensure!(
        local.iter().all(|&size| size <= most),
        cl::CL_INVALID_WORK_ITEM_SIZE,
        "the local size {local:?} has a side above {most}"
    );
    ensure!(
        (1..=most).contains(&local.iter().product()),
        cl::CL_INVALID_WORK_GROUP_SIZE,
        "the local size {local:?} must have 1 to {most} items"
    );
    let divides = global.iter().zip(local).all(|(&global, &local)| global.is_multiple_of(local));
    ensure!(
        divides,
        cl::CL_INVALID_WORK_GROUP_SIZE,
        "the local size {local:?} does not divide the global size {global:?}"
    );
    Ok(())
}

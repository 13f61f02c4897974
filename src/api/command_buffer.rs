//! The entry points of cl_khr_command_buffer, version 0.9.8.

use std::ffi::c_void;
use std::sync::Arc;

use opencl_sys as cl;

use super::enqueue::Submission;
use super::entry::{self, create, status};
use super::image_transfer::Pixels;
use super::info::{self, Answer, list, uint, ulong};
use super::pointers::{self, Out};
use super::transfer::{Shape, fill_task, rectangle_copy};
use super::{launch, svm};
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{CommandBuffer, Error, Queue, Result, ensure};

pub(super) fn address_of(name: &[u8]) -> Option<*mut c_void> {
    Some(match name {
        b"clCreateCommandBufferKHR" => create_command_buffer as _,
        b"clRetainCommandBufferKHR" => retain as _,
        b"clReleaseCommandBufferKHR" => release as _,
        b"clFinalizeCommandBufferKHR" => finalize as _,
        b"clEnqueueCommandBufferKHR" => enqueue as _,
        b"clGetCommandBufferInfoKHR" => get_info as _,
        b"clCommandBarrierWithWaitListKHR" => barrier as _,
        b"clCommandCopyBufferKHR" => copy as _,
        b"clCommandCopyBufferRectKHR" => copy_rect as _,
        b"clCommandFillBufferKHR" => fill as _,
        b"clCommandNDRangeKernelKHR" => launch_range as _,
        b"clCommandCopyBufferToImageKHR" => copy_buffer_to_image as _,
        b"clCommandCopyImageKHR" => copy_image as _,
        b"clCommandCopyImageToBufferKHR" => copy_image_to_buffer as _,
        b"clCommandFillImageKHR" => fill_image as _,
        b"clCommandSVMMemcpyKHR" => copy_shared as _,
        b"clCommandSVMMemFillKHR" => fill_shared as _,
        _ => return None,
    })
}

unsafe extern "C" fn create_command_buffer(
    count: cl::cl_uint,
    queues: *const Raw,
    properties: *const u64,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    let (queues, properties) =
        unsafe { (pointers::array(queues, count as usize), pointers::properties(properties)) };
    let first_queue = queues.and_then(|queues| queues.first().copied()).unwrap_or_default();
    let body = || {
        ensure!(
            count == 1 && queues.is_some(),
            cl::CL_INVALID_VALUE,
            "a command buffer has one queue"
        );
        let queue = handle::find(first_queue)?;
        // Simultaneous use is always safe here, so its flag changes nothing.
        let is_valid = matches!(
            properties[..],
            [] | [0]
                | [
                    cl::CL_COMMAND_BUFFER_FLAGS_KHR,
                    0 | cl::CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR,
                    0
                ]
        );
        ensure!(
            is_valid,
            cl::CL_INVALID_VALUE,
            "{properties:#x?} are not a command buffer's properties"
        );
        Ok(handle::give(CommandBuffer::new(queue, properties)))
    };
    // SAFETY: the contract.
    unsafe { create("clCreateCommandBufferKHR", first_queue, errcode_ret, body) }
}

extern "C" fn retain(command_buffer: Raw) -> cl::cl_int {
    entry::retain::<CommandBuffer>("clRetainCommandBufferKHR", command_buffer)
}

extern "C" fn release(command_buffer: Raw) -> cl::cl_int {
    entry::release::<CommandBuffer>("clReleaseCommandBufferKHR", command_buffer)
}

extern "C" fn finalize(command_buffer: Raw) -> cl::cl_int {
    status("clFinalizeCommandBufferKHR", command_buffer, || {
        handle::find::<CommandBuffer>(command_buffer)?.finalize()
    })
}

unsafe extern "C" fn enqueue(
    count: cl::cl_uint,
    queues: *const Raw,
    command_buffer: Raw,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    status("clEnqueueCommandBufferKHR", command_buffer, || unsafe {
        let command_buffer = handle::find::<CommandBuffer>(command_buffer)?;
        let queue = match (count, pointers::array(queues, count as usize)) {
            (0, None) => handle::of(&command_buffer.queue),
            (_, Some(&[queue])) => queue,
            _ => {
                return Err(Error::new(
                    cl::CL_INVALID_VALUE,
                    "a command buffer is enqueued on one queue",
                ));
            }
        };
        Submission::new(queue, wait_count, wait_list, event)
            .submit_by(cl::CL_COMMAND_COMMAND_BUFFER_KHR, |queue, awaited, is_observed| {
                command_buffer.enqueue(queue, awaited, is_observed)
            })
    })
}

info::query!(get_info, "clGetCommandBufferInfoKHR", answer);

fn answer(command_buffer: Raw, query: u32) -> Result<Answer> {
    let command_buffer = handle::find::<CommandBuffer>(command_buffer)?;
    Ok(match query {
        cl::CL_COMMAND_BUFFER_QUEUES_KHR => info::object(&command_buffer.queue),
        cl::CL_COMMAND_BUFFER_NUM_QUEUES_KHR => uint(1),
        cl::CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR => uint(command_buffer.handle().references()),
        cl::CL_COMMAND_BUFFER_STATE_KHR if command_buffer.is_finalized() => {
            uint(cl::CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR)
        }
        cl::CL_COMMAND_BUFFER_STATE_KHR => uint(cl::CL_COMMAND_BUFFER_STATE_RECORDING_KHR),
        cl::CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR => {
            list(command_buffer.properties.iter().copied().map(ulong))
        }
        cl::CL_COMMAND_BUFFER_CONTEXT_KHR => info::object(&command_buffer.queue.context),
        _ => return Err(info::unknown(query)),
    })
}

/// Defines an entry point that records a command. All begin and end with the same arguments.
macro_rules! recorder {
    ($function:ident, $name:literal, ($($argument:ident: $type:ty),*), |$queue:pat_param| $task:expr) => {
        unsafe extern "C" fn $function(
            command_buffer: Raw,
            other_queue: Raw,
            properties: *const u64,
            $($argument: $type,)*
            count: cl::cl_uint,
            sync_points: *const u32,
            sync_point: *mut u32,
            mutable: *mut Raw,
        ) -> cl::cl_int {
            // SAFETY: the contract.
            status($name, command_buffer, || unsafe {
                let command_buffer = handle::find::<CommandBuffer>(command_buffer)?;
                ensure!(other_queue.is_null(), cl::CL_INVALID_COMMAND_QUEUE, "a command takes its command buffer's queue");
                ensure!(mutable.is_null(), cl::CL_INVALID_VALUE, "commands cannot be changed");
                ensure!(pointers::properties(properties).len() <= 1, cl::CL_INVALID_VALUE, "commands have no properties");
                let sync_points = pointers::array(sync_points, count as usize);
                ensure!(
                    sync_points.is_some() == (count > 0),
                    cl::CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
                    "the list must be null exactly when its count is 0, and the count is {count}"
                );
                let $queue: &Queue = &command_buffer.queue;
                let task: Result<_> = $task;
                Out::new(sync_point).set(command_buffer.record(task?, sync_points.unwrap_or_default())?);
                Ok(())
            })
        }
    };
}

recorder!(barrier, "clCommandBarrierWithWaitListKHR", (), |_| Ok(Arc::default()));

recorder!(
    copy,
    "clCommandCopyBufferKHR",
    (source: Raw, target: Raw, from: usize, to: usize, size: usize),
    |queue| Shape::linear(from, to, size).copy(queue, source, target)
);

recorder!(
    copy_rect,
    "clCommandCopyBufferRectKHR",
    (source: Raw, target: Raw, from: *const usize, to: *const usize, region: *const usize,
        from_row: usize, from_slice: usize, to_row: usize, to_slice: usize),
    |queue| rectangle_copy(queue, (source, (from, from_row, from_slice)), (target, (to, to_row, to_slice)), region)
);

recorder!(
    fill,
    "clCommandFillBufferKHR",
    (buffer: Raw, pattern: *const c_void, pattern_size: usize, offset: usize, size: usize),
    |queue| fill_task(queue, buffer, (pattern, pattern_size), offset, size)
);

recorder!(
    copy_image,
    "clCommandCopyImageKHR",
    (source: Raw, target: Raw, from: *const usize, to: *const usize, region: *const usize),
    |queue| Pixels::new(source, from, region)?.copy_to(Pixels::new(target, to, region)?, queue)
);

recorder!(
    copy_image_to_buffer,
    "clCommandCopyImageToBufferKHR",
    (image: Raw, buffer: Raw, origin: *const usize, region: *const usize, offset: usize),
    |queue| Pixels::new(image, origin, region)?.copy_to_buffer(buffer, offset, queue)
);

recorder!(
    copy_buffer_to_image,
    "clCommandCopyBufferToImageKHR",
    (buffer: Raw, image: Raw, offset: usize, origin: *const usize, region: *const usize),
    |queue| Pixels::new(image, origin, region)?.copy_from_buffer(buffer, offset, queue)
);

recorder!(
    fill_image,
    "clCommandFillImageKHR",
    (image: Raw, color: *const c_void, origin: *const usize, region: *const usize),
    |queue| Pixels::new(image, origin, region)?.fill(color, queue)
);

recorder!(
    launch_range,
    "clCommandNDRangeKernelKHR",
    (kernel: Raw, dimensions: cl::cl_uint,
        offset: *const usize, global: *const usize, local: *const usize),
    |queue| launch::task(queue, kernel, dimensions, [offset, global, local])
);

recorder!(
    copy_shared,
    "clCommandSVMMemcpyKHR",
    (target: *mut c_void, source: *const c_void, size: usize),
    |queue| svm::copy_task(queue, target, source, size)
);

recorder!(
    fill_shared,
    "clCommandSVMMemFillKHR",
    (address: *mut c_void, pattern: *const c_void, pattern_size: usize, size: usize),
    |queue| svm::fill_task(queue, address, (pattern, pattern_size), size)
);

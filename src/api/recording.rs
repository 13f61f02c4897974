//! cl_khr_command_buffer, with the prototypes that it had up to its provisional version 0.9.4.

use std::ffi::c_void;

use opencl_sys as cl;

use super::enqueue::Submission;
use super::entry::{self, create, status};
use super::info::{self, Answer, list, uint, ulong};
use super::launch;
use super::pointers::{self, Out};
use super::transfer::{Shape, filling, rectangle_copy};
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Error, Queue, Recording, Result, Task, ensure};

pub(super) const EXTENSION: &str = "cl_khr_command_buffer";
pub(super) const VERSION: u32 = info::version(0, 9);
pub(super) const CAPABILITIES_QUERY: u32 = 0x12A9;
pub(super) const REQUIRED_PROPERTIES_QUERY: u32 = 0x12AA;
/// Simultaneous use, and out-of-order queues.
pub(super) const CAPABILITIES: u64 = 1 << 2 | 1 << 3;
const FLAGS_PROPERTY: u64 = 0x1293;
const SIMULTANEOUS_USE: u64 = 1;

pub(super) fn address_of(name: &[u8]) -> Option<*mut c_void> {
    Some(match name {
        b"clCreateCommandBufferKHR" => create_recording as _,
        b"clRetainCommandBufferKHR" => retain as _,
        b"clReleaseCommandBufferKHR" => release as _,
        b"clFinalizeCommandBufferKHR" => finalize as _,
        b"clEnqueueCommandBufferKHR" => replay as _,
        b"clGetCommandBufferInfoKHR" => get_info as _,
        b"clCommandBarrierWithWaitListKHR" => barrier as _,
        b"clCommandCopyBufferKHR" => copy as _,
        b"clCommandCopyBufferRectKHR" => copy_rect as _,
        b"clCommandFillBufferKHR" => fill as _,
        b"clCommandNDRangeKernelKHR" => launch_range as _,
        b"clCommandCopyBufferToImageKHR"
        | b"clCommandCopyImageKHR"
        | b"clCommandCopyImageToBufferKHR"
        | b"clCommandFillImageKHR" => refuse_image as _,
        _ => return None,
    })
}

unsafe extern "C" fn create_recording(
    count: cl::cl_uint,
    queues: *const Raw,
    properties: *const u64,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        let queue = pointers::array(queues, count as usize)
            .and_then(<[Raw]>::as_array)
            .map(|&[queue]| queue);
        create("clCreateCommandBufferKHR", queue.unwrap_or_default(), errcode_ret, || {
            let queue = handle::find(queue.ok_or_else(|| {
                Error::new(cl::CL_INVALID_VALUE, "a command buffer has one queue")
            })?)?;
            let properties = pointers::properties(properties);
            let is_reentrant = properties == [FLAGS_PROPERTY, SIMULTANEOUS_USE, 0];
            let is_valid =
                is_reentrant || matches!(properties[..], [] | [0] | [FLAGS_PROPERTY, 0, 0]);
            ensure!(
                is_valid,
                cl::CL_INVALID_VALUE,
                "{properties:#x?} are not a command buffer's properties"
            );
            Recording::new(queue, properties, is_reentrant).map(handle::give)
        })
    }
}

extern "C" fn retain(recording: Raw) -> cl::cl_int {
    entry::retain::<Recording>("clRetainCommandBufferKHR", recording)
}

extern "C" fn release(recording: Raw) -> cl::cl_int {
    entry::release::<Recording>("clReleaseCommandBufferKHR", recording)
}

extern "C" fn finalize(recording: Raw) -> cl::cl_int {
    status("clFinalizeCommandBufferKHR", recording, || {
        handle::find::<Recording>(recording)?.finalize()
    })
}

unsafe extern "C" fn replay(
    count: cl::cl_uint,
    queues: *const Raw,
    recording: Raw,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    status("clEnqueueCommandBufferKHR", recording, || unsafe {
        let recording = handle::find::<Recording>(recording)?;
        let queue = match (count, pointers::array(queues, count as usize)) {
            (0, None) => handle::of(&recording.queue),
            (_, Some(&[queue])) => queue,
            _ => {
                return Err(Error::new(
                    cl::CL_INVALID_VALUE,
                    "a command buffer is enqueued on one queue",
                ));
            }
        };
        Submission::new(queue, wait_count, wait_list, event)
            .submit_by(|queue, awaited| recording.replay(queue, awaited))
    })
}

info::query!(get_info, "clGetCommandBufferInfoKHR", answer);

fn answer(recording: Raw, query: u32) -> Result<Answer> {
    let recording = handle::find::<Recording>(recording)?;
    Ok(match query {
        0x1294 => info::object(&recording.queue),
        0x1295 => uint(1),
        0x1296 => uint(recording.handle().references()),
        0x1297 => uint(recording.stage() as u32),
        0x1298 => list(recording.properties.iter().copied().map(ulong)),
        _ => return Err(info::unknown(query)),
    })
}

/// Defines an entry point that records a command. All begin and end with the same arguments.
macro_rules! recorder {
    ($function:ident, $name:literal, ($($argument:ident: $type:ty),*), |$queue:pat_param| $task:expr) => {
        unsafe extern "C" fn $function(
            recording: Raw,
            other_queue: Raw,
            $($argument: $type,)*
            count: cl::cl_uint,
            sync_points: *const u32,
            sync_point: *mut u32,
            mutable: *mut Raw,
        ) -> cl::cl_int {
            // SAFETY: the contract.
            status($name, recording, || unsafe {
                let recording = handle::find::<Recording>(recording)?;
                ensure!(other_queue.is_null(), cl::CL_INVALID_COMMAND_QUEUE, "a command takes its command buffer's queue");
                ensure!(mutable.is_null(), cl::CL_INVALID_VALUE, "commands cannot be changed");
                let after = (count, pointers::array(sync_points, count as usize));
                recording.record(after, |$queue: &Queue| $task).map(|point| Out::new(sync_point).set(point))
            })
        }
    };
}

recorder!(barrier, "clCommandBarrierWithWaitListKHR", (), |_| Ok(Task::default()));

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
    |queue| filling(queue, buffer, (pattern, pattern_size), offset, size)
);

recorder!(
    launch_range,
    "clCommandNDRangeKernelKHR",
    (properties: *const u64, kernel: Raw, dimensions: cl::cl_uint,
        offset: *const usize, global: *const usize, local: *const usize),
    |queue| {
        ensure!(pointers::properties(properties).len() <= 1, cl::CL_INVALID_VALUE, "a launch has no properties");
        launch::task(queue, kernel, dimensions, [offset, global, local])
    }
);

/// Its caller clears up the arguments that it does not look at.
extern "C" fn refuse_image(recording: Raw) -> cl::cl_int {
    status("a command on an image", recording, || {
        handle::find::<Recording>(recording)?;
        Err(Error::new(cl::CL_INVALID_OPERATION, "almacl does not support images"))
    })
}

//! The commands that move a buffer's bytes.

use std::ffi::c_void;
use std::sync::Arc;

use almacl_device::{Extent, HostSpan, Placement};
use opencl_sys as cl;

use super::enqueue::Submission;
use super::entry::create;
use super::image::find_buffer;
use super::pointers::{self, objects, required, triple};
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Block, Buffer, Error, Queue, Result, Task, TaskBuilder, ensure};

/// Where a transfer's bytes lie at each of its ends, and how many there are.
pub(super) struct Shape {
    from: Placement,
    to: Placement,
    extent: Extent,
}

/// One end of a rectangular transfer: its origin, its row pitch and its slice pitch.
type Corner = (*const usize, usize, usize);

impl Shape {
    pub(super) fn linear(from: usize, to: usize, size: usize) -> Self {
        Self {
            from: Placement::at(from as u64),
            to: Placement::at(to as u64),
            extent: [size as u64, 1, 1],
        }
    }

    /// # Safety
    /// Each origin, and `region`, is null or points at three values.
    unsafe fn rectangle(from: Corner, to: Corner, region: *const usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        let extent = unsafe { triple(region, "the region") }?;
        ensure!(!extent.contains(&0), cl::CL_INVALID_VALUE, "the region {extent:?} is empty");
        let place = |(origin, row, slice): Corner| {
            // SAFETY: the caller's promise.
            place(unsafe { triple(origin, "an origin") }?, row as u64, slice as u64, extent)
        };
        Ok(Self { from: place(from)?, to: place(to)?, extent })
    }

    /// # Safety
    /// The bytes at `host` that this shape covers are the command's to write until it ends.
    unsafe fn read(self, queue: &Queue, buffer: Raw, host: *mut c_void) -> Result<Arc<Task>> {
        let from = Block { buffer: find_buffer(buffer)?, placement: self.from };
        // SAFETY: the caller's promise.
        TaskBuilder::new(queue).read(
            from,
            unsafe { host_block(host, self.to, self.extent) }?,
            self.extent,
        )
    }

    /// # Safety
    /// The bytes at `host` that this shape covers stay as they are until the command ends.
    unsafe fn write(self, queue: &Queue, host: *const c_void, buffer: Raw) -> Result<Arc<Task>> {
        let to = Block { buffer: find_buffer(buffer)?, placement: self.to };
        // SAFETY: the caller's promise; the span is only read.
        TaskBuilder::new(queue).write(
            unsafe { host_block(host.cast_mut(), self.from, self.extent) }?,
            to,
            self.extent,
        )
    }

    pub(super) fn copy(self, queue: &Queue, source: Raw, target: Raw) -> Result<Arc<Task>> {
        let from = Block { buffer: find_buffer(source)?, placement: self.from };
        TaskBuilder::new(queue).copy(
            from,
            Block { buffer: find_buffer(target)?, placement: self.to },
            self.extent,
        )
    }
}

/// A pitch of 0 means that there is no padding.
fn place(
    [x, y, z]: [u64; 3],
    row_pitch: u64,
    slice_pitch: u64,
    [width, height, _]: Extent,
) -> Result<Placement> {
    let row_pitch = if row_pitch == 0 { width } else { row_pitch };
    ensure!(
        row_pitch >= width,
        cl::CL_INVALID_VALUE,
        "the row pitch {row_pitch} is less than the width {width}"
    );
    let least = row_pitch.checked_mul(height).ok_or_else(overflow)?;
    let slice_pitch = if slice_pitch == 0 { least } else { slice_pitch };
    ensure!(
        slice_pitch >= least,
        cl::CL_INVALID_VALUE,
        "the slice pitch {slice_pitch} is less than the {least} bytes of its rows"
    );
    let offset =
        || z.checked_mul(slice_pitch)?.checked_add(y.checked_mul(row_pitch)?)?.checked_add(x);
    Ok(Placement { offset: offset().ok_or_else(overflow)?, row_pitch, slice_pitch })
}

/// # Safety
/// As for [`HostSpan::borrowed`].
pub(super) unsafe fn host_block(
    host: *mut c_void,
    placement: Placement,
    extent: Extent,
) -> Result<(HostSpan, Placement)> {
    ensure!(!host.is_null(), cl::CL_INVALID_VALUE, "the host pointer is null");
    let length = placement
        .bounds(extent)
        .and_then(|bounds| isize::try_from(bounds.end).ok())
        .ok_or_else(overflow)?;
    // SAFETY: the caller's promise.
    Ok((unsafe { HostSpan::borrowed(host.cast(), length as usize) }, placement))
}

fn overflow() -> Error {
    Error::new(cl::CL_INVALID_VALUE, "the region passes the end of the address space")
}

pub(super) unsafe extern "C" fn read(
    queue: Raw,
    buffer: Raw,
    blocking: cl::cl_bool,
    offset: usize,
    size: usize,
    host: *mut c_void,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        Submission::new(queue, wait_count, wait_list, event).blocking(blocking).call(
            "clEnqueueReadBuffer",
            cl::CL_COMMAND_READ_BUFFER,
            |queue| Shape::linear(offset, 0, size).read(queue, buffer, host),
        )
    }
}

pub(super) unsafe extern "C" fn write(
    queue: Raw,
    buffer: Raw,
    blocking: cl::cl_bool,
    offset: usize,
    size: usize,
    host: *const c_void,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        Submission::new(queue, wait_count, wait_list, event).blocking(blocking).call(
            "clEnqueueWriteBuffer",
            cl::CL_COMMAND_WRITE_BUFFER,
            |queue| Shape::linear(0, offset, size).write(queue, host, buffer),
        )
    }
}

pub(super) unsafe extern "C" fn copy(
    queue: Raw,
    source: Raw,
    target: Raw,
    source_offset: usize,
    target_offset: usize,
    size: usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, wait_count, wait_list, event) };
    submission.call("clEnqueueCopyBuffer", cl::CL_COMMAND_COPY_BUFFER, |queue| {
        Shape::linear(source_offset, target_offset, size).copy(queue, source, target)
    })
}

pub(super) unsafe extern "C" fn read_rect(
    queue: Raw,
    buffer: Raw,
    blocking: cl::cl_bool,
    buffer_origin: *const usize,
    host_origin: *const usize,
    region: *const usize,
    buffer_row: usize,
    buffer_slice: usize,
    host_row: usize,
    host_slice: usize,
    host: *mut c_void,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    let (from, to) =
        ((buffer_origin, buffer_row, buffer_slice), (host_origin, host_row, host_slice));
    // SAFETY: the contract.
    unsafe {
        Submission::new(queue, wait_count, wait_list, event).blocking(blocking).call(
            "clEnqueueReadBufferRect",
            cl::CL_COMMAND_READ_BUFFER_RECT,
            |queue| Shape::rectangle(from, to, region)?.read(queue, buffer, host),
        )
    }
}

pub(super) unsafe extern "C" fn write_rect(
    queue: Raw,
    buffer: Raw,
    blocking: cl::cl_bool,
    buffer_origin: *const usize,
    host_origin: *const usize,
    region: *const usize,
    buffer_row: usize,
    buffer_slice: usize,
    host_row: usize,
    host_slice: usize,
    host: *const c_void,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    let (from, to) =
        ((host_origin, host_row, host_slice), (buffer_origin, buffer_row, buffer_slice));
    // SAFETY: the contract.
    unsafe {
        Submission::new(queue, wait_count, wait_list, event).blocking(blocking).call(
            "clEnqueueWriteBufferRect",
            cl::CL_COMMAND_WRITE_BUFFER_RECT,
            |queue| Shape::rectangle(from, to, region)?.write(queue, host, buffer),
        )
    }
}

pub(super) unsafe extern "C" fn copy_rect(
    queue: Raw,
    source: Raw,
    target: Raw,
    source_origin: *const usize,
    target_origin: *const usize,
    region: *const usize,
    source_row: usize,
    source_slice: usize,
    target_row: usize,
    target_slice: usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    let (from, to) =
        ((source_origin, source_row, source_slice), (target_origin, target_row, target_slice));
    // SAFETY: the contract.
    unsafe {
        Submission::new(queue, wait_count, wait_list, event).call(
            "clEnqueueCopyBufferRect",
            cl::CL_COMMAND_COPY_BUFFER_RECT,
            |queue| rectangle_copy(queue, (source, from), (target, to), region),
        )
    }
}

/// # Safety
/// Each origin, and `region`, is null or points at three values.
pub(super) unsafe fn rectangle_copy(
    queue: &Queue,
    (source, from): (Raw, Corner),
    (target, to): (Raw, Corner),
    region: *const usize,
) -> Result<Arc<Task>> {
    // SAFETY: the caller's promise.
    let shape @ Shape { from, to, .. } = unsafe { Shape::rectangle(from, to, region) }?;
    let shares_a_pitch = from.row_pitch == to.row_pitch || from.slice_pitch == to.slice_pitch;
    ensure!(
        source != target || shares_a_pitch,
        cl::CL_INVALID_VALUE,
        "within one buffer, the two pitches cannot both differ"
    );
    shape.copy(queue, source, target)
}

pub(super) unsafe extern "C" fn fill(
    queue: Raw,
    buffer: Raw,
    pattern: *const c_void,
    pattern_size: usize,
    offset: usize,
    size: usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        Submission::new(queue, wait_count, wait_list, event).call(
            "clEnqueueFillBuffer",
            cl::CL_COMMAND_FILL_BUFFER,
            |queue| fill_task(queue, buffer, (pattern, pattern_size), offset, size),
        )
    }
}

/// # Safety
/// The pattern is null or has its size.
pub(super) unsafe fn fill_task(
    queue: &Queue,
    buffer: Raw,
    pattern: (*const c_void, usize),
    offset: usize,
    size: usize,
) -> Result<Arc<Task>> {
    let buffer = find_buffer(buffer)?;
    // SAFETY: the caller's promise.
    let pattern = unsafe { pattern_of(pattern) }?;
    TaskBuilder::new(queue).fill(buffer, offset as u64, size as u64, pattern)
}

/// # Safety
/// `start` is null, or has `size` bytes that outlive `'a`.
pub(super) unsafe fn pattern_of<'a>((start, size): (*const c_void, usize)) -> Result<&'a [u8]> {
    ensure!(
        size.is_power_of_two() && size <= 128,
        cl::CL_INVALID_VALUE,
        "a pattern's size is a power of two up to 128, not {size}"
    );
    // SAFETY: the caller's promise.
    required(unsafe { pointers::array(start.cast(), size) }, "the pattern")
}

pub(super) unsafe extern "C" fn map(
    queue: Raw,
    buffer: Raw,
    blocking: cl::cl_bool,
    flags: cl::cl_map_flags,
    offset: usize,
    size: usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    let submission =
        unsafe { Submission::new(queue, wait_count, wait_list, event) }.blocking(blocking);
    let body = || {
        submit_map(submission, cl::CL_COMMAND_MAP_BUFFER, buffer, |queue| {
            TaskBuilder::new(queue).map(find_buffer(buffer)?, flags, offset as u64, size as u64)
        })
    };
    // SAFETY: the contract.
    unsafe { create("clEnqueueMapBuffer", queue, errcode_ret, body) }
}

/// Submits a map of a buffer or an image, and returns the mapped pointer. `map` gives the task and that
/// pointer.
pub(super) fn submit_map(
    submission: Submission,
    command_type: cl::cl_command_type,
    object: Raw,
    map: impl FnOnce(&Queue) -> Result<(Arc<Task>, *mut u8)>,
) -> Result<Raw> {
    let mut address = std::ptr::null_mut();
    let outcome = submission.submit(command_type, |queue| {
        let (task, mapped) = map(queue)?;
        address = mapped;
        Ok(task)
    });
    if outcome.is_err() && !address.is_null() {
        // The application never gets this pointer, so it could not unmap it.
        handle::find::<Buffer>(object)?.maps.remove(address)?;
    }
    outcome.map(|()| address.cast())
}

pub(super) unsafe extern "C" fn unmap(
    queue: Raw,
    buffer: Raw,
    address: *mut c_void,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, wait_count, wait_list, event) };
    submission.call("clEnqueueUnmapMemObject", cl::CL_COMMAND_UNMAP_MEM_OBJECT, |queue| {
        TaskBuilder::new(queue).unmap(handle::find(buffer)?, address.cast())
    })
}

pub(super) unsafe extern "C" fn migrate(
    queue: Raw,
    count: cl::cl_uint,
    buffers: *const Raw,
    flags: cl::cl_mem_migration_flags,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let (submission, buffers) = unsafe {
        (
            Submission::new(queue, wait_count, wait_list, event),
            pointers::array(buffers, count as usize),
        )
    };
    submission.call("clEnqueueMigrateMemObjects", cl::CL_COMMAND_MIGRATE_MEM_OBJECTS, |queue| {
        TaskBuilder::new(queue).migrate(objects(buffers)?, flags)
    })
}

//! The commands that move an image's pixels.

use std::ffi::c_void;
use std::sync::Arc;

use almacl_device::{Extent, PixelBox, Placement};
use opencl_sys as cl;

use super::enqueue::Submission;
use super::entry::create;
use super::image::find_buffer;
use super::pointers::{self, Out, required, triple};
use super::transfer::{host_block, submit_map};
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Block, Buffer, HostPitches, Queue, Result, Task, TaskBuilder, ensure};

/// Some pixels of an image, as a call names them.
pub(super) struct Pixels {
    object: Arc<Buffer>,
    pixels: PixelBox,
}

impl Pixels {
    /// # Safety
    /// `origin` and `region` are each null or point at three values.
    pub(super) unsafe fn new(
        image: Raw,
        origin: *const usize,
        region: *const usize,
    ) -> Result<Self> {
        let object = handle::find::<Buffer>(image)?;
        object.image()?;
        // SAFETY: the caller's promise.
        let (origin, size) =
            unsafe { (triple(origin, "an origin")?, triple(region, "the region")?) };
        Ok(Self { object, pixels: PixelBox { origin, size } })
    }

    pub(super) fn copy_to(self, target: Self, queue: &Queue) -> Result<Arc<Task>> {
        ensure!(
            self.object.image()?.description.format == target.object.image()?.description.format,
            cl::CL_IMAGE_FORMAT_MISMATCH,
            "the two images differ in format"
        );
        let ((from, extent), (to, _)) = (self.block(queue)?, target.block(queue)?);
        TaskBuilder::new(queue).copy(from, to, extent)
    }

    pub(super) fn copy_to_buffer(
        self,
        buffer: Raw,
        offset: usize,
        queue: &Queue,
    ) -> Result<Arc<Task>> {
        let to = self.packed_in(buffer, offset)?;
        let (from, extent) = self.block(queue)?;
        TaskBuilder::new(queue).copy(from, to, extent)
    }

    pub(super) fn copy_from_buffer(
        self,
        buffer: Raw,
        offset: usize,
        queue: &Queue,
    ) -> Result<Arc<Task>> {
        let from = self.packed_in(buffer, offset)?;
        let (to, extent) = self.block(queue)?;
        TaskBuilder::new(queue).copy(from, to, extent)
    }

    /// # Safety
    /// `color` is null, or has one float for a depth image and four numbers for any other.
    pub(super) unsafe fn fill(self, color: *const c_void, queue: &Queue) -> Result<Arc<Task>> {
        let is_depth = self.object.image()?.description.format.order == cl::CL_DEPTH;
        // SAFETY: the caller's promise.
        let given =
            unsafe { pointers::array(color.cast::<[u8; 4]>(), if is_depth { 1 } else { 4 }) };
        let mut color = [0; 4];
        for (channel, &bytes) in color.iter_mut().zip(required(given, "the colour")?) {
            *channel = u32::from_ne_bytes(bytes);
        }
        TaskBuilder::new(queue).fill_image(self.object, self.pixels, color)
    }

    fn block(self, queue: &Queue) -> Result<(Block, Extent)> {
        Block::of_pixels(self.object, &self.pixels, queue)
    }

    /// Where the pixels lie in the application's memory.
    fn on_host(&self, row_pitch: usize, slice_pitch: usize) -> Result<(Placement, Extent)> {
        let pitches = HostPitches { row: row_pitch as u64, slice: slice_pitch as u64 };
        self.object.image()?.place_on_host(&self.pixels, pitches)
    }

    /// Where the pixels lie in a buffer, which has them without padding.
    fn packed_in(&self, buffer: Raw, offset: usize) -> Result<Block> {
        let (packed, _) = self.on_host(0, 0)?;
        let placement = Placement { offset: offset as u64, ..packed };
        Ok(Block { buffer: find_buffer(buffer)?, placement })
    }
}

pub(super) unsafe extern "C" fn read(
    queue: Raw,
    image: Raw,
    blocking: cl::cl_bool,
    origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: *mut c_void,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        let submission = Submission::new(queue, wait_count, wait_list, event).blocking(blocking);
        submission.call("clEnqueueReadImage", cl::CL_COMMAND_READ_IMAGE, |queue| {
            let pixels = Pixels::new(image, origin, region)?;
            let (placement, extent) = pixels.on_host(row_pitch, slice_pitch)?;
            let to = host_block(host, placement, extent)?;
            TaskBuilder::new(queue).read(pixels.block(queue)?.0, to, extent)
        })
    }
}

pub(super) unsafe extern "C" fn write(
    queue: Raw,
    image: Raw,
    blocking: cl::cl_bool,
    origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: *const c_void,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract, and the host's bytes are only read.
    unsafe {
        let submission = Submission::new(queue, wait_count, wait_list, event).blocking(blocking);
        submission.call("clEnqueueWriteImage", cl::CL_COMMAND_WRITE_IMAGE, |queue| {
            let pixels = Pixels::new(image, origin, region)?;
            let (placement, extent) = pixels.on_host(row_pitch, slice_pitch)?;
            let from = host_block(host.cast_mut(), placement, extent)?;
            TaskBuilder::new(queue).write(from, pixels.block(queue)?.0, extent)
        })
    }
}

pub(super) unsafe extern "C" fn copy(
    queue: Raw,
    source: Raw,
    target: Raw,
    source_origin: *const usize,
    target_origin: *const usize,
    region: *const usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        let submission = Submission::new(queue, wait_count, wait_list, event);
        submission.call("clEnqueueCopyImage", cl::CL_COMMAND_COPY_IMAGE, |queue| {
            let source = Pixels::new(source, source_origin, region)?;
            source.copy_to(Pixels::new(target, target_origin, region)?, queue)
        })
    }
}

pub(super) unsafe extern "C" fn copy_to_buffer(
    queue: Raw,
    image: Raw,
    buffer: Raw,
    origin: *const usize,
    region: *const usize,
    offset: usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        let submission = Submission::new(queue, wait_count, wait_list, event);
        submission.call(
            "clEnqueueCopyImageToBuffer",
            cl::CL_COMMAND_COPY_IMAGE_TO_BUFFER,
            |queue| Pixels::new(image, origin, region)?.copy_to_buffer(buffer, offset, queue),
        )
    }
}

pub(super) unsafe extern "C" fn copy_from_buffer(
    queue: Raw,
    buffer: Raw,
    image: Raw,
    offset: usize,
    origin: *const usize,
    region: *const usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        let submission = Submission::new(queue, wait_count, wait_list, event);
        submission.call(
            "clEnqueueCopyBufferToImage",
            cl::CL_COMMAND_COPY_BUFFER_TO_IMAGE,
            |queue| Pixels::new(image, origin, region)?.copy_from_buffer(buffer, offset, queue),
        )
    }
}

pub(super) unsafe extern "C" fn fill(
    queue: Raw,
    image: Raw,
    color: *const c_void,
    origin: *const usize,
    region: *const usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        let submission = Submission::new(queue, wait_count, wait_list, event);
        submission.call("clEnqueueFillImage", cl::CL_COMMAND_FILL_IMAGE, |queue| {
            Pixels::new(image, origin, region)?.fill(color, queue)
        })
    }
}

pub(super) unsafe extern "C" fn map(
    queue: Raw,
    image: Raw,
    blocking: cl::cl_bool,
    flags: cl::cl_map_flags,
    origin: *const usize,
    region: *const usize,
    row_pitch: *mut usize,
    slice_pitch: *mut usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        let submission = Submission::new(queue, wait_count, wait_list, event).blocking(blocking);
        let (row_pitch, slice_pitch) = (Out::new(row_pitch), Out::new(slice_pitch));
        create("clEnqueueMapImage", queue, errcode_ret, || {
            submit_map(submission, cl::CL_COMMAND_MAP_IMAGE, image, |queue| {
                let Pixels { object, pixels } = Pixels::new(image, origin, region)?;
                let pitches = object.image()?.pitches;
                ensure!(
                    row_pitch.is_wanted() && (slice_pitch.is_wanted() || pitches.slice == 0),
                    cl::CL_INVALID_VALUE,
                    "the pointer for a pitch that the image has is null"
                );
                row_pitch.set(pitches.row as usize);
                slice_pitch.set(pitches.slice as usize);
                TaskBuilder::new(queue).map_image(object, flags, &pixels)
            })
        })
    }
}

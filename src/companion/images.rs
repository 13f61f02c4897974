//! The other driver's calls on images. Each expects a box that the runtime has checked.

use std::ptr::{from_ref, null, null_mut};

use almacl_device::{ImageDescription, ImageFormat, PixelBox, Placement};
use opencl_sys as cl;

use super::driver::{OwnContext, OwnEvent, OwnMemory, OwnQueue, Raw, Result, check, create};
use super::raw_device::RawDevice;

/// The formats whose pixel size is certain.
pub(super) fn formats(
    OwnContext(driver, context): &OwnContext,
    access: cl::cl_mem_flags,
    image_type: cl::cl_mem_object_type,
) -> Result<Vec<ImageFormat>> {
    let list = |room: &mut [cl::cl_image_format]| {
        let start = if room.is_empty() { null_mut() } else { room.as_mut_ptr() };
        let (length, mut count) = (room.len() as u32, 0);
        // SAFETY: the context is alive, and there is room for as many formats as it is told.
        let listed = unsafe {
            check!(
                driver,
                clGetSupportedImageFormats(
                    *context,
                    access,
                    image_type,
                    length,
                    start,
                    &raw mut count
                )
            )
        };
        listed.map(|()| count as usize)
    };
    let blank = cl::cl_image_format { image_channel_order: 0, image_channel_data_type: 0 };
    let mut all = vec![blank; list(&mut [])?];
    list(&mut all)?;
    let formats = all.iter().map(|format| ImageFormat {
        order: format.image_channel_order,
        data_type: format.image_channel_data_type,
    });
    Ok(formats.filter(has_certain_size).collect())
}

/// An unknown format belongs to an extension that is not forwarded. Drivers differ on whether a channel
/// that is ignored takes up room, and a wrong size would garble every transfer.
fn has_certain_size(format: &ImageFormat) -> bool {
    let has_ignored_channel =
        matches!(format.order, cl::CL_Rx | cl::CL_RGx | cl::CL_RGBx | cl::CL_sRGBx);
    !has_ignored_channel && format.pixel_size().is_some()
}

pub(super) fn largest_size(device: &RawDevice, image_type: cl::cl_mem_object_type) -> [u64; 3] {
    let width = device.number(cl::CL_DEVICE_IMAGE2D_MAX_WIDTH);
    let height = device.number(cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT);
    let array_size = device.number(cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE);
    match image_type {
        cl::CL_MEM_OBJECT_IMAGE1D => [width, 1, 1],
        cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => {
            [device.number(cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE), 1, 1]
        }
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, array_size, 1],
        cl::CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, array_size],
        _ => [
            device.number(cl::CL_DEVICE_IMAGE3D_MAX_WIDTH),
            device.number(cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT),
            device.number(cl::CL_DEVICE_IMAGE3D_MAX_DEPTH),
        ],
    }
}

/// A new image. `buffer` is that of a 1D buffer image, and null for any other.
pub(super) fn new_image(
    OwnContext(driver, context): &OwnContext,
    description: &ImageDescription,
    buffer: Raw,
) -> Result<OwnMemory> {
    let format = cl::cl_image_format {
        image_channel_order: description.format.order,
        image_channel_data_type: description.format.data_type,
    };
    let [width, second, third] = narrow(description.size);
    let (height, depth, array_size) = match description.image_type {
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => (1, 1, second),
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => (second, 1, third),
        _ => (second, third, 1),
    };
    let descriptor = cl::cl_image_desc {
        image_type: description.image_type,
        image_width: width,
        image_height: height,
        image_depth: depth,
        image_array_size: array_size,
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer,
    };
    // SAFETY: the context and any buffer are alive, and there is no host pointer.
    let raw = unsafe {
        create!(
            driver,
            clCreateImage(*context, description.access, &format, &descriptor, null_mut())
        )
    }?;
    Ok(OwnMemory(driver.clone(), raw))
}

/// A box of one of the other driver's images, which is alive, in the form that its calls take.
pub(super) struct ImageBox {
    image: Raw,
    image_type: cl::cl_mem_object_type,
    origin: [usize; 3],
    region: [usize; 3],
}

impl ImageBox {
    pub(super) fn new(image: Raw, description: &ImageDescription, pixels: &PixelBox) -> Self {
        Self {
            image,
            image_type: description.image_type,
            origin: narrow(pixels.origin),
            region: narrow(pixels.size),
        }
    }

    /// # Safety
    /// `host` has the box's pixels at the placement's pitches, and is writable until the command ends.
    #[rustfmt::skip]
    pub(super) unsafe fn read(&self, queue: &OwnQueue, host: *mut u8, on_host: Placement) -> Result<OwnEvent> {
        let [row_pitch, slice_pitch] = self.host_pitches(on_host);
        // SAFETY: the objects are alive, and the caller vouches for the host memory.
        queue.enqueue(|event| unsafe {
            check!(queue.0, clEnqueueReadImage(
                queue.1, self.image, 0, self.origin.as_ptr(), self.region.as_ptr(),
                row_pitch, slice_pitch, host.cast(), 0, null(), event
            ))
        })
    }

    /// # Safety
    /// `host` has the box's pixels at the placement's pitches, and is readable until the command ends.
    #[rustfmt::skip]
    pub(super) unsafe fn write(&self, queue: &OwnQueue, host: *mut u8, on_host: Placement) -> Result<OwnEvent> {
        let [row_pitch, slice_pitch] = self.host_pitches(on_host);
        // SAFETY: the objects are alive, and the caller vouches for the host memory.
        queue.enqueue(|event| unsafe {
            check!(queue.0, clEnqueueWriteImage(
                queue.1, self.image, 0, self.origin.as_ptr(), self.region.as_ptr(),
                row_pitch, slice_pitch, host.cast(), 0, null(), event
            ))
        })
    }

    #[rustfmt::skip]
    pub(super) fn copy_to(&self, queue: &OwnQueue, target: &Self) -> Result<OwnEvent> {
        // SAFETY: the objects are alive, and each list has three entries.
        queue.enqueue(|event| unsafe {
            check!(queue.0, clEnqueueCopyImage(
                queue.1, self.image, target.image, self.origin.as_ptr(), target.origin.as_ptr(),
                self.region.as_ptr(), 0, null(), event
            ))
        })
    }

    #[rustfmt::skip]
    pub(super) fn copy_to_buffer(&self, queue: &OwnQueue, buffer: &OwnMemory, offset: u64) -> Result<OwnEvent> {
        // SAFETY: the objects are alive, and each list has three entries.
        queue.enqueue(|event| unsafe {
            check!(queue.0, clEnqueueCopyImageToBuffer(
                queue.1, self.image, buffer.1, self.origin.as_ptr(), self.region.as_ptr(),
                offset as usize, 0, null(), event
            ))
        })
    }

    #[rustfmt::skip]
    pub(super) fn copy_from_buffer(&self, queue: &OwnQueue, buffer: &OwnMemory, offset: u64) -> Result<OwnEvent> {
        // SAFETY: the objects are alive, and each list has three entries.
        queue.enqueue(|event| unsafe {
            check!(queue.0, clEnqueueCopyBufferToImage(
                queue.1, buffer.1, self.image, offset as usize, self.origin.as_ptr(),
                self.region.as_ptr(), 0, null(), event
            ))
        })
    }

    #[rustfmt::skip]
    pub(super) fn fill(&self, queue: &OwnQueue, color: &[u32; 4]) -> Result<OwnEvent> {
        // SAFETY: the objects are alive, each list has three entries, and the colour has four.
        queue.enqueue(|event| unsafe {
            check!(queue.0, clEnqueueFillImage(
                queue.1, self.image, from_ref(color).cast(), self.origin.as_ptr(),
                self.region.as_ptr(), 0, null(), event
            ))
        })
    }

    /// A pitch that the box does not use is given as 0, which every driver takes.
    fn host_pitches(&self, on_host: Placement) -> [usize; 2] {
        let [_, height, depth] = self.region;
        let row_pitch = if height > 1 { on_host.row_pitch as usize } else { 0 };
        match self.image_type {
            // Drivers differ on which of the two pitches leads to the next image of a 1D array.
            cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [row_pitch, row_pitch],
            _ if depth > 1 => [row_pitch, on_host.slice_pitch as usize],
            _ => [row_pitch, 0],
        }
    }
}

fn narrow(values: [u64; 3]) -> [usize; 3] {
    values.map(|value| value as usize)
}

//! OpenCL's images and samplers, and the trait of a device that has them.
//!
//! The runtime treats an image as a buffer whose bytes are laid out as its [`ImageDescription`] says, so
//! transfers name an image's pixels by their bytes. A device may keep them in any form.

use std::sync::Arc;

use opencl_sys as cl;

use crate::block::{Extent, Placement};
use crate::command::Command;
use crate::memory_id::MemoryId;

/// What a device with images adds to [`crate::Device`].
pub trait Images: Send + Sync {
    /// The formats for one type of image and one kind of access by kernels. Each has a pixel size.
    fn formats(
        &self,
        access: cl::cl_mem_flags,
        image_type: cl::cl_mem_object_type,
    ) -> Vec<ImageFormat>;

    /// The largest [`ImageDescription::size`] of a type of image.
    fn largest_size(&self, image_type: cl::cl_mem_object_type) -> [u64; 3];

    /// Like [`crate::Device::allocate`]. A 1D buffer image is not allocated, since it uses its buffer's
    /// memory. A copy on the new memory has, at that end, the placement of a [`PixelBox`]. If its other
    /// end is a buffer, the bytes there have no gaps.
    fn allocate_image(&self, description: &ImageDescription) -> MemoryId;

    /// Submits a fill, on the terms of [`crate::Device::transfer`].
    fn fill_image(&self, command: Command<Arc<ImageFill>>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageFormat {
    pub order: cl::cl_channel_order,
    pub data_type: cl::cl_channel_type,
}

impl ImageFormat {
    /// The bytes of one pixel. `None` if OpenCL has no such format.
    pub fn pixel_size(self) -> Option<u64> {
        let is_rgb = matches!(self.order, cl::CL_RGB | cl::CL_RGBx);
        let channel_size = match self.data_type {
            cl::CL_UNORM_SHORT_565 | cl::CL_UNORM_SHORT_555 => return is_rgb.then_some(2),
            cl::CL_UNORM_INT_101010 => return is_rgb.then_some(4),
            cl::CL_UNORM_INT_101010_2 => return (self.order == cl::CL_RGBA).then_some(4),
            cl::CL_SNORM_INT8 | cl::CL_UNORM_INT8 | cl::CL_SIGNED_INT8 | cl::CL_UNSIGNED_INT8 => 1,
            cl::CL_SNORM_INT16
            | cl::CL_UNORM_INT16
            | cl::CL_SIGNED_INT16
            | cl::CL_UNSIGNED_INT16
            | cl::CL_HALF_FLOAT => 2,
            cl::CL_SIGNED_INT32 | cl::CL_UNSIGNED_INT32 | cl::CL_FLOAT => 4,
            _ => return None,
        };
        let channels = match self.order {
            cl::CL_R | cl::CL_A | cl::CL_INTENSITY | cl::CL_LUMINANCE | cl::CL_DEPTH => 1,
            cl::CL_RG | cl::CL_RA | cl::CL_Rx => 2,
            cl::CL_RGB | cl::CL_RGx | cl::CL_sRGB => 3,
            cl::CL_RGBA | cl::CL_BGRA | cl::CL_ARGB | cl::CL_ABGR | cl::CL_RGBx => 4,
            cl::CL_sRGBA | cl::CL_sBGRA | cl::CL_sRGBx => 4,
            _ => return None,
        };
        Some(channels * channel_size)
    }
}

/// What an image is, and where each of its pixels lies among its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageDescription {
    pub image_type: cl::cl_mem_object_type,
    pub format: ImageFormat,
    /// One of `CL_MEM_READ_WRITE`, `CL_MEM_READ_ONLY` and `CL_MEM_WRITE_ONLY`.
    pub access: cl::cl_mem_flags,
    /// In pixels, along the axes of OpenCL's origins and regions: an array's images count along the
    /// first axis that they do not use themselves. An axis that is not used has the size 1.
    pub size: [u64; 3],
    pub pixel_size: u64,
    /// The bytes from one pixel to the next along the second and the third axis.
    pub pitches: [u64; 2],
}

/// Some of an image's pixels, as OpenCL's origin and region give them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PixelBox {
    pub origin: [u64; 3],
    pub size: [u64; 3],
}

impl ImageDescription {
    pub fn all_pixels(&self) -> PixelBox {
        PixelBox { origin: [0; 3], size: self.size }
    }

    /// Whether a box has pixels, and only those of the image.
    pub fn contains(&self, pixels: &PixelBox) -> bool {
        (0..3).all(|axis| {
            let end = pixels.origin[axis].checked_add(pixels.size[axis]);
            pixels.size[axis] > 0 && end.is_some_and(|end| end <= self.size[axis])
        })
    }

    /// The bytes of a box that the image contains.
    pub fn block_of(&self, pixels: &PixelBox) -> (Placement, Extent) {
        let [x, y, z] = pixels.origin;
        let [width, height, depth] = pixels.size;
        let [row_pitch, slice_pitch] = self.pitches;
        let offset = x * self.pixel_size + y * row_pitch + z * slice_pitch;
        (Placement { offset, row_pitch, slice_pitch }, [width * self.pixel_size, height, depth])
    }

    /// The pixel that has the byte at an offset.
    pub fn pixel_at(&self, offset: u64) -> [u64; 3] {
        let [row_pitch, slice_pitch] = self.pitches;
        let in_slice = offset % slice_pitch;
        [in_slice % row_pitch / self.pixel_size, in_slice / row_pitch, offset / slice_pitch]
    }

    /// The box that has exactly the bytes of a block, row for row, if there is one.
    pub fn box_of(&self, placement: Placement, [width, height, depth]: Extent) -> Option<PixelBox> {
        let size = [width / self.pixel_size, height, depth];
        let pixels = PixelBox { origin: self.pixel_at(placement.offset), size };
        if !self.contains(&pixels) {
            return None;
        }
        let (own, [own_width, ..]) = self.block_of(&pixels);
        let is_same = (own.offset, own_width) == (placement.offset, width)
            && (height == 1 || own.row_pitch == placement.row_pitch)
            && (depth == 1 || own.slice_pitch == placement.slice_pitch);
        is_same.then_some(pixels)
    }
}

/// An image in the memory of a command's device.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceImage {
    pub memory: MemoryId,
    /// Where a 1D buffer image starts in its buffer's memory. It is 0 for any other image.
    pub offset: u64,
    pub description: ImageDescription,
}

/// Sets pixels to one colour, which the device converts to the image's format.
#[derive(Clone)]
pub struct ImageFill {
    pub image: DeviceImage,
    pub pixels: PixelBox,
    /// The bits of four floats or integers, as `clEnqueueFillImage` takes them.
    pub color: [u32; 4],
}

/// How a kernel reads an image. Samplers with equal settings are interchangeable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SamplerSettings {
    pub has_normalized_coordinates: bool,
    pub addressing_mode: cl::cl_addressing_mode,
    pub filter_mode: cl::cl_filter_mode,
}

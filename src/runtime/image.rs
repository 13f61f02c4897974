//! What an image has beyond a buffer's bytes: its shape, and the devices that can use it.

use almacl_device::{
    Device, Error, Extent, Fault, HostSpan, ImageDescription, ImageFormat, PixelBox, Placement,
    Result, ensure,
};
use opencl_sys as cl;

use super::context::Context;
use super::memory::Region;

/// An image as the application asks for it.
pub struct ImageRequest {
    pub image_type: cl::cl_mem_object_type,
    pub format: ImageFormat,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub array_size: u64,
    /// Those of the application's pixels.
    pub pitches: HostPitches,
}

/// The pitches of pixels in the application's memory, as OpenCL's calls take and give them. In a call's
/// arguments, 0 means that there is no padding.
#[derive(Clone, Copy, Default)]
pub struct HostPitches {
    pub row: u64,
    pub slice: u64,
}

pub struct Image {
    pub description: ImageDescription,
    /// The answers to the queries for the pitches, which maps have too.
    pub pitches: HostPitches,
    /// For each device of the context: why it cannot use the image, if it cannot.
    usable: Vec<Result<()>>,
}

impl ImageRequest {
    /// The size along the axes of origins and regions.
    fn size(&self) -> Result<[u64; 3]> {
        let size = match self.image_type {
            cl::CL_MEM_OBJECT_IMAGE1D | cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => [self.width, 1, 1],
            cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [self.width, self.array_size, 1],
            cl::CL_MEM_OBJECT_IMAGE2D => [self.width, self.height, 1],
            cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [self.width, self.height, self.array_size],
            cl::CL_MEM_OBJECT_IMAGE3D => [self.width, self.height, self.depth],
            other => {
                let why = format!("{other:#x} is not a type of image");
                return Err(Error::new(cl::CL_INVALID_IMAGE_DESCRIPTOR, why));
            }
        };
        ensure!(!size.contains(&0), cl::CL_INVALID_IMAGE_SIZE, "an image of {size:?} is empty");
        Ok(size)
    }
}

impl Image {
    /// An image that at least one device of the context can use. Its own bytes have the given pitches.
    pub(super) fn new(
        context: &Context,
        request: &ImageRequest,
        access: cl::cl_mem_flags,
        pitches: HostPitches,
    ) -> Result<Self> {
        let ImageRequest { image_type, format, .. } = *request;
        let pixel_size = format.pixel_size().ok_or_else(|| {
            let why = format!("{format:x?} is not a format of OpenCL's");
            Error::new(cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, why)
        })?;
        let size = request.size()?;
        let mut description =
            ImageDescription { image_type, format, access, size, pixel_size, pitches: [0; 2] };

        let usable: Vec<_> =
            context.backends.iter().map(|device| check_device(&**device, &description)).collect();
        if !usable.iter().any(Result::is_ok) {
            // The reason of a device that has images says more than that of a board.
            let reasons = usable.iter().filter_map(|outcome| outcome.clone().err());
            let best = reasons.min_by_key(|reason| reason.code == cl::CL_INVALID_OPERATION);
            return Err(best.expect("a context has a device"));
        }

        let (placement, pitches) = place_on_host(&description, size, pitches)
            .map_err(|error| Error { code: cl::CL_INVALID_IMAGE_DESCRIPTOR, ..error })?;
        ensure!(
            pitches.row.is_multiple_of(pixel_size) && pitches.slice.is_multiple_of(pixel_size),
            cl::CL_INVALID_IMAGE_DESCRIPTOR,
            "the pitches {} and {} must be multiples of the pixel's size, {pixel_size}",
            pitches.row,
            pitches.slice
        );
        description.pitches = [placement.row_pitch, placement.slice_pitch];
        Ok(Self { description, pitches, usable })
    }

    /// Takes the padding out of the image's layout, and returns a copy of its `padded` bytes without it.
    pub(super) fn pack(&mut self, padded: &HostSpan) -> Result<HostSpan> {
        let (from, extent) = self.description.block_of(&self.description.all_pixels());
        let (to, pitches) =
            place_on_host(&self.description, self.description.size, HostPitches::default())?;
        self.description.pitches = [to.row_pitch, to.slice_pitch];
        self.pitches = pitches;
        let packed = HostSpan::zeroed(self.byte_size()).map_err(Fault::from)?;
        for (source, target) in from.rows(extent).zip(to.rows(extent)) {
            packed.view_mut(target).copy_from(padded.view(source));
        }
        Ok(packed)
    }

    /// The size of the image's bytes, with any padding.
    pub(super) fn byte_size(&self) -> u64 {
        self.description.pitches[1] * self.description.size[2]
    }

    /// Fails unless the device with this index in the context can use the image.
    pub(super) fn check_usable_on(&self, device: usize) -> Result<()> {
        self.usable[device].clone()
    }

    /// Where a box of pixels lies among the image's bytes.
    pub(super) fn locate(&self, pixels: &PixelBox) -> Result<(Placement, Extent)> {
        ensure!(
            self.description.contains(pixels),
            cl::CL_INVALID_VALUE,
            "the region {:?} at {:?} is empty or outside an image of {:?}",
            pixels.size,
            pixels.origin,
            self.description.size
        );
        Ok(self.description.block_of(pixels))
    }

    /// The bytes of all the pixels, if the image starts at `offset` in its storage.
    pub(super) fn region_at(&self, offset: u64) -> Region {
        let (placement, extent) = self.description.block_of(&self.description.all_pixels());
        Region::of_block(Placement { offset, ..placement }, extent)
    }

    /// Where a box of the image lies in the application's memory, and its extent in bytes.
    pub fn place_on_host(
        &self,
        pixels: &PixelBox,
        pitches: HostPitches,
    ) -> Result<(Placement, Extent)> {
        let (_, extent) = self.locate(pixels)?;
        let (placement, _) = place_on_host(&self.description, pixels.size, pitches)?;
        Ok((placement, extent))
    }
}

/// The formats that any device of a context has.
pub fn image_formats(
    context: &Context,
    access: cl::cl_mem_flags,
    image_type: cl::cl_mem_object_type,
) -> Vec<ImageFormat> {
    let mut formats = Vec::new();
    for images in context.backends.iter().filter_map(|device| device.images()) {
        for format in images.formats(access, image_type) {
            if !formats.contains(&format) {
                formats.push(format);
            }
        }
    }
    formats
}

fn check_device(device: &dyn Device, description: &ImageDescription) -> Result<()> {
    let ImageDescription { image_type, format, access, size, .. } = *description;
    let name = &device.info().name;
    let Some(images) = device.images() else {
        return Err(Error::new(cl::CL_INVALID_OPERATION, format!("{name} has no images")));
    };
    let largest = images.largest_size(image_type);
    ensure!(
        (0..3).all(|axis| size[axis] <= largest[axis]),
        cl::CL_INVALID_IMAGE_SIZE,
        "{name} has such images of up to {largest:?} pixels, not {size:?}"
    );
    let bytes = size.into_iter().fold(description.pixel_size, u64::saturating_mul);
    let limit = device.info().max_allocation;
    ensure!(
        bytes <= limit,
        cl::CL_MEM_OBJECT_ALLOCATION_FAILURE,
        "{name} has images of up to {limit} bytes, not {bytes}"
    );
    if !images.formats(access, image_type).contains(&format) {
        // Programs try one format after another, so this is no cause for a warning.
        let why = format!("{name} has no such image of {format:x?}");
        return Err(Error::quiet(cl::CL_IMAGE_FORMAT_NOT_SUPPORTED, why));
    }
    Ok(())
}

/// Lays out a box of `size` pixels. Also returns the pitches with each 0 replaced by what it stands for.
/// An image that has no slices ignores the slice pitch, and reports it as 0.
fn place_on_host(
    description: &ImageDescription,
    [width, height, depth]: [u64; 3],
    given: HostPitches,
) -> Result<(Placement, HostPitches)> {
    let row = pitch("row", given.row, width, description.pixel_size)?;
    let (row_pitch, slice_pitch, slice) = match description.image_type {
        // The slices of a 1D array are rows, which count along the second axis.
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => {
            let slice = pitch("slice", given.slice, 1, row)?;
            (slice, pitch("array", 0, height, slice)?, slice)
        }
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY | cl::CL_MEM_OBJECT_IMAGE3D => {
            let slice = pitch("slice", given.slice, height, row)?;
            (row, slice, slice)
        }
        _ => (row, pitch("slice", 0, height, row)?, 0),
    };
    pitch("image", 0, depth, slice_pitch)?;
    Ok((Placement { offset: 0, row_pitch, slice_pitch }, HostPitches { row, slice }))
}

/// The pitch of something that has `count` parts of `part_size` bytes.
fn pitch(name: &str, given: u64, count: u64, part_size: u64) -> Result<u64> {
    let least = count.saturating_mul(part_size);
    let pitch = if given == 0 { least } else { given };
    ensure!(
        isize::try_from(pitch).is_ok(),
        cl::CL_INVALID_VALUE,
        "the {name} passes the end of the address space"
    );
    ensure!(
        pitch >= least,
        cl::CL_INVALID_VALUE,
        "the {name} pitch {given} is less than the {least} bytes of a {name}"
    );
    Ok(pitch)
}

//! Making images, their formats, and what they say of themselves.

use std::ffi::c_void;
use std::sync::Arc;

use almacl_device::{HostSpan, ImageFormat};
use opencl_sys as cl;

use super::entry::{create, status};
use super::info::{self, Answer, list, pointer, size, uint};
use super::pointers::{self, Out};
use crate::runtime::handle::{self, Raw};
use crate::runtime::{
    Buffer, Context, Error, HostPitches, ImageRequest, Result, ensure, image_formats,
};

pub(super) unsafe extern "C" fn create_plain(
    context: Raw,
    flags: u64,
    format: *const cl::cl_image_format,
    descriptor: *const cl::cl_image_desc,
    host: *mut c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateImage", context, errcode_ret, || {
            new_image(context, Vec::new(), flags, format.as_ref(), descriptor.as_ref(), host)
        })
    }
}

pub(super) unsafe extern "C" fn create_with_properties(
    context: Raw,
    properties: *const cl::cl_mem_properties,
    flags: u64,
    format: *const cl::cl_image_format,
    descriptor: *const cl::cl_image_desc,
    host: *mut c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateImageWithProperties", context, errcode_ret, || {
            let properties = pointers::properties(properties);
            new_image(context, properties, flags, format.as_ref(), descriptor.as_ref(), host)
        })
    }
}

pub(super) unsafe extern "C" fn create_2d(
    context: Raw,
    flags: u64,
    format: *const cl::cl_image_format,
    width: usize,
    height: usize,
    row_pitch: usize,
    host: *mut c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    let descriptor = descriptor_of(cl::CL_MEM_OBJECT_IMAGE2D, [width, height, 1], [row_pitch, 0]);
    // SAFETY: the contract.
    unsafe {
        create("clCreateImage2D", context, errcode_ret, || {
            new_image(context, Vec::new(), flags, format.as_ref(), Some(&descriptor), host)
                .map_err(without_descriptor)
        })
    }
}

pub(super) unsafe extern "C" fn create_3d(
    context: Raw,
    flags: u64,
    format: *const cl::cl_image_format,
    width: usize,
    height: usize,
    depth: usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: *mut c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    let descriptor =
        descriptor_of(cl::CL_MEM_OBJECT_IMAGE3D, [width, height, depth], [row_pitch, slice_pitch]);
    // SAFETY: the contract.
    unsafe {
        create("clCreateImage3D", context, errcode_ret, || {
            new_image(context, Vec::new(), flags, format.as_ref(), Some(&descriptor), host)
                .map_err(without_descriptor)
        })
    }
}

fn descriptor_of(
    image_type: cl::cl_mem_object_type,
    [image_width, image_height, image_depth]: [usize; 3],
    [image_row_pitch, image_slice_pitch]: [usize; 2],
) -> cl::cl_image_desc {
    cl::cl_image_desc {
        image_type,
        image_width,
        image_height,
        image_depth,
        image_array_size: 0,
        image_row_pitch,
        image_slice_pitch,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: Raw::default(),
    }
}

/// The calls of OpenCL 1.1 have no descriptor, and report a bad pitch as a bad size.
fn without_descriptor(error: Error) -> Error {
    match error.code {
        cl::CL_INVALID_IMAGE_DESCRIPTOR => Error { code: cl::CL_INVALID_IMAGE_SIZE, ..error },
        _ => error,
    }
}

/// # Safety
/// `host` is null or has the pixels that the descriptor describes. Under `CL_MEM_USE_HOST_PTR` they are
/// the image's until it is destroyed.
unsafe fn new_image(
    context: Raw,
    properties: Vec<u64>,
    flags: u64,
    format: Option<&cl::cl_image_format>,
    descriptor: Option<&cl::cl_image_desc>,
    host: *mut c_void,
) -> Result<Raw> {
    let context = handle::find::<Context>(context)?;
    context.check_has_images()?;
    ensure!(
        properties.len() <= 1,
        cl::CL_INVALID_PROPERTY,
        "the image property {:#x} is not supported",
        properties[0]
    );
    let format = format
        .ok_or_else(|| Error::new(cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, "the format is null"))?;
    let descriptor = descriptor
        .ok_or_else(|| Error::new(cl::CL_INVALID_IMAGE_DESCRIPTOR, "the descriptor is null"))?;
    ensure!(
        descriptor.num_mip_levels == 0 && descriptor.num_samples == 0,
        cl::CL_INVALID_IMAGE_DESCRIPTOR,
        "almacl does not support mipmaps or images with several samples"
    );
    let request = ImageRequest {
        image_type: descriptor.image_type,
        format: ImageFormat {
            order: format.image_channel_order,
            data_type: format.image_channel_data_type,
        },
        width: descriptor.image_width as u64,
        height: descriptor.image_height as u64,
        depth: descriptor.image_depth as u64,
        array_size: descriptor.image_array_size as u64,
        pitches: HostPitches {
            row: descriptor.image_row_pitch as u64,
            slice: descriptor.image_slice_pitch as u64,
        },
    };

    let image = if request.image_type == cl::CL_MEM_OBJECT_IMAGE1D_BUFFER {
        let buffer = find_buffer(descriptor.buffer)
            .map_err(|error| Error { code: cl::CL_INVALID_IMAGE_DESCRIPTOR, ..error })?;
        context.check_same(&buffer.context, "the buffer")?;
        ensure!(host.is_null(), cl::CL_INVALID_HOST_PTR, "the image's pixels are its buffer's");
        buffer.image_over(flags, &request, properties)?
    } else {
        ensure!(
            descriptor.buffer.is_null(),
            cl::CL_INVALID_OPERATION,
            "almacl makes only 1D buffer images from another memory object"
        );
        // SAFETY: the caller's promise, and the runtime asks for no more bytes than the pixels span.
        let borrow = |size: u64| unsafe { HostSpan::borrowed(host.cast(), size as usize) };
        let contents = if host.is_null() { None } else { Some(borrow) };
        Buffer::new_image(context, flags, &request, contents, properties)?
    };
    Ok(handle::give(image))
}

/// The buffer or sub-buffer behind a handle, for a call that takes no image.
pub(super) fn find_buffer(raw: Raw) -> Result<Arc<Buffer>> {
    let buffer = handle::find::<Buffer>(raw)?;
    ensure!(!buffer.is_image(), cl::CL_INVALID_MEM_OBJECT, "{raw:?} is an image, not a buffer");
    Ok(buffer)
}

info::query!(get_info, "clGetImageInfo", answer);

fn answer(raw: Raw, query: u32) -> Result<Answer> {
    let object = handle::find::<Buffer>(raw)?;
    let image = object.image()?;
    let description = &image.description;
    let [first, second, third] = description.size.map(|size| size as usize);
    let [height, depth, array_size] = match description.image_type {
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [0, 0, second],
        cl::CL_MEM_OBJECT_IMAGE2D => [second, 0, 0],
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [second, 0, third],
        cl::CL_MEM_OBJECT_IMAGE3D => [second, third, 0],
        _ => [0; 3],
    };
    Ok(match query {
        cl::CL_IMAGE_FORMAT => {
            list([description.format.order, description.format.data_type].map(uint))
        }
        cl::CL_IMAGE_ELEMENT_SIZE => size(description.pixel_size as usize),
        cl::CL_IMAGE_ROW_PITCH => size(image.pitches.row as usize),
        cl::CL_IMAGE_SLICE_PITCH => size(image.pitches.slice as usize),
        cl::CL_IMAGE_WIDTH => size(first),
        cl::CL_IMAGE_HEIGHT => size(height),
        cl::CL_IMAGE_DEPTH => size(depth),
        cl::CL_IMAGE_ARRAY_SIZE => size(array_size),
        cl::CL_IMAGE_BUFFER => pointer(object.parent.as_ref().map(handle::of).unwrap_or_default()),
        cl::CL_IMAGE_NUM_MIP_LEVELS | cl::CL_IMAGE_NUM_SAMPLES => uint(0),
        _ => return Err(info::unknown(query)),
    })
}

pub(super) unsafe extern "C" fn get_formats(
    context: Raw,
    flags: u64,
    image_type: cl::cl_mem_object_type,
    room: cl::cl_uint,
    formats: *mut cl::cl_image_format,
    count: *mut cl::cl_uint,
) -> cl::cl_int {
    // SAFETY: the contract, and no more formats are set than there is room for.
    let (formats, count) = unsafe { (Out::new(formats), Out::new(count)) };
    status("clGetSupportedImageFormats", context, || {
        let context = handle::find::<Context>(context)?;
        Buffer::check_flags(flags & !cl::CL_MEM_KERNEL_READ_AND_WRITE)?;
        let is_image =
            (cl::CL_MEM_OBJECT_IMAGE2D..=cl::CL_MEM_OBJECT_IMAGE1D_BUFFER).contains(&image_type);
        ensure!(is_image, cl::CL_INVALID_VALUE, "{image_type:#x} is not a type of image");
        ensure!(
            room > 0 || !formats.is_wanted(),
            cl::CL_INVALID_VALUE,
            "the list has room for no entry"
        );
        let access = match flags & cl::CL_MEM_KERNEL_READ_AND_WRITE {
            0 => Buffer::kernel_access(flags),
            read_and_write => read_and_write,
        };
        let found = image_formats(&context, access, image_type);
        count.set(found.len() as cl::cl_uint);
        formats.set_all(found.into_iter().take(room as usize).map(|format| cl::cl_image_format {
            image_channel_order: format.order,
            image_channel_data_type: format.data_type,
        }));
        Ok(())
    })
}

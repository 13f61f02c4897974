use std::ffi::c_void;

use almacl_device::HostSpan;
use opencl_sys as cl;

use super::context::{ObjectCallback, destructor};
use super::entry::{create, status};
use super::info::{self, Answer, boolean, list, pointer, size, uint, ulong};
use super::pointers::{self, required};
use super::tensor::{CL_BUFFER_CREATE_TYPE_TENSOR_VIEW_EXP, CL_MEM_TENSOR_EXP, Description, View};
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Buffer, Result, ensure};

pub(super) unsafe extern "C" fn create_plain(
    context: Raw,
    flags: u64,
    size: usize,
    host: *mut c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateBuffer", context, errcode_ret, || {
            new_buffer(context, Vec::new(), flags, size, host)
        })
    }
}

pub(super) unsafe extern "C" fn create_with_properties(
    context: Raw,
    properties: *const cl::cl_mem_properties,
    flags: u64,
    size: usize,
    host: *mut c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateBufferWithProperties", context, errcode_ret, || {
            new_buffer(context, pointers::properties(properties), flags, size, host)
        })
    }
}

/// # Safety
/// `host` is null or has `size` bytes, which under `CL_MEM_USE_HOST_PTR` are the buffer's until it is destroyed.
/// A tensor's description among the properties is null, or as [`Description::read`] requires.
unsafe fn new_buffer(
    context: Raw,
    properties: Vec<u64>,
    flags: u64,
    size: usize,
    host: *mut c_void,
) -> Result<Raw> {
    let context = handle::find(context)?;
    let mut tensor = None;
    for &[name, value] in properties.as_chunks().0 {
        ensure!(
            name == CL_MEM_TENSOR_EXP && tensor.is_none(),
            cl::CL_INVALID_PROPERTY,
            "the buffer property {name:#x} is not supported, or is repeated"
        );
        let description = std::ptr::with_exposed_provenance::<Description>(value as usize);
        // SAFETY: the caller's promise.
        let read = unsafe { required(description.as_ref(), "the tensor's description")?.read() }?;
        ensure!(
            read.size <= size as u64,
            cl::CL_INVALID_BUFFER_SIZE,
            "{read} needs {} bytes, not {size}",
            read.size
        );
        tensor = Some(read);
    }
    // SAFETY: the caller's promise.
    let contents = (!host.is_null()).then(|| unsafe { HostSpan::borrowed(host.cast(), size) });
    let buffer = Buffer::new(context, flags, size as u64, contents, properties)?;
    if let Some(tensor) = tensor {
        buffer.tensor.get_or_init(|| tensor);
    }
    Ok(handle::give(buffer))
}

pub(super) unsafe extern "C" fn create_sub_buffer(
    parent: Raw,
    flags: u64,
    kind: cl::cl_buffer_create_type,
    region: *const c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    let body = || {
        let parent = handle::find::<Buffer>(parent)?;
        if kind == CL_BUFFER_CREATE_TYPE_TENSOR_VIEW_EXP {
            // SAFETY: the contract, for this kind.
            let (origin, tensor) = unsafe {
                let view = required(region.cast::<View>().as_ref(), "the view")?;
                (
                    view.origin,
                    required(view.description.as_ref(), "the tensor's description")?.read()?,
                )
            };
            let buffer = parent.sub_buffer(flags, origin as u64, tensor.size)?;
            buffer.tensor.get_or_init(|| tensor);
            return Ok(handle::give(buffer));
        }
        ensure!(
            kind == cl::CL_BUFFER_CREATE_TYPE_REGION,
            cl::CL_INVALID_VALUE,
            "{kind:#x} is not a kind of sub-buffer"
        );
        // SAFETY: the contract, for this kind.
        let region =
            required(unsafe { region.cast::<cl::cl_buffer_region>().as_ref() }, "the region")?;
        parent.sub_buffer(flags, region.origin as u64, region.size as u64).map(handle::give)
    };
    // SAFETY: the contract.
    unsafe { create("clCreateSubBuffer", parent, errcode_ret, body) }
}

info::query!(get_info, "clGetMemObjectInfo", answer);

fn answer(buffer: Raw, query: u32) -> Result<Answer> {
    let buffer = handle::find::<Buffer>(buffer)?;
    Ok(match query {
        cl::CL_MEM_TYPE if buffer.is_image() => uint(buffer.image()?.description.image_type),
        cl::CL_MEM_TYPE => uint(cl::CL_MEM_OBJECT_BUFFER),
        cl::CL_MEM_FLAGS => ulong(buffer.flags),
        cl::CL_MEM_SIZE => size(buffer.size() as usize),
        cl::CL_MEM_HOST_PTR => pointer(buffer.application_pointer().unwrap_or_default().cast()),
        cl::CL_MEM_MAP_COUNT => uint(buffer.maps.count() as u32),
        cl::CL_MEM_REFERENCE_COUNT => uint(buffer.handle().references()),
        cl::CL_MEM_CONTEXT => info::object(&buffer.context),
        cl::CL_MEM_ASSOCIATED_MEMOBJECT => {
            pointer(buffer.parent.as_ref().map(handle::of).unwrap_or_default())
        }
        cl::CL_MEM_OFFSET if buffer.is_image() => size(0),
        cl::CL_MEM_OFFSET => size(buffer.origin() as usize),
        cl::CL_MEM_USES_SVM_POINTER => boolean(buffer.allocation.is_some()),
        cl::CL_MEM_PROPERTIES => list(buffer.properties.iter().copied().map(ulong)),
        _ => return Err(info::unknown(query)),
    })
}

pub(super) unsafe extern "C" fn set_destructor(
    buffer: Raw,
    callback: ObjectCallback,
    user_data: *mut c_void,
) -> cl::cl_int {
    status("clSetMemObjectDestructorCallback", buffer, || {
        // SAFETY: the contract.
        handle::find::<Buffer>(buffer)?
            .destructors
            .push(unsafe { destructor(buffer, callback, user_data) }?)
    })
}

//! The queries about a kernel, its arguments and its work-groups.

use std::ffi::c_void;

use opencl_sys as cl;

use super::entry::status;
use super::info::{self, Answer, Reply, list, size, string, uint, ulong};
use super::pointers;
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Error, Kernel, Result};

info::query!(get_info, "clGetKernelInfo", answer);

fn answer(kernel: Raw, query: u32) -> Result<Answer> {
    let kernel = handle::find::<Kernel>(kernel)?;
    Ok(match query {
        cl::CL_KERNEL_FUNCTION_NAME => string(&kernel.name),
        cl::CL_KERNEL_NUM_ARGS => uint(kernel.parameters().len() as u32),
        cl::CL_KERNEL_REFERENCE_COUNT => uint(kernel.handle().references()),
        cl::CL_KERNEL_CONTEXT => info::object(&kernel.program.context),
        cl::CL_KERNEL_PROGRAM => info::object(&kernel.program),
        cl::CL_KERNEL_ATTRIBUTES => string(kernel.attributes()?),
        _ => return Err(info::unknown(query)),
    })
}

pub(super) unsafe extern "C" fn get_argument_info(
    kernel: Raw,
    index: cl::cl_uint,
    query: u32,
    room: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl::cl_int {
    // SAFETY: the contract.
    let reply = unsafe { Reply::new(room, value, size_ret) };
    status("clGetKernelArgInfo", kernel, || {
        let kernel = handle::find::<Kernel>(kernel)?;
        let declared = kernel.parameter(index)?.declaration.as_ref().ok_or_else(|| {
            let why = "the kernel's device does not describe its arguments";
            Error::quiet(cl::CL_KERNEL_ARG_INFO_NOT_AVAILABLE, why)
        })?;
        reply.send(match query {
            cl::CL_KERNEL_ARG_NAME => string(&declared.name),
            cl::CL_KERNEL_ARG_TYPE_NAME => string(&declared.type_name),
            cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER => uint(declared.address_qualifier),
            cl::CL_KERNEL_ARG_ACCESS_QUALIFIER => uint(declared.access_qualifier),
            cl::CL_KERNEL_ARG_TYPE_QUALIFIER => ulong(declared.type_qualifier),
            _ => return Err(info::unknown(query)),
        })
    })
}

pub(super) unsafe extern "C" fn get_work_group_info(
    kernel: Raw,
    device: Raw,
    query: u32,
    room: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl::cl_int {
    // SAFETY: the contract.
    let reply = unsafe { Reply::new(room, value, size_ret) };
    status("clGetKernelWorkGroupInfo", kernel, || {
        let kernel = handle::find::<Kernel>(kernel)?;
        let facts = kernel.work_group_info(index_of(&kernel, device)?)?;
        let sizes = |sizes: [u64; 3]| list(sizes.map(|it| size(it as usize)));
        reply.send(match query {
            cl::CL_KERNEL_GLOBAL_WORK_SIZE if let Some(largest) = facts.max_global_size => {
                sizes(largest)
            }
            cl::CL_KERNEL_WORK_GROUP_SIZE => size(facts.limits.max_items as usize),
            cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE => {
                sizes(facts.limits.required.unwrap_or_default())
            }
            cl::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => {
                size(facts.preferred_multiple as usize)
            }
            cl::CL_KERNEL_LOCAL_MEM_SIZE => ulong(facts.local_memory),
            cl::CL_KERNEL_PRIVATE_MEM_SIZE => ulong(facts.private_memory),
            _ => return Err(info::unknown(query)),
        })
    })
}

pub(super) unsafe extern "C" fn get_sub_group_info(
    kernel: Raw,
    device: Raw,
    query: u32,
    input_size: usize,
    input: *const c_void,
    room: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl::cl_int {
    // SAFETY: the contract.
    let (reply, input) =
        unsafe { (Reply::new(room, value, size_ret), pointers::array(input.cast(), input_size)) };
    status("clGetKernelSubGroupInfo", kernel, || {
        let kernel = handle::find::<Kernel>(kernel)?;
        let on_device = kernel.on_device(index_of(&kernel, device)?)?;
        let room =
            if value.is_null() { size_of::<usize>() } else { room.min(size_of::<[usize; 3]>()) };
        reply.send(Answer(on_device.sub_group_info(query, input.unwrap_or_default(), room)?))
    })
}

/// A device's index in the kernel's program. Null stands for the only device that has the kernel.
fn index_of(kernel: &Kernel, device: Raw) -> Result<usize> {
    let indices: Vec<_> = kernel.device_indices().collect();
    match indices[..] {
        [only] if device.is_null() => Ok(only),
        _ => kernel.program.index_of(&handle::find(device)?),
    }
}

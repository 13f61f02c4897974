//! What a kernel says of itself, of its arguments and of its work-groups.

use std::ffi::c_void;

use almacl_kernels::Access;
use opencl_sys as cl;

use super::device::MAX_WORK_GROUP_SIZE;
use super::entry::status;
use super::info::{self, Answer, Reply, list, size, string, uint, ulong};
use super::pointers;
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Body, Error, Kernel, Result};

info::query!(get_info, "clGetKernelInfo", answer);

fn answer(kernel: Raw, query: u32) -> Result<Answer> {
    let kernel = handle::find::<Kernel>(kernel)?;
    Ok(match query {
        cl::CL_KERNEL_FUNCTION_NAME => string(&kernel.name),
        cl::CL_KERNEL_NUM_ARGS | cl::CL_KERNEL_ATTRIBUTES
            if let Body::Compiled(own) = &kernel.body =>
        {
            Answer(own.first().query(query)?)
        }
        cl::CL_KERNEL_NUM_ARGS => {
            uint(kernel.built_in().map_or(0, |own| own.description().arguments.len() as u32))
        }
        cl::CL_KERNEL_REFERENCE_COUNT => uint(kernel.handle().references()),
        cl::CL_KERNEL_CONTEXT => info::object(&kernel.program.context),
        cl::CL_KERNEL_PROGRAM => info::object(&kernel.program),
        cl::CL_KERNEL_ATTRIBUTES => string(""),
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
        let argument = match &kernel.body {
            Body::BuiltIn(own) => own.argument(index)?,
            Body::Compiled(own) => {
                return reply.send(Answer(own.first().query_argument(index, query)?));
            }
        };
        reply.send(match (query, argument.access()) {
            (cl::CL_KERNEL_ARG_NAME, _) => string(&argument.name),
            (cl::CL_KERNEL_ARG_TYPE_NAME, _) => string(argument.type_name()),
            (cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER, Some(_)) => {
                uint(cl::CL_KERNEL_ARG_ADDRESS_GLOBAL)
            }
            (cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER, None) => uint(cl::CL_KERNEL_ARG_ADDRESS_PRIVATE),
            (cl::CL_KERNEL_ARG_ACCESS_QUALIFIER, _) => uint(cl::CL_KERNEL_ARG_ACCESS_NONE),
            (cl::CL_KERNEL_ARG_TYPE_QUALIFIER, Some(Access::Read)) => {
                ulong(cl::CL_KERNEL_ARG_TYPE_CONST.into())
            }
            (cl::CL_KERNEL_ARG_TYPE_QUALIFIER, _) => ulong(cl::CL_KERNEL_ARG_TYPE_NONE.into()),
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
        let index = index_of(&kernel, device)?;
        if let Body::Compiled(own) = &kernel.body {
            // Programs ask this of every device in their context, a board too.
            return reply
                .send(Answer(own.on(index).map_or(own.first(), |own| own).query_group(query)?));
        }
        reply.send(match query {
            cl::CL_KERNEL_GLOBAL_WORK_SIZE => list([u32::MAX as usize; 3].map(size)),
            cl::CL_KERNEL_WORK_GROUP_SIZE => size(MAX_WORK_GROUP_SIZE),
            cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE => list([0; 3].map(size)),
            cl::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => size(1),
            cl::CL_KERNEL_LOCAL_MEM_SIZE | cl::CL_KERNEL_PRIVATE_MEM_SIZE => ulong(0),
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
        let Body::Compiled(own) = &kernel.body else {
            return Err(Error::new(
                cl::CL_INVALID_OPERATION,
                "a built-in kernel has no sub-groups",
            ));
        };
        let room =
            if value.is_null() { size_of::<usize>() } else { room.min(size_of::<[usize; 3]>()) };
        reply.send(Answer(own.on(index_of(&kernel, device)?)?.query_sub_group(
            query,
            input.unwrap_or_default(),
            room,
        )?))
    })
}

/// Null stands for the only device, and boards do not count beside companions that have compiled it.
fn index_of(kernel: &Kernel, device: Raw) -> Result<usize> {
    let has_it = |index: &usize| {
        if let Body::Compiled(own) = &kernel.body { own.on(*index).is_ok() } else { true }
    };
    match Vec::from_iter((0..kernel.program.devices.len()).filter(has_it))[..] {
        [only] if device.is_null() => Ok(only),
        _ => kernel.program.index_of(&handle::find(device)?),
    }
}

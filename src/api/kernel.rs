use std::ffi::{c_char, c_void};
use std::sync::Arc;

use opencl_sys as cl;

use super::device::MAX_WORK_GROUP_SIZE;
use super::enqueue::Submission;
use super::entry::{create, status};
use super::info::{self, Answer, Reply, list, size, string, uint, ulong};
use super::pointers::{self, Out, required};
use crate::kernels::Access;
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Buffer, Error, Kernel, Program, Result, Setting, ensure};
use crate::wire;

pub(super) unsafe extern "C" fn create_by_name(
    program: Raw,
    name: *const c_char,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateKernel", program, errcode_ret, || {
            Kernel::new(
                handle::find(program)?,
                &required(pointers::text(name), "the name")?.to_string_lossy(),
            )
            .map(handle::give)
        })
    }
}

pub(super) unsafe extern "C" fn create_all(
    program: Raw,
    room: cl::cl_uint,
    kernels: *mut Raw,
    count: *mut cl::cl_uint,
) -> cl::cl_int {
    // SAFETY: the contract.
    let (kernels, count) = unsafe { (Out::new(kernels), Out::new(count)) };
    status("clCreateKernelsInProgram", program, || {
        let program = handle::find::<Program>(program)?;
        let made = program
            .kernel_names()?
            .into_iter()
            .map(|name| Kernel::new(program.clone(), name))
            .collect::<Result<Vec<_>>>()?;
        let needed = made.len() as cl::cl_uint;
        ensure!(
            !kernels.is_wanted() || room >= needed,
            cl::CL_INVALID_VALUE,
            "there are {needed} kernels but room for {room}"
        );
        count.set(needed);
        kernels.set_all(made.into_iter().map(handle::give));
        Ok(())
    })
}

pub(super) unsafe extern "C" fn clone(kernel: Raw, errcode_ret: *mut cl::cl_int) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCloneKernel", kernel, errcode_ret, || {
            handle::find::<Kernel>(kernel)?.duplicate().map(handle::give)
        })
    }
}

pub(super) unsafe extern "C" fn set_argument(
    kernel: Raw,
    index: cl::cl_uint,
    size: usize,
    value: *const c_void,
) -> cl::cl_int {
    status("clSetKernelArg", kernel, || {
        let kernel = handle::find::<Kernel>(kernel)?;
        let argument = kernel.argument(index)?;
        let (name, element, is_buffer) =
            (&argument.name, argument.element, argument.access().is_some());
        // Existing programs give a 16-bit scalar as 32 bits, with rubbish in the upper half.
        let sizes =
            if is_buffer { [size_of::<Raw>(); 2] } else { [element.size(), element.wire_size()] };
        ensure!(
            sizes.contains(&size),
            cl::CL_INVALID_ARG_SIZE,
            "`{name}` of {} takes {} bytes, not {size}",
            kernel.name,
            sizes[0]
        );
        // SAFETY: the contract.
        let bytes = unsafe { pointers::array(value.cast::<u8>(), size) };
        let bits = bytes.map(wire::bits);
        let setting = match (bits, is_buffer) {
            (None | Some(0), true) => Setting::Unset,
            (Some(address), true) => {
                let buffer =
                    handle::find::<Buffer>(std::ptr::without_provenance_mut(address as usize))?;
                let is_ours = Arc::ptr_eq(&buffer.context, &kernel.program.context);
                ensure!(
                    is_ours,
                    cl::CL_INVALID_MEM_OBJECT,
                    "the buffer for `{name}` belongs to another context"
                );
                Setting::Buffer(Arc::downgrade(&buffer))
            }
            (Some(bits), false) => Setting::Scalar(bits & element.all_bits()),
            (None, false) => {
                return Err(Error::new(
                    cl::CL_INVALID_ARG_VALUE,
                    format!("the value of `{name}` is null"),
                ));
            }
        };
        kernel.set(index, setting)
    })
}

info::query!(get_info, "clGetKernelInfo", answer);

fn answer(kernel: Raw, query: u32) -> Result<Answer> {
    let kernel = handle::find::<Kernel>(kernel)?;
    Ok(match query {
        cl::CL_KERNEL_FUNCTION_NAME => string(&kernel.name),
        cl::CL_KERNEL_NUM_ARGS => uint(kernel.description().arguments.len() as u32),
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
        let argument = kernel.argument(index)?;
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
        if !device.is_null() || kernel.program.devices.len() > 1 {
            kernel.program.index_of(&handle::find(device)?)?;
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

pub(super) unsafe extern "C" fn enqueue_range(
    queue: Raw,
    kernel: Raw,
    dimensions: cl::cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, wait_count, wait_list, event) };
    submission.call("clEnqueueNDRangeKernel", cl::CL_COMMAND_NDRANGE_KERNEL, |queue| {
        let kernel = handle::find::<Kernel>(kernel)?;
        ensure!(
            (1..=3).contains(&dimensions),
            cl::CL_INVALID_WORK_DIMENSION,
            "a launch has 1 to 3 dimensions, not {dimensions}"
        );
        let mut room = [[0; 3]; 3];
        let [offset, global, local] = {
            let [first, second, third] = &mut room;
            // SAFETY: the contract.
            let given = |pointer| unsafe { pointers::array(pointer, dimensions as usize) };
            [widen(given(offset), first), widen(given(global), second), widen(given(local), third)]
        };
        check_local_size(local, global)?;
        // Since OpenCL 2.1, a null global size is an empty launch.
        kernel.launch(queue, if global.is_empty() { &[0] } else { global }, offset)
    })
}

pub(super) unsafe extern "C" fn enqueue_task(
    queue: Raw,
    kernel: Raw,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, wait_count, wait_list, event) };
    submission.call("clEnqueueTask", cl::CL_COMMAND_TASK, |queue| {
        handle::find::<Kernel>(kernel)?.launch(queue, &[1, 1], &[])
    })
}

fn widen<'a>(sizes: Option<&[usize]>, room: &'a mut [u64; 3]) -> &'a [u64] {
    let sizes = sizes.unwrap_or_default();
    room.iter_mut().zip(sizes).for_each(|(wide, &size)| *wide = size as u64);
    &room[..sizes.len()]
}

/// The local size has no effect on a built-in kernel, but a wrong one is still a mistake.
fn check_local_size(local: &[u64], global: &[u64]) -> Result<()> {
    let most = MAX_WORK_GROUP_SIZE as u64;
    ensure!(
        local.iter().all(|&size| size <= most),
        cl::CL_INVALID_WORK_ITEM_SIZE,
        "the local size {local:?} has a side above {most}"
    );
    ensure!(
        (1..=most).contains(&local.iter().product()),
        cl::CL_INVALID_WORK_GROUP_SIZE,
        "the local size {local:?} must have 1 to {most} items"
    );
    let divides = global.iter().zip(local).all(|(&global, &local)| global.is_multiple_of(local));
    ensure!(
        divides,
        cl::CL_INVALID_WORK_GROUP_SIZE,
        "the local size {local:?} does not divide the global size {global:?}"
    );
    Ok(())
}

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use opencl_sys as cl;

use super::context::ObjectCallback;
use super::entry::{create, status};
use super::info::{self, Reply, boolean, int, list, size, string, uint};
use super::pointers::{self, Out, check_user_data, objects, required};
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Context, Error, Program, Result, ensure};

pub(super) unsafe extern "C" fn create_with_built_ins(
    context: Raw,
    count: cl::cl_uint,
    devices: *const Raw,
    names: *const c_char,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateProgramWithBuiltInKernels", context, errcode_ret, || {
            let (context, devices) =
                (handle::find(context)?, objects(pointers::array(devices, count as usize))?);
            let names = required(pointers::text(names), "the list of names")?.to_string_lossy();
            Program::with_built_ins(context, devices, &names).map(handle::give)
        })
    }
}

pub(super) unsafe extern "C" fn create_with_source(
    context: Raw,
    count: cl::cl_uint,
    strings: *mut *const c_char,
    lengths: *const usize,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateProgramWithSource", context, errcode_ret, || {
            let context = handle::find(context)?;
            let strings = pointers::array(strings, count as usize).unwrap_or_default();
            ensure!(!strings.is_empty(), cl::CL_INVALID_VALUE, "there is no source");
            let mut source = Vec::new();
            for (index, &string) in strings.iter().enumerate() {
                let bytes = match pointers::array(lengths, strings.len())
                    .map_or(0, |lengths| lengths[index])
                {
                    0 => pointers::text(string).map(CStr::to_bytes),
                    length => pointers::array(string.cast(), length),
                };
                source.extend_from_slice(required(bytes, "a string of the source")?);
            }
            Ok(handle::give(Program::with_source(context, source)))
        })
    }
}

pub(super) unsafe extern "C" fn create_with_binary(
    context: Raw,
    count: cl::cl_uint,
    devices: *const Raw,
    lengths: *const usize,
    binaries: *mut *const u8,
    statuses: *mut cl::cl_int,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateProgramWithBinary", context, errcode_ret, || {
            let context = handle::find::<Context>(context)?;
            let devices = objects(pointers::array(devices, count as usize))?;
            devices.iter().try_for_each(|device| context.index_of(device).map(drop))?;
            ensure!(
                !lengths.is_null() && !binaries.is_null(),
                cl::CL_INVALID_VALUE,
                "there are no binaries"
            );
            Out::new(statuses).set_all(devices.iter().map(|_| cl::CL_INVALID_BINARY));
            let why = "bitstreams come only from a database; use clCreateProgramWithBuiltInKernels";
            Err(Error::new(cl::CL_INVALID_BINARY, why))
        })
    }
}

pub(super) unsafe extern "C" fn build(
    program: Raw,
    count: cl::cl_uint,
    devices: *const Raw,
    options: *const c_char,
    callback: ObjectCallback,
    user_data: *mut c_void,
) -> cl::cl_int {
    // SAFETY: the contract.
    status("clBuildProgram", program, || unsafe {
        run_build(&handle::find(program)?, count, devices, options, callback, user_data)
    })
}

pub(super) unsafe extern "C" fn compile(
    program: Raw,
    count: cl::cl_uint,
    devices: *const Raw,
    options: *const c_char,
    _header_count: cl::cl_uint,
    _headers: *const Raw,
    _header_names: *mut *const c_char,
    callback: ObjectCallback,
    user_data: *mut c_void,
) -> cl::cl_int {
    status("clCompileProgram", program, || {
        let program = handle::find::<Program>(program)?;
        ensure!(program.source.is_some(), cl::CL_INVALID_OPERATION, "the program has no source");
        // SAFETY: the contract.
        unsafe { run_build(&program, count, devices, options, callback, user_data) }
    })
}

/// # Safety
/// The arguments are as `clBuildProgram` requires.
unsafe fn run_build(
    program: &Arc<Program>,
    count: cl::cl_uint,
    devices: *const Raw,
    options: *const c_char,
    callback: ObjectCallback,
    user_data: *mut c_void,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (listed, options) =
        unsafe { (pointers::array(devices, count as usize), pointers::text(options)) };
    let devices =
        if listed.is_none() && count == 0 { program.devices.clone() } else { objects(listed)? };
    check_user_data(callback.is_some(), user_data)?;
    let outcome = program.build(&devices, options.unwrap_or_default().to_bytes());
    // A program that waits for its callback must get it even if the build has failed.
    if let Some(callback) = callback {
        // SAFETY: the caller's promise.
        unsafe { callback(handle::of(program), user_data) };
    }
    outcome
}

pub(super) unsafe extern "C" fn get_info(
    program: Raw,
    query: u32,
    room: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl::cl_int {
    // SAFETY: the contract.
    let reply = unsafe { Reply::new(room, value, size_ret) };
    status("clGetProgramInfo", program, || {
        let program = handle::find::<Program>(program)?;
        let answer = match query {
            cl::CL_PROGRAM_REFERENCE_COUNT => uint(program.handle().references()),
            cl::CL_PROGRAM_CONTEXT => info::object(&program.context),
            cl::CL_PROGRAM_NUM_DEVICES => uint(program.devices.len() as u32),
            cl::CL_PROGRAM_DEVICES => list(program.devices.iter().map(info::object)),
            cl::CL_PROGRAM_SOURCE => string(program.source.as_deref().unwrap_or_default()),
            cl::CL_PROGRAM_IL => list([]),
            cl::CL_PROGRAM_BINARY_SIZES => list(program.devices.iter().map(|_| size(0))),
            // The value is the application's own pointers, with nothing to be copied to them.
            cl::CL_PROGRAM_BINARIES => {
                return reply.send_size(program.devices.len() * size_of::<Raw>());
            }
            cl::CL_PROGRAM_NUM_KERNELS => size(program.kernel_names()?.len()),
            cl::CL_PROGRAM_KERNEL_NAMES => string(program.kernel_names()?.join(";")),
            cl::CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT
            | cl::CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT => boolean(false),
            _ => return Err(info::unknown(query)),
        };
        reply.send(answer)
    })
}

pub(super) unsafe extern "C" fn get_build_info(
    program: Raw,
    device: Raw,
    query: u32,
    room: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl::cl_int {
    // SAFETY: the contract.
    let reply = unsafe { Reply::new(room, value, size_ret) };
    status("clGetProgramBuildInfo", program, || {
        let build = handle::find::<Program>(program)?.last_build(&handle::find(device)?)?;
        reply.send(match query {
            cl::CL_PROGRAM_BUILD_STATUS => int(build.status),
            cl::CL_PROGRAM_BUILD_OPTIONS => string(build.options),
            cl::CL_PROGRAM_BUILD_LOG => string(build.log),
            cl::CL_PROGRAM_BINARY_TYPE if build.status == cl::CL_BUILD_SUCCESS => {
                uint(cl::CL_PROGRAM_BINARY_TYPE_EXECUTABLE)
            }
            cl::CL_PROGRAM_BINARY_TYPE => uint(cl::CL_PROGRAM_BINARY_TYPE_NONE),
            cl::CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => size(0),
            _ => return Err(info::unknown(query)),
        })
    })
}

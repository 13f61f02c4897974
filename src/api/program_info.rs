//! What a program says of itself and of its builds.

use std::ffi::c_void;

use opencl_sys as cl;

use super::entry::status;
use super::info::{self, Answer, Reply, boolean, int, list, size, string, uint};
use super::pointers::{self, Out};
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{NO_COMPILER, Origin, Program, Result};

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
        if query != cl::CL_PROGRAM_BINARIES {
            return reply.send(answer(&program, query)?);
        }
        reply.send_size(program.devices.len() * size_of::<Raw>())?;
        // SAFETY: the contract: the value is the application's own pointers, each null or with room for its binary.
        unsafe {
            for (&target, own) in pointers::array(value.cast::<*mut u8>(), program.devices.len())
                .unwrap_or_default()
                .iter()
                .zip(&program.copies)
            {
                Out::new(target).set_all(
                    own.as_ref()
                        .filter(|_| !target.is_null())
                        .map(|own| own.binary())
                        .transpose()?
                        .unwrap_or_default(),
                );
            }
        }
        Ok(())
    })
}

fn answer(program: &Program, query: u32) -> Result<Answer> {
    Ok(match (query, &program.origin) {
        (cl::CL_PROGRAM_REFERENCE_COUNT, _) => uint(program.handle().references()),
        (cl::CL_PROGRAM_CONTEXT, _) => info::object(&program.context),
        (cl::CL_PROGRAM_NUM_DEVICES, _) => uint(program.devices.len() as u32),
        (cl::CL_PROGRAM_DEVICES, _) => list(program.devices.iter().map(info::object)),
        (cl::CL_PROGRAM_SOURCE, Origin::Source(source)) => string(source),
        (cl::CL_PROGRAM_SOURCE, _) => string(""),
        (cl::CL_PROGRAM_IL, Origin::Il(il)) => Answer(il.clone()),
        (cl::CL_PROGRAM_IL, _) => list([]),
        (cl::CL_PROGRAM_BINARY_SIZES, _) => {
            list(program.copies.iter().map(|own| {
                own.as_ref().and_then(|own| own.query(query).ok()).map_or(size(0), Answer)
            }))
        }
        (cl::CL_PROGRAM_NUM_KERNELS, _) => size(program.kernel_names()?.len()),
        (cl::CL_PROGRAM_KERNEL_NAMES, _) => string(program.kernel_names()?.join(";")),
        (
            cl::CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | cl::CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT,
            _,
        ) => boolean(false),
        _ => return Err(info::unknown(query)),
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
        let program = handle::find::<Program>(program)?;
        let index = program.index_of(&handle::find(device)?)?;
        let (options, is_built_in) = (program.options(index), program.is_built_in());
        reply.send(match (query, &program.copies[index]) {
            (cl::CL_PROGRAM_BUILD_OPTIONS, _) => string(options.unwrap_or_default().as_bytes()),
            (cl::CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, own) => {
                own.as_ref().and_then(|own| own.query_build(query).ok()).map_or(size(0), Answer)
            }
            (_, Some(own)) => Answer(own.query_build(query)?),
            (cl::CL_PROGRAM_BUILD_STATUS, _) if is_built_in => int(cl::CL_BUILD_SUCCESS),
            (cl::CL_PROGRAM_BUILD_STATUS, _) => {
                int(if options.is_some() { cl::CL_BUILD_ERROR } else { cl::CL_BUILD_NONE })
            }
            (cl::CL_PROGRAM_BUILD_LOG, _) => {
                string(if options.is_some() && !is_built_in { NO_COMPILER } else { "" })
            }
            (cl::CL_PROGRAM_BINARY_TYPE, _) if is_built_in => {
                uint(cl::CL_PROGRAM_BINARY_TYPE_EXECUTABLE)
            }
            (cl::CL_PROGRAM_BINARY_TYPE, _) => uint(cl::CL_PROGRAM_BINARY_TYPE_NONE),
            _ => return Err(info::unknown(query)),
        })
    })
}

//! The queries about a program and its builds.

use std::ffi::c_void;

use opencl_sys as cl;

use super::entry::status;
use super::info::{self, Answer, Reply, boolean, int, list, size, string, uint};
use super::pointers::{self, Out};
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Origin, Program, Result};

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
        // SAFETY: the contract: the value is a list of the application's own pointers.
        let targets = unsafe { pointers::array(value.cast::<*mut u8>(), program.devices.len()) };
        for (index, &target) in targets.unwrap_or_default().iter().enumerate() {
            if !target.is_null() {
                // SAFETY: the contract: a pointer that is not null has room for its binary.
                unsafe { Out::new(target) }.set_all(program.binary(index)?);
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
            let sizes =
                (0..program.devices.len()).map(|index| Ok(size(program.binary(index)?.len())));
            list(sizes.collect::<Result<Vec<_>>>()?)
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
        reply.send(match query {
            cl::CL_PROGRAM_BUILD_OPTIONS => string(program.options(index).as_bytes()),
            cl::CL_PROGRAM_BUILD_STATUS => int(program.state(index).status),
            cl::CL_PROGRAM_BUILD_LOG => string(program.log(index)),
            cl::CL_PROGRAM_BINARY_TYPE => uint(program.state(index).binary_type),
            cl::CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => {
                size(program.part(index).map_or(0, |part| part.global_variable_size() as usize))
            }
            _ => return Err(info::unknown(query)),
        })
    })
}

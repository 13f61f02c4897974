//! Making kernels, and setting their arguments.

use std::ffi::{c_char, c_void};

use opencl_sys as cl;

use super::entry::{create, status};
use super::pointers::{self, Out, required};
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Kernel, Program, Result, ensure};

/// More than any device takes for all of a kernel's arguments.
const MAX_ARGUMENT_SIZE: usize = 1 << 20;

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
            .map(|name| Kernel::new(program.clone(), &name))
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
        kernel.parameter(index)?;
        ensure!(
            value.is_null() || size <= MAX_ARGUMENT_SIZE,
            cl::CL_INVALID_ARG_SIZE,
            "no argument has {size} bytes"
        );
        // SAFETY: the contract.
        kernel.set_argument(index, size, unsafe { pointers::array(value.cast(), size) })
    })
}

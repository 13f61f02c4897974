//! Making kernels, and setting their arguments.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use almaif::wire;
use opencl_sys as cl;

use super::entry::{create, status};
use super::pointers::{self, Out, required};
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Body, Buffer, Error, Kernel, Program, Result, Setting, ensure};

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
        let built_in = match &kernel.body {
            Body::BuiltIn(built_in) => built_in,
            Body::Compiled(own) => {
                // SAFETY: the caller passes `size` bytes at `value`, or null.
                let bytes = unsafe { pointers::array(value.cast(), size) };
                return own.set(&kernel.program.context, index, size, bytes);
            }
        };
        let argument = built_in.argument(index)?;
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
        built_in.set(&kernel, index, setting)
    })
}

//! Counts a word in a text with a built-in kernel.
//!
//!     cargo build --example wordcount && almacl run -- target/debug/examples/wordcount

#![expect(unsafe_code)]

use std::ptr::{from_ref, null, null_mut};

use cl_sys::*;

fn check(status: cl_int, step: &str) -> Result<(), String> {
    if status == CL_SUCCESS { Ok(()) } else { Err(format!("cannot {step}: OpenCL error {status}")) }
}

fn main() -> Result<(), String> {
    let (text, word) = ("the cat and the hat met the other cat", "the");
    let (name, length) = (c"almacl.wordcount.u8".as_ptr(), word.len() as u32);
    let (mut platform, mut device, mut status, mut count) = (null_mut(), null_mut(), 0, 0_u64);

    // SAFETY: each pointer is null or valid for the size beside it, and the one transfer blocks.
    // The objects live until the process ends.
    unsafe {
        check(clGetPlatformIDs(1, &mut platform, null_mut()), "find a platform")?;
        let found = clGetDeviceIDs(platform, CL_DEVICE_TYPE_CUSTOM, 1, &mut device, null_mut());
        check(found, "find a board")?;
        let context = clCreateContext(null(), 1, &device, None, null_mut(), &mut status);
        check(status, "create a context")?;
        let queue = clCreateCommandQueue(context, device, 0, &mut status);
        check(status, "create a queue")?;
        let program =
            clCreateProgramWithBuiltInKernels(context, 1, &device, name.cast(), &mut status);
        check(status, "create a program")?;
        let kernel = clCreateKernel(program, name, &mut status);
        check(status, "create the kernel")?;

        let mut buffer = null_mut();
        for (index, bytes) in [(0, text.as_bytes()), (1, word.as_bytes()), (3, &[0; 8])] {
            let contents = bytes.as_ptr().cast_mut().cast();
            buffer =
                clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes.len(), contents, &mut status);
            check(status, "create a buffer")?;
            check(
                clSetKernelArg(kernel, index, size_of::<cl_mem>(), from_ref(&buffer).cast()),
                "set a buffer",
            )?;
        }
        check(clSetKernelArg(kernel, 2, 4, from_ref(&length).cast()), "set the length")?;

        check(
            clEnqueueNDRangeKernel(
                queue,
                kernel,
                1,
                null(),
                &text.len(),
                null(),
                0,
                null(),
                null_mut(),
            ),
            "launch",
        )?;
        let result = (&raw mut count).cast();
        check(
            clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 8, result, 0, null(), null_mut()),
            "read the count",
        )?;
    }
    println!("{word:?} occurs {count} times");
    Ok(())
}

//! Runs a random kernel on PoCL, which shares no code with our SPIR-V reader, passes or back ends.

#![allow(unsafe_code)]

use almacl_random_kernels::RandomKernel;
use cl_sys::*;
use std::ffi::CString;
use std::ptr::{null, null_mut};

pub struct Pocl {
    context: cl_context,
    queue: cl_command_queue,
}

impl Pocl {
    pub fn open() -> Pocl {
        // SAFETY: each pointer is to a local of the type and size that the call asks for.
        unsafe {
            let (mut platforms, mut count) = ([null_mut(); 16], 0);
            clGetPlatformIDs(16, platforms.as_mut_ptr(), &mut count);
            let is_pocl = |&platform: &cl_platform_id| {
                let mut name = [0u8; 256];
                let pointer = name.as_mut_ptr().cast();
                clGetPlatformInfo(platform, CL_PLATFORM_NAME, name.len(), pointer, null_mut());
                name.starts_with(b"Portable Computing Language")
            };
            let platform = platforms.into_iter().take(count as usize).find(is_pocl);
            let platform = platform.expect("PoCL is missing; install pocl-opencl-icd");
            let (mut device, mut status) = (null_mut(), 0);
            assert_eq!(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &mut device, null_mut()), 0);
            let context = clCreateContext(null(), 1, &device, None, null_mut(), &mut status);
            let queue = clCreateCommandQueue(context, device, 0, &mut status);
            assert_eq!(status, 0);
            Pocl { context, queue }
        }
    }

    /// Gives the buffers after the launch.
    pub fn run(&self, random: &RandomKernel) -> Vec<Vec<u8>> {
        let source = CString::new(random.source.as_str()).unwrap();
        let name = CString::new(random.name.as_str()).unwrap();
        let mut buffers = random.buffers.clone();
        // SAFETY: each pointer is to a local of the type and size that the call asks for. OpenCL
        // copies the buffers when it creates them, and the reads block.
        unsafe {
            let mut status = 0;
            let program =
                clCreateProgramWithSource(self.context, 1, &source.as_ptr(), null(), &mut status);
            assert_eq!(clBuildProgram(program, 0, null(), c"-w".as_ptr(), None, null_mut()), 0);
            let kernel = clCreateKernel(program, name.as_ptr(), &mut status);
            let mut memories = Vec::new();
            for (index, bytes) in (0..).zip(&mut buffers) {
                let (size, pointer) = (bytes.len(), bytes.as_mut_ptr().cast());
                let memory =
                    clCreateBuffer(self.context, CL_MEM_COPY_HOST_PTR, size, pointer, &mut status);
                assert_eq!(
                    clSetKernelArg(kernel, index, size_of::<cl_mem>(), (&raw const memory).cast()),
                    0
                );
                memories.push(memory);
            }
            let scalar = (&raw const random.scalar).cast();
            assert_eq!(clSetKernelArg(kernel, memories.len() as u32, 4, scalar), 0);
            let [offset, global, local] =
                [&random.offset, &random.global_size, &random.local_size].map(|it| it.as_ptr());
            status = clEnqueueNDRangeKernel(
                self.queue,
                kernel,
                3,
                offset,
                global,
                local,
                0,
                null(),
                null_mut(),
            );
            assert_eq!(status, 0);
            for (memory, bytes) in memories.into_iter().zip(&mut buffers) {
                let (size, pointer) = (bytes.len(), bytes.as_mut_ptr().cast());
                status = clEnqueueReadBuffer(
                    self.queue,
                    memory,
                    CL_TRUE,
                    0,
                    size,
                    pointer,
                    0,
                    null(),
                    null_mut(),
                );
                assert_eq!(status, 0);
                clReleaseMemObject(memory);
            }
            clReleaseKernel(kernel);
            clReleaseProgram(program);
        }
        buffers
    }
}

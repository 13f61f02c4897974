//! A small OpenCL host, through the system's loader. The loader is opened at run time, so that the
//! command also starts where there is none and can say so.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{from_ref, null, null_mut};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use opencl_sys::{self as cl, cl_function_types as types};

pub const LOADER: &str = "libOpenCL.so.1";

pub enum Loader {
    System(Library),
    /// No loader: calls go straight to the driver inside this command.
    Linked,
}

/// Calls a function of the loader, by the type that the OpenCL headers give it.
macro_rules! call {
    ($loader:expr, $name:ident: $type:ident($($argument:expr),*)) => {{
        // SAFETY: the type is the function's, and every use below passes live handles, and pointers
        // that are null or valid for the size beside them. Transfers block, so none outlives its call.
        unsafe {
            let function = match $loader {
                Loader::System(library) => *library.get::<types::$type>(stringify!($name))?,
                Loader::Linked => almacl::dispatch_table().$name,
            };
            function.context(stringify!($name))?($($argument),*)
        }
    }};
}

/// The same for a function that returns a status, which becomes an error.
macro_rules! run {
    ($loader:expr, $name:ident: $($rest:tt)*) => {
        check(stringify!($name), call!($loader, $name: $($rest)*))?
    };
}

/// The same for a function that returns an object and ends in `errcode_ret`.
macro_rules! create {
    ($loader:expr, $name:ident: $type:ident($($argument:expr),*)) => {{
        let mut status = cl::CL_SUCCESS;
        let object = call!($loader, $name: $type($($argument,)* &mut status));
        check(stringify!($name), status)?;
        object
    }};
}

fn check(name: &str, status: cl::cl_int) -> Result<()> {
    ensure!(status == cl::CL_SUCCESS, "{name} failed with the OpenCL error {status}");
    Ok(())
}

impl Loader {
    pub fn open() -> Result<Self> {
        // SAFETY: an ICD loader is made to be opened by any program.
        unsafe { Library::new(LOADER) }.map(Self::System).context("cannot open the OpenCL loader")
    }
}

/// A queue on the first device of the first platform. Its objects live until the process ends.
pub struct Session<'a> {
    loader: &'a Loader,
    device: cl::cl_device_id,
    context: cl::cl_context,
    queue: cl::cl_command_queue,
}

#[derive(Clone, Copy)]
pub struct Buffer(cl::cl_mem);

pub enum Argument {
    Buffer(Buffer),
    Short(u16),
}

impl<'a> Session<'a> {
    pub fn open(loader: &'a Loader) -> Result<Self> {
        let (mut platform, mut device) = (null_mut(), null_mut());
        run!(loader, clGetPlatformIDs: clGetPlatformIDs_t(1, &mut platform, null_mut()));
        run!(loader, clGetDeviceIDs: clGetDeviceIDs_t(platform, cl::CL_DEVICE_TYPE_CUSTOM, 1, &mut device, null_mut()));
        let context = create!(loader, clCreateContext: clCreateContext_t(null(), 1, &device, None, null_mut()));
        let queue =
            create!(loader, clCreateCommandQueue: clCreateCommandQueue_t(context, device, 0));
        Ok(Self { loader, device, context, queue })
    }

    pub fn device_name(&self) -> Result<String> {
        let mut name = [0_u8; 256];
        let (room, value) = (name.len(), name.as_mut_ptr().cast());
        run!(self.loader, clGetDeviceInfo: clGetDeviceInfo_t(self.device, cl::CL_DEVICE_NAME, room, value, null_mut()));
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned())
    }

    pub fn buffer(&self, size: usize) -> Result<Buffer> {
        Ok(Buffer(
            create!(self.loader, clCreateBuffer: clCreateBuffer_t(self.context, cl::CL_MEM_READ_WRITE, size, null_mut())),
        ))
    }

    pub fn write(&self, buffer: Buffer, bytes: &[u8]) -> Result<()> {
        let (size, from) = (bytes.len(), bytes.as_ptr().cast());
        run!(self.loader, clEnqueueWriteBuffer: clEnqueueWriteBuffer_t(
            self.queue, buffer.0, cl::CL_TRUE, 0, size, from, 0, null(), null_mut()
        ));
        Ok(())
    }

    pub fn read(&self, buffer: Buffer, bytes: &mut [u8]) -> Result<()> {
        let (size, to) = (bytes.len(), bytes.as_mut_ptr().cast());
        run!(self.loader, clEnqueueReadBuffer: clEnqueueReadBuffer_t(
            self.queue, buffer.0, cl::CL_TRUE, 0, size, to, 0, null(), null_mut()
        ));
        Ok(())
    }

    /// Enqueues a built-in kernel by its name.
    pub fn launch(&self, name: &str, size: [usize; 2], arguments: &[Argument]) -> Result<()> {
        let name = CString::new(name)?;
        let program = create!(self.loader, clCreateProgramWithBuiltInKernels: clCreateProgramWithBuiltInKernels_t(
            self.context, 1, &self.device, name.as_ptr()
        ));
        let kernel = create!(self.loader, clCreateKernel: clCreateKernel_t(program, name.as_ptr()));
        for (argument, index) in arguments.iter().zip(0..) {
            let (size, value): (_, *const c_void) = match argument {
                Argument::Buffer(Buffer(buffer)) => (size_of_val(buffer), from_ref(buffer).cast()),
                Argument::Short(value) => (size_of_val(value), from_ref(value).cast()),
            };
            run!(self.loader, clSetKernelArg: clSetKernelArg_t(kernel, index, size, value));
        }
        run!(self.loader, clEnqueueNDRangeKernel: clEnqueueNDRangeKernel_t(
            self.queue, kernel, 2, null(), size.as_ptr(), null(), 0, null(), null_mut()
        ));
        Ok(())
    }
}

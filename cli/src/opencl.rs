//! A small OpenCL host library for the demo and the self-test. It opens the system's ICD loader at run
//! time, so that the command also starts on a machine without one, and can report that it is missing.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{from_ref, null, null_mut};
use std::rc::Rc;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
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

/// Calls a function that returns a status, and returns from the caller if that is an error.
macro_rules! run {
    ($loader:expr, $name:ident: $($rest:tt)*) => {
        check(stringify!($name), call!($loader, $name: $($rest)*))?
    };
}

/// Calls a function that returns an object and whose last parameter is `errcode_ret`.
macro_rules! create {
    ($loader:expr, $name:ident: $type:ident($($argument:expr),*)) => {{
        let mut status = cl::CL_SUCCESS;
        let object = call!($loader, $name: $type($($argument,)* &mut status));
        check(stringify!($name), status)?;
        object
    }};
}

/// Turns a status into an error, which includes the driver's explanation if it gave one.
fn check(name: &str, status: cl::cl_int) -> Result<()> {
    if status == cl::CL_SUCCESS {
        return Ok(());
    }
    match CAUSE.lock().ok().and_then(|mut cause| cause.take()) {
        Some(cause) => bail!("{name} failed with the OpenCL error {status}: {cause}"),
        None => bail!("{name} failed with the OpenCL error {status}"),
    }
}

/// The first message that the context's callback has received since the last error was reported.
static CAUSE: Mutex<Option<String>> = Mutex::new(None);

unsafe extern "C" fn record_cause(
    message: *const c_char,
    _: *const c_void,
    _: usize,
    _: *mut c_void,
) {
    // SAFETY: OpenCL passes a null-terminated string, which is valid for the duration of the call.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    if let Ok(mut cause) = CAUSE.lock() {
        cause.get_or_insert(message.into_owned());
    }
}

impl Loader {
    pub fn open() -> Result<Self> {
        // SAFETY: an ICD loader is made to be opened by any program.
        unsafe { Library::new(LOADER) }.map(Self::System).context("cannot open the OpenCL loader")
    }
}

/// A queue on a device of the first platform. It lives until the process ends.
pub struct Session<'a> {
    loader: &'a Loader,
    device: cl::cl_device_id,
    context: cl::cl_context,
    queue: cl::cl_command_queue,
}

pub type Buffer<'a> = Rc<Memory<'a>>;

/// An OpenCL buffer, which is released when this is dropped.
pub struct Memory<'a> {
    loader: &'a Loader,
    handle: cl::cl_mem,
}

pub enum Argument<'a> {
    Buffer(Buffer<'a>),
    Scalar(Vec<u8>),
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        let release = || {
            anyhow::Ok(call!(self.loader, clReleaseMemObject: clReleaseMemObject_t(self.handle)))
        };
        let _ = release();
    }
}

impl<'a> Session<'a> {
    /// Opens the board with this index.
    pub fn open(loader: &'a Loader, index: usize) -> Result<Self> {
        let mut platform = null_mut();
        let mut devices = vec![null_mut(); index + 1];
        run!(loader, clGetPlatformIDs: clGetPlatformIDs_t(1, &mut platform, null_mut()));
        run!(loader, clGetDeviceIDs: clGetDeviceIDs_t(platform, cl::CL_DEVICE_TYPE_CUSTOM, devices.len() as u32, devices.as_mut_ptr(), null_mut()));
        let device = devices[index];
        let context = create!(loader, clCreateContext: clCreateContext_t(null(), 1, &device, Some(record_cause), null_mut()));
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

    pub fn buffer(&self, size: usize) -> Result<Buffer<'a>> {
        let memory = create!(self.loader, clCreateBuffer: clCreateBuffer_t(self.context, cl::CL_MEM_READ_WRITE, size, null_mut()));
        Ok(Rc::new(Memory { loader: self.loader, handle: memory }))
    }

    pub fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
        let (size, from) = (bytes.len(), bytes.as_ptr().cast());
        run!(self.loader, clEnqueueWriteBuffer: clEnqueueWriteBuffer_t(
            self.queue, buffer.handle, cl::CL_TRUE, offset, size, from, 0, null(), null_mut()
        ));
        Ok(())
    }

    pub fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (size, to) = (bytes.len(), bytes.as_mut_ptr().cast());
        run!(self.loader, clEnqueueReadBuffer: clEnqueueReadBuffer_t(
            self.queue, buffer.handle, cl::CL_TRUE, offset, size, to, 0, null(), null_mut()
        ));
        Ok(())
    }

    /// Enqueues a built-in kernel by its name.
    pub fn launch(&self, name: &str, size: [usize; 3], arguments: &[Argument]) -> Result<()> {
        let name = CString::new(name)?;
        let program = create!(self.loader, clCreateProgramWithBuiltInKernels: clCreateProgramWithBuiltInKernels_t(
            self.context, 1, &self.device, name.as_ptr()
        ));
        let kernel = create!(self.loader, clCreateKernel: clCreateKernel_t(program, name.as_ptr()));
        for (argument, index) in arguments.iter().zip(0..) {
            let (size, value): (_, *const c_void) = match argument {
                Argument::Buffer(buffer) => {
                    (size_of_val(&buffer.handle), from_ref(&buffer.handle).cast())
                }
                Argument::Scalar(bytes) => (bytes.len(), bytes.as_ptr().cast()),
            };
            run!(self.loader, clSetKernelArg: clSetKernelArg_t(kernel, index, size, value));
        }
        run!(self.loader, clEnqueueNDRangeKernel: clEnqueueNDRangeKernel_t(
            self.queue, kernel, 3, null(), size.as_ptr(), null(), 0, null(), null_mut()
        ));
        run!(self.loader, clReleaseKernel: clReleaseKernel_t(kernel));
        run!(self.loader, clReleaseProgram: clReleaseProgram_t(program));
        Ok(())
    }
}

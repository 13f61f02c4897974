//! OpenCL objects for tests, over `cl-sys`, whose declarations are independent of the driver's.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{from_ref, null, null_mut};
use std::sync::Mutex;

pub use cl_sys::*;

/// Calls the loader.
macro_rules! cl {
    ($call:expr) => {{
        // SAFETY: tests pass pointers that are null or valid for the sizes beside them, and keep
        // host memory alive until its command has ended. Bad handles are the driver's to refuse.
        #[allow(unused_unsafe)]
        unsafe {
            $call
        }
    }};
}

/// Calls a function that returns a status, which must be success.
macro_rules! ok {
    ($call:expr) => {
        assert_eq!(cl!($call), 0, "{}", stringify!($call))
    };
}

/// Calls a function that ends in `errcode_ret`, and returns a `Result`.
macro_rules! create {
    ($function:ident($($argument:expr),*)) => {{
        let mut status = 1;
        let object = cl!($function($($argument,)* &mut status));
        assert_eq!(object.is_null(), status != 0);
        if status == 0 { Ok(object) } else { Err(status) }
    }};
}

/// Makes an info query, first for the size and then for the value. Returns the bytes or the error.
macro_rules! query {
    ($function:ident($($argument:expr),*)) => {
        $crate::support::host::size_then_value(|room, value, size| cl!($function($($argument,)* room, value, size)))
    };
}

// OpenCL 3.0, which cl-sys stops short of.
unsafe extern "C" {
    pub fn clSetContextDestructorCallback(
        context: cl_context,
        callback: Option<extern "C" fn(cl_context, *mut c_void)>,
        data: *mut c_void,
    ) -> cl_int;
    pub fn clCreateBufferWithProperties(
        context: cl_context,
        properties: *const u64,
        flags: u64,
        size: usize,
        host: *mut c_void,
        status: *mut cl_int,
    ) -> cl_mem;
}

pub const DEPENDENCY_FAILED: cl_int = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
pub const OUT_OF_ORDER: u64 = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

/// The messages that context callbacks have received.
pub static TOLD: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn told() -> String {
    TOLD.lock().unwrap().join("\n")
}

pub fn size_then_value(
    query: impl Fn(usize, *mut c_void, *mut usize) -> cl_int,
) -> Result<Vec<u8>, cl_int> {
    let mut size = usize::MAX;
    match query(0, null_mut(), &mut size) {
        0 => {}
        error => return Err(error),
    }
    let mut value = vec![0xEE_u8; size + 1];

    assert_eq!(query(size, value.as_mut_ptr().cast(), null_mut()), 0);
    assert_eq!(value.pop(), Some(0xEE), "the answer ran past its size");
    Ok(value)
}

/// A query's answer as a string, which must fill it exactly.
pub fn text(answer: Result<Vec<u8>, cl_int>) -> String {
    CStr::from_bytes_with_nul(&answer.unwrap()).unwrap().to_str().unwrap().to_owned()
}

pub fn number(answer: Result<Vec<u8>, cl_int>) -> u64 {
    answer.unwrap().iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn platform() -> cl_platform_id {
    let mut platform = null_mut();
    ok!(clGetPlatformIDs(1, &mut platform, null_mut()));
    platform
}

pub fn devices() -> Vec<cl_device_id> {
    let (mut devices, mut count) = (vec![null_mut(); 64], 0);
    ok!(clGetDeviceIDs(platform(), CL_DEVICE_TYPE_ALL, 64, devices.as_mut_ptr(), &mut count));
    devices.truncate(count as usize);
    devices
}

macro_rules! objects {
    ($($name:ident $release:ident,)*) => {$(
        #[repr(transparent)]
        pub struct $name(pub *mut c_void);

        // SAFETY: OpenCL objects may be used from any thread.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                ok!($release(self.0));
            }
        }
    )*};
}

objects! {
    Context clReleaseContext,
    Queue clReleaseCommandQueue,
    Buffer clReleaseMemObject,
    Program clReleaseProgram,
    Kernel clReleaseKernel,
    Event clReleaseEvent,
}

impl Context {
    /// A context with every device.
    pub fn new() -> Self {
        Self::of(&devices())
    }

    pub fn of(devices: &[cl_device_id]) -> Self {
        extern "C" fn note(sentence: *const c_char, _: *const c_void, _: usize, _: *mut c_void) {
            TOLD.lock().unwrap().push(cl!(CStr::from_ptr(sentence)).to_str().unwrap().to_owned());
        }
        Self(
            create!(clCreateContext(
                null(),
                devices.len() as u32,
                devices.as_ptr(),
                Some(note),
                null_mut()
            ))
            .unwrap(),
        )
    }

    /// A context with every device, and an in-order queue on the first.
    pub fn with_queue() -> (Self, Queue) {
        let context = Self::new();
        let queue = context.queue(0, 0);
        (context, queue)
    }

    pub fn queue(&self, device: usize, properties: u64) -> Queue {
        Queue(create!(clCreateCommandQueue(self.0, devices()[device], properties)).unwrap())
    }

    /// 1 is high and 4 low, as in cl_khr_priority_hints.
    pub fn queue_with_priority(&self, priority: u64) -> Result<Queue, cl_int> {
        create!(clCreateCommandQueueWithProperties(
            self.0,
            devices()[0],
            [0x1096, priority, 0].as_ptr()
        ))
        .map(Queue)
    }

    pub fn try_buffer(&self, flags: u64, size: usize, host: *mut u8) -> Result<Buffer, cl_int> {
        create!(clCreateBuffer(self.0, flags, size, host.cast())).map(Buffer)
    }

    pub fn zeros(&self, size: usize) -> Buffer {
        self.try_buffer(0, size, null_mut()).unwrap()
    }

    pub fn buffer(&self, contents: &[u8]) -> Buffer {
        self.try_buffer(CL_MEM_COPY_HOST_PTR, contents.len(), contents.as_ptr().cast_mut()).unwrap()
    }

    pub fn program(&self, names: &str) -> Result<Program, cl_int> {
        self.program_for(&devices(), names)
    }

    pub fn program_for(&self, devices: &[cl_device_id], names: &str) -> Result<Program, cl_int> {
        let names = CString::new(names).unwrap();
        create!(clCreateProgramWithBuiltInKernels(
            self.0,
            devices.len() as u32,
            devices.as_ptr(),
            names.as_ptr().cast()
        ))
        .map(Program)
    }

    pub fn source(&self, text: &str) -> Program {
        let (start, length) = (text.as_ptr().cast(), text.len());
        Program(create!(clCreateProgramWithSource(self.0, 1, &start, &length)).unwrap())
    }

    /// Creates a program from source, and builds it for every device.
    pub fn compiled(&self, text: &str) -> Program {
        let program = self.source(text);
        assert_eq!(program.build(c""), 0, "{}", program.log(0));
        program
    }

    /// A program from one binary for each device.
    pub fn load(&self, binaries: &[Vec<u8>]) -> Result<Program, cl_int> {
        let sizes = Vec::from_iter(binaries.iter().map(Vec::len));
        let starts = Vec::from_iter(binaries.iter().map(Vec::as_ptr));
        create!(clCreateProgramWithBinary(
            self.0,
            binaries.len() as u32,
            devices().as_ptr(),
            sizes.as_ptr(),
            starts.as_ptr(),
            null_mut()
        ))
        .map(Program)
    }

    /// Returns the status, and the program, which a failed link may also give.
    pub fn link(&self, options: &CStr, inputs: &[&Program]) -> (cl_int, Option<Program>) {
        let (inputs, mut status) = (Vec::from_iter(inputs.iter().map(|input| input.0)), 1);
        let program = cl!(clLinkProgram(
            self.0,
            0,
            null(),
            options.as_ptr(),
            inputs.len() as u32,
            inputs.as_ptr(),
            None,
            null_mut(),
            &mut status
        ));
        (status, (!program.is_null()).then(|| Program(program)))
    }

    /// A kernel with these buffers as its first arguments.
    pub fn kernel(&self, name: &str, buffers: &[&Buffer]) -> Kernel {
        self.program(name).unwrap().kernel_with(name, buffers)
    }

    pub fn user_event(&self) -> Event {
        Event(create!(clCreateUserEvent(self.0)).unwrap())
    }

    /// Adds three numbers to themselves on the queue. An error is the status of the launch's event.
    pub fn check_doubling(&self, queue: &Queue) -> Result<(), cl_int> {
        let numbers = self.buffer(&[1, 2, 100]);
        let launch = queue.launch(&self.kernel("pocl.add.i8", &[&numbers; 3]), &[3], &[]);
        launch.wait().map_err(|_| launch.status())?;
        assert_eq!(queue.read(&numbers), Ok(vec![2, 4, 200]));
        Ok(())
    }
}

impl Program {
    pub fn build(&self, options: &CStr) -> cl_int {
        cl!(clBuildProgram(self.0, 0, null(), options.as_ptr(), None, null_mut()))
    }

    pub fn log(&self, device: usize) -> String {
        let log = query!(clGetProgramBuildInfo(self.0, devices()[device], CL_PROGRAM_BUILD_LOG));
        String::from_utf8(log.unwrap()).unwrap()
    }

    /// The binary for each of the program's devices.
    pub fn binaries(&self) -> Vec<Vec<u8>> {
        let sizes = query!(clGetProgramInfo(self.0, CL_PROGRAM_BINARY_SIZES)).unwrap();
        let sizes = sizes.chunks(size_of::<usize>()).map(|size| number(Ok(size.into())) as usize);
        let mut binaries = Vec::from_iter(sizes.map(|size| vec![0_u8; size]));
        let mut starts = Vec::from_iter(binaries.iter_mut().map(Vec::as_mut_ptr));
        let (size, starts) = (size_of_val(&starts[..]), starts.as_mut_ptr().cast());
        ok!(clGetProgramInfo(self.0, CL_PROGRAM_BINARIES, size, starts, null_mut()));
        binaries
    }

    /// Compiles for every device, with at most one header and the name by which it is included.
    pub fn compile(&self, options: &CStr, header: Option<(&Program, &CStr)>) -> cl_int {
        let name = header.map(|(_, name)| name.as_ptr());
        cl!(clCompileProgram(
            self.0,
            0,
            null(),
            options.as_ptr(),
            u32::from(header.is_some()),
            header.map_or(null(), |(program, _)| &program.0),
            name.as_ref().map_or(null(), from_ref),
            None,
            null_mut()
        ))
    }

    pub fn kernel_with(&self, name: &str, buffers: &[&Buffer]) -> Kernel {
        let kernel = self.kernel(name).unwrap();
        for (buffer, index) in buffers.iter().zip(0..) {
            assert_eq!(kernel.set(index, buffer.0), 0);
        }
        kernel
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel, cl_int> {
        let name = CString::new(name).unwrap();
        create!(clCreateKernel(self.0, name.as_ptr())).map(Kernel)
    }
}

impl Kernel {
    pub fn set<T>(&self, index: u32, value: T) -> cl_int {
        cl!(clSetKernelArg(self.0, index, size_of::<T>(), from_ref(&value).cast()))
    }
}

impl Buffer {
    pub fn part(&self, flags: u64, origin: usize, size: usize) -> Result<Buffer, cl_int> {
        let region = [origin, size];
        create!(clCreateSubBuffer(
            self.0,
            flags,
            CL_BUFFER_CREATE_TYPE_REGION,
            region.as_ptr().cast()
        ))
        .map(Buffer)
    }

    pub fn size(&self) -> usize {
        number(query!(clGetMemObjectInfo(self.0, CL_MEM_SIZE))) as usize
    }
}

/// Calls an enqueue function with a wait list, and returns its event or its error.
pub fn enqueue(
    after: &[&Event],
    call: impl FnOnce(u32, *const cl_event, *mut cl_event) -> cl_int,
) -> Result<Event, cl_int> {
    let (list, mut event): (Vec<_>, _) = (after.iter().map(|event| event.0).collect(), null_mut());
    match call(list.len() as u32, if list.is_empty() { null() } else { list.as_ptr() }, &mut event)
    {
        0 => Ok(Event(event)),
        error => Err(error),
    }
}

/// `enqueue` for a function whose last three arguments are left out.
macro_rules! enqueue {
    ($after:expr, $function:ident($($argument:expr),*)) => {
        $crate::support::host::enqueue($after, |count, list, event| cl!($function($($argument,)* count, list, event)))
    };
}

impl Queue {
    /// An empty `offset` or `local` is passed as null.
    pub fn try_launch(
        &self,
        kernel: &Kernel,
        [offset, global, local]: [&[usize]; 3],
        after: &[&Event],
    ) -> Result<Event, cl_int> {
        let [offset, local] =
            [offset, local].map(|sizes| if sizes.is_empty() { null() } else { sizes.as_ptr() });
        enqueue!(
            after,
            clEnqueueNDRangeKernel(
                self.0,
                kernel.0,
                global.len() as u32,
                offset,
                global.as_ptr(),
                local
            )
        )
    }

    pub fn launch(&self, kernel: &Kernel, global: &[usize], after: &[&Event]) -> Event {
        self.try_launch(kernel, [&[], global, &[]], after).unwrap()
    }

    pub fn fill(&self, buffer: &Buffer, byte: u8, after: &[&Event]) -> Event {
        enqueue!(
            after,
            clEnqueueFillBuffer(self.0, buffer.0, from_ref(&byte).cast(), 1, 0, buffer.size())
        )
        .unwrap()
    }

    pub fn marker(&self, after: &[&Event]) -> Event {
        enqueue!(after, clEnqueueMarkerWithWaitList(self.0)).unwrap()
    }

    pub fn barrier(&self, after: &[&Event]) -> Event {
        enqueue!(after, clEnqueueBarrierWithWaitList(self.0)).unwrap()
    }

    pub fn read(&self, buffer: &Buffer) -> Result<Vec<u8>, cl_int> {
        let mut bytes = vec![0xEE; buffer.size()];
        enqueue!(
            &[],
            clEnqueueReadBuffer(
                self.0,
                buffer.0,
                CL_TRUE,
                0,
                bytes.len(),
                bytes.as_mut_ptr().cast()
            )
        )
        .map(|_| bytes)
    }

    pub fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<(), cl_int> {
        enqueue!(
            &[],
            clEnqueueWriteBuffer(self.0, buffer.0, CL_TRUE, 0, bytes.len(), bytes.as_ptr().cast())
        )
        .map(drop)
    }

    /// A blocking map.
    pub fn map(
        &self,
        buffer: &Buffer,
        flags: u64,
        offset: usize,
        size: usize,
        after: &[&Event],
    ) -> Result<*mut u8, cl_int> {
        let mut pointer = null_mut();
        let map = |count, list, event| {
            let mapped = create!(clEnqueueMapBuffer(
                self.0, buffer.0, CL_TRUE, flags, offset, size, count, list, event
            ));
            mapped.map(|mapped| pointer = mapped.cast()).err().unwrap_or(0)
        };
        enqueue(after, map).map(|_| pointer)
    }

    pub fn unmap(&self, buffer: &Buffer, pointer: *mut u8) -> Result<Event, cl_int> {
        enqueue!(&[], clEnqueueUnmapMemObject(self.0, buffer.0, pointer.cast()))
    }

    pub fn finish(&self) -> cl_int {
        cl!(clFinish(self.0))
    }
}

impl Event {
    pub fn status(&self) -> cl_int {
        number(query!(clGetEventInfo(self.0, CL_EVENT_COMMAND_EXECUTION_STATUS))) as cl_int
    }

    pub fn ran_on(&self) -> String {
        text(query!(clGetEventInfo(self.0, 0x4FA0)))
    }

    pub fn wait(&self) -> Result<(), cl_int> {
        Some(cl!(clWaitForEvents(1, &self.0))).filter(|&status| status != 0).map_or(Ok(()), Err)
    }

    pub fn set(&self, status: cl_int) {
        ok!(clSetUserEventStatus(self.0, status));
    }

    /// The closure is never freed, so that a second call would be counted rather than crash.
    pub fn on<F: Fn(cl_event, cl_int) + Sync + 'static>(&self, trigger: cl_int, callback: F) {
        extern "C" fn call<F: Fn(cl_event, cl_int)>(
            event: cl_event,
            status: cl_int,
            closure: *mut c_void,
        ) {
            cl!(&*closure.cast::<F>())(event, status);
        }
        ok!(clSetEventCallback(
            self.0,
            trigger,
            Some(call::<F>),
            Box::into_raw(Box::new(callback)).cast()
        ));
    }
}

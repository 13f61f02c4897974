//! Another OpenCL driver's library, called through its own dispatch table and never through the loader.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use almacl_device::{Error, Fault, FaultKind};
use almacl_host::guest;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use opencl_sys as cl;
use opencl_sys::cl_icd::cl_icd_dispatch;
use parking_lot::ReentrantMutex;

/// Every copy of almacl has an extension function of this name, and no other driver does.
pub const MARK: &CStr = c"clIsAlmacl";

pub(super) type Raw = *mut c_void;

/// The error of one of the other driver's calls.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the companion's {call} gave the error {code}")]
pub(super) struct CallError {
    pub call: &'static str,
    pub code: cl::cl_int,
}

pub(super) type Result<T> = std::result::Result<T, CallError>;

impl From<CallError> for Fault {
    fn from(error: CallError) -> Self {
        Self::new(FaultKind::Foreign(error.code), error)
    }
}

impl From<CallError> for Error {
    /// Programs probe with calls that fail, and a failed build has its own log, so this is no warning.
    fn from(error: CallError) -> Self {
        Self::quiet(error.code, error)
    }
}

/// One platform of a driver, which stays loaded.
pub(super) struct Driver {
    pub platform: Raw,
    pub table: NonNull<cl_icd_dispatch>,
    pub name: String,
    /// The driver's major and minor OpenCL version. Its dispatch table has only the entries of that version.
    pub version: [u32; 2],
    /// Held during each call of a driver that is not safe on several threads.
    call_lock: Option<ReentrantMutex<()>>,
}

// SAFETY: OpenCL's objects may be used on any thread, and `call_lock` serves a driver that breaks that rule.
unsafe impl Send for Driver {}
// SAFETY: as above.
unsafe impl Sync for Driver {}

/// Calls an entry of a driver's dispatch table. Use it in an `unsafe` block that says why the arguments are
/// valid.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        let (driver, call): (&$crate::companion::driver::Driver, _) = (&$driver, stringify!($name));
        match (&raw const (*driver.table.as_ptr()).$name).read() {
            Some(entry) => Ok((call, driver.enter(|| entry($($argument),*)))),
            None => Err($crate::companion::driver::CallError { call, code: opencl_sys::CL_INVALID_OPERATION }),
        }
    }};
}
pub(super) use call;

/// Like `call!`, for an entry that returns a status.
macro_rules! check {
    ($($call:tt)*) => {
        $crate::companion::driver::call!($($call)*).and_then(|(call, code)| $crate::companion::driver::status(call, code))
    };
}
pub(super) use check;

/// Like `call!`, for an entry that ends in `errcode_ret`.
macro_rules! create {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        let mut code = opencl_sys::CL_SUCCESS;
        $crate::companion::driver::call!($driver, $name($($argument,)* &raw mut code))
            .and_then(|(call, raw)| $crate::companion::driver::status(call, code).map(|()| raw))
    }};
}
pub(super) use create;

/// The bytes of a query's answer.
macro_rules! query {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        let mut size = 0;
        $crate::companion::driver::check!($driver, $name($($argument,)* 0, std::ptr::null_mut(), &raw mut size)).and_then(|()| {
            let mut bytes = vec![0_u8; size];
            if size > 0 {
                $crate::companion::driver::check!($driver, $name($($argument,)* size, bytes.as_mut_ptr().cast(), std::ptr::null_mut()))?;
            }
            Ok(bytes)
        })
    }};
}
pub(super) use query;

pub(super) fn status(call: &'static str, code: cl::cl_int) -> Result<()> {
    if code == cl::CL_SUCCESS { Ok(()) } else { Err(CallError { call, code }) }
}

pub(super) fn text(answer: &[u8]) -> String {
    String::from_utf8_lossy(answer.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

impl Driver {
    /// The platforms of the driver in a library, or in the one that an `.icd` file names.
    pub(super) fn open(path: &Path) -> std::result::Result<Vec<Arc<Self>>, String> {
        let named = if path.extension() == Some(OsStr::new("icd")) {
            let text = bitstream_db::files::read_text(path, 4096);
            PathBuf::from(text.map_err(|error| error.to_string())?.trim())
        } else {
            path.to_owned()
        };
        type Lookup = unsafe extern "C" fn(*const c_char) -> *mut c_void;
        type List = unsafe extern "C" fn(cl::cl_uint, *mut Raw, *mut cl::cl_uint) -> cl::cl_int;
        // SAFETY: it is named as an OpenCL driver, whose entry points have these types. It is never closed.
        unsafe {
            let explain = |error: libloading::Error| {
                std::error::Error::source(&error).unwrap_or(&error).to_string()
            };
            let lookup_of = |library: Library| {
                Box::leak(Box::new(library))
                    .get::<Lookup>("clGetExtensionFunctionAddress")
                    .ok()
                    .map(|it| *it)
            };
            let lookup =
                lookup_of(Library::open(Some(&named), RTLD_NOW | RTLD_LOCAL).map_err(explain)?);
            let loader = Library::open(Some("libOpenCL.so.1"), RTLD_NOW | libc::RTLD_NOLOAD)
                .ok()
                .and_then(lookup_of);
            let lookup = lookup.ok_or("it is not an OpenCL driver")?;
            if loader.is_some_and(|loader| std::ptr::fn_addr_eq(loader, lookup)) {
                return Err("it is the loader, and not a driver".to_owned());
            } else if !lookup(MARK.as_ptr()).is_null() {
                return Err("it is almacl itself".to_owned());
            }
            let list = std::mem::transmute::<*mut c_void, Option<List>>(lookup(
                c"clIcdGetPlatformIDsKHR".as_ptr(),
            ));
            let (list, mut platforms, mut count) =
                (list.ok_or("it is not an installable OpenCL driver")?, [null_mut(); 16], 0);
            list(platforms.len() as u32, platforms.as_mut_ptr(), &raw mut count);
            Ok(platforms
                .into_iter()
                .take(count as usize)
                .filter_map(|platform| Self::of(platform))
                .collect())
        }
    }

    /// # Safety
    /// `platform` is null, or one of a driver's.
    unsafe fn of(platform: Raw) -> Option<Arc<Self>> {
        // SAFETY: every object of a driver's begins with the address of its table.
        let table = NonNull::new(*unsafe { platform.cast::<*mut cl_icd_dispatch>().as_ref() }?)?;
        let mut driver =
            Self { platform, table, name: String::new(), version: [1, 0], call_lock: None };
        // SAFETY: the platform is this driver's.
        let [name, version] = [cl::CL_PLATFORM_NAME, cl::CL_PLATFORM_VERSION]
            .map(|it| unsafe { query!(driver, clGetPlatformInfo(platform, it)) });
        let version = text(&version.ok()?);
        let (major, minor) = version.split(' ').nth(1)?.split_once('.')?;
        (driver.name, driver.version) =
            (text(&name.ok()?), [major.parse().ok()?, minor.parse().ok()?]);
        driver.call_lock = (driver.name == "Oclgrind").then(ReentrantMutex::default);
        (driver.version >= [1, 2]).then(|| driver.into())
    }

    pub(super) fn devices(&self) -> Vec<Raw> {
        let (mut devices, mut count) = ([null_mut(); 32], 0);
        // SAFETY: there is room for as many as it is told.
        let _ = unsafe {
            check!(
                self,
                clGetDeviceIDs(
                    self.platform,
                    cl::CL_DEVICE_TYPE_ALL,
                    32,
                    devices.as_mut_ptr(),
                    &raw mut count
                )
            )
        };
        devices.into_iter().take(count as usize).collect()
    }

    /// Whether the driver takes one call at a time. Such a driver also runs its commands only within a
    /// wait or a flush.
    pub(super) fn is_serial(&self) -> bool {
        self.call_lock.is_some()
    }

    /// Calls the driver. Its destructors run at exit with the application's, and it does not know of our
    /// threads, so those keep out of it from then on.
    pub(super) fn enter<T>(&self, call: impl FnOnce() -> T) -> T {
        guest::touch_application(|| {
            let _lock = self.call_lock.as_ref().map(ReentrantMutex::lock);
            call()
        })
    }

    pub(super) fn require(&self, version: [u32; 2], call: &'static str) -> Result<()> {
        status(
            call,
            if self.version >= version { cl::CL_SUCCESS } else { cl::CL_INVALID_OPERATION },
        )
    }
}

/// The `.icd` files in a loader's list of vendors, which may also be one file or library.
pub(super) fn listed_in(vendors: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(vendors) else { return vec![vendors.to_owned()] };
    let mut files = Vec::from_iter(
        entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.extension() == Some(OsStr::new("icd"))),
    );
    files.sort();
    files
}

/// Declares an object of the other driver's that is released when it is dropped.
macro_rules! owned {
    ($($name:ident $release:ident,)*) => {$(
        pub(super) struct $name(pub Arc<Driver>, pub Raw);

        // SAFETY: as for the driver.
        unsafe impl Send for $name {}
        // SAFETY: as for the driver.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: this holds one reference to it.
                let _ = unsafe { check!(self.0, $release(self.1)) };
            }
        }
    )*};
}

owned! {
    OwnContext clReleaseContext,
    OwnQueue clReleaseCommandQueue,
    OwnMemory clReleaseMemObject,
    OwnSampler clReleaseSampler,
    OwnProgram clReleaseProgram,
    OwnKernel clReleaseKernel,
    OwnEvent clReleaseEvent,
}

impl OwnQueue {
    /// If this fails, the events of the queue's commands will say so.
    pub(super) fn flush(&self) {
        // SAFETY: the queue is alive.
        let _ = unsafe { check!(self.0, clFlush(self.1)) };
    }

    pub(super) fn finish(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { check!(self.0, clFinish(self.1)) }
    }

    pub(super) fn marker(&self) -> Result<OwnEvent> {
        // SAFETY: the queue is alive, and there is no wait list.
        self.enqueue(|event| unsafe {
            check!(self.0, clEnqueueMarkerWithWaitList(self.1, 0, std::ptr::null(), event))
        })
    }

    /// Makes a call that enqueues one command, and returns the event that the call has stored.
    pub(super) fn enqueue(
        &self,
        call: impl FnOnce(*mut cl::cl_event) -> Result<()>,
    ) -> Result<OwnEvent> {
        let mut event = null_mut();
        call(&raw mut event)?;
        Ok(OwnEvent(self.0.clone(), event))
    }
}

impl OwnEvent {
    pub(super) fn status(&self) -> Result<cl::cl_int> {
        let (query, mut state) = (cl::CL_EVENT_COMMAND_EXECUTION_STATUS, cl::CL_QUEUED);
        // SAFETY: the event is alive, and the status has that size.
        unsafe {
            check!(self.0, clGetEventInfo(self.1, query, 4, (&raw mut state).cast(), null_mut()))
        }?;
        Ok(state)
    }
}

use std::ffi::{CString, c_char, c_void};
use std::ptr;
use std::sync::Arc;

use opencl_sys as cl;

use super::entry::{create, status};
use super::info::{self, Answer, list, size, uint};
use super::platform;
use super::pointers::{self, UserData, check_user_data, objects, required};
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Context, Device, Error, ErrorCallback, Platform, Result, ensure};

type RawErrorCallback =
    Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;
/// A callback that is given an object's handle.
pub(super) type ObjectCallback = Option<unsafe extern "C" fn(Raw, *mut c_void)>;

pub(super) unsafe extern "C" fn create_with_devices(
    properties: *const cl::cl_context_properties,
    count: cl::cl_uint,
    devices: *const Raw,
    notify: RawErrorCallback,
    user_data: *mut c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateContext", Raw::default(), errcode_ret, || {
            new_context(pointers::properties(properties), notify, user_data, || {
                objects(pointers::array(devices, count as usize))
            })
        })
    }
}

pub(super) unsafe extern "C" fn create_from_type(
    properties: *const cl::cl_context_properties,
    device_type: cl::cl_device_type,
    notify: RawErrorCallback,
    user_data: *mut c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    let devices = || platform::devices_of_type(platform::get()?, device_type);
    // SAFETY: the contract.
    unsafe {
        create("clCreateContextFromType", Raw::default(), errcode_ret, || {
            new_context(pointers::properties(properties), notify, user_data, devices)
        })
    }
}

/// # Safety
/// `callback` may be called with `user_data`, on any thread, for as long as the context lives.
unsafe fn new_context(
    properties: Vec<cl::cl_context_properties>,
    callback: RawErrorCallback,
    user_data: *mut c_void,
    devices: impl FnOnce() -> Result<Vec<Arc<Device>>>,
) -> Result<Raw> {
    check_properties(&properties)?;
    check_user_data(callback.is_some(), user_data)?;
    let user_data = UserData::new(user_data);
    let notify = callback.map(|callback| -> ErrorCallback {
        Box::new(move |sentence| {
            let sentence = CString::new(sentence.replace('\0', "")).unwrap_or_default();
            // SAFETY: the promise made to `new_context`.
            unsafe { callback(sentence.as_ptr(), ptr::null(), 0, user_data.get()) };
        })
    });
    Context::new(devices()?, properties, notify).map(handle::give)
}

fn check_properties(properties: &[cl::cl_context_properties]) -> Result<()> {
    let pairs = properties.as_chunks().0;
    for (index, &[name, value]) in pairs.iter().enumerate() {
        let is_new = pairs[..index].iter().all(|[earlier, _]| *earlier != name);
        ensure!(is_new, cl::CL_INVALID_PROPERTY, "the property {name:#x} is given twice");
        match (name, value) {
            (cl::CL_CONTEXT_PLATFORM, _) => {
                drop(handle::find::<Platform>(ptr::without_provenance_mut(value as usize))?)
            }
            (cl::CL_CONTEXT_INTEROP_USER_SYNC, 0 | 1) => {}
            _ => {
                return Err(Error::new(
                    cl::CL_INVALID_PROPERTY,
                    format!("the property {name:#x} = {value:#x} is not supported"),
                ));
            }
        }
    }
    Ok(())
}

info::query!(get_info, "clGetContextInfo", answer);

fn answer(context: Raw, query: u32) -> Result<Answer> {
    let context = handle::find::<Context>(context)?;
    Ok(match query {
        cl::CL_CONTEXT_REFERENCE_COUNT => uint(context.handle().references()),
        cl::CL_CONTEXT_NUM_DEVICES => uint(context.devices.len() as u32),
        cl::CL_CONTEXT_DEVICES => list(context.devices.iter().map(info::object)),
        cl::CL_CONTEXT_PROPERTIES => {
            list(context.properties.iter().map(|&word| size(word as usize)))
        }
        _ => return Err(info::unknown(query)),
    })
}

pub(super) unsafe extern "C" fn set_destructor(
    context: Raw,
    callback: ObjectCallback,
    user_data: *mut c_void,
) -> cl::cl_int {
    status("clSetContextDestructorCallback", context, || {
        // SAFETY: the contract.
        handle::find::<Context>(context)?
            .destructors
            .push(unsafe { destructor(context, callback, user_data) }?)
    })
}

/// # Safety
/// `callback` may be called once with `object` and `user_data`, on any thread.
pub(super) unsafe fn destructor(
    object: Raw,
    callback: ObjectCallback,
    user_data: *mut c_void,
) -> Result<impl FnOnce() + Send> {
    let (callback, object, user_data) =
        (required(callback, "the callback")?, UserData::new(object), UserData::new(user_data));
    // SAFETY: the caller's promise.
    Ok(move || unsafe { callback(object.get(), user_data.get()) })
}

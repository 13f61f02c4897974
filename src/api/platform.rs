//! The platform, and the list of its devices.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use opencl_sys as cl;

use super::entry::status;
use super::extensions;
use super::identity::{NUMERIC_VERSION, VENDOR, VERSION, profile_of};
use super::info::{self, Answer, string, uint, ulong};
use super::pointers::{Out, list_handles};
use super::process;
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Device, Error, Platform, Result, ensure};
use crate::summary;

/// The platform, which is looked for once.
pub(super) fn get() -> Result<&'static Arc<Platform>> {
    static PLATFORM: OnceLock<Option<Arc<Platform>>> = OnceLock::new();
    let discover = || {
        process::start_logging();
        let platform = Platform::discover().inspect_err(|error| log::error!("{error}")).ok()??;
        // This comes after the companions are loaded, so that our exit handler runs before their destructors.
        process::watch_fork_and_exit();
        Some(platform)
    };
    (PLATFORM.get_or_init(discover).as_ref())
        .ok_or_else(|| Error::quiet(cl::CL_PLATFORM_NOT_FOUND_KHR, "no board is configured"))
}

/// Looks up a platform's handle. Null stands for the only platform.
pub(super) fn find(raw: Raw) -> Result<Arc<Platform>> {
    match get() {
        Ok(platform) if raw.is_null() => Ok(platform.clone()),
        _ => handle::find(raw),
    }
}

pub(super) unsafe extern "C" fn get_ids(
    room: cl::cl_uint,
    platforms: *mut Raw,
    count: *mut cl::cl_uint,
) -> cl::cl_int {
    // SAFETY: the contract.
    let (platforms, count) = unsafe { (Out::new(platforms), Out::new(count)) };
    status("clGetPlatformIDs", Raw::default(), || {
        list_handles(room, &platforms, &count, || Ok(vec![handle::of(get()?)]))
    })
}

info::query!(get_info, "clGetPlatformInfo", answer);

fn answer(platform: Raw, query: u32) -> Result<Answer> {
    let platform = find(platform)?;
    Ok(match query {
        cl::CL_PLATFORM_PROFILE => profile_of(&platform.devices[0]),
        cl::CL_PLATFORM_VERSION => string(VERSION),
        cl::CL_PLATFORM_NUMERIC_VERSION => uint(NUMERIC_VERSION),
        cl::CL_PLATFORM_NAME | cl::CL_PLATFORM_VENDOR => string(VENDOR),
        cl::CL_PLATFORM_EXTENSIONS => extensions::names(&platform.devices),
        cl::CL_PLATFORM_EXTENSIONS_WITH_VERSION => extensions::with_versions(&platform.devices),
        cl::CL_PLATFORM_HOST_TIMER_RESOLUTION => ulong(1),
        cl::CL_PLATFORM_ICD_SUFFIX_KHR => string("ALMACL"),
        _ => return Err(info::unknown(query)),
    })
}

pub(super) unsafe extern "C" fn get_device_ids(
    platform: Raw,
    device_type: cl::cl_device_type,
    room: cl::cl_uint,
    devices: *mut Raw,
    count: *mut cl::cl_uint,
) -> cl::cl_int {
    // SAFETY: the contract.
    let (devices, count) = unsafe { (Out::new(devices), Out::new(count)) };
    status("clGetDeviceIDs", platform, || {
        let platform = find(platform)?;
        list_handles(room, &devices, &count, || {
            Ok(devices_of_type(&platform, device_type)?.iter().map(handle::of).collect())
        })
    })
}

pub(super) fn devices_of_type(
    platform: &Platform,
    wanted: cl::cl_device_type,
) -> Result<Vec<Arc<Device>>> {
    let is_valid =
        wanted == cl::CL_DEVICE_TYPE_ALL || (1..cl::CL_DEVICE_TYPE_CUSTOM << 1).contains(&wanted);
    ensure!(is_valid, cl::CL_INVALID_DEVICE_TYPE, "{wanted:#x} is not a device type");
    let mut found = Vec::new();
    for (index, device) in platform.devices.iter().enumerate() {
        let is_wanted_as_default = index == 0 && wanted & cl::CL_DEVICE_TYPE_DEFAULT != 0;
        if is_wanted_as_default || wanted & device.found_as() != 0 {
            found.push(device.clone());
        }
    }
    if found.is_empty() {
        let why = "no device is of that type; boards are of CL_DEVICE_TYPE_ACCELERATOR, unless \
            ALMACL_DEVICE_TYPE is gpu or cpu";
        summary::note_missing_device();
        return Err(Error::quiet(cl::CL_DEVICE_NOT_FOUND, why));
    }
    Ok(found)
}

pub(super) extern "C" fn unload_compiler() -> cl::cl_int {
    cl::CL_SUCCESS
}

pub(super) extern "C" fn unload_platform_compiler(platform: *mut c_void) -> cl::cl_int {
    status("clUnloadPlatformCompiler", platform, || handle::find::<Platform>(platform).map(drop))
}

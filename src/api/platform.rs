//! The platform, and the list of its devices.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use opencl_sys as cl;

use super::entry::status;
use super::info::{self, Answer, list, named_version, string, uint, ulong};
use super::pointers::{Out, list_handles};
use super::process;
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Device, Error, Platform, Result, ensure};

pub(super) const VENDOR: &str = "almacl";
/// A device without a compiler has to be of this profile.
pub(super) const PROFILE: &str = "EMBEDDED_PROFILE";
pub(super) const VERSION: &str = concat!("OpenCL 3.0 almacl ", env!("CARGO_PKG_VERSION"));
pub(super) const NUMERIC_VERSION: u32 = info::version(3, 0);
pub(super) const ICD_EXTENSION: &str = "cl_khr_icd";

/// The platform, which is looked for once.
pub(super) fn get() -> Result<&'static Arc<Platform>> {
    static PLATFORM: OnceLock<Option<Arc<Platform>>> = OnceLock::new();
    let discover = || {
        process::start_logging();
        let platform = Platform::discover().inspect_err(|error| log::error!("{error}")).ok()??;
        // After the companions are loaded, so that exit comes to us before their destructors.
        process::watch_fork_and_exit();
        Some(platform)
    };
    (PLATFORM.get_or_init(discover).as_ref())
        .ok_or_else(|| Error::quiet(cl::CL_PLATFORM_NOT_FOUND_KHR, "no board is configured"))
}

/// Null stands for the only platform.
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
        cl::CL_PLATFORM_PROFILE => match &platform.devices[0].companion {
            Some(companion) => Answer(companion.query(cl::CL_DEVICE_PROFILE)?),
            None => string(PROFILE),
        },
        cl::CL_PLATFORM_VERSION => string(VERSION),
        cl::CL_PLATFORM_NUMERIC_VERSION => uint(NUMERIC_VERSION),
        cl::CL_PLATFORM_NAME | cl::CL_PLATFORM_VENDOR => string(VENDOR),
        cl::CL_PLATFORM_EXTENSIONS => string(ICD_EXTENSION),
        cl::CL_PLATFORM_EXTENSIONS_WITH_VERSION => {
            list([named_version(ICD_EXTENSION, info::version(1, 0))])
        }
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

/// `ALL` and `DEFAULT` include custom devices, or most programs could not find one.
pub(super) fn devices_of_type(
    platform: &Platform,
    wanted: cl::cl_device_type,
) -> Result<Vec<Arc<Device>>> {
    let is_valid =
        wanted == cl::CL_DEVICE_TYPE_ALL || (1..cl::CL_DEVICE_TYPE_CUSTOM << 1).contains(&wanted);
    ensure!(is_valid, cl::CL_INVALID_DEVICE_TYPE, "{wanted:#x} is not a device type");
    let is_wanted = |&(index, device): &(usize, &Arc<Device>)| {
        let own =
            device.companion.as_ref().map_or(cl::CL_DEVICE_TYPE_CUSTOM, |own| own.device_type());
        wanted & (own | if index == 0 { cl::CL_DEVICE_TYPE_DEFAULT } else { 0 }) != 0
    };
    let found = Vec::from_iter(
        platform.devices.iter().enumerate().filter(is_wanted).map(|(_, device)| device.clone()),
    );
    Some(found).filter(|found| !found.is_empty()).ok_or_else(|| {
        Error::quiet(
            cl::CL_DEVICE_NOT_FOUND,
            "no device is of that type; boards are of CL_DEVICE_TYPE_CUSTOM",
        )
    })
}

pub(super) extern "C" fn unload_compiler() -> cl::cl_int {
    cl::CL_SUCCESS
}

pub(super) extern "C" fn unload_platform_compiler(platform: *mut c_void) -> cl::cl_int {
    status("clUnloadPlatformCompiler", platform, || handle::find::<Platform>(platform).map(drop))
}

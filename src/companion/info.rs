//! What a companion says of itself: its own driver's answers, less the features that are not forwarded.

use almacl_device::{ALIGNMENT, Capabilities, DeviceInfo};
use opencl_sys as cl;

use super::driver::text;
use super::raw_device::RawDevice;

/// Extensions that are only about the kernel language and the formats of images, by how their names begin.
const FORWARDED: [&str; 14] = [
    "cl_khr_3d_image_writes",
    "cl_khr_byte_addressable_store",
    "cl_khr_depth_images",
    "cl_khr_expect_assume",
    "cl_khr_extended_bit_ops",
    "cl_khr_fp16",
    "cl_khr_fp64",
    "cl_khr_global_int32_",
    "cl_khr_int64_",
    "cl_khr_local_int32_",
    "cl_khr_spirv_",
    "cl_khr_subgroup_",
    "cl_khr_work_group_uniform_arithmetic",
    "cles_khr_int64",
];
/// Words in the names of the language features that are not forwarded.
const WITHHELD_FEATURES: [&str; 3] = ["pipes", "device_enqueue", "_ext_"];
const NAME_VERSION_SIZE: usize = 4 + cl::CL_NAME_VERSION_MAX_NAME_SIZE;

/// `None` for a device that does not answer.
pub(super) fn device_info(device: &RawDevice) -> Option<DeviceInfo> {
    Some(DeviceInfo {
        name: text(&device.query(cl::CL_DEVICE_NAME).ok()?),
        compute_units: device.number(cl::CL_DEVICE_MAX_COMPUTE_UNITS) as u32,
        clock_mhz: device.number(cl::CL_DEVICE_MAX_CLOCK_FREQUENCY) as u32,
        address_bits: device.number(cl::CL_DEVICE_ADDRESS_BITS) as u32,
        memory_size: device.number(cl::CL_DEVICE_GLOBAL_MEM_SIZE),
        max_allocation: device.number(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE),
    })
}

pub(super) fn capabilities(device: &RawDevice) -> Capabilities {
    // The bit for the default device is our platform's to give.
    let device_type = device.number(cl::CL_DEVICE_TYPE) & !cl::CL_DEVICE_TYPE_DEFAULT;
    let all = text(&device.query(cl::CL_DEVICE_EXTENSIONS).unwrap_or_default());
    let is_forwarded = |name: &&str| FORWARDED.iter().any(|start| name.starts_with(start));
    Capabilities {
        device_type,
        found_as: device_type,
        extensions: all.split(' ').filter(is_forwarded).map(str::to_owned).collect(),
        max_work_group_size: device.number(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE),
        reports_ran_on: false,
        language: None,
    }
}

/// `None` where the runtime answers: for its own features, and for those that are absent.
pub(super) fn answer(device: &RawDevice, query: cl::cl_device_info) -> Option<Vec<u8>> {
    match query {
        cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN => {
            let bits = device.number(query).max(8 * ALIGNMENT) as u32;
            Some(bits.to_ne_bytes().into())
        }
        cl::CL_DEVICE_OPENCL_C_FEATURES => {
            let is_forwarded = |entry: &&[u8]| {
                let name = String::from_utf8_lossy(entry);
                !WITHHELD_FEATURES.iter().any(|word| name.contains(word))
            };
            let all = device.query(query).ok()?;
            Some(all.chunks(NAME_VERSION_SIZE).filter(is_forwarded).flatten().copied().collect())
        }
        cl::CL_DEVICE_VENDOR_ID..=cl::CL_DEVICE_MAX_SAMPLERS
        | cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE
        | cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE
        | cl::CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS
        | cl::CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE..=cl::CL_DEVICE_COMPILER_AVAILABLE
        | cl::CL_DEVICE_NAME..=cl::CL_DEVICE_PROFILE
        | cl::CL_DEVICE_DOUBLE_FP_CONFIG..=cl::CL_DEVICE_LINKER_AVAILABLE
        | cl::CL_DEVICE_PRINTF_BUFFER_SIZE
        | cl::CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE
        | cl::CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE
        | cl::CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT
            ..=cl::CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS
        | cl::CL_DEVICE_ILS_WITH_VERSION
        | cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES..=cl::CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT => {
            device.query(query).ok()
        }
        _ => None,
    }
}

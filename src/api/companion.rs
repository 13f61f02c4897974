//! What a companion's device says of itself: its own driver's answers, less the features that are not forwarded.

use almacl_device::ALIGNMENT;
use opencl_sys as cl;

use super::info::{Answer, list, named_version, string, uint, ulong, version};
use crate::companion::Companion;

/// Extensions that are only about the kernel language, by how their names begin.
const FORWARDED: [&str; 12] = [
    "cl_khr_byte_addressable_store",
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
const WITHHELD_FEATURES: [&str; 4] = ["image", "pipes", "device_enqueue", "_ext_"];
const NAME_VERSION_SIZE: usize = 4 + cl::CL_NAME_VERSION_MAX_NAME_SIZE;

/// `None` where it answers as a board does: for the runtime's own features, and for those that are absent.
pub(super) fn answer(companion: &Companion, query: u32) -> Option<Answer> {
    let extensions = || {
        let all =
            String::from_utf8_lossy(&companion.query(cl::CL_DEVICE_EXTENSIONS).unwrap_or_default())
                .into_owned();
        let kept = all
            .split([' ', '\0'])
            .filter(|name| FORWARDED.iter().any(|start| name.starts_with(start)));
        Vec::from_iter(kept.chain([super::platform::ICD_EXTENSION]).map(str::to_owned))
    };
    Some(match query {
        cl::CL_DEVICE_TYPE => ulong(companion.device_type()),
        cl::CL_DEVICE_EXTENSIONS => string(extensions().join(" ")),
        cl::CL_DEVICE_EXTENSIONS_WITH_VERSION => {
            list(extensions().iter().map(|name| named_version(name, version(1, 0))))
        }
        cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN => {
            uint(companion.number(query).max(8 * ALIGNMENT) as u32)
        }
        cl::CL_DEVICE_OPENCL_C_FEATURES => {
            let all = companion.query(query).ok()?;
            let is_kept = |entry: &&[u8]| {
                !WITHHELD_FEATURES.iter().any(|word| String::from_utf8_lossy(entry).contains(word))
            };
            list(all.chunks(NAME_VERSION_SIZE).filter(is_kept).map(|entry| Answer(entry.into())))
        }
        cl::CL_DEVICE_VENDOR_ID..=cl::CL_DEVICE_ADDRESS_BITS
        | cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE
        | cl::CL_DEVICE_MAX_PARAMETER_SIZE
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
            Answer(companion.query(query).ok()?)
        }
        _ => return None,
    })
}

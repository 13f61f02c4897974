//! What a board that has a compiler says of the language that it takes.

use almacl_device::Language;
use opencl_sys as cl;

use super::info::{Answer, boolean, list, named_version, size, string, uint, ulong, version};

/// The compiler's arithmetic is exact in all of these respects, on the CPU and in hardware.
const FLOATING_POINT: u64 =
    cl::CL_FP_DENORM | cl::CL_FP_INF_NAN | cl::CL_FP_ROUND_TO_NEAREST | cl::CL_FP_FMA;
const CONVERSIONS: u64 = cl::CL_FP_ROUND_TO_ZERO | cl::CL_FP_ROUND_TO_INF;

/// `None` for a query that is not about the language.
pub(super) fn answer(language: &Language, query: cl::cl_device_info) -> Option<Answer> {
    let named = |name, versions: &[(u32, u32)]| {
        list(versions.iter().map(|&(major, minor)| named_version(name, version(major, minor))))
    };
    Some(match query {
        cl::CL_DEVICE_COMPILER_AVAILABLE | cl::CL_DEVICE_LINKER_AVAILABLE => boolean(true),
        cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS => named("OpenCL C", language.versions),
        cl::CL_DEVICE_OPENCL_C_FEATURES => {
            list(language.features.iter().map(|name| named_version(name, version(3, 0))))
        }
        cl::CL_DEVICE_ILS_WITH_VERSION => named("SPIR-V", language.spirv_versions),
        cl::CL_DEVICE_IL_VERSION => {
            let names = language
                .spirv_versions
                .iter()
                .map(|(major, minor)| format!("SPIR-V_{major}.{minor}"));
            string(names.collect::<Vec<_>>().join(" "))
        }
        cl::CL_DEVICE_SINGLE_FP_CONFIG => {
            ulong(FLOATING_POINT | CONVERSIONS | cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
        }
        cl::CL_DEVICE_DOUBLE_FP_CONFIG => ulong(FLOATING_POINT | CONVERSIONS),
        cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE => {
            uint(1)
        }
        cl::CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => size(16),
        cl::CL_DEVICE_PRINTF_BUFFER_SIZE => size(1 << 20),
        _ => return None,
    })
}

//! What a device can do, beyond what the runtime does for all of them.

use std::sync::LazyLock;

use opencl_sys as cl;

#[derive(Clone, Debug)]
pub struct Capabilities {
    /// The value of `CL_DEVICE_TYPE`.
    pub device_type: cl::cl_device_type,
    /// The types by which `clGetDeviceIDs` finds the device. They include its own.
    pub found_as: cl::cl_device_type,
    /// The device's own extensions.
    pub extensions: Vec<String>,
    pub max_work_group_size: u64,
    /// Whether the event of a launch says if it ran on the board or on the CPU.
    pub reports_ran_on: bool,
    /// `None` for a device that has no compiler, or that answers the queries about it by itself.
    pub language: Option<Language>,
}

/// The language that a board's compiler takes. A version is a major and a minor number.
#[derive(Clone, Debug)]
pub struct Language {
    pub is_full_profile: bool,
    pub versions: &'static [(u32, u32)],
    pub features: &'static [&'static str],
    pub spirv_versions: &'static [(u32, u32)],
}

impl Capabilities {
    /// The largest work-group of any board. It never depends on the board or on the installed tools,
    /// because libraries generate their source from it.
    pub const BOARD_WORK_GROUP_SIZE: u64 = 256;
    /// The local memory of any board, in bytes. It is the least that the full profile allows.
    pub const BOARD_LOCAL_MEMORY: u64 = 32 << 10;

    /// The capabilities that every board has.
    pub fn of_board() -> &'static Self {
        static BOARD: LazyLock<Capabilities> = LazyLock::new(|| Capabilities {
            device_type: cl::CL_DEVICE_TYPE_ACCELERATOR,
            // Programs that were written for AFOCL ask for a custom device.
            found_as: cl::CL_DEVICE_TYPE_ACCELERATOR | cl::CL_DEVICE_TYPE_CUSTOM,
            extensions: BOARD_EXTENSIONS.map(str::to_owned).into(),
            max_work_group_size: Capabilities::BOARD_WORK_GROUP_SIZE,
            reports_ran_on: true,
            language: None,
        });
        &BOARD
    }
}

/// A board's extensions. The last five are about OpenCL C, and every device must list them, even without a
/// compiler.
const BOARD_EXTENSIONS: [&str; 7] = [
    "cl_almacl_ran_on",
    "cl_khr_priority_hints",
    "cl_khr_byte_addressable_store",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
];

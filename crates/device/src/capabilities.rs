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
}

impl Capabilities {
    /// The largest work-group of any board. It never depends on the board or on the installed tools,
    /// because libraries generate their source from it.
    pub const BOARD_WORK_GROUP_SIZE: u64 = 1024;

    /// The capabilities that every board has.
    pub fn of_board() -> &'static Self {
        static BOARD: LazyLock<Capabilities> = LazyLock::new(|| Capabilities {
            device_type: cl::CL_DEVICE_TYPE_CUSTOM,
            found_as: cl::CL_DEVICE_TYPE_CUSTOM,
            extensions: BOARD_EXTENSIONS.map(str::to_owned).into(),
            max_work_group_size: Capabilities::BOARD_WORK_GROUP_SIZE,
            reports_ran_on: true,
        });
        &BOARD
    }
}

/// The last five are about OpenCL C. Every device must list them, with a compiler or without.
const BOARD_EXTENSIONS: [&str; 7] = [
    "cl_almacl_ran_on",
    "cl_khr_priority_hints",
    "cl_khr_byte_addressable_store",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
];

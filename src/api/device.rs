//! The answers of `clGetDeviceInfo`.

use std::time::Instant;

use almacl_device::{ALIGNMENT, Capabilities};
use opencl_sys as cl;

use super::entry::status;
use super::identity::{self, QUEUE_PROPERTIES};
use super::info::{self, Answer, boolean, list, named_version, pointer, size, string, uint, ulong};
use super::pointers::Out;
use super::{extensions, language, platform};
use crate::recording::recorder;
use crate::runtime::handle::{self, Raw};
use crate::runtime::operation::OPERATIONS;
use crate::runtime::{Device, Platform, Result, ensure};

info::query!(get_info, "clGetDeviceInfo", answer);

fn answer(device: Raw, query: u32) -> Result<Answer> {
    let device = handle::find::<Device>(device)?;
    if let Some(bytes) = device.backend.answer_query(query) {
        return Ok(Answer(bytes));
    }
    let (facts, capabilities) = (device.backend.info(), device.backend.capabilities());
    if let Some(answer) = capabilities.language.as_ref().and_then(|it| language::answer(it, query))
    {
        return Ok(answer);
    }
    let work_group_size = capabilities.max_work_group_size as usize;
    // A database that cannot be read has been logged, and leaves a device with no kernels.
    let kernel_names = || {
        let kernels = device.backend.built_in_kernels().and_then(|built_ins| built_ins.list().ok());
        let mut names =
            Vec::from_iter(kernels.iter().flatten().map(|it| it.description.name.clone()));
        for (operation, kernel) in OPERATIONS {
            if names.iter().any(|name| name == kernel) {
                names.push(operation.to_owned());
            }
        }
        names.into_iter()
    };
    Ok(match query {
        cl::CL_DEVICE_NAME => string(&facts.name),
        cl::CL_DEVICE_PLATFORM => info::object(platform::get()?),
        cl::CL_DEVICE_MAX_COMPUTE_UNITS => uint(facts.compute_units),
        cl::CL_DEVICE_MAX_CLOCK_FREQUENCY => uint(facts.clock_mhz),
        cl::CL_DEVICE_ADDRESS_BITS => uint(facts.address_bits),
        cl::CL_DEVICE_GLOBAL_MEM_SIZE => ulong(facts.memory_size),
        cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE | cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE => {
            ulong(facts.max_allocation)
        }
        cl::CL_DEVICE_BUILT_IN_KERNELS => string(kernel_names().collect::<Vec<_>>().join(";")),
        // A kernel's name always means one behaviour, whichever image runs it, so its version never changes.
        cl::CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION => {
            list(kernel_names().map(|name| named_version(&name, info::version(1, 0))))
        }
        cl::CL_DEVICE_TYPE => ulong(device.device_type),
        cl::CL_DEVICE_SVM_CAPABILITIES => {
            ulong(device.backend.svm_support().map_or(0, |_| cl::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER))
        }
        cl::CL_DEVICE_PROFILE => identity::profile_of(&device),
        cl::CL_DEVICE_EXTENSIONS => extensions::names(std::slice::from_ref(&device)),
        cl::CL_DEVICE_EXTENSIONS_WITH_VERSION => {
            extensions::with_versions(std::slice::from_ref(&device))
        }
        cl::CL_DEVICE_MAX_WORK_ITEM_SIZES => list([work_group_size; 3].map(size)),
        cl::CL_DEVICE_MAX_WORK_GROUP_SIZE => size(work_group_size),
        _ => common(query).or_else(|| absent(query)).ok_or_else(|| info::unknown(query))?,
    })
}

/// Answers the queries that are the same for every board.
fn common(query: u32) -> Option<Answer> {
    let atomics = cl::CL_DEVICE_ATOMIC_ORDER_RELAXED | cl::CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP;
    Some(match query {
        cl::CL_DEVICE_VENDOR => string(identity::VENDOR),
        cl::CL_DEVICE_VERSION => string(identity::VERSION),
        cl::CL_DEVICE_NUMERIC_VERSION => uint(identity::NUMERIC_VERSION),
        cl::CL_DRIVER_VERSION => match recorder() {
            // Libraries key their caches of binaries by this, and a cached binary would hide its source.
            Some(recorder) => {
                string(format!("{}+recording.{}", env!("CARGO_PKG_VERSION"), recorder.id))
            }
            None => string(env!("CARGO_PKG_VERSION")),
        },
        cl::CL_DEVICE_OPENCL_C_VERSION => string("OpenCL C 1.2 "),
        cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS => {
            list([0, 1, 2].map(|minor| named_version("OpenCL C", info::version(1, minor))))
        }
        // The specification gives this value for a device that has not passed the conformance tests.
        cl::CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED => string("v0000-01-01-00"),
        cl::CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR => {
            ulong(cl::CL_COMMAND_BUFFER_CAPABILITY_KERNEL_PRINTF_KHR)
        }
        cl::CL_DEVICE_COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR => ulong(QUEUE_PROPERTIES),
        cl::CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR => ulong(0),
        // Libraries size their kernels by the least that any device of the context has.
        cl::CL_DEVICE_LOCAL_MEM_SIZE => ulong(Capabilities::BOARD_LOCAL_MEMORY),
        cl::CL_DEVICE_LOCAL_MEM_TYPE => uint(cl::CL_LOCAL),
        cl::CL_DEVICE_AVAILABLE
        | cl::CL_DEVICE_ENDIAN_LITTLE
        | cl::CL_DEVICE_PREFERRED_INTEROP_USER_SYNC => boolean(true),
        cl::CL_DEVICE_EXECUTION_CAPABILITIES => ulong(cl::CL_EXEC_KERNEL),
        cl::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => ulong(QUEUE_PROPERTIES),
        cl::CL_DEVICE_PROFILING_TIMER_RESOLUTION
        | cl::CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => size(1),
        cl::CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => uint(3),
        cl::CL_DEVICE_MAX_PARAMETER_SIZE | cl::CL_DEVICE_PRINTF_BUFFER_SIZE => size(1024),
        cl::CL_DEVICE_MAX_CONSTANT_ARGS => uint(8),
        cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN => uint(8 * ALIGNMENT as u32),
        cl::CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE => uint(ALIGNMENT as u32),
        cl::CL_DEVICE_SINGLE_FP_CONFIG => ulong(cl::CL_FP_ROUND_TO_NEAREST | cl::CL_FP_INF_NAN),
        cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES => ulong(atomics),
        cl::CL_DEVICE_ATOMIC_FENCE_CAPABILITIES => {
            ulong(atomics | cl::CL_DEVICE_ATOMIC_ORDER_ACQ_REL)
        }
        cl::CL_DEVICE_PARTITION_PROPERTIES => list([size(0)]),
        cl::CL_DEVICE_REFERENCE_COUNT
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_INT
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT => uint(1),
        _ => return None,
    })
}

/// The features that no board has. Each is answered with a zero, or nothing, of its own type.
fn absent(query: u32) -> Option<Answer> {
    Some(match query {
        cl::CL_DEVICE_COMPILER_AVAILABLE
        | cl::CL_DEVICE_LINKER_AVAILABLE
        | cl::CL_DEVICE_IMAGE_SUPPORT
        | cl::CL_DEVICE_PIPE_SUPPORT
        | cl::CL_DEVICE_ERROR_CORRECTION_SUPPORT
        | cl::CL_DEVICE_HOST_UNIFIED_MEMORY
        | cl::CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS
        | cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT
        | cl::CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT
        | cl::CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT => boolean(false),
        cl::CL_DEVICE_VENDOR_ID
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF
        | cl::CL_DEVICE_MAX_READ_IMAGE_ARGS
        | cl::CL_DEVICE_MAX_WRITE_IMAGE_ARGS
        | cl::CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS
        | cl::CL_DEVICE_MAX_SAMPLERS
        | cl::CL_DEVICE_IMAGE_PITCH_ALIGNMENT
        | cl::CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT
        | cl::CL_DEVICE_MAX_PIPE_ARGS
        | cl::CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS
        | cl::CL_DEVICE_PIPE_MAX_PACKET_SIZE
        | cl::CL_DEVICE_GLOBAL_MEM_CACHE_TYPE
        | cl::CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE
        | cl::CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE
        | cl::CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE
        | cl::CL_DEVICE_MAX_ON_DEVICE_QUEUES
        | cl::CL_DEVICE_MAX_ON_DEVICE_EVENTS
        | cl::CL_DEVICE_PARTITION_MAX_SUB_DEVICES
        | cl::CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT
        | cl::CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT
        | cl::CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT
        | cl::CL_DEVICE_MAX_NUM_SUB_GROUPS => uint(0),
        cl::CL_DEVICE_DOUBLE_FP_CONFIG
        | cl::CL_DEVICE_HALF_FP_CONFIG
        | cl::CL_DEVICE_GLOBAL_MEM_CACHE_SIZE
        | cl::CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES
        | cl::CL_DEVICE_PARTITION_AFFINITY_DOMAIN
        | cl::CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES => ulong(0),
        cl::CL_DEVICE_IMAGE2D_MAX_WIDTH
        | cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT
        | cl::CL_DEVICE_IMAGE3D_MAX_WIDTH
        | cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT
        | cl::CL_DEVICE_IMAGE3D_MAX_DEPTH
        | cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE
        | cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE
        | cl::CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE
        | cl::CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE => size(0),
        cl::CL_DEVICE_PARENT_DEVICE => pointer(Raw::default()),
        cl::CL_DEVICE_IL_VERSION => string(""),
        cl::CL_DEVICE_ILS_WITH_VERSION
        | cl::CL_DEVICE_OPENCL_C_FEATURES
        | cl::CL_DEVICE_PARTITION_TYPE => list([]),
        _ => return None,
    })
}

/// Only checks the handle. Every device is a root device, and those have no reference count.
pub(super) extern "C" fn retain_or_release(device: Raw) -> cl::cl_int {
    super::entry::count("clRetainDevice or clReleaseDevice", device, || {
        handle::find::<Device>(device).map(drop)
    })
}

pub(super) unsafe extern "C" fn get_both_timers(
    device: Raw,
    on_device: *mut u64,
    on_host: *mut u64,
) -> cl::cl_int {
    // SAFETY: the contract.
    let timers = unsafe { [Out::new(on_device), Out::new(on_host)] };
    status("clGetDeviceAndHostTimer", device, || read_clock(device, &timers))
}

pub(super) unsafe extern "C" fn get_host_timer(device: Raw, on_host: *mut u64) -> cl::cl_int {
    // SAFETY: the contract.
    let timer = unsafe { Out::new(on_host) };
    status("clGetHostTimer", device, || read_clock(device, &[timer]))
}

fn read_clock(device: Raw, timers: &[Out<u64>]) -> Result<()> {
    handle::find::<Device>(device)?;
    ensure!(
        timers.iter().all(Out::is_wanted),
        cl::CL_INVALID_VALUE,
        "a timestamp's pointer is null"
    );
    let now = Platform::timestamp(Instant::now());
    timers.iter().for_each(|timer| timer.set(now));
    Ok(())
}

use almacl_device::Priority;
use opencl_sys as cl;

use super::entry::{create, status};
use super::identity::QUEUE_PROPERTIES;
use super::info::{self, Answer, list, pointer, uint, ulong};
use super::pointers;
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Error, Queue, Result, ensure};

/// `CL_QUEUE_PRIORITY_KHR`
const QUEUE_PRIORITY: u32 = 0x1096;

pub(super) unsafe extern "C" fn create_with_flags(
    context: Raw,
    device: Raw,
    flags: u64,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateCommandQueue", context, errcode_ret, || {
            new_queue(context, device, flags, Vec::new())
        })
    }
}

pub(super) unsafe extern "C" fn create_with_properties(
    context: Raw,
    device: Raw,
    properties: *const cl::cl_queue_properties,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateCommandQueueWithProperties", context, errcode_ret, || {
            new_queue(context, device, 0, pointers::properties(properties))
        })
    }
}

fn new_queue(context: Raw, device: Raw, flags: u64, property_list: Vec<u64>) -> Result<Raw> {
    const ON_DEVICE: u64 = cl::CL_QUEUE_ON_DEVICE | cl::CL_QUEUE_ON_DEVICE_DEFAULT;
    let (context, device) = (handle::find(context)?, handle::find(device)?);
    let (mut flags, mut priority, mut seen, mut unknown) =
        (flags, Priority::default(), Vec::new(), None);
    for &[name, value] in property_list.as_chunks().0 {
        ensure!(
            !seen.contains(&name),
            cl::CL_INVALID_VALUE,
            "the queue property {name:#x} is given twice"
        );
        seen.push(name);
        match (u32::try_from(name), value) {
            (Ok(cl::CL_QUEUE_PROPERTIES), _) => flags = value,
            (Ok(QUEUE_PRIORITY), 1) => priority = Priority::High,
            (Ok(QUEUE_PRIORITY), 2) => priority = Priority::Medium,
            (Ok(QUEUE_PRIORITY), 4) => priority = Priority::Low,
            (Ok(QUEUE_PRIORITY), _) => {
                return Err(Error::new(
                    cl::CL_INVALID_VALUE,
                    format!("{value:#x} is not a queue priority"),
                ));
            }
            _ => unknown = Some(name),
        }
    }
    ensure!(
        flags & !(QUEUE_PROPERTIES | ON_DEVICE) == 0,
        cl::CL_INVALID_VALUE,
        "{flags:#x} is not a set of queue properties"
    );
    ensure!(
        flags & ON_DEVICE == 0,
        cl::CL_INVALID_QUEUE_PROPERTIES,
        "the device has no queues of its own"
    );
    if let Some(name) = unknown {
        return Err(Error::new(
            cl::CL_INVALID_VALUE,
            format!("the queue property {name:#x} is unknown"),
        ));
    }
    Queue::new(context, &device, flags, priority, property_list).map(handle::give)
}

info::query!(get_info, "clGetCommandQueueInfo", answer);

fn answer(queue: Raw, query: u32) -> Result<Answer> {
    let queue = handle::find::<Queue>(queue)?;
    Ok(match query {
        cl::CL_QUEUE_CONTEXT => info::object(&queue.context),
        cl::CL_QUEUE_DEVICE => info::object(queue.device()),
        cl::CL_QUEUE_REFERENCE_COUNT => uint(queue.handle().references()),
        cl::CL_QUEUE_PROPERTIES => ulong(queue.properties),
        cl::CL_QUEUE_PROPERTIES_ARRAY => list(queue.property_list.iter().copied().map(ulong)),
        cl::CL_QUEUE_DEVICE_DEFAULT => pointer(Raw::default()),
        cl::CL_QUEUE_SIZE => {
            return Err(Error::quiet(
                cl::CL_INVALID_COMMAND_QUEUE,
                "only a queue on a device has a size",
            ));
        }
        _ => return Err(info::unknown(query)),
    })
}

/// Commands start as soon as they can, so there is never anything to flush.
pub(super) extern "C" fn flush(queue: Raw) -> cl::cl_int {
    status("clFlush", queue, || handle::find::<Queue>(queue).map(|queue| queue.flush()))
}

pub(super) extern "C" fn finish(queue: Raw) -> cl::cl_int {
    status("clFinish", queue, || handle::find::<Queue>(queue)?.finish())
}

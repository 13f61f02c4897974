use std::ffi::c_void;

use almacl_device::RanOn;
use opencl_sys as cl;

use super::entry::{create, status};
use super::info::{self, Answer, int, pointer, string, uint, ulong};
use super::pointers::{self, UserData, objects, required};
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Error, Event, Result, ensure};

/// `CL_EVENT_RAN_ON_ALMACL`. Khronos has not assigned it.
const EVENT_RAN_ON: u32 = 0x4FA0;

pub(super) unsafe extern "C" fn create_user_event(
    context: Raw,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateUserEvent", context, errcode_ret, || {
            Ok(handle::give(Event::new_user(handle::find(context)?)))
        })
    }
}

pub(super) extern "C" fn set_user_event_status(event: Raw, new_status: cl::cl_int) -> cl::cl_int {
    status("clSetUserEventStatus", event, || handle::find::<Event>(event)?.set_status(new_status))
}

pub(super) unsafe extern "C" fn wait_for_events(
    count: cl::cl_uint,
    events: *const Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let list = unsafe { pointers::array(events, count as usize) };
    status(
        "clWaitForEvents",
        list.and_then(|list| list.first().copied()).unwrap_or_default(),
        || {
            let events = objects::<Event>(list)?;
            events.iter().try_for_each(|event| {
                events[0].context().check_same(event.context(), "an event")
            })?;
            // Every event is waited for, even after one has failed.
            let outcome = events.iter().map(|event| event.wait()).fold(Ok(()), Result::and);
            outcome.map_err(|error| Error {
                code: cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
                ..error
            })
        },
    )
}

pub(super) unsafe extern "C" fn set_callback(
    event: Raw,
    trigger: cl::cl_int,
    callback: Option<unsafe extern "C" fn(Raw, cl::cl_int, *mut c_void)>,
    user_data: *mut c_void,
) -> cl::cl_int {
    status("clSetEventCallback", event, || {
        let event = handle::find::<Event>(event)?;
        let (callback, user_data) = (required(callback, "the callback")?, UserData::new(user_data));
        let is_valid = [cl::CL_SUBMITTED, cl::CL_RUNNING, cl::CL_COMPLETE].contains(&trigger);
        ensure!(is_valid, cl::CL_INVALID_VALUE, "a callback cannot wait for the status {trigger}");
        // SAFETY: the contract, which has the callback stay callable, on any thread, until it has run.
        event.on_status(trigger, move |event, status| unsafe {
            callback(handle::of(event), status, user_data.get())
        })
    })
}

info::query!(get_info, "clGetEventInfo", answer);

fn answer(event: Raw, query: u32) -> Result<Answer> {
    let event = handle::find::<Event>(event)?;
    Ok(match query {
        cl::CL_EVENT_COMMAND_QUEUE => pointer(event.queue().map(handle::of).unwrap_or_default()),
        cl::CL_EVENT_CONTEXT => info::object(event.context()),
        cl::CL_EVENT_COMMAND_TYPE => uint(event.command_type),
        cl::CL_EVENT_COMMAND_EXECUTION_STATUS => int(event.report_status()),
        cl::CL_EVENT_REFERENCE_COUNT => uint(event.handle().references()),
        EVENT_RAN_ON => string(event.ran_on().map_or("", RanOn::name)),
        _ => return Err(info::unknown(query)),
    })
}

info::query!(get_profiling_info, "clGetEventProfilingInfo", profile);

fn profile(event: Raw, query: u32) -> Result<Answer> {
    let [queued, submitted, started, ended] = handle::find::<Event>(event)?.profile()?;
    Ok(ulong(match query {
        cl::CL_PROFILING_COMMAND_QUEUED => queued,
        cl::CL_PROFILING_COMMAND_SUBMIT => submitted,
        cl::CL_PROFILING_COMMAND_START => started,
        cl::CL_PROFILING_COMMAND_END | cl::CL_PROFILING_COMMAND_COMPLETE => ended,
        _ => return Err(info::unknown(query)),
    }))
}

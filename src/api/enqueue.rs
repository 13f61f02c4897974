//! What all `clEnqueue` calls share, and the markers and barriers.

use std::ptr;
use std::sync::Arc;

use opencl_sys as cl;

use super::entry::status;
use super::pointers::{self, Out, objects};
use crate::runtime::handle::{self, Raw};
use crate::runtime::{CommandStatus, Error, Event, Queue, Result, Scope, Task, ensure};

/// A call's queue, wait list and place for its event.
pub(super) struct Submission<'a> {
    queue: Raw,
    wait_count: cl::cl_uint,
    wait_list: Option<&'a [Raw]>,
    event: Out<Raw>,
    is_blocking: bool,
    scope: Scope,
}

impl Submission<'_> {
    /// # Safety
    /// `wait_list` is null or has `wait_count` entries, and `event` is null or writable.
    pub(super) unsafe fn new(
        queue: Raw,
        wait_count: cl::cl_uint,
        wait_list: *const Raw,
        event: *mut Raw,
    ) -> Self {
        // SAFETY: the caller's promise.
        let (wait_list, event) =
            unsafe { (pointers::array(wait_list, wait_count as usize), Out::new(event)) };
        Self { queue, wait_count, wait_list, event, is_blocking: false, scope: Scope::default() }
    }

    pub(super) fn blocking(self, is_blocking: cl::cl_bool) -> Self {
        Self { is_blocking: is_blocking != cl::CL_FALSE, ..self }
    }

    /// Runs a whole entry point that enqueues a command, and returns its status.
    pub(super) fn call(
        self,
        name: &str,
        command_type: cl::cl_command_type,
        task: impl FnOnce(&Queue) -> Result<Arc<Task>>,
    ) -> cl::cl_int {
        status(name, self.queue, || self.submit(command_type, task))
    }

    /// Enqueues a command. `task` is called after the other checks, so that a bad wait list leaves nothing to
    /// undo.
    pub(super) fn submit(
        self,
        command_type: cl::cl_command_type,
        task: impl FnOnce(&Queue) -> Result<Arc<Task>>,
    ) -> Result<()> {
        let scope = self.scope;
        self.submit_by(command_type, |queue, awaited, is_observed| {
            queue.enqueue(task(queue)?, awaited, scope, is_observed)
        })
    }

    /// Like `submit`, for a command that `enqueue` adds to the queue by itself.
    pub(super) fn submit_by(
        self,
        command_type: cl::cl_command_type,
        enqueue: impl FnOnce(&Queue, &[Arc<CommandStatus>], bool) -> Result<Arc<CommandStatus>>,
    ) -> Result<()> {
        let queue = handle::find::<Queue>(self.queue)?;
        let is_observed = self.is_blocking || self.event.is_wanted();
        let status = enqueue(&queue, &self.awaited(&queue)?, is_observed)?;
        if self.is_blocking {
            queue.wait(&status)?;
        }
        if self.event.is_wanted() {
            self.event.set(handle::give(Event::of_command(queue, command_type, status)));
        }
        Ok(())
    }

    fn awaited(&self, queue: &Queue) -> Result<Vec<Arc<CommandStatus>>> {
        let count = self.wait_count;
        let is_consistent = self.wait_list.is_some() == (count > 0);
        ensure!(
            is_consistent,
            cl::CL_INVALID_EVENT_WAIT_LIST,
            "the wait list must be null exactly when its count is 0, and the count is {count}"
        );
        let find = |&raw: &Raw| {
            let event = handle::find::<Event>(raw)
                .map_err(|error| Error { code: cl::CL_INVALID_EVENT_WAIT_LIST, ..error })?;
            queue.context.check_same(event.context(), "an event of the wait list")?;
            Ok(event.status.clone())
        };
        self.wait_list.map_or(Ok(Vec::new()), |list| list.iter().map(find).collect())
    }

    /// Enqueues a marker or a barrier. Without a wait list, it waits for all earlier commands.
    fn order(mut self, command_type: cl::cl_command_type) -> Result<()> {
        self.scope = Scope {
            follows_all: self.wait_count == 0,
            is_barrier: command_type == cl::CL_COMMAND_BARRIER,
        };
        self.submit(command_type, |_| Ok(Arc::default()))
    }
}

pub(super) unsafe extern "C" fn marker_with_wait_list(
    queue: Raw,
    count: cl::cl_uint,
    list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, count, list, event) };
    status("clEnqueueMarkerWithWaitList", queue, || submission.order(cl::CL_COMMAND_MARKER))
}

pub(super) unsafe extern "C" fn barrier_with_wait_list(
    queue: Raw,
    count: cl::cl_uint,
    list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, count, list, event) };
    status("clEnqueueBarrierWithWaitList", queue, || submission.order(cl::CL_COMMAND_BARRIER))
}

pub(super) unsafe extern "C" fn marker(queue: Raw, event: *mut Raw) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, 0, ptr::null(), event) };
    status("clEnqueueMarker", queue, || {
        handle::find::<Queue>(queue)?;
        ensure!(!event.is_null(), cl::CL_INVALID_VALUE, "the event's pointer is null");
        submission.order(cl::CL_COMMAND_MARKER)
    })
}

pub(super) extern "C" fn barrier(queue: Raw) -> cl::cl_int {
    // SAFETY: both pointers are null.
    let submission = unsafe { Submission::new(queue, 0, ptr::null(), ptr::null_mut()) };
    status("clEnqueueBarrier", queue, || submission.order(cl::CL_COMMAND_BARRIER))
}

pub(super) unsafe extern "C" fn wait_for_events(
    queue: Raw,
    count: cl::cl_uint,
    list: *const Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, count, list, ptr::null_mut()) };
    status("clEnqueueWaitForEvents", queue, || {
        handle::find::<Queue>(queue)?;
        objects::<Event>(submission.wait_list)?;
        submission.order(cl::CL_COMMAND_BARRIER)
    })
}

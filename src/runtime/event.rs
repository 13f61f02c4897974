//! Events: the application's view of a command's status, and user events.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use almacl_device::{Error, RanOn, Result, ensure};
use opencl_sys as cl;

use super::callbacks::Notifier;
use super::commands::CommandStatus;
use super::context::Context;
use super::handle::{Handle, Object};
use super::platform::Platform;
use super::queue::Queue;

pub struct Event {
    handle: Handle,
    pub status: Arc<CommandStatus>,
    pub command_type: cl::cl_command_type,
    source: Source,
}

enum Source {
    Command(Arc<Queue>),
    User { context: Arc<Context>, is_set: AtomicBool },
}

impl Event {
    pub fn of_command(
        queue: Arc<Queue>,
        command_type: cl::cl_command_type,
        status: Arc<CommandStatus>,
    ) -> Arc<Self> {
        let source = Source::Command(queue);
        Arc::new(Self { handle: Handle::default(), status, command_type, source })
    }

    pub fn new_user(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            handle: Handle::default(),
            status: context.scheduler.add_user_event(),
            command_type: cl::CL_COMMAND_USER,
            source: Source::User { context, is_set: AtomicBool::new(false) },
        })
    }

    pub fn context(&self) -> &Arc<Context> {
        match &self.source {
            Source::Command(queue) => &queue.context,
            Source::User { context, .. } => context,
        }
    }

    /// `None` for a user event.
    pub fn queue(&self) -> Option<&Arc<Queue>> {
        match &self.source {
            Source::Command(queue) => Some(queue),
            Source::User { .. } => None,
        }
    }

    /// Returns the status to the application. A failure then counts as reported.
    pub fn report_status(&self) -> cl::cl_int {
        self.context().scheduler.report_status(&self.status)
    }

    /// Waits for the end, and tells the application of a failure.
    pub fn wait(&self) -> Result<()> {
        let device = self.queue().map(|queue| queue.device_index);
        self.context().scheduler.wait(&self.status, device)
    }

    /// Ends a user event.
    pub fn set_status(&self, status: cl::cl_int) -> Result<()> {
        ensure!(self.queue().is_none(), cl::CL_INVALID_EVENT, "the event is not a user event");
        ensure!(
            status <= cl::CL_COMPLETE,
            cl::CL_INVALID_VALUE,
            "{status} is neither CL_COMPLETE nor an error"
        );
        let error =
            (status < 0).then(|| Error::quiet(status, format!("a user event was set to {status}")));
        ensure!(
            self.end_unset_user_event(error),
            cl::CL_INVALID_OPERATION,
            "the user event has been set already"
        );
        Ok(())
    }

    /// Calls `callback` once, with `trigger` or an error, when the status has reached or passed `trigger`.
    pub fn on_status(
        self: &Arc<Self>,
        trigger: cl::cl_int,
        callback: impl FnOnce(&Arc<Event>, cl::cl_int) + Send + 'static,
    ) -> Result<()> {
        let event = self.clone();
        let call = move || {
            let has_failed = event.status.get() < cl::CL_COMPLETE;
            callback(&event, if has_failed { event.report_status() } else { trigger });
        };
        match self.status.call_at(trigger, call)? {
            Some(call_now) => call_now(),
            None => self.context().scheduler.request_wakeup(),
        }
        Ok(())
    }

    /// When the command was queued, submitted, started and ended, in nanoseconds.
    pub fn profile(&self) -> Result<[u64; 4]> {
        let unavailable = |why| Error::quiet(cl::CL_PROFILING_INFO_NOT_AVAILABLE, why);
        if self.queue().is_some_and(|queue| !queue.is_profiling()) {
            return Err(unavailable("the queue does not profile"));
        }
        match (self.status.get(), self.status.times()) {
            (cl::CL_COMPLETE, Some(times)) => Ok(times.map(Platform::timestamp)),
            _ => Err(unavailable("the event is not that of a completed command")),
        }
    }

    /// Where the command ran. It is `None` unless the command is a completed launch on a board.
    pub fn ran_on(&self) -> Option<RanOn> {
        let is_launch =
            [cl::CL_COMMAND_NDRANGE_KERNEL, cl::CL_COMMAND_TASK].contains(&self.command_type);
        let is_reported = self.queue()?.device().backend.capabilities().reports_ran_on;
        let is_known = is_launch && is_reported && self.status.get() == cl::CL_COMPLETE;
        is_known.then(|| self.status.ran_on())
    }

    /// Returns false if this is no user event, or has been set already.
    fn end_unset_user_event(&self, error: Option<Error>) -> bool {
        let Source::User { context, is_set } = &self.source else { return false };
        let was_unset = !is_set.swap(true, Relaxed);
        if was_unset {
            context.scheduler.end_user_event(&self.status, error);
        }
        was_unset
    }
}

impl Object for Event {
    fn handle(&self) -> &Handle {
        &self.handle
    }

    fn notifier(&self) -> Option<&Notifier> {
        Some(&self.context().notifier)
    }

    fn kind() -> (&'static str, cl::cl_int) {
        ("event", cl::CL_INVALID_EVENT)
    }

    /// Nobody can set a released user event any more, so what waits for it would wait for ever.
    fn on_last_release(&self) {
        if self.queue().is_none() {
            let why = "a user event was released without having been set";
            self.end_unset_user_event(Some(Error::quiet(cl::CL_INVALID_EVENT, why)));
        }
    }
}

//! Events: a command's status and times, and those who wait for them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use opencl_sys as cl;
use parking_lot::{Condvar, Mutex};

use super::callbacks::Courier;
use super::handle::{Handle, Object};
use super::{Context, Error, Platform, Queue, Result, ensure, graph};
use crate::guest;

/// Later events have higher ids.
pub(super) type EventId = u64;

pub struct Event {
    handle: Handle,
    pub(super) id: EventId,
    pub context: Arc<Context>,
    /// `None` for a user event.
    pub queue: Option<Arc<Queue>>,
    pub command_type: cl::cl_command_type,
    is_set: AtomicBool,
    state: Mutex<State>,
    has_ended: Condvar,
}

struct State {
    status: cl::cl_int,
    failure: Option<Arc<Failure>>,
    /// When it was queued, submitted, started and ended.
    times: [Instant; 4],
    /// Each with the status that it waits for.
    callbacks: Vec<(cl::cl_int, Courier, Callback)>,
}

type Callback = Box<dyn FnOnce(&Arc<Event>, cl::cl_int) + Send>;

/// A failure, shared by the command that met it and by those that it takes down in the same queue.
pub(super) struct Failure {
    pub message: String,
    /// Whether the application has been given an error for it. Until then, its queue runs nothing more.
    is_told: AtomicBool,
}

impl Failure {
    pub(super) fn new(message: String, is_told: bool) -> Arc<Self> {
        Arc::new(Self { message, is_told: AtomicBool::new(is_told) })
    }

    pub(super) fn is_told(&self) -> bool {
        self.is_told.load(Relaxed)
    }

    pub(super) fn tell(&self) {
        self.is_told.store(true, Relaxed);
    }
}

impl Event {
    pub(super) fn new(
        context: Arc<Context>,
        queue: Option<Arc<Queue>>,
        command_type: cl::cl_command_type,
    ) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let status = if queue.is_some() { cl::CL_QUEUED } else { cl::CL_SUBMITTED };
        Arc::new(Self {
            handle: Handle::default(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            context,
            queue,
            command_type,
            is_set: AtomicBool::new(false),
            state: Mutex::new(State {
                status,
                failure: None,
                times: [Instant::now(); 4],
                callbacks: Vec::new(),
            }),
            has_ended: Condvar::new(),
        })
    }

    /// The status, for the application, which is thereby told of a failure.
    pub fn report_status(&self) -> cl::cl_int {
        let state = self.state.lock();
        state.failure.iter().for_each(|failure| failure.tell());
        state.status
    }

    /// Waits for the end, and tells the application of a failure.
    pub fn wait(&self) -> Result<()> {
        self.await_end();
        let status = self.report_status();
        self.failure().map_or(Ok(()), |failure| Err(Error::quiet(status, &failure.message)))
    }

    /// Ends a user event.
    pub fn set_status(self: &Arc<Self>, status: cl::cl_int) -> Result<()> {
        ensure!(self.queue.is_none(), cl::CL_INVALID_EVENT, "the event is not a user event");
        ensure!(
            status <= cl::CL_COMPLETE,
            cl::CL_INVALID_VALUE,
            "{status} is neither CL_COMPLETE nor an error"
        );
        ensure!(
            !self.is_set.swap(true, Relaxed),
            cl::CL_INVALID_OPERATION,
            "the user event has been set already"
        );
        graph::end_user_event(
            self,
            (status < 0).then(|| Error::quiet(status, format!("a user event was set to {status}"))),
        );
        Ok(())
    }

    /// Calls `callback` once, with `trigger` or an error, when the status has reached or passed `trigger`.
    pub fn on_status(
        self: &Arc<Self>,
        trigger: cl::cl_int,
        callback: impl FnOnce(&Arc<Event>, cl::cl_int) + Send + 'static,
    ) -> Result<()> {
        let mut state = self.state.lock();
        if state.status > trigger {
            state.callbacks.push((trigger, Courier::get()?, Box::new(callback)));
        } else {
            drop(state);
            callback(self, self.status_for(trigger));
        }
        Ok(())
    }

    /// When the command was queued, submitted, started and ended, in nanoseconds.
    pub fn profile(&self) -> Result<[u64; 4]> {
        let unavailable = |why| Err(Error::quiet(cl::CL_PROFILING_INFO_NOT_AVAILABLE, why));
        let state = self.state.lock();
        match &self.queue {
            Some(queue) if !queue.has(cl::CL_QUEUE_PROFILING_ENABLE) => {
                unavailable("the queue does not profile")
            }
            Some(_) if state.status == cl::CL_COMPLETE => Ok(state.times.map(Platform::timestamp)),
            _ => unavailable("the event is not that of a completed command"),
        }
    }

    pub(super) fn await_end(&self) {
        let mut state = self.state.lock();
        if state.status > cl::CL_COMPLETE {
            guest::wait_for_driver(|| {
                self.has_ended.wait_while(&mut state, |state| state.status > cl::CL_COMPLETE)
            });
        }
    }

    pub(super) fn failure(&self) -> Option<Arc<Failure>> {
        self.state.lock().failure.clone()
    }

    pub(super) fn mark_submitted(self: &Arc<Self>) {
        self.change(cl::CL_SUBMITTED, |state| state.times[1] = Instant::now());
    }

    pub(super) fn mark_running(self: &Arc<Self>) {
        self.change(cl::CL_RUNNING, |_| {});
    }

    pub(super) fn mark_complete(self: &Arc<Self>, ran: Range<Instant>) {
        self.change(cl::CL_COMPLETE, |state| {
            state.times[2] = ran.start.max(state.times[1]);
            state.times[3] = ran.end.max(state.times[2]);
        });
    }

    pub(super) fn mark_failed(self: &Arc<Self>, code: cl::cl_int, failure: Arc<Failure>) {
        self.change(code, |state| state.failure = Some(failure));
    }

    fn change(self: &Arc<Self>, status: cl::cl_int, update: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        state.status = status;
        update(&mut state);
        let mut due: Vec<_> =
            state.callbacks.extract_if(.., |(trigger, ..)| status <= *trigger).collect();
        due.sort_by_key(|(trigger, ..)| -trigger);
        for (trigger, courier, callback) in due {
            let event = self.clone();
            courier.send(move || {
                callback(&event, if status < 0 { event.report_status() } else { trigger })
            });
        }
        if status <= cl::CL_COMPLETE {
            self.has_ended.notify_all();
        }
    }

    fn status_for(&self, trigger: cl::cl_int) -> cl::cl_int {
        Some(self.report_status()).filter(|&status| status < 0).unwrap_or(trigger)
    }
}

impl Object for Event {
    fn handle(&self) -> &Handle {
        &self.handle
    }

    fn context(self: Arc<Self>) -> Option<Arc<Context>> {
        Some(self.context.clone())
    }

    fn kind() -> (&'static str, cl::cl_int) {
        ("event", cl::CL_INVALID_EVENT)
    }

    /// Nobody can set such a user event any more, so what waits for it would wait for ever.
    fn abandoned(self: Arc<Self>) {
        if self.queue.is_none() && !self.is_set.swap(true, Relaxed) {
            let error = Error::quiet(
                cl::CL_INVALID_EVENT,
                "a user event was released without having been set",
            );
            graph::end_user_event(&self, Some(error));
        }
    }
}

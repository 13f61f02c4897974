//! Events: a command's status and times, and those who wait for them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{Caller, CommandId, RanOn};
use almacl_host::guest;
use almacl_host::sync::atomic::Ordering::{Relaxed, SeqCst};
use almacl_host::sync::atomic::{AtomicBool, AtomicI32};
use almacl_host::sync::{Condvar, Mutex, MutexGuard, spin_until};
use opencl_sys as cl;

use super::callbacks::Courier;
use super::handle::{Handle, Object};
use super::{Context, Error, Platform, Queue, Result, ensure, graph};

/// Later events have higher ids. A command's id is its ticket on its device too.
pub(super) type EventId = CommandId;

pub struct Event {
    handle: Handle,
    pub(super) id: EventId,
    pub context: Arc<Context>,
    /// `None` for a user event.
    pub queue: Option<Arc<Queue>>,
    pub command_type: cl::cl_command_type,
    pub(super) is_timed: bool,
    status: AtomicI32,
    is_set: AtomicBool,
    /// There is a sleeper or a callback. Otherwise a change of status needs no lock.
    is_watched: AtomicBool,
    state: Mutex<State>,
    has_ended: Condvar,
}

#[derive(Default)]
struct State {
    failure: Option<Arc<Failure>>,
    ran_on: RanOn,
    /// For a command that stands for several: the one whose end was their start.
    opener: Option<Arc<Event>>,
    /// When it was queued, submitted, started and ended, if it is timed.
    times: Option<Box<[Instant; 4]>>,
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
        let is_timed = queue.as_ref().is_some_and(|queue| queue.has(cl::CL_QUEUE_PROFILING_ENABLE));
        Arc::new(Self {
            handle: Handle::default(),
            id: CommandId::issue(),
            context,
            command_type,
            is_timed,
            status: AtomicI32::new(if queue.is_some() { cl::CL_QUEUED } else { cl::CL_SUBMITTED }),
            queue,
            is_set: AtomicBool::new(false),
            is_watched: AtomicBool::new(false),
            state: Mutex::new(State {
                times: is_timed.then(|| [Instant::now(); 4].into()),
                ..State::default()
            }),
            has_ended: Condvar::default(),
        })
    }

    /// The status, for the application, which is thereby told of a failure.
    pub fn report_status(&self) -> cl::cl_int {
        if self.is_pending() {
            self.context.poll(Caller::Polling);
        }
        let status = self.status.load(SeqCst);
        if status < 0 {
            self.failure().inspect(|failure| failure.tell());
        }
        status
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
        let mut state = self.watch();
        if self.status.load(SeqCst) > trigger {
            state.callbacks.push((trigger, Courier::get()?, Box::new(callback)));
            drop(state);
            self.context.request_wakeup();
        } else {
            drop(state);
            callback(self, self.status_for(trigger));
        }
        Ok(())
    }

    /// When the command was queued, submitted, started and ended, in nanoseconds.
    pub fn profile(&self) -> Result<[u64; 4]> {
        let unavailable = |why| Err(Error::quiet(cl::CL_PROFILING_INFO_NOT_AVAILABLE, why));
        let is_complete = self.status.load(SeqCst) == cl::CL_COMPLETE;
        let state = self.state.lock();
        match &state.times {
            Some(times) if is_complete => Ok(match &state.opener {
                Some(opener) => opener.profile().map(|[queued, .., opened]| {
                    [queued, opened, opened, Platform::timestamp(times[3])]
                })?,
                None => times.map(Platform::timestamp),
            }),
            None if self.queue.is_some() => unavailable("the queue does not profile"),
            _ => unavailable("the event is not that of a completed command"),
        }
    }

    /// `None` unless it is a launch on a board that has completed.
    pub fn ran_on(&self) -> Option<RanOn> {
        let is_launch =
            [cl::CL_COMMAND_NDRANGE_KERNEL, cl::CL_COMMAND_TASK].contains(&self.command_type);
        let is_launch = is_launch && self.queue.as_ref()?.device().companion.is_none();
        (is_launch && self.status.load(SeqCst) == cl::CL_COMPLETE).then(|| self.state.lock().ran_on)
    }

    pub(super) fn set_opener(&self, opener: Arc<Event>) {
        self.state.lock().opener = Some(opener);
    }

    pub(super) fn set_ran_on(&self, place: RanOn) {
        self.state.lock().ran_on = place;
    }

    /// Works for the devices while commands keep ending, and only then sleeps.
    pub(super) fn await_end(&self) {
        self.queue
            .iter()
            .filter(|_| self.is_pending())
            .for_each(|queue| queue.device().backend.wait_for(self.id));
        if !self.is_pending() {
            return;
        }
        while self.is_pending()
            && spin_until(|| self.context.poll(Caller::Waiting) || !self.is_pending())
        {}
        if !self.is_pending() {
            self.context.poll(Caller::Polling);
        } else {
            self.context.request_wakeup();
            let mut state = self.watch();
            guest::wait_for_driver(|| {
                while self.is_pending() {
                    self.has_ended.wait(&mut state);
                }
            });
        }
    }

    pub(super) fn failure(&self) -> Option<Arc<Failure>> {
        (self.status.load(SeqCst) < 0).then(|| self.state.lock().failure.clone()).flatten()
    }

    pub(super) fn mark_submitted(self: &Arc<Self>) {
        self.time(|times| times[1] = Instant::now());
        self.change(cl::CL_SUBMITTED);
    }

    pub(super) fn mark_running(self: &Arc<Self>) {
        self.change(cl::CL_RUNNING);
    }

    pub(super) fn mark_complete(self: &Arc<Self>, ran: Option<Range<Instant>>) {
        self.time(|times| {
            let ran = ran.unwrap_or_else(|| Instant::now()..Instant::now());
            times[2] = ran.start.max(times[1]);
            times[3] = ran.end.max(times[2]);
        });
        self.change(cl::CL_COMPLETE);
    }

    pub(super) fn mark_failed(self: &Arc<Self>, code: cl::cl_int, failure: Arc<Failure>) {
        self.state.lock().failure = Some(failure);
        self.change(code);
    }

    pub(super) fn is_pending(&self) -> bool {
        self.status.load(SeqCst) > cl::CL_COMPLETE
    }

    fn time(&self, update: impl FnOnce(&mut [Instant; 4])) {
        if self.is_timed {
            self.state.lock().times.as_deref_mut().map(update);
        }
    }

    /// A change that the caller does not see after this will find the flag, and wait for the lock.
    fn watch(&self) -> MutexGuard<'_, State> {
        let state = self.state.lock();
        self.is_watched.store(true, SeqCst);
        state
    }

    fn change(self: &Arc<Self>, status: cl::cl_int) {
        self.status.store(status, SeqCst);
        if !self.is_watched.load(SeqCst) {
            return;
        }
        let mut state = self.state.lock();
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

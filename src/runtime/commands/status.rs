//! A command's execution status and times, and the threads and callbacks that wait for them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{CommandId, RanOn, Result};
use almacl_host::guest;
use almacl_host::sync::atomic::Ordering::{Relaxed, SeqCst};
use almacl_host::sync::atomic::{AtomicBool, AtomicI32};
use almacl_host::sync::{Condvar, Mutex, MutexGuard};
use opencl_sys as cl;

use crate::runtime::callbacks::CallbackThread;

/// Why a command has failed. The commands of its queue that fail because of it share it.
pub struct Failure {
    pub message: String,
    /// Whether the application itself asked for it, by failing a user event.
    pub is_cancellation: bool,
    /// Whether the application has been given an error for it. Until then, its queue runs nothing more.
    is_reported: AtomicBool,
}

impl Failure {
    pub(super) fn of_command(message: String) -> Arc<Self> {
        Arc::new(Self { message, is_cancellation: false, is_reported: AtomicBool::new(false) })
    }

    pub(super) fn of_user_event(message: String) -> Arc<Self> {
        Arc::new(Self { message, is_cancellation: true, is_reported: AtomicBool::new(true) })
    }

    /// The same failure for a command that has the failed one in its wait list. The application hears of
    /// each separately.
    pub(super) fn for_dependent(&self) -> Arc<Self> {
        Arc::new(Self {
            message: self.message.clone(),
            is_cancellation: self.is_cancellation,
            is_reported: AtomicBool::new(self.is_reported()),
        })
    }

    pub(super) fn is_reported(&self) -> bool {
        self.is_reported.load(Relaxed)
    }

    pub(super) fn mark_reported(&self) {
        self.is_reported.store(true, Relaxed);
    }
}

/// What the application wants to know of a command.
#[derive(Clone, Copy, Default)]
pub struct Interest {
    pub is_timed: bool,
    pub is_observed: bool,
}

/// What an event shows of its command. A command has one whether or not the application asks for an event.
pub struct CommandStatus {
    /// The command's id in the graph. For a command buffer, it is that of the last step.
    pub(super) id: CommandId,
    pub(super) is_timed: bool,
    /// Whether the application has an event for it, or is waiting for it.
    pub(super) is_observed: bool,
    /// `CL_QUEUED` or a later status. It only ever falls.
    status: AtomicI32,
    /// Whether a thread sleeps on this status, or a callback is set. If not, a change of status needs no
    /// lock.
    is_watched: AtomicBool,
    details: Mutex<Details>,
    has_ended: Condvar,
}

#[derive(Default)]
struct Details {
    failure: Option<Arc<Failure>>,
    ran_on: RanOn,
    times: Option<Box<Times>>,
    callbacks: Vec<StatusCallback>,
}

struct Times {
    queued: Instant,
    submitted: Option<Instant>,
    ran: Option<Range<Instant>>,
}

struct StatusCallback {
    trigger: cl::cl_int,
    thread: CallbackThread,
    call: Box<dyn FnOnce() + Send>,
}

impl CommandStatus {
    pub(super) fn new(id: CommandId, status: cl::cl_int, interest: Interest) -> Arc<Self> {
        let Interest { is_timed, is_observed } = interest;
        let times = is_timed
            .then(|| Box::new(Times { queued: Instant::now(), submitted: None, ran: None }));
        Arc::new(Self {
            id,
            is_timed,
            is_observed,
            status: AtomicI32::new(status),
            is_watched: AtomicBool::new(false),
            details: Mutex::new(Details { times, ..Details::default() }),
            has_ended: Condvar::default(),
        })
    }

    pub fn get(&self) -> cl::cl_int {
        self.status.load(SeqCst)
    }

    pub fn is_pending(&self) -> bool {
        self.get() > cl::CL_COMPLETE
    }

    pub fn ran_on(&self) -> RanOn {
        self.details.lock().ran_on
    }

    /// When a completed command was queued, submitted, started and ended, if it is timed.
    pub fn times(&self) -> Option<[Instant; 4]> {
        let details = self.details.lock();
        let times = details.times.as_deref()?;
        let ran = times.ran.as_ref()?;
        Some([times.queued, times.submitted?, ran.start, ran.end])
    }

    /// Arranges for `call` to run on the callback thread once the status has reached or passed `trigger`.
    /// If it has already, `call` is returned instead.
    pub fn call_at<F: FnOnce() + Send + 'static>(
        &self,
        trigger: cl::cl_int,
        call: F,
    ) -> Result<Option<F>> {
        let mut details = self.watch();
        if self.get() <= trigger {
            return Ok(Some(call));
        }
        let thread = CallbackThread::for_events()?;
        details.callbacks.push(StatusCallback { trigger, thread, call: Box::new(call) });
        Ok(None)
    }

    pub(super) fn failure(&self) -> Option<Arc<Failure>> {
        if self.get() >= cl::CL_COMPLETE {
            return None;
        }
        self.details.lock().failure.clone()
    }

    pub(super) fn sleep_until_ended(&self) {
        let mut details = self.watch();
        guest::wait_for_driver(|| {
            while self.is_pending() {
                self.has_ended.wait(&mut details);
            }
        });
    }

    pub(super) fn set_ran_on(&self, place: RanOn) {
        self.details.lock().ran_on = place;
    }

    pub(super) fn mark_submitted(&self) {
        self.update_times(|times| {
            times.submitted.get_or_insert_with(Instant::now);
        });
        self.advance_to(cl::CL_SUBMITTED);
    }

    pub(super) fn mark_running(&self) {
        self.advance_to(cl::CL_RUNNING);
    }

    /// Records when the command ran, or one step of a command buffer.
    pub(super) fn record_run(&self, ran: Option<Range<Instant>>) {
        self.update_times(|times| {
            let ran = ran.unwrap_or_else(|| Instant::now()..Instant::now());
            let start = match &times.ran {
                Some(earlier_steps) => earlier_steps.start,
                None => ran.start.max(times.submitted.unwrap_or(times.queued)),
            };
            times.ran = Some(start..ran.end.max(start));
        });
    }

    pub(super) fn mark_complete(&self) {
        self.advance_to(cl::CL_COMPLETE);
    }

    pub(super) fn mark_failed(&self, code: cl::cl_int, failure: Arc<Failure>) {
        self.details.lock().failure = Some(failure);
        self.advance_to(code);
    }

    fn update_times(&self, update: impl FnOnce(&mut Times)) {
        if self.is_timed
            && let Some(times) = &mut self.details.lock().times
        {
            update(times);
        }
    }

    /// Takes the lock for a thread that is about to wait. A change of status that it does not see after
    /// this will find the flag, and wait for the lock.
    fn watch(&self) -> MutexGuard<'_, Details> {
        let details = self.details.lock();
        self.is_watched.store(true, SeqCst);
        details
    }

    fn advance_to(&self, status: cl::cl_int) {
        if self.status.fetch_min(status, SeqCst) <= status || !self.is_watched.load(SeqCst) {
            return;
        }
        let mut details = self.details.lock();
        let mut due: Vec<_> =
            details.callbacks.extract_if(.., |callback| status <= callback.trigger).collect();
        due.sort_by_key(|callback| -callback.trigger);
        for callback in due {
            callback.thread.send(callback.call);
        }
        if status <= cl::CL_COMPLETE {
            self.has_ended.notify_all();
        }
    }
}

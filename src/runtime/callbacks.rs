//! Calling the application back.
//!
//! A callback may sleep, or take a lock that another of the application's threads holds while it waits
//! for a command. So no callback runs where it could hold up a device: those that a command's end sets
//! off are passed to one of two threads. One calls event callbacks. The other calls error callbacks and
//! destructors, for which a wait then pauses briefly, so that programs see their effects when it returns.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use almacl_device::{Fault, Result};
use almacl_host::guest;
use parking_lot::{Condvar, Mutex};

/// The longest that a wait pauses for a context's error callbacks and destructors.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

type Callback = Box<dyn FnOnce() + Send>;

/// The application's callback for a context's errors.
pub type ErrorCallback = Box<dyn Fn(&str) + Send + Sync>;

thread_local! {
    /// Whether this thread is ending a command, during which destructors are passed to their thread.
    static IS_ENDING_COMMAND: Cell<bool> = const { Cell::new(false) };
    static IS_NOTIFY_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// A thread that runs callbacks one at a time, in order. It is started when first needed, and never ends.
#[derive(Clone, Copy)]
pub(super) struct CallbackThread(&'static Sender<Callback>);

impl CallbackThread {
    pub(super) fn for_events() -> Result<Self> {
        static SENDER: OnceLock<Result<Sender<Callback>>> = OnceLock::new();
        Self::get_or_start(&SENDER, "callback")
    }

    /// The thread for the few commands that the host carries out itself.
    pub(super) fn for_commands() -> Result<Self> {
        static SENDER: OnceLock<Result<Sender<Callback>>> = OnceLock::new();
        Self::get_or_start(&SENDER, "host")
    }

    fn for_errors_and_destructors() -> Result<Self> {
        static SENDER: OnceLock<Result<Sender<Callback>>> = OnceLock::new();
        Self::get_or_start(&SENDER, "notify")
    }

    fn get_or_start(cell: &'static OnceLock<Result<Sender<Callback>>>, name: &str) -> Result<Self> {
        let started = cell.get_or_init(|| {
            let (sender, receiver) = mpsc::channel::<Callback>();
            let run = move || {
                for callback in receiver {
                    // The panic hook has logged the cause of a panic.
                    let _ = guest::contain(|| guest::touch_application(callback));
                }
            };
            guest::spawn(name, run).map_err(Fault::no_thread)?;
            Ok(sender)
        });
        started.as_ref().map(Self).map_err(Clone::clone)
    }

    pub(super) fn send(self, callback: impl FnOnce() + Send + 'static) {
        // The receiver is never dropped.
        let _ = self.0.send(Box::new(callback));
    }
}

/// Runs `body`, which ends commands. Destructors that it sets off run on their own thread.
pub(super) fn defer_destructors<T>(body: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ENDING_COMMAND.set(self.0);
        }
    }

    let _restore = Restore(IS_ENDING_COMMAND.replace(true));
    body()
}

/// A context's error callback, and the count of its callbacks that have been deferred and not yet run.
#[derive(Default)]
pub struct Notifier {
    on_error: Option<ErrorCallback>,
    deferred: AtomicUsize,
    /// A flush has timed out. The callbacks may need a lock that the waiting thread holds, so no later
    /// wait pauses for them.
    has_timed_out: AtomicBool,
    lock: Mutex<()>,
    has_drained: Condvar,
}

impl Notifier {
    pub(super) fn new(on_error: Option<ErrorCallback>) -> Self {
        Self { on_error, ..Self::default() }
    }

    /// Says why a call has failed, in the log and to the error callback, on the thread that made the call.
    pub fn report_call_error(&self, sentence: &str) {
        log::warn!("{sentence}");
        if let Some(on_error) = &self.on_error {
            guest::touch_application(|| on_error(sentence));
        }
    }

    /// Passes a sentence that has been logged to the error callback, on the callback's own thread.
    pub(super) fn notify_later(self: &Arc<Self>, sentence: String) {
        if self.on_error.is_none() {
            return;
        }
        let notifier = self.clone();
        self.defer(move || {
            if let Some(on_error) = &notifier.on_error {
                on_error(&sentence);
            }
        });
    }

    /// Waits, for a bounded time, until the deferred callbacks have run.
    pub(super) fn flush(&self) {
        if self.deferred.load(SeqCst) == 0
            || self.has_timed_out.load(Relaxed)
            || IS_NOTIFY_THREAD.get()
        {
            return;
        }
        let mut lock = self.lock.lock();
        let is_pending = |(): &mut ()| self.deferred.load(SeqCst) > 0;
        let wait = guest::wait_for_driver(|| {
            self.has_drained.wait_while_for(&mut lock, is_pending, FLUSH_TIMEOUT)
        });
        if wait.timed_out() {
            self.has_timed_out.store(true, Relaxed);
        }
    }

    fn defer(self: &Arc<Self>, callback: impl FnOnce() + Send + 'static) {
        // A destructor's registration has started the thread, and an error is in the log anyway.
        let Ok(thread) = CallbackThread::for_errors_and_destructors() else { return };
        self.deferred.fetch_add(1, SeqCst);
        let notifier = self.clone();
        thread.send(move || {
            IS_NOTIFY_THREAD.set(true);
            callback();
            if notifier.deferred.fetch_sub(1, SeqCst) == 1 {
                let _lock = notifier.lock.lock();
                notifier.has_drained.notify_all();
            }
        });
    }
}

/// The callbacks that run when an object is destroyed, the last registered first.
#[derive(Default)]
pub struct Destructors(Mutex<Vec<Callback>>);

impl Destructors {
    pub fn push(&self, callback: impl FnOnce() + Send + 'static) -> Result<()> {
        CallbackThread::for_errors_and_destructors()?;
        self.0.lock().push(Box::new(callback));
        Ok(())
    }

    /// Runs the callbacks, or passes them to their thread. `keep_alive` gives what must outlive them: the
    /// object's handle, and the objects whose own destructors come later.
    pub(super) fn run<K: Send + 'static>(
        &mut self,
        notifier: &Arc<Notifier>,
        keep_alive: impl FnOnce() -> K,
    ) {
        let callbacks = std::mem::take(self.0.get_mut());
        if callbacks.is_empty() {
            return;
        }
        let kept = keep_alive();
        let run = move || {
            for callback in callbacks.into_iter().rev() {
                guest::touch_application(callback);
            }
            drop(kept);
        };
        if IS_ENDING_COMMAND.get() {
            notifier.defer(run);
        } else {
            run();
        }
    }
}

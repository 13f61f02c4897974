//! Living in someone else's process: threads that take none of its signals, survive its exit, and
//! are known to be missing from its forked children.

use std::any::Any;
use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use crate::sync::thread::{Builder, JoinHandle};

/// The longest that work stands still for an exit that does not finish.
const EXIT_PAUSE: Duration = Duration::from_secs(2);
const EXIT_POLL: Duration = Duration::from_micros(200);

static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static IS_ORPHAN: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static EXIT_BEGAN: OnceLock<Instant> = OnceLock::new();
static TOUCHING: AtomicUsize = AtomicUsize::new(0);
static WAITING: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// True on a driver thread, except while it is inside the application's code.
    static PAUSES_AT_EXIT: Cell<bool> = const { Cell::new(false) };
}

/// Starts a thread that the application's signals are never delivered to.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    HAS_THREADS.store(true, Relaxed);
    let body = || {
        PAUSES_AT_EXIT.set(true);
        body()
    };
    let mut blocked = SigSet::all();
    // Blocking these would only deny a crash to the application's handler.
    for signal in [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE] {
        blocked.remove(signal);
    }
    // A new thread inherits the mask, so there is no moment at which it is open.
    let before = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let spawned = Builder::new().name(format!("almacl-{name}")).spawn(body);
    before.thread_set_mask()?;
    spawned
}

/// Runs `body`, turning a panic into a sentence.
pub fn contain<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(|panic| describe(&*panic))
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    format!("almacl hit a bug of its own ({text})")
}

/// For the child's side of a fork. It only touches atomics, as such a handler must.
pub fn note_fork() {
    IS_ORPHAN.store(HAS_THREADS.load(Relaxed), Relaxed);
}

/// Whether this process is a fork that lacks the driver's threads, and may have their locks held.
pub fn is_orphan() -> bool {
    IS_ORPHAN.load(Relaxed)
}

/// For the start of `exit`, whose destructors will free memory and tear down what callbacks use.
/// From here on both are left alone, except while the application waits for a command.
pub fn note_exit() {
    if is_orphan() {
        return;
    }
    EXIT_BEGAN.get_or_init(Instant::now);
    IS_EXITING.store(true, SeqCst);
    while TOUCHING.load(SeqCst) > 0 && is_paused() {
        thread::sleep(EXIT_POLL);
    }
}

pub fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

fn is_paused() -> bool {
    is_exiting()
        && WAITING.load(SeqCst) == 0
        && EXIT_BEGAN.get().is_some_and(|began| began.elapsed() < EXIT_PAUSE)
}

/// Runs `body`, which touches the application's memory, or calls its code or a companion's.
pub fn touch_application<T>(body: impl FnOnce() -> T) -> T {
    if !PAUSES_AT_EXIT.replace(false) {
        return body();
    }
    let mut touching = Count::enter(&TOUCHING);
    while is_paused() {
        drop(touching);
        thread::sleep(EXIT_POLL);
        touching = Count::enter(&TOUCHING);
    }
    let outcome = body();
    PAUSES_AT_EXIT.set(true);
    outcome
}

/// Runs `wait`, in which an application thread blocks until the driver has made progress.
pub fn wait_for_driver<T>(wait: impl FnOnce() -> T) -> T {
    let _waiting = Count::enter(&WAITING);
    wait()
}

struct Count(&'static AtomicUsize);

impl Count {
    fn enter(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

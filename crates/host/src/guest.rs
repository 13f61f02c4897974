//! The rules for the driver's threads, which run in an application's process.
//!
//! - They block the application's signals, so its handlers never run on them.
//! - Once the application calls `exit`, they stop touching its memory and calling its code, because its
//!   destructors are freeing both. They go on whenever it waits for a command.
//! - They do not exist in a forked child, which therefore must not use the driver.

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

/// If `exit` takes longer than this, it may be waiting for the driver, so the threads go on.
const EXIT_PAUSE: Duration = Duration::from_secs(2);
const EXIT_POLL: Duration = Duration::from_micros(200);

static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static IS_ORPHAN: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static EXIT_BEGAN: OnceLock<Instant> = OnceLock::new();
/// How many driver threads are in `touch_application`.
static TOUCHING: AtomicUsize = AtomicUsize::new(0);
/// How many application threads are in `wait_for_driver`.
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
    // These report a crash of the thread itself. Blocking them would only bypass the application's handler.
    for signal in [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE] {
        blocked.remove(signal);
    }
    // A new thread inherits this thread's mask, so it never runs with the signals unblocked.
    let before = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let spawned = Builder::new().name(format!("almacl-{name}")).spawn(body);
    before.thread_set_mask()?;
    spawned
}

/// Runs `body`. If it panics, the error is a sentence for the user.
pub fn contain<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(|panic| describe(&*panic))
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    format!("almacl hit a bug of its own ({text})")
}

/// Called in the child after a fork. It touches only atomics, as a fork handler must.
pub fn note_fork() {
    IS_ORPHAN.store(HAS_THREADS.load(Relaxed), Relaxed);
}

/// Whether this process was forked after the driver had started threads. It lacks those threads, and
/// the locks that they held stay locked for ever.
pub fn is_orphan() -> bool {
    IS_ORPHAN.load(Relaxed)
}

/// Called when `exit` begins. Returns once no driver thread is touching the application's memory or
/// running its code.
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

/// Runs `body`, which touches the application's memory, or calls its code or a companion's. On a driver
/// thread, this first waits while the application is exiting.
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

/// Adds one to a counter for as long as it lives.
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

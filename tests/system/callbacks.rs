//! A callback that blocks holds up no command, in its own context or in another.

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::daemon::Daemon;
use crate::support::database::ADD;
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::{BARE, COMPANIONS, eventually};

/// The program holds this while it waits, and each callback needs it.
static PROGRAMS_LOCK: Mutex<()> = Mutex::new(());
static FINISHED_CALLBACKS: AtomicUsize = AtomicUsize::new(0);

fn blocking_callback() {
    drop(PROGRAMS_LOCK.lock().unwrap());
    FINISHED_CALLBACKS.fetch_add(1, SeqCst);
}

extern "C" fn destructor(_: *mut c_void, _: *mut c_void) {
    blocking_callback();
}

extern "C" fn on_error(_: *const c_char, _: *const c_void, _: usize, _: *mut c_void) {
    blocking_callback();
}

fn check_that_other_contexts_go_on() {
    let (context, queue) = Context::with_queue();
    let buffer = context.zeros(4);
    queue.fill(&buffer, 3, &[]);
    assert_eq!(queue.read(&buffer), Ok(vec![3; 4]));
}

#[test]
fn a_destructor_may_need_a_lock_that_a_waiting_thread_holds() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let held = PROGRAMS_LOCK.lock().unwrap();
        for _ in 0..20 {
            let (buffer, gate) = (context.zeros(1 << 16), context.user_event());
            ok!(clSetMemObjectDestructorCallback(buffer.0, Some(destructor), null_mut()));
            queue.fill(&buffer, 1, &[&gate]);
            drop(buffer);
            gate.set(CL_COMPLETE);
            assert_eq!(queue.finish(), 0);
        }
        check_that_other_contexts_go_on();
        assert_eq!(FINISHED_CALLBACKS.load(SeqCst), 0);
        drop(held);
        eventually("the destructors", || FINISHED_CALLBACKS.load(SeqCst) == 20);
    });
    for device in ["virtual", COMPANIONS[0], COMPANIONS[1]] {
        lab.boards(device).run_quietly("");
    }
    let _daemon = Daemon::start(lab.boards("virtual"), "");
    lab.run_quietly("");
}

#[test]
fn so_may_the_error_callback_of_a_command_that_fails() {
    let mut lab = Lab::with_program(|_| {
        let device = devices()[0];
        let context = create!(clCreateContext(null(), 1, &device, Some(on_error), null_mut()));
        let context = Context(context.unwrap());
        let (queue, buffer) = (context.queue(0, 0), context.zeros(4));
        let held = PROGRAMS_LOCK.lock().unwrap();
        queue.launch(&context.kernel(ADD.0, &[&buffer; 3]), &[4], &[]);
        assert_eq!(queue.finish(), CL_OUT_OF_RESOURCES);
        check_that_other_contexts_go_on();
        drop(held);
        eventually("the error callback", || FINISHED_CALLBACKS.load(SeqCst) > 0);
    });
    lab.boards("virtual,fault=fail").with(BARE).run("");
}

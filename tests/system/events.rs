//! Ordering, callbacks, profiling, and how a failure travels.

use std::mem::ManuallyDrop;
use std::sync::Mutex;

use crate::support::daemon::Daemon;
use crate::support::database::{Site, adder};
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::server::Reply;
use crate::support::{KINDS_OF_BOARD, assert_mentions, eventually};

static CALLS: Mutex<Vec<cl_int>> = Mutex::new(Vec::new());

fn note(_: cl_event, status: cl_int) {
    CALLS.lock().unwrap().push(status);
}

fn calls() -> Vec<cl_int> {
    CALLS.lock().unwrap().clone()
}

#[test]
fn an_out_of_order_queue_runs_past_a_blocked_command_until_a_barrier() {
    Lab::with_program(|_| {
        let context = Context::new();
        let (queue, gate) = (context.queue(0, OUT_OF_ORDER), context.user_event());
        let (a, b) = (context.zeros(4), context.zeros(4));
        let blocked = queue.fill(&a, 1, &[&gate]);
        let marker = queue.marker(&[]);
        queue.fill(&b, 2, &[]).wait().unwrap();
        queue.barrier(&[]);
        let behind = queue.launch(&context.kernel("pocl.add.i8", &[&a, &b, &b]), &[4], &[]);
        assert_eq!([&blocked, &marker, &behind].map(Event::status), [CL_QUEUED; 3]);
        gate.set(CL_COMPLETE);
        assert_eq!(queue.finish(), 0);
        assert_eq!([&blocked, &marker, &behind].map(Event::status), [CL_COMPLETE; 3]);
        assert_eq!(queue.read(&b), Ok(vec![3; 4]));
    })
    .run_quietly("");
}

#[test]
fn work_completes_and_calls_back_in_order_with_no_further_call() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (buffer, gate) = (context.zeros(4), context.user_event());
        let launch = queue.launch(&context.kernel("pocl.add.i8", &[&buffer; 3]), &[4], &[&gate]);
        [CL_COMPLETE, CL_RUNNING, CL_SUBMITTED]
            .into_iter()
            .for_each(|trigger| launch.on(trigger, note));
        assert_eq!(calls(), [0; 0]);
        gate.set(CL_COMPLETE);
        ok!(clFlush(queue.0));
        eventually("three callbacks", || calls().len() == 3);
        launch.on(CL_SUBMITTED, note);
        assert_eq!(calls(), [CL_SUBMITTED, CL_RUNNING, CL_COMPLETE, CL_SUBMITTED]);
    });
    for board in KINDS_OF_BOARD {
        lab.boards(board).run_quietly("");
    }
}

#[test]
fn profiles_are_in_order_and_on_the_host_timer() {
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        let (queue, buffer) = (context.queue(0, CL_QUEUE_PROFILING_ENABLE), context.zeros(1 << 16));
        let (add, gate) = (context.kernel("pocl.add.i8", &[&buffer; 3]), context.user_event());
        let now = || {
            let mut now = 0;
            ok!(clGetHostTimer(devices()[0], &mut now));
            now
        };
        let time = |event: &Event, id| query!(clGetEventProfilingInfo(event.0, id));
        let (before, mut events) = (now(), vec![queue.fill(&buffer, 1, &[&gate])]);
        events.extend((0..20).map(|_| queue.launch(&add, &[1 << 16], &[])));
        assert_eq!(
            time(&events[0], CL_PROFILING_COMMAND_QUEUED),
            Err(CL_PROFILING_INFO_NOT_AVAILABLE)
        );
        gate.set(CL_COMPLETE);
        assert_eq!(queue.finish(), 0);
        let mut last_end = before;
        for event in &events {
            let [queued, submitted, start, end] =
                [0, 1, 2, 3].map(|step| number(time(event, CL_PROFILING_COMMAND_QUEUED + step)));
            assert!(
                [before, queued, submitted, start, end, now()].is_sorted()
                    && last_end <= start
                    && start < end
            );
            last_end = end;
        }
        assert_eq!(
            time(&context.queue(0, 0).marker(&[]), CL_PROFILING_COMMAND_END),
            Err(CL_PROFILING_INFO_NOT_AVAILABLE)
        );
    });
    for board in KINDS_OF_BOARD {
        lab.boards(board).run_quietly("");
    }
    let _daemon = Daemon::start(lab.boards("virtual"), "");
    lab.run_quietly("");
}

#[test]
fn a_command_whose_dependency_failed_never_runs_and_ends_once() {
    let lab = Lab::with_program(|_| {
        let context = Context::new();
        for properties in [0, OUT_OF_ORDER] {
            let (queue, other) = (context.queue(0, properties), context.queue(0, 0));
            let (buffer, gate, never) =
                (context.buffer(&[1]), context.user_event(), context.user_event());
            let double = context.kernel("pocl.add.i8", &[&buffer; 3]);
            let direct = queue.launch(&double, &[1], &[&never, &gate, &gate]);
            queue.barrier(&[]);
            let (behind, elsewhere) =
                (queue.launch(&double, &[1], &[]), other.fill(&buffer, 9, &[&direct]));
            [&direct, &behind, &elsewhere].iter().for_each(|event| event.on(CL_COMPLETE, note));
            gate.set(-7);
            let late = queue.launch(&double, &[1], &[&gate]);
            assert_eq!(
                [&gate, &direct, &behind, &elsewhere, &late].map(Event::status),
                [-7, -14, -14, -14, -14]
            );
            assert_eq!(direct.wait(), Err(DEPENDENCY_FAILED));
            assert_eq!(queue.map(&buffer, CL_MAP_WRITE, 0, 1, &[&gate]), Err(DEPENDENCY_FAILED));
            assert_eq!(number(query!(clGetMemObjectInfo(buffer.0, CL_MEM_MAP_COUNT))), 0);
            never.set(CL_COMPLETE);
            assert_eq!((queue.finish(), queue.read(&buffer)), (0, Ok(vec![1])));
        }
        eventually("six callbacks", || calls().len() >= 6);
        assert_eq!(calls(), [DEPENDENCY_FAILED; 6]);
    });
    lab.run_quietly("");
    assert_eq!(lab.traced("kernel").len(), 0);
}

#[test]
fn a_user_event_is_set_once_and_fails_its_waiters_if_it_is_dropped() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let event = context.user_event();
        let set = |event: &Event, status| cl!(clSetUserEventStatus(event.0, status));
        assert_eq!(
            [set(&event, CL_RUNNING), set(&event, 0), set(&event, 0)],
            [CL_INVALID_VALUE, 0, CL_INVALID_OPERATION]
        );
        let stranded = queue.marker(&[&context.user_event()]);
        assert_eq!(
            (stranded.wait(), set(&stranded, 0)),
            (Err(DEPENDENCY_FAILED), CL_INVALID_EVENT)
        );
    })
    .run("");
}

#[test]
fn a_callback_after_a_failed_download_may_release_its_event_and_complete_another() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (buffer, gate) = (context.zeros(4), context.user_event());
        let next: &Event = Box::leak(Box::new(context.user_event()));
        let launch = ManuallyDrop::new(queue.launch(
            &context.kernel("pocl.add.i8", &[&buffer; 3]),
            &[4],
            &[&gate],
        ));
        let other_queue = context.queue(0, 0);
        let waiting = other_queue.fill(&buffer, 7, &[next]);
        launch.on(CL_COMPLETE, move |event, status| {
            // Each of these needs a lock that the driver would hold if it called back too early.
            note(event, Event(event).status());
            note(event, status);
            other_queue.marker(&[]);
            next.set(CL_COMPLETE);
        });
        gate.set(CL_COMPLETE);
        waiting.wait().unwrap();
        assert_eq!(queue.read(&buffer), Ok(vec![7; 4]));
        assert_eq!(calls(), [CL_INVALID_PROGRAM_EXECUTABLE; 2]);
        assert_mentions(&TOLD.lock().unwrap().concat(), &["cannot run pocl.add.i8", "404"]);
    });
    let site = Site::new(&mut lab, vec![adder()]);
    site.server.behave_for(&site.last_bitstream(), |_| Reply::Status(404));
    assert_eq!(lab.run("").lines().count(), 1);
}

#[test]
fn a_queue_stops_at_a_failure_until_the_application_has_been_told() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let buffer = context.buffer(&[1]);
        let fail_unseen = |queue: &Queue| {
            queue.launch(&context.kernel("pocl.add.i8", &[&buffer; 3]), &[1], &[]);
            eventually("the failure", || TOLD.lock().unwrap().pop().is_some());
        };
        // However long ago the kernel failed, the read does not pass off stale bytes as its result.
        fail_unseen(&queue);
        assert_eq!(queue.read(&buffer), Err(DEPENDENCY_FAILED));
        assert_eq!(queue.read(&buffer), Ok(vec![1]));

        fail_unseen(&queue);
        assert_eq!([queue.finish(), queue.finish()], [CL_OUT_OF_RESOURCES, 0]);
        assert_eq!(queue.read(&buffer), Ok(vec![1]));

        let unordered = context.queue(0, OUT_OF_ORDER);
        fail_unseen(&unordered);
        assert_eq!(unordered.read(&buffer), Ok(vec![1]));
        unordered.barrier(&[]);
        assert_eq!(unordered.read(&buffer), Err(DEPENDENCY_FAILED));
        assert_eq!((unordered.read(&buffer), unordered.finish()), (Ok(vec![1]), 0));
    });
    let site = Site::new(&mut lab, vec![adder()]);
    site.server.behave_for(&site.last_bitstream(), |_| Reply::Status(403));
    lab.run("");
}

#[test]
fn a_very_long_chain_completes_or_fails_without_recursion() {
    Lab::with_program(|_| {
        let context = Context::new();
        for (properties, status) in [(0, CL_COMPLETE), (OUT_OF_ORDER, CL_COMPLETE), (0, -1)] {
            let (queue, gate, buffer) =
                (context.queue(0, properties), context.user_event(), context.zeros(1));
            let mut last = queue.marker(&[&gate]);
            for link in 0..100_000 {
                last = if link % 1000 == 0 {
                    queue.fill(&buffer, 1, &[&last])
                } else {
                    queue.marker(&[])
                };
            }
            gate.set(status);
            assert_eq!(last.wait().is_ok(), status == CL_COMPLETE);
        }
    })
    .run_quietly("");
}

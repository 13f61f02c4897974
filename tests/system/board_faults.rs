//! Even with no protection, a board that misbehaves costs a command, never the program, and never passes
//! off bad data.

use serde_json::json;

use crate::reconfiguration::alternate_fifty_times;
use crate::support::database::{ADD, Site, image, use_adder};
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::{BARE, assert_mentions, eventually};

#[test]
fn loads_that_fail_halfway_are_tried_again() {
    let mut lab = Lab::with_program(alternate_fifty_times);
    let log = lab.boards("virtual,load-fails=10,wipe=true").set("ALMACL_LOG", "info").run("");
    // 100 loads succeed in 111 attempts.
    assert_eq!(log.matches("timed out halfway; trying again").count(), 11);
}

#[test]
fn a_load_that_always_fails_is_given_up_and_nothing_is_launched() {
    let mut lab = Lab::with_program(use_adder);
    let log = lab.boards("virtual,load-fails=1").with(BARE).set("ALMACL_LOG", "info").run("fails");
    assert_eq!(log.matches("trying again").count(), 2);
    assert_mentions(
        &log,
        &["cannot run pocl.add.i8: cannot load image add into region 0", "timed out"],
    );
    assert_eq!(lab.traced("kernel").len(), 0);
}

#[test]
fn a_load_that_never_returns_costs_only_its_region() {
    let mut lab = Lab::with_program(|step| {
        let (context, queue) = Context::with_queue();
        let kept = context.zeros(4);
        queue.write(&kept, &[1, 2, 3, 4]).unwrap();
        queue.launch(&context.kernel(ADD.0, &[&kept; 3]), &[4], &[]);
        assert_eq!(queue.finish(), CL_OUT_OF_RESOURCES);
        assert_eq!(context.check_doubling(&queue).is_ok(), step == "goes on");
        assert_eq!(queue.read(&kept), Ok(vec![1, 2, 3, 4]));
    });
    for (board, step) in [("regions=2", "goes on"), ("regions=1", ""), ("regions=2,wipe=true", "")]
    {
        let log = lab
            .boards(&format!("virtual,load-hangs=1,load-timeout-ms=1500,{board}"))
            .with(BARE)
            .run(step);
        assert_mentions(
            &log,
            &[
                "more than 1500 ms",
                if step.is_empty() { "has not returned" } else { "load-timeout-ms" },
            ],
        );
    }
}

#[test]
fn a_kernel_that_fails_or_hangs_midway_leaves_no_readable_output() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let size = 100_000;
        let (input, output, other) =
            (context.buffer(&vec![1; size]), context.zeros(size), context.buffer(&[5]));
        let (add, gate) = (context.kernel(ADD.0, &[&input, &input, &output]), context.user_event());
        let failing = queue.launch(&add, &[size], &[&gate]);
        let follower = queue.fill(&other, 9, &[]);
        let dependent =
            context.queue(0, 0).launch(&context.kernel(ADD.0, &[&other; 3]), &[1], &[&failing]);
        gate.set(CL_COMPLETE);
        assert_eq!(
            (queue.finish(), dependent.wait()),
            (CL_OUT_OF_RESOURCES, Err(DEPENDENCY_FAILED))
        );
        assert_eq!(
            [&failing, &follower].map(Event::status),
            [CL_OUT_OF_RESOURCES, DEPENDENCY_FAILED]
        );
        assert_eq!(queue.read(&output), Err(CL_OUT_OF_RESOURCES));
        assert_eq!(queue.read(&other), Ok(vec![5]));
        queue.launch(&add, &[size], &[]);
        assert!(queue.read(&output) == Ok(vec![2; size]));
    });
    for (fault, words) in [("fail", "reported a failure"), ("hang", "in 1500 ms")] {
        for kind in ["dialect=almacl", "dialect=afocl", "addressing=relative"] {
            let log = lab
                .boards(&format!(
                    "virtual,{kind},fault={fault},fault-after=50000,run-timeout-ms=1500,{BARE}"
                ))
                .run("");
            assert_mentions(
                &log,
                &["pocl.add.i8 failed in region 0", words, "lost in an earlier failure"],
            );
        }
    }
}

#[test]
fn launches_in_the_ring_behind_a_failure_end_in_error_too() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (buffer, gate) = (context.zeros(100), context.user_event());
        let add = context.kernel(ADD.0, &[&buffer; 3]);
        queue.marker(&[&gate]);
        let launches: Vec<_> = (0..200).map(|_| queue.launch(&add, &[100], &[])).collect();
        gate.set(CL_COMPLETE);
        assert_eq!(queue.finish(), CL_OUT_OF_RESOURCES);
        let expected =
            [vec![CL_COMPLETE; 10], vec![CL_OUT_OF_RESOURCES], vec![DEPENDENCY_FAILED; 189]]
                .concat();
        assert_eq!(launches.iter().map(Event::status).collect::<Vec<_>>(), expected);
        assert_eq!((TOLD.lock().unwrap().len(), context.check_doubling(&queue)), (1, Ok(())));
    })
    .boards("virtual,fault=fail,fault-after=1000")
    .with(BARE)
    .run("");
}

/// While it is gone the board reads as all ones, which must not be taken for a completion.
#[test]
fn a_running_program_returns_to_a_board_that_was_removed_and_restored() {
    let mut lab = Lab::with_program(|order| {
        let (context, queue) = Context::with_queue();
        let (only_on_board, also_on_host, sum) =
            (context.zeros(4), context.buffer(&[2; 4]), context.zeros(4));
        queue.write(&only_on_board, &[1; 4]).unwrap();
        let mut buffers = [&only_on_board, &also_on_host, &sum];
        if order == "swapped" {
            buffers.swap(0, 1);
        }
        let add = context.kernel(ADD.0, &buffers);
        let launch = queue.launch(&add, &[4], &[]);
        assert_eq!((launch.wait().is_err(), launch.status()), (true, CL_DEVICE_NOT_AVAILABLE));
        assert!(queue.read(&sum).is_err() && queue.read(&only_on_board).is_err());
        eventually("the board's return", || context.check_doubling(&queue).is_ok());
        assert!(queue.read(&only_on_board).is_err());
        queue.write(&only_on_board, &[5; 4]).unwrap();
        queue.launch(&add, &[4], &[]);
        assert_eq!(queue.read(&sum), Ok(vec![7; 4]));
    });
    for dialect in ["almacl", "afocl"] {
        let log = lab
            .boards(&format!("virtual,dialect={dialect},fault=vanish,vanish-ms=500,{BARE}"))
            .run("");
        assert_mentions(&log, &["the board does not answer"]);
    }
    // By default the launch is tried again, and its error is the same whichever input is found lost first.
    for order in ["", "swapped"] {
        lab.boards("virtual,fault=vanish,vanish-ms=500").run(order);
    }
}

#[test]
fn an_image_that_lacks_the_kernel_its_entry_promises_fails_the_launch() {
    let mut lab = Lab::with_program(use_adder);
    let _site = Site::new(&mut lab, vec![image("mislabelled", &[ADD], json!({ "kernels": [13] }))]);
    assert_mentions(&lab.run("fails"), &["reported a failure"]);
    assert_mentions(
        &lab.boards("virtual,dialect=afocl,run-timeout-ms=200").run("fails"),
        &["finished nothing"],
    );
}

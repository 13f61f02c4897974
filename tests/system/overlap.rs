//! What runs at the same time, and what is never moved. The board is slowed so that spans are long.

use std::ops::Range;

use serde_json::Value;

use crate::support::database::{ADD, MUL};
use crate::support::host::*;
use crate::support::lab::{Lab, names};

fn span(event: &Value) -> Range<f64> {
    let [start, length] = ["ts", "dur"].map(|key| event[key].as_f64().unwrap());
    start..start + length
}

fn overlap(one: &Value, other: &Value) -> bool {
    span(one).start < span(other).end && span(other).start < span(one).end
}

#[test]
fn the_next_image_is_loaded_while_a_kernel_runs() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let buffer = context.buffer(&[3; 4000]);
        for (name, _) in [ADD, MUL] {
            queue.launch(&context.kernel(name, &[&buffer; 3]), &[4000], &[]);
        }
        assert_eq!(queue.read(&buffer), Ok(vec![36; 4000]));
    });
    lab.boards("virtual,regions=2,load-ms=100,kernel-rate=4000").run_quietly("");
    assert!(overlap(&lab.traced("kernel")[0], &lab.traced("load")[1]));
}

#[test]
fn transfers_overlap_a_kernel_and_each_other() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (small, size) = (context.buffer(&[3; 4000]), 1 << 19);
        let (to, from) = (context.zeros(size), context.zeros(size));
        queue.fill(&from, 7, &[]);
        queue.launch(&context.kernel(ADD.0, &[&small; 3]), &[4000], &[]);
        let running = queue.launch(&context.kernel(ADD.0, &[&small; 3]), &[4000], &[]);
        crate::support::eventually("the kernel's start", || running.status() <= CL_RUNNING);
        std::thread::scope(|scope| {
            scope.spawn(|| context.queue(0, 0).write(&to, &vec![5; size]).unwrap());
            assert!(context.queue(0, 0).read(&from) == Ok(vec![7; size]));
        });
        assert_eq!(queue.read(&small), Ok(vec![12; 4000]));
    });
    lab.boards("virtual,kernel-rate=4000,link-rate=1MiB").run_quietly("");
    let large = |name: &str| {
        lab.traced("transfer")
            .into_iter()
            .find(|it| it["name"] == name && it["args"]["bytes"] == 1 << 19)
            .unwrap()
    };
    let (write, read, kernel) = (large("write"), large("read"), &lab.traced("kernel")[1]);
    assert!(overlap(&write, &read) && overlap(&write, kernel) && overlap(&read, kernel));
}

#[test]
fn bytes_that_a_kernel_wholly_overwrites_are_neither_uploaded_nor_cleared() {
    let lab = Lab::with_program(|step| {
        let (context, queue) = Context::with_queue();
        let (input, items) = (context.buffer(&[1; 1000]), step.parse().unwrap());
        let (stale, fresh) = (context.buffer(&[9; 900]), context.zeros(900));
        for (output, rest) in [(&stale, 9), (&fresh, 0)] {
            queue.launch(&context.kernel(ADD.0, &[&input, &input, output]), &[items], &[]);
            assert_eq!(queue.read(output), Ok([vec![2; items], vec![rest; 900 - items]].concat()));
        }
    });
    for items in ["900", "800"] {
        lab.run_quietly(items);
        assert_eq!(names(&lab.traced("transfer")), ["write", "read", "read"]);
    }
}

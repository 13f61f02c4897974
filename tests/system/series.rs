//! Runs of short launches are joined into series, and behave as they would one by one.

use std::ptr::{null, null_mut};

use fastrand::Rng;

use crate::support::command_buffer::CommandBuffer;
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::{COMPANIONS, KINDS_OF_BOARD, assert_mentions, eventually};

const SIZE: usize = 16;
const SOURCE: &str = "
    kernel void add(global const uchar *a, global const uchar *b, global uchar *out) {
        out[get_global_id(0)] = a[get_global_id(0)] + b[get_global_id(0)];
    }
    kernel void mul(global const uchar *a, global const uchar *b, global uchar *out) {
        out[get_global_id(0)] = a[get_global_id(0)] * b[get_global_id(0)];
    }
    kernel void bump(global uchar *bytes, int at) { bytes[at]++; }
    __attribute__((reqd_work_group_size(2, 1, 1))) kernel void in_pairs(global uchar *bytes) {
        bytes[get_global_id(0)]++;
    }";

/// Makes a lab show its series. A trace would prevent them.
pub fn watch_series(lab: &mut Lab) -> &mut Lab {
    lab.unset("ALMACL_TRACE").set("ALMACL_LOG", "warn,almacl::runtime=debug")
}

/// How many launches a log shows to have been joined.
pub fn joined(log: &str) -> usize {
    let count_in = |line: &str| {
        line.strip_suffix(" launches form a series")?.rsplit(' ').next()?.parse::<usize>().ok()
    };
    log.lines().filter_map(count_in).sum()
}

/// Enqueues a launch with no event.
fn launch(queue: &Queue, kernel: &Kernel, items: usize) {
    let (offset, local, event) = (null(), null(), null_mut());
    let status =
        cl!(clEnqueueNDRangeKernel(queue.0, kernel.0, 1, offset, &items, local, 0, null(), event));
    assert_eq!(status, 0);
}

/// Runs `enqueue` while the queue is held up, so that all but its first launches are gathered.
fn behind_gate(context: &Context, queue: &Queue, enqueue: impl FnOnce()) {
    let gate = context.user_event();
    queue.barrier(&[&gate]);
    enqueue();
    gate.set(CL_COMPLETE);
}

/// A launch of `add` or `mul` on three of a test's buffers.
#[derive(Clone, Copy)]
struct Step {
    multiplies: bool,
    buffers: [usize; 3],
    items: usize,
}

impl Step {
    fn apply(self, model: &mut [Vec<u8>]) {
        let [a, b, out] = self.buffers;
        let operation = if self.multiplies { u8::wrapping_mul } else { u8::wrapping_add };
        let results =
            Vec::from_iter(model[a].iter().zip(&model[b]).map(|(&a, &b)| operation(a, b)));
        model[out][..self.items].copy_from_slice(&results[..self.items]);
    }
}

/// Random launches, enqueued and replayed, against a model. `kind` is `built-in` or `compiled`.
pub fn run_random_launches(kind: &str, count: usize) {
    let (context, queue) = Context::with_queue();
    let (program, names) = match kind {
        "compiled" => (context.compiled(SOURCE), ["add", "mul"]),
        _ => (context.program("pocl.add.i8;pocl.mul.i8").unwrap(), ["pocl.add.i8", "pocl.mul.i8"]),
    };
    let kernels = names.map(|name| program.kernel(name).unwrap());
    let mut rng = Rng::with_seed(7);
    let random_bytes = |rng: &mut Rng| Vec::from_iter((0..SIZE).map(|_| rng.u8(..)));
    let mut model = Vec::from_iter((0..6).map(|_| random_bytes(&mut rng)));
    let buffers = Vec::from_iter(model.iter().map(|bytes| context.buffer(bytes)));
    let kernel_for = |step: Step| {
        let kernel = &kernels[usize::from(step.multiplies)];
        for (buffer, index) in step.buffers.into_iter().zip(0..) {
            assert_eq!(kernel.set(index, buffers[buffer].0), 0);
        }
        kernel
    };
    // Two buffers are never written, so that the others do not all sink to zero.
    let random_step = |rng: &mut Rng| Step {
        multiplies: rng.usize(..40) == 0,
        buffers: [rng.usize(..6), rng.usize(..6), rng.usize(2..6)],
        items: if rng.bool() { SIZE } else { rng.usize(1..SIZE) },
    };
    let steps = Vec::from_iter((0..count).map(|_| random_step(&mut rng)));
    let recorded = CommandBuffer::new(&queue);
    for &step in &steps {
        assert_eq!(recorded.launch(kernel_for(step), step.items), 0);
    }
    assert_eq!(recorded.finalize(), 0);

    for round in 0..4 {
        let mut enqueue = || {
            for _ in 0..count {
                let step = random_step(&mut rng);
                for _ in 0..rng.usize(1..3) {
                    launch(&queue, kernel_for(step), step.items);
                    step.apply(&mut model);
                }
                match rng.usize(..100) {
                    0 => assert_eq!(cl!(clFlush(queue.0)), 0),
                    1 => {
                        model[2].fill(round);
                        queue.fill(&buffers[2], round, &[]);
                    }
                    _ => {}
                }
            }
        };
        if round % 2 == 0 {
            enqueue()
        } else {
            behind_gate(&context, &queue, enqueue)
        }
        recorded.enqueue(&queue, &[]).unwrap();
        steps.iter().for_each(|step| step.apply(&mut model));
        for (buffer, expected) in buffers.iter().zip(&model) {
            assert_eq!(queue.read(buffer).as_ref(), Ok(expected), "in round {round}");
        }
    }
}

#[test]
fn random_launches_give_the_same_results_wherever_they_can_be_joined() {
    let mut lab = Lab::with_program(|kind| run_random_launches(kind, 300));
    watch_series(&mut lab);
    for (index, board) in KINDS_OF_BOARD.into_iter().enumerate() {
        // The last three need the host between their packets.
        assert_eq!(joined(&lab.boards(board).run("built-in")) > 600, index < 3, "{board}");
    }
    for board in ["virtual", "virtual,slots=3,data-memory=8KiB", COMPANIONS[0]] {
        assert!(joined(&lab.boards(board).run("compiled")) > 600, "{board}");
    }
    for board in ["virtual,protect=checkpoint", "virtual,slice-items=4"] {
        assert_eq!(joined(&lab.boards(board).run("built-in")), 0, "{board}");
    }
}

#[test]
fn gathered_launches_run_without_a_flush() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (sum, one) = (context.zeros(1), context.buffer(&[1]));
        let kernel = context.compiled(SOURCE).kernel_with("add", &[&sum, &one, &sum]);
        queue.launch(&kernel, &[1], &[]).wait().unwrap();
        behind_gate(&context, &queue, || (0..29).for_each(|_| launch(&queue, &kernel, 1)));
        let other = context.queue(0, 0);
        eventually("the last launch", || other.read(&sum) == Ok(vec![30]));
    });
    for board in ["virtual", COMPANIONS[0]] {
        assert!(joined(&watch_series(&mut lab).boards(board).run("")) >= 20, "{board}");
    }
}

/// Launch `n` of 50 makes buffer `n + 1` from buffer `n`, which holds `n`. One launch has come before.
fn count_up(context: &Context, queue: &Queue) -> Vec<Buffer> {
    let one = context.buffer(&[1]);
    queue.launch(&context.kernel("pocl.add.i8", &[&one; 3]), &[1], &[]);
    assert_eq!(queue.finish(), 0);
    let buffers = Vec::from_iter((0..=50).map(|_| context.zeros(1)));
    let (one, recorded) = (context.buffer(&[1]), CommandBuffer::new(queue));
    for pair in buffers.windows(2) {
        let kernel = context.kernel("pocl.add.i8", &[&pair[0], &one, &pair[1]]);
        assert_eq!(recorded.launch(&kernel, 1), 0);
    }
    assert_eq!(recorded.finalize(), 0);
    recorded.enqueue(queue, &[]).unwrap();
    buffers
}

#[test]
fn a_fault_of_the_board_costs_a_series_what_it_would_cost_its_launches() {
    let mut lab = Lab::with_program(|survivors| {
        let survivors: usize = survivors.parse().unwrap();
        let (context, queue) = Context::with_queue();
        let buffers = count_up(&context, &queue);
        assert_eq!(queue.finish() == 0, survivors == buffers.len());
        for (index, buffer) in buffers.iter().enumerate() {
            let expected = (index < survivors).then(|| vec![index as u8]);
            assert_eq!(queue.read(buffer).ok(), expected, "buffer {index}");
        }
    });
    watch_series(&mut lab);
    for (options, survivors, words) in [
        ("fault=fail", "51", "it runs again"),
        ("fault=hang,stall-timeout-ms=50", "51", "it runs again"),
        ("fault=vanish,stall-timeout-ms=50", "51", "runs on the CPU"),
        ("fault=fail,protect=none", "21", "reported a failure"),
    ] {
        let log = lab.boards(&format!("virtual,fault-after=21,{options}")).run(survivors);
        assert_mentions(&log, &["50 launches form a series", words]);
    }
}

#[test]
fn a_series_that_is_interrupted_does_not_repeat_the_steps_that_have_succeeded() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let [sum, copy, one] = [[0], [0], [1]].map(|bytes| context.buffer(&bytes));
        let raise = context.kernel("pocl.add.i8", &[&sum, &one, &sum]);
        let report = context.kernel("pocl.add.i8", &[&sum, &one, &copy]);
        queue.launch(&report, &[1], &[]).wait().unwrap();
        let recorded = CommandBuffer::new(&queue);
        for kernel in [[&raise, &report]; 100].as_flattened() {
            assert_eq!(recorded.launch(kernel, 1), 0);
        }
        assert_eq!(recorded.finalize(), 0);
        recorded.enqueue(&queue, &[]).unwrap().wait().unwrap();
        assert_eq!([queue.read(&sum), queue.read(&copy)], [Ok(vec![100]), Ok(vec![101])]);
    });
    // The hang is in a launch that does not write its input, and so can run again.
    lab.boards("virtual,fault=hang,fault-after=100,stall-timeout-ms=50");
    assert_mentions(&watch_series(&mut lab).run(""), &["200 launches form", "it runs again"]);
}

#[test]
fn a_kernel_at_fault_is_named_and_the_launches_before_it_keep_their_results() {
    const FAULTY: usize = 30;
    let mut lab = Lab::with_program(|place| {
        let (context, queue) = Context::with_queue();
        let program = context.compiled(SOURCE);
        let one = context.buffer(&[1]);
        // The second of these loses the board, if it is one that vanishes.
        for output in [context.zeros(1), context.zeros(1)] {
            let warm_up = program.kernel_with("add", &[&one, &one, &output]);
            queue.launch(&warm_up, &[1], &[]).wait().unwrap();
        }
        let buffers = Vec::from_iter((0..40).map(|_| context.buffer(&[5, 5])));
        let (add, bump) = (program.kernel("add").unwrap(), program.kernel("bump").unwrap());
        behind_gate(&context, &queue, || {
            for (index, buffer) in buffers.iter().enumerate() {
                if index != FAULTY {
                    assert_eq!(
                        [add.set(0, buffer.0), add.set(1, one.0), add.set(2, buffer.0)],
                        [0; 3]
                    );
                    launch(&queue, &add, 1);
                } else if place == "companion" {
                    // The other driver refuses it for the lack of a local size.
                    launch(&queue, &program.kernel_with("in_pairs", &[buffer]), 2);
                } else {
                    assert_eq!([bump.set(0, buffer.0), bump.set(1, 2_i32)], [0; 2]);
                    launch(&queue, &bump, 1);
                }
            }
        });
        assert_eq!(queue.finish(), CL_OUT_OF_RESOURCES);
        for (index, buffer) in buffers.iter().enumerate() {
            // On the board, the later launches were in the ring already.
            let has_begun = place == "board" || (place == "cpu" && index == FAULTY);
            let expected = match index {
                ..FAULTY => Some(vec![6, 5]),
                _ if has_begun => None,
                _ => Some(vec![5, 5]),
            };
            let read = queue.read(buffer).ok();
            let is_unknown = place == "board" && index > FAULTY && read == Some(vec![5, 5]);
            assert!(read == expected || is_unknown, "buffer {index} gave {read:?}");
        }
    });
    watch_series(&mut lab).set("ALMACL_SUMMARY", "true");
    let gone = "virtual,fault=vanish,fault-after=1,vanish-ms=600000,stall-timeout-ms=50";
    for (place, board, words) in [
        ("board", "virtual", "bump failed: it wrote to"),
        ("cpu", gone, "bump failed on the CPU: it wrote to"),
        ("companion", COMPANIONS[0], "clEnqueueNDRangeKernel"),
    ] {
        let log = lab.boards(board).run(place);
        assert_mentions(&log, &[words, "add (9 times)"]);
        assert!(joined(&log) > 25, "{log}");
    }
}

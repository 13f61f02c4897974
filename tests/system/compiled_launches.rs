//! Launches of compiled kernels: their own faults, `printf`, slices, protection, and where they run.

use std::ptr::null;

use serde_json::Value;

use crate::support::host::*;
use crate::support::lab::{Lab, names};
use crate::support::{assert_mentions, eventually};

/// Each work-group changes bytes that lie between those of every other.
const INTERLEAVED: &str = "
    kernel void step(global uint *numbers) {
        size_t place = get_local_id(0) * get_num_groups(0) + get_group_id(0);
        numbers[place] = 3 * numbers[place] + 1;
    }";
const ITEMS: usize = 1 << 18;

fn bytes_of(words: impl Iterator<Item = u32>) -> Vec<u8> {
    words.flat_map(u32::to_le_bytes).collect()
}

/// Runs `INTERLEAVED` in place. The step lists the places where it may run.
fn step_in_place(places: &str) {
    let (context, queue) = Context::with_queue();
    let numbers = context.buffer(&bytes_of(0..ITEMS as u32));
    let kernel = context.compiled(INTERLEAVED).kernel_with("step", &[&numbers]);
    let launch = queue.try_launch(&kernel, [&[], &[ITEMS], &[64]], &[]).unwrap();
    assert!(queue.read(&numbers) == Ok(bytes_of((0..ITEMS as u32).map(|it| 3 * it + 1))));
    assert!(places.split('|').any(|place| place == launch.ran_on()), "{}", launch.ran_on());
}

fn argument<'a>(events: &'a [Value], name: &str) -> Vec<&'a Value> {
    events.iter().map(|event| &event["args"][name]).collect()
}

#[test]
fn printf_reaches_the_programs_output_once_and_before_the_launch_ends() {
    const SOURCE: &str = r#"kernel void say(int n, global int *out) {
        if (get_global_id(0) % 50000 == 0) printf("item %d: %.2v2f %s\n", n, (float2)(n, 0.5f), "end");
        out[get_global_id(0)] = n;
    }"#;
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (kernel, out) =
            (context.compiled(SOURCE).kernel("say").unwrap(), context.zeros(400_000));
        for number in [1, 2] {
            assert_eq!([kernel.set(0, number), kernel.set(1, out.0)], [0, 0]);
            queue.launch(&kernel, &[100_000], &[]);
        }
        assert_eq!(queue.finish(), 0);
        println!("finished");
    });
    let lines = ["item 1: 1.00,0.50 end\n", "item 2: 2.00,0.50 end\n"];
    let expected = lines.map(|line| line.repeat(2)).concat() + "finished\n";
    for options in [
        "slice-items=30000",
        "synthesis=off",
        "fault=fail,fault-after=70000",
        "protect=verify",
        "protect=verify,fallback=never",
        "protect=checkpoint,fault=vanish,fault-after=70000",
    ] {
        let stdout = lab.boards("virtual").with(options).start("").wait().succeeds().stdout;
        assert_mentions(&stdout, &[&expected]);
        assert_eq!(stdout.matches("item").count(), 4, "{options}");
    }
}

#[test]
fn a_kernel_that_writes_out_of_bounds_or_never_ends_fails_only_its_own_launch() {
    const SOURCE: &str = "
        kernel void stray(global uchar *bytes) { bytes[get_global_id(0) + 128] = 9; }
        kernel void endless(volatile global uchar *bytes) { while (bytes[0] != 99) {} }";
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (program, whole) = (context.compiled(SOURCE), context.buffer(&[1; 256]));
        let (given, beside) = (whole.part(0, 0, 128).unwrap(), whole.part(0, 128, 128).unwrap());
        for (name, cause) in
            [("endless", "kernel-timeout-ms"), ("stray", "offset 128 of argument 0 (`bytes`)")]
        {
            let launch = queue.launch(&program.kernel_with(name, &[&given]), &[1], &[]);
            assert_eq!((launch.wait().is_err(), launch.status()), (true, CL_OUT_OF_RESOURCES));
            assert_mentions(&told(), &[name, cause]);
            assert_eq!(queue.read(&beside), Ok(vec![1; 128]));
            assert_eq!(context.check_doubling(&queue), Ok(()));
        }
        assert_eq!(queue.read(&given), Err(CL_OUT_OF_RESOURCES));
    });
    // The loop outlasts the limit for an accelerator that shows no progress.
    for options in ["stall-timeout-ms=200", "protect=verify", "synthesis=off"] {
        lab.boards("virtual,kernel-timeout-ms=500").with(options).run("");
        assert!(names(&lab.traced("incident")).iter().all(|&it| it == "fallback"), "{options}");
    }
}

#[test]
fn a_read_out_of_bounds_gives_zero_and_one_warning() {
    const SOURCE: &str = "kernel void shift(global uchar *to, global uchar *from) { int i = get_global_id(0); to[i] = from[i - 1]; }";
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (to, from) = (context.buffer(&[9; 3]), context.buffer(&[1, 2, 3]));
        let kernel = context.compiled(SOURCE).kernel_with("shift", &[&to, &from]);
        for _ in 0..2 {
            queue.launch(&kernel, &[3], &[]);
            assert_eq!(queue.read(&to), Ok(vec![0, 1, 2]));
        }
        assert_mentions(&told(), &["shift read offset -1 of argument 1 (`from`)"]);
    });
    for board in ["virtual", "virtual,synthesis=off"] {
        assert_eq!(lab.boards(board).run("").matches("out of bounds").count(), 1);
    }
}

#[test]
fn a_kernel_sees_which_pointers_are_equal_also_if_it_never_follows_them() {
    const SOURCE: &str = "
        kernel void compare(global uchar *out, global uchar *a, global uchar *b, global uchar *c) {
            out[0] = out == a; out[1] = a == b; out[2] = b == c; out[3] = c != 0;
        }";
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (out, other) = (context.zeros(4), context.zeros(4));
        let kernel = context.compiled(SOURCE).kernel_with("compare", &[&out, &out, &other, &other]);
        queue.launch(&kernel, &[1], &[]);
        assert_eq!(queue.read(&out), Ok(vec![1, 0, 1, 1]));
        ok!(clSetKernelArg(kernel.0, 3, size_of::<cl_mem>(), null()));
        queue.launch(&kernel, &[1], &[]);
        assert_eq!(queue.read(&out), Ok(vec![1, 0, 0, 0]));
    });
    lab.run_quietly("");
    lab.with("synthesis=off").run("");
}

#[test]
fn a_programs_kernels_share_an_image_and_queue_up_in_its_ring() {
    const SOURCE: &str = "
        kernel void add(global uint *n, uint more) { *n += more; }
        kernel void triple(global uint *n) { *n *= 3; }";
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (program, number) = (context.compiled(SOURCE), context.zeros(4));
        let [add, triple] = ["add", "triple"].map(|name| program.kernel_with(name, &[&number]));
        let mut expected = 0_u32;
        for more in 0..500 {
            assert_eq!(add.set(1, more), 0);
            queue.launch(&add, &[1], &[]);
            queue.launch(&triple, &[1], &[]);
            expected = expected.wrapping_add(more).wrapping_mul(3);
        }
        assert_eq!(queue.read(&number), Ok(expected.to_le_bytes().to_vec()));
    });
    lab.with("fallback=never").run_quietly("");
    assert_eq!((lab.traced("load").len(), lab.traced("kernel").len()), (1, 1000));
}

#[test]
fn a_launch_is_sliced_and_spread_by_work_groups() {
    let mut lab = Lab::with_program(step_in_place);
    lab.boards("virtual,slice-items=65536").run_quietly("board");
    assert_eq!(argument(&lab.traced("kernel"), "packets"), [4]);
    lab.boards("virtual,regions=2,kernel-rate=1000000").run_quietly("board");
    assert_eq!(argument(&lab.traced("kernel"), "items"), [ITEMS / 2; 2]);
}

#[test]
fn a_kernel_with_global_atomics_is_not_spread_or_verified() {
    const SOURCE: &str = "kernel void count(global uint *n) { atomic_inc(n); }";
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let total = context.zeros(4);
        queue.launch(&context.compiled(SOURCE).kernel_with("count", &[&total]), &[ITEMS], &[]);
        assert_eq!(queue.read(&total), Ok((ITEMS as u32).to_le_bytes().to_vec()));
    });
    lab.boards("virtual,regions=2,kernel-rate=1000000").run_quietly("");
    assert_eq!(argument(&lab.traced("kernel"), "items"), [ITEMS]);
    assert_mentions(
        &lab.boards("virtual,protect=verify").run(""),
        &["cannot compare runs of count"],
    );
}

#[test]
fn a_launch_in_place_survives_faults_under_protection() {
    let mut lab = Lab::with_program(step_in_place);
    for (options, places, incidents) in [
        ("protect=checkpoint,fault=fail", "board", &["failure"][..]),
        ("protect=checkpoint,fault=hang,stall-timeout-ms=300", "board", &["hang"]),
        ("protect=checkpoint,fault=vanish,vanish-ms=60000", "board+cpu|cpu", &["loss", "fallback"]),
        ("protect=retry,fault=vanish,vanish-ms=60000", "cpu", &["loss", "fallback"]),
        // A mismatch may be the kernel's race, so it sets no region aside.
        ("protect=verify,fault=corrupt", "board+cpu|cpu", &["mismatch"]),
        ("protect=verify,fault=corrupt,fallback=never", "board", &["mismatch"]),
    ] {
        lab.boards("virtual,fault-after=100000").with(options).run(places);
        assert_eq!(names(&lab.traced("incident")), incidents, "{options}");
    }
}

#[test]
fn an_urgent_launch_preempts_a_compiled_one() {
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        let [slow, urgent] = [4, 1].map(|priority| context.queue_with_priority(priority).unwrap());
        let (many, few) = (context.zeros(4 * ITEMS), context.zeros(4));
        let program = context.compiled(INTERLEAVED);
        let long = slow.launch(&program.kernel_with("step", &[&many]), &[ITEMS], &[]);
        eventually("the start", || long.status() == CL_RUNNING);
        urgent.launch(&program.kernel_with("step", &[&few]), &[1], &[]);
        assert_eq!((urgent.read(&few), long.status()), (Ok(vec![1, 0, 0, 0]), CL_RUNNING));
        assert!(slow.read(&many) == Ok(bytes_of(std::iter::repeat_n(1, ITEMS))));
    });
    lab.with("kernel-rate=100000").run("");
    assert_eq!(names(&lab.traced("incident")), ["preemption"]);
}

#[test]
fn the_option_synthesis_says_where_a_kernel_without_an_image_runs() {
    let mut lab = Lab::with_program(|step| {
        if step != "refused" {
            return step_in_place(step);
        }
        let (context, queue) = Context::with_queue();
        let numbers = context.zeros(4);
        let kernel = context.compiled(INTERLEAVED).kernel_with("step", &[&numbers]);
        assert!(queue.try_launch(&kernel, [&[], &[1], &[]], &[]).is_err());
        assert_mentions(&told(), &["no image", "synthesis"]);
    });
    lab.boards("virtual,synthesis-ms=300").run_quietly("board");
    lab.boards("virtual,synthesis-ms=300,synthesis=background,fallback=never").run_quietly("board");
    let log = lab.boards("virtual,synthesis-ms=600000,synthesis=background").run("cpu");
    assert_mentions(&log, &["step runs on the CPU: its image is being built"]);
    assert_mentions(&lab.boards("virtual,synthesis=off").run("cpu"), &["step runs on the CPU"]);
    lab.with("fallback=never").run("refused");
}

#[test]
fn a_launch_moves_to_the_board_when_its_image_is_ready() {
    const SOURCE: &str = "
        kernel void churn(global uint *numbers, uint rounds) {
            uint number = numbers[get_global_id(0)];
            for (uint round = 0; round < rounds; round++) number = number * 5 + 1;
            numbers[get_global_id(0)] = number;
        }";
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        // The launch doubles in length until it outlasts its build, however fast this machine is.
        for rounds in (10..30).map(|power| 1_u32 << power) {
            let numbers = context.zeros(4 * ITEMS);
            queue.write(&numbers, &bytes_of(0..ITEMS as u32)).unwrap();
            let kernel = context.compiled(SOURCE).kernel_with("churn", &[&numbers]);
            assert_eq!(kernel.set(1, rounds), 0);
            let launch = queue.launch(&kernel, &[ITEMS], &[]);
            let offset = (0..rounds).fold(0_u32, |it, _| it.wrapping_mul(5).wrapping_add(1));
            let factor = 5_u32.wrapping_pow(rounds);
            let expected = (0..ITEMS as u32).map(|it| it.wrapping_mul(factor).wrapping_add(offset));
            assert!(queue.read(&numbers) == Ok(bytes_of(expected)));
            if launch.ran_on() == "board+cpu" {
                return;
            }
        }
        panic!("no launch moved");
    });
    lab.with("synthesis=background,synthesis-ms=200").run("");
}

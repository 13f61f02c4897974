//! Kernels and launches that are wrong harm nothing else.

use crate::support::{build, launch, run_once};
use almacl_compiler::interpreter;
use almacl_compiler::launch::{Argument, Buffer, Launch, LaunchError, NdRange, Status};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

#[test]
fn a_bad_read_gives_zero_and_a_bad_write_ends_the_launch() {
    let program = build(
        "kernel void k(global int *data, int from, int to) {
            local int shared[2];
            int own[2] = {data[0], data[1]};
            data[to] = data[from] + 5;
            if (from == 1) shared[to + 1] = 1;
            if (from == 2) own[to + 1] = 1;
            if (from == 3) *(global int *)((global char *)data + to) = own[to & 1] + shared[0];
        }",
    );
    let kernel = &program.kernels()[0];
    let run = |from: i32, to: i32| {
        let (from, to) = (from.to_le_bytes(), to.to_le_bytes());
        launch(
            kernel,
            NdRange::linear(1, 1),
            &[1; 4],
            &[Argument::Value(&from), Argument::Value(&to)],
        )
    };
    let (numbers, outcome) = run(-1, 0);
    assert_eq!((numbers, outcome.status), (vec![5, 1, 1, 1], Status::Done));
    assert_eq!(outcome.bad_read.unwrap().describe(kernel), "offset -4 of argument 0 (`data`)");
    for (from, to, place) in [
        (0, 4, "offset 16 of argument 0 (`data`)"),
        (1, 1, "offset 8 of a local variable (`shared`)"),
        (2, 2, "offset 12 of a private variable (`own`)"),
        (3, 1, "offset 1 of argument 0 (`data`)"),
    ] {
        let Status::BadWrite(bad) = run(from, to).1.status else { panic!("{place} was written") };
        assert_eq!(bad.describe(kernel), place);
    }
}

#[test]
fn wild_pointers_reach_nothing() {
    for statement in [
        "*(global int *)0 = 1",
        "*(global int *)(long)(data[0] + 64) = 1",
        "*(int *)(long)\"text\" = 1",
    ] {
        let program = build(&format!("kernel void k(global int *data) {{ {statement}; }}"));
        let (numbers, outcome) =
            launch(&program.kernels()[0], NdRange::linear(1, 1), &[0; 32], &[]);
        assert!(matches!(outcome.status, Status::BadWrite(_)), "{statement}");
        assert_eq!(numbers, [0; 32]);
    }
}

#[test]
fn memory_starts_as_zeros_for_each_group_and_item() {
    let program = build(
        "kernel void k(global int *data) {
            local int shared[2];
            int own[200], i = get_global_id(0);
            data[i] = ++own[data[i]] + 10 * ++shared[get_local_id(0)];
        }",
    );
    assert_eq!(launch(&program.kernels()[0], NdRange::linear(4, 2), &[0; 4], &[]).0, [11; 4]);
}

#[test]
fn arithmetic_never_traps() {
    let program = build(
        "kernel void k(global int *out) {
            int zero = out[0], least = INT_MIN + zero;
            out[0] = 7 / zero; out[1] = 7 % zero; out[2] = least / (zero - 1); out[3] = least % (zero - 1);
            out[4] = (int)(1e20f + zero); out[5] = (int)(0.0f / zero); out[6] = as_int(0.0f / zero);
        }",
    );
    assert_eq!(run_once(&program, 7), [-1, 7, i32::MIN, 0, i32::MAX, 0, 0x7fc0_0000]);
}

#[test]
fn an_endless_kernel_times_out_or_stops() {
    let program = build(
        "kernel void spin() { for (;;) {} } kernel void wait() { for (;;) barrier(CLK_LOCAL_MEM_FENCE); }",
    );
    for kernel in program.kernels() {
        let launch = Launch::new(NdRange::linear(4, 4), &[]);
        let timed = Launch { group_timeout: Some(Duration::from_millis(5)), ..launch.clone() };
        assert_eq!(interpreter::run(kernel, &timed).unwrap().status, Status::TimedOut);
        let stop = AtomicBool::new(true);
        assert_eq!(
            interpreter::run(kernel, &Launch { stop: Some(&stop), ..launch }).unwrap().status,
            Status::Stopped
        );
    }
}

#[test]
fn a_launch_must_match_its_kernel() {
    let program = build("kernel void k(global int *a, int b, local int *c) { atomic_add(a, b); }");
    let mut bytes = [0; 16];
    let aligned = bytes.as_ptr().align_offset(4);
    let (first, second) = bytes[aligned..].split_at_mut(5);
    let good =
        [Argument::Buffer(Buffer::from_slice(first)), Argument::Value(&[0; 4]), Argument::Local(4)];
    let run = |range, arguments: &[Argument]| {
        interpreter::run(&program.kernels()[0], &Launch::new(range, arguments)).err()
    };
    let range = NdRange::linear(4, 2);
    assert_eq!(run(range, &good), None);
    assert_eq!(run(range, &good[..2]), Some(LaunchError::ArgumentCount { expected: 3, given: 2 }));
    assert_eq!(
        run(range, &[good[0], Argument::Value(&[0; 8]), good[2]]),
        Some(LaunchError::Argument(1))
    );
    assert_eq!(
        run(range, &[good[0], good[1], Argument::Local(1 << 40)]),
        Some(LaunchError::LocalMemory(1 << 40))
    );
    assert_eq!(
        run(range, &[Argument::Buffer(Buffer::from_slice(second)), good[1], good[2]]),
        Some(LaunchError::Alignment(0))
    );
    for range in [NdRange::linear(5, 2), NdRange::linear(4, 0), NdRange::linear(2048, 2048)] {
        assert_eq!(run(range, &good), Some(LaunchError::Range(range)));
    }
}

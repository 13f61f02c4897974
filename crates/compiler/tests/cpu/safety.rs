//! Kernels that misbehave harm nothing but their own launch.

use crate::support::{Case, build_with, compile, lanes, load, to_bytes};
use almacl_compiler::cpu::CpuKernel;
use almacl_compiler::ir::{Builder, Object, Type};
use almacl_compiler::launch::{
    Argument, BadAccess, Buffer, Launch, LaunchError, NdRange, Outcome, Status,
};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// One for each kind of check: uniform, adjacent, fixed and variable strides, and varying indices.
const INDICES: [&str; 10] = [
    "start",
    "start + i",
    "start + 3 * i",
    "start - i",
    "start + step * i",
    "start + (i ^ 5)",
    "start + min(i, 100 + step)",
    "(long)start + (i ^ 5)",
    "(long)start + min(i, 100 + step)",
    "(long)(uint)start + (uint)(step * i)",
];

fn index(pattern: usize, start: i32, step: i32, i: i32) -> i64 {
    let stride = step.wrapping_mul(i);
    match pattern {
        0 => start.into(),
        1 => start.wrapping_add(i).into(),
        2 => start.wrapping_add(3 * i).into(),
        3 => start.wrapping_sub(i).into(),
        4 => start.wrapping_add(stride).into(),
        5 => start.wrapping_add(i ^ 5).into(),
        6 => start.wrapping_add(i.min(100 + step)).into(),
        7 => i64::from(start) + i64::from(i ^ 5),
        8 => i64::from(start) + i64::from(i.min(100 + step)),
        _ => i64::from(start as u32) + i64::from(stride as u32),
    }
}

/// Runs 16 work-items on a buffer of 64 words, which has 64 guard words on each side.
fn run_guarded(
    kernel: &CpuKernel,
    width: u64,
    start: i32,
    step: i32,
) -> (Outcome, Vec<u8>, Vec<u8>) {
    assert_eq!(u64::from(lanes(kernel, [width, 1, 1])), width);
    let (mut guarded, mut out) = (to_bytes(1000..1192), vec![0xff; 64]);
    let (start, step) = (start.to_le_bytes(), step.to_le_bytes());
    let arguments = [
        Argument::Buffer(Buffer::from_slice(&mut guarded[256..512])),
        Argument::Buffer(Buffer::from_slice(&mut out)),
        Argument::Value(&start),
        Argument::Value(&step),
    ];
    let outcome = kernel.run(&Launch::new(NdRange::linear(16, width), &arguments)).unwrap();
    (outcome, guarded, out)
}

#[test]
fn each_pattern_of_access_is_checked_at_both_ends_of_its_buffer() {
    for (pattern, text) in INDICES.iter().enumerate() {
        let kernel = |statement: &str| {
            compile(&format!(
                "kernel void k(global uint *data, global uint *out, int start, int step) {{
                     int i = get_global_id(0);
                     {statement}
                 }}"
            ))
        };
        let (reader, writer) =
            (kernel(&format!("out[i] = data[{text}];")), kernel(&format!("data[{text}] = i;")));
        for start in [-1, 0, 14, 15, 18, 19, 48, 49, 63, 64, i32::MAX - 3, i32::MIN] {
            for (step, width) in [(-2, 16), (3, 4), (1 << 30, 16), (0x1111_1111, 16), (3, 1)] {
                let what = format!("data[{text}], start {start}, step {step}, {width} lanes");
                let indices: Vec<i64> = (0..16).map(|i| index(pattern, start, step, i)).collect();
                let is_inside = |index: &i64| (0..64).contains(index);
                let bad = indices.iter().find(|index| !is_inside(index));
                let bad =
                    bad.map(|index| BadAccess { object: Object(0), offset: (index * 4) as u64 });

                let (outcome, _, out) = run_guarded(&reader, width, start, step);
                assert_eq!(outcome, Outcome { bad_read: bad, ..Outcome::default() }, "{what}");
                let word = |index: &i64| if is_inside(index) { 1064 + *index as u32 } else { 0 };
                assert_eq!(out, to_bytes(indices.iter().map(word)), "{what}");

                let (outcome, guarded, _) = run_guarded(&writer, width, start, step);
                assert_eq!(outcome.status, bad.map_or(Status::Done, Status::BadWrite), "{what}");
                let mut expected: Vec<u32> = (1000..1192).collect();
                for (i, index) in (0..).zip(indices.into_iter().take_while(is_inside)) {
                    expected[64 + index as usize] = i;
                }
                assert_eq!(guarded, to_bytes(expected), "{what}");
            }
        }
    }
}

/// 16 work-items, and one buffer of 16 words.
fn sixteen(scalars: &[u32]) -> Case {
    Case {
        range: NdRange::linear(16, 16),
        buffers: vec![to_bytes(0..16)],
        scalars: scalars.to_vec(),
    }
}

#[test]
fn inactive_lanes_neither_fault_nor_store() {
    let kernel = compile(
        "kernel void k(global uint *data, uint n) {
             uint i = get_global_id(0);
             if (i < n) data[i + 11] += 100;
         }",
    );
    let run = sixteen(&[4]).run(&kernel);
    assert_eq!(run.outcome, Outcome::default());
    assert_eq!(run.buffers[0], to_bytes((0..11).chain([111, 112, 113, 114, 15])));
}

#[test]
fn arrays_atomics_and_misaligned_accesses_are_checked() {
    let statements = [
        ("local uint a[16]; a[i + n] = i; barrier(CLK_LOCAL_MEM_FENCE); data[i] = a[15 - i];", 64),
        ("uint a[4] = {0}; a[n * 4] = i; data[i] = a[i & 3];", 16),
        ("uint a[4] = {0}; a[(i & 3) + n] = i; data[i] = ((uchar *)a)[i];", 16),
        ("atomic_inc(data + i + n);", 64),
        ("*(global uint *)((global char *)data + 4 * i + n) = i;", 1),
        ("*(global uint *)((global char *)data + n * i) = 0;", 1),
    ];
    for (statement, offset) in statements {
        let kernel = compile(&format!(
            "kernel void k(global uint *data, uint n) {{ uint i = get_global_id(0); {statement} }}"
        ));
        assert_eq!(sixteen(&[0]).run(&kernel), sixteen(&[0]).interpret(&kernel), "{statement}");
        let status = sixteen(&[1]).run(&kernel).outcome.status;
        assert!(
            matches!(status, Status::BadWrite(it) if it.offset == offset),
            "{statement} {status:?}"
        );
    }
}

#[test]
fn a_kernel_that_ignores_bad_writes_goes_on_without_them() {
    let source = "kernel void k(global uint *data, uint n) {
        uint i = get_global_id(0);
        data[2 * i] = 100 + atomic_inc(data + n);
        if (i == 15) data[1] = 50;
    }";
    let kernel = load(build_with(source, "-almacl-ignore-bad-writes").remove(0));
    let bad_read = Some(BadAccess { object: Object(0), offset: 64 });
    let mut expected: Vec<u32> = (0..16).map(|i| if i % 2 == 0 { 100 } else { i }).collect();
    expected[1] = 50;
    for run in [sixteen(&[16]).run(&kernel), sixteen(&[16]).interpret(&kernel)] {
        assert_eq!(run.outcome, Outcome { bad_read, ..Outcome::default() });
        assert_eq!(run.buffers[0], to_bytes(expected.clone()));
    }
}

const ENDLESS_LOOPS: [&str; 3] = [
    "while (n) data[i]++;",
    "while (i == n) data[i]++;",
    "while (n) { data[i]++; barrier(CLK_GLOBAL_MEM_FENCE); }",
];

fn endless(statement: &str) -> CpuKernel {
    let kernel = compile(&format!(
        "kernel void k(volatile global uint *data, uint n) {{ uint i = get_global_id(0); {statement} }}"
    ));
    assert_eq!(lanes(&kernel, [16, 1, 1]), 16);
    kernel
}

#[test]
fn an_endless_loop_times_out() {
    for statement in ENDLESS_LOOPS {
        let (kernel, group_timeout) = (endless(statement), Some(Duration::from_millis(5)));
        let run = sixteen(&[3])
            .run_with(|launch| kernel.run(&Launch { group_timeout, ..launch }).unwrap());
        assert_eq!(run.outcome.status, Status::TimedOut, "{statement}");
    }
}

#[test]
fn another_thread_stops_an_endless_loop() {
    for statement in ENDLESS_LOOPS {
        let (kernel, stop) = (endless(statement), AtomicBool::new(false));
        let run = std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(20));
                stop.store(true, Ordering::Relaxed);
            });
            sixteen(&[3])
                .run_with(|launch| kernel.run(&Launch { stop: Some(&stop), ..launch }).unwrap())
        });
        assert_eq!(run.outcome.status, Status::Stopped, "{statement}");
    }
}

#[test]
fn a_large_private_array_needs_no_stack() {
    let kernel = compile(
        "kernel void k(global uint *data, uint n) {
             uint a[250000], i = get_global_id(0);
             for (uint j = 0; j < n; j++) a[j] = i + j;
             barrier(CLK_LOCAL_MEM_FENCE);
             data[i] = a[n - 1 - i];
         }",
    );
    kernel.prepare([16, 1, 1]);
    let small_stack = std::thread::Builder::new().stack_size(128 << 10);
    let run = small_stack.spawn(move || sixteen(&[250_000]).run(&kernel)).unwrap().join().unwrap();
    assert_eq!(run.buffers[0], to_bytes([249_999; 16]));
}

#[test]
fn a_kernel_that_fails_the_verifier_and_a_wrong_launch_are_refused() {
    let mut b = Builder::new("writes a constant");
    let (table, zero) = (b.table("table", &[0; 8]), b.int(Type::I64, 0));
    let access = b.element(table, Type::I64, zero);
    b.store(access, zero);
    assert!(CpuKernel::new(Arc::new(b.finish())).is_err());

    let kernel = compile("kernel void k(global uint *data) { *data = 1; }");
    let refusal = kernel.run(&Launch::new(NdRange::linear(16, 16), &[]));
    assert_eq!(refusal, Err(LaunchError::ArgumentCount { expected: 1, given: 0 }));
}

/// An unmasked exception would end the test with a signal.
#[test]
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn the_floating_point_mode_of_the_calling_thread_has_no_effect() {
    /// Flushes subnormals, rounds toward zero, and traps on an invalid operation.
    const UNUSUAL: u32 = 0xff40;
    let kernel = compile(
        "kernel void k(global float *data) {
             int i = get_global_id(0);
             data[i] = (data[i] + data[i]) / (i > 0 ? 3.0f : 0.0f);
         }",
    );
    kernel.prepare([16, 1, 1]);
    let mut after = 0u32;
    // SAFETY: this thread does no floating-point arithmetic of its own until the mode is restored.
    let run = unsafe {
        std::arch::asm!("ldmxcsr [{}]", in(reg) &UNUSUAL);
        let run = sixteen(&[]).run(&kernel);
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut after, in(reg) &0x1f80u32);
        run
    };
    let subnormals = (1..16).map(|bits| (2 * bits + 1) / 3);
    assert_eq!(run.buffers[0], to_bytes([0x7fc0_0000].into_iter().chain(subnormals)));
    assert_eq!(after, UNUSUAL);
}

//! OpenCL C's features, against results that are computed in Rust.

use crate::support::{build, launch, run_once, to_bytes, to_numbers, try_build};
use almacl_compiler::launch::{Argument, Buffer, Launch, NdRange, Outcome};
use almacl_compiler::{Program, interpreter, text};
use std::sync::LazyLock;

pub const SOURCE: &str = include_str!("language.cl");

static PROGRAM: LazyLock<Program> = LazyLock::new(|| build(SOURCE));

#[track_caller]
fn check(name: &str, expected: impl Fn(i32) -> i32) {
    let initial: Vec<i32> = (0..16).collect();
    let (numbers, outcome) =
        launch(PROGRAM.kernel(name).unwrap(), NdRange::linear(16, 8), &initial, &[]);
    assert_eq!(outcome, Outcome::default());
    assert_eq!(numbers, (0..16).map(expected).collect::<Vec<i32>>());
}

#[test]
fn loops_with_continue_and_goto() {
    check("loops", |i| {
        let mut sum = 0;
        for a in (0..i).filter(|a| a % 3 != 1) {
            for b in 0..a.clamp(1, 6) {
                if a * b > 40 {
                    return sum;
                }
                sum += a ^ b;
            }
        }
        sum
    });
}

#[test]
fn irreducible_control_flow() {
    check("duff", |i| (0..=i).fold(1, |x, _| x * 3 + 1));
}

#[test]
fn structs_are_passed_and_returned_by_value() {
    check("structs", |i| 1000 * (i + 32 + 100 * (i % 3 + 1)) + i + 22);
}

#[test]
fn packed_structs_and_unions() {
    let bytes = [1, 0x44, 0x33, 0x22, 0x11, 5, 0, 8, 7, 6, 5, 4, 3, 2, 1, 2];
    let members = [0x1122_3344, 0x5566_7788];
    check("layouts", |i| {
        (0x3f80_0000 + (i << 8) + bytes[i as usize] + 15 + 24 + 16)
            .wrapping_add(members[i as usize & 1])
    });
}

#[test]
fn vectors() {
    check("vectors", |i| {
        let mut both = [6, 14, 2, 2 * i + 20, 1, 2, 3, 4];
        both[i as usize % 4] = 7;
        100 * both[i as usize % 8] + both[(i as usize + 3) % 8] + 10000
    });
}

#[test]
fn constant_data_with_pointers() {
    check("constants", |i| {
        let i = i as usize;
        100 * [[2, 3, 5], [4, 9, 16]][i & 1][i % 3]
            + [10, 30, 20][i % 3]
            + i32::from(b"text\0"[i % 5])
    });
}

#[test]
fn barriers_with_pointers_that_cannot_be_traced() {
    check("scan", |i| (i / 8 * 8..=i).sum());
}

#[test]
fn pointers_in_memory_and_as_integers() {
    check("pointers", |i| 7531 + 60 + [10 * i, i, 0][i as usize % 3]);
}

#[test]
fn atomics() {
    check("atomics", |i| {
        (if i % 2 == 1 { 1000 } else { i }) - if i < 8 { 20 + 900 + 8 } else { 84 + 100 + 8 }
    });
}

#[test]
fn work_group_copies() {
    check("copies", |i| i / 8 * 8 + [0, 2, 4, 6, 1, 3, 5, 7][i as usize % 8]);
}

#[test]
fn half_precision_in_memory() {
    check("halves", |i| 0x6800 + 2050 + 10 * i + 2);
}

#[test]
fn integer_widths_and_doubles() {
    check("widths", |i| {
        let long = (i64::from(i) - 8) * 0x1_2345_6789 % 1000;
        let narrow = i32::from((i * 37) as i8 / -3) + i32::from((i * 9000) as u16 >> 3);
        narrow
            + long as i32
            + (i - 8) / 4
            + (i - 8) % 4
            + (f64::from(i) / 3.0 * 30.0) as i32
            + (i * 40 - 100).clamp(0, 255)
    });
}

#[test]
fn large_structs_are_copied() {
    check("large_copies", |i| if i == 0 { 55 } else { 5 });
}

#[test]
fn the_text_form_keeps_everything() {
    for kernel in PROGRAM.kernels() {
        assert_eq!(&text::parse(&text::print(kernel)).unwrap(), kernel);
    }
}

#[test]
fn work_item_functions_in_three_dimensions() {
    let program = build(
        "kernel void k(global int *out) {
            if (get_global_id(0) != 13 || get_global_id(1) != 25 || get_global_id(2) != 34) return;
            for (uint d = 0; d < 4; d++, out += 7) {
                out[0] = get_global_id(d); out[1] = get_local_id(d); out[2] = get_group_id(d);
                out[3] = get_global_size(d); out[4] = get_local_size(d); out[5] = get_num_groups(d);
                out[6] = get_global_offset(d);
            }
            out[0] = get_work_dim(); out[1] = get_local_size(7); out[2] = get_global_id(7);
        }",
    );
    let range = NdRange {
        dimensions: 3,
        global_offset: [10, 20, 30],
        global_size: [4, 9, 5],
        local_size: [2, 3, 1],
    };
    let expected: [&[i32]; 5] = [
        &[13, 1, 1, 4, 2, 2, 10],
        &[25, 2, 1, 9, 3, 3, 20],
        &[34, 0, 4, 5, 1, 5, 30],
        &[0, 0, 0, 1, 1, 1, 0],
        &[3, 1, 0],
    ];
    assert_eq!(launch(&program.kernels()[0], range, &[-1; 31], &[]).0, expected.concat());
}

#[test]
fn arguments_of_each_kind() {
    let program = build(
        "typedef struct { char a; int b[2]; } Pair;
        kernel void k(global int *out, Pair pair, int3 v, constant int *c, local int *l, global int *none) {
            l[1] = c[1];
            out[0] = pair.a; out[1] = pair.b[out[1]]; out[2] = v.z; out[3] = l[1] + l[0]; out[4] = none == 0;
        }",
    );
    let (pair, vector, mut constants) =
        (to_bytes(&[0x7777_77fe, 5, 6]), to_bytes(&[7, 8, 9, 10]), to_bytes(&[11, 12]));
    let constants = Argument::Buffer(Buffer::from_slice(&mut constants));
    let others = [
        Argument::Value(&pair),
        Argument::Value(&vector),
        constants,
        Argument::Local(8),
        Argument::Buffer(Buffer::NULL),
    ];
    assert_eq!(
        launch(&program.kernels()[0], NdRange::linear(1, 1), &[1; 5], &others).0,
        [-2, 6, 9, 12, 1]
    );
}

#[test]
fn one_buffer_can_be_passed_twice() {
    let program = build(
        "kernel void k(global int *a, global int *b) { a[0] = 1; b[0] = 2; a[1] = a[0]; a[2] = a == b; }",
    );
    let mut bytes = [0; 12];
    let arguments = [Argument::Buffer(Buffer::from_slice(&mut bytes)); 2];
    interpreter::run(&program.kernels()[0], &Launch::new(NdRange::linear(1, 1), &arguments))
        .unwrap();
    assert_eq!(to_numbers(&bytes), [2, 2, 1]);
}

#[test]
fn a_table_may_be_longer_than_one_spirv_instruction() {
    let values: Vec<String> = (0..70_000).map(|index| (index % 251).to_string()).collect();
    let source = format!(
        "constant uchar table[] = {{{}}}; kernel void k(global int *out) {{ out[0] = table[69999 + out[0]]; }}",
        values.join(",")
    );
    assert_eq!(run_once(&build(&source), 1), [69_999 % 251]);
}

#[test]
fn opencl_c_3_atomics() {
    let source = "kernel void k(global atomic_int *out) {
        int expected = 5;
        atomic_store_explicit(out, 5, memory_order_relaxed, memory_scope_work_group);
        int swapped = atomic_compare_exchange_strong_explicit(
            out, &expected, 8, memory_order_relaxed, memory_order_relaxed, memory_scope_work_group);
        work_group_barrier(CLK_GLOBAL_MEM_FENCE);
        atomic_fetch_add_explicit(out + 1, swapped + ctz(8) + get_global_linear_id(), memory_order_relaxed, memory_scope_work_group);
    }";
    assert_eq!(run_once(&try_build(source, "-cl-std=CL3.0").unwrap(), 2), [8, 4]);
}

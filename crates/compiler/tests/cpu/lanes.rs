//! Running work-items together, and work-groups in slices, changes no result.

use crate::support::{Case, compile, lanes, to_bytes};
use almacl_compiler::launch::{Argument, Buffer, Launch, NdRange, Outcome};

fn zeros(items: u64, group: u64) -> Case {
    let buffers = vec![vec![0; items as usize * 4]];
    Case { range: NdRange::linear(items, group), buffers, scalars: Vec::new() }
}

#[test]
fn lanes_leave_a_loop_with_their_own_values() {
    let kernel = compile(
        "kernel void collatz(global uint *out) {
             uint steps = 0;
             for (uint x = get_global_id(0) + 1; x != 1; steps++) x = x & 1 ? 3 * x + 1 : x / 2;
             out[get_global_id(0)] = steps;
         }",
    );
    let expected = [0, 1, 7, 2, 5, 8, 16, 3, 19, 6, 14, 9, 9, 17, 17, 4, 12, 20];
    for (group, width) in [(1, 1), (3, 4), (6, 8), (18, 16)] {
        assert_eq!(lanes(&kernel, [group, 1, 1]), width);
        assert_eq!(zeros(18, group).run(&kernel).buffers[0], to_bytes(expected));
    }
}

#[test]
fn local_and_private_memory_start_as_zeros() {
    let kernel = compile(
        "kernel void k(global uint *out) {
             local uint shared[40];
             uint own[40], i = get_local_id(0);
             shared[i] += 1;
             own[i] += 2;
             barrier(CLK_LOCAL_MEM_FENCE);
             out[get_global_id(0)] = shared[39 - i] + own[i] + own[39 - i];
         }",
    );
    assert_eq!(zeros(120, 40).run(&kernel).buffers[0], to_bytes([3; 120]));
}

#[test]
fn items_that_return_early_do_not_hold_up_a_barrier() {
    let stay = "shared[i] = i; barrier(CLK_LOCAL_MEM_FENCE); out[i] = shared[10 - i];";
    // The two orders of a branch put the items that leave before and behind the barrier.
    let bodies = [
        (format!("if (i < 10) {{ {stay} }}"), 0),
        (format!("if (i < 10) {{ {stay} }} else shared[i] = 99;"), 99),
        (format!("if (i >= 10) shared[i] = 99; else {{ {stay} }}"), 99),
    ];
    let mut widths = Vec::new();
    for (body, first) in bodies {
        let kernel = compile(&format!(
            "kernel void k(global uint *out) {{
                 local uint shared[32];
                 uint i = get_local_id(0);
                 {body}
             }}"
        ));
        let expected = [first].into_iter().chain((1..10).rev()).chain([0; 22]);
        assert_eq!(zeros(32, 32).run(&kernel).buffers[0], to_bytes(expected), "{body}");
        widths.push(lanes(&kernel, [32, 1, 1]));
    }
    assert_eq!(widths[0], 16);
}

#[test]
fn work_items_of_a_group_can_take_turns_with_a_lock() {
    let kernel = compile(
        "kernel void k(volatile global uint *words) {
             while (atomic_cmpxchg(words, 0, 1) != 0) {}
             words[1] += get_global_id(0);
             atomic_xchg(words, 0);
         }",
    );
    assert_eq!(zeros(32, 32).run(&kernel).buffers[0][..8], to_bytes([0, 496]));
}

#[test]
fn printf_keeps_the_order_of_work_items() {
    let kernel = compile(
        r#"kernel void k(global uint *out) { printf("%d:", (int)get_global_id(0)); printf("%.1f ", 0.5f); }"#,
    );
    assert_eq!(zeros(4, 4).run(&kernel).outcome.printed, b"0:0.5 1:0.5 2:0.5 3:0.5 ");
}

#[test]
fn threads_share_a_kernel_and_its_atomics() {
    let kernel = compile(
        "kernel void k(global uint *sums) {
             atomic_add(sums, get_global_id(0));
             atomic_add(sums + 1, get_global_id(1));
             atomic_add(sums + 2, get_global_id(2));
         }",
    );
    let (global_size, local_size) = ([640, 30, 7], [32, 2, 1]);
    let range = NdRange { dimensions: 3, global_offset: [0, 0, 5], global_size, local_size };
    let mut sums = vec![0; 12];
    let arguments = [Argument::Buffer(Buffer::from_slice(&mut sums))];
    std::thread::scope(|scope| {
        for groups in [0..333, 333..1111, 1111..range.group_count()] {
            let (kernel, launch) = (&kernel, Launch { groups, ..Launch::new(range, &arguments) });
            scope.spawn(move || assert_eq!(kernel.run(&launch), Ok(Outcome::default())));
        }
    });
    assert_eq!(sums, to_bytes([204_480 * 30 * 7, 435 * 640 * 7, 56 * 640 * 30]));
}

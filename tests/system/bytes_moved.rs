//! A command costs the bytes that it touches, whatever the size of its buffers.

use std::ops::Range;
use std::ptr::null_mut;
use std::{slice, thread};

use crate::support::daemon::Daemon;
use crate::support::database::ADD;
use crate::support::host::*;
use crate::support::lab::Lab;

const MIB: usize = 1 << 20;
const SOURCE: &str = "
    kernel void add(global const uchar *a, global const uchar *b, global uchar *sum) {
        int i = get_global_id(0);
        sum[i] = a[i] + b[i];
    }
    kernel void gather(global const uchar *table, global const uint *places, global uchar *found) {
        found[get_global_id(0)] = table[places[get_global_id(0)]];
    }";

fn read(queue: &Queue, buffer: &Buffer, range: Range<usize>) -> Vec<u8> {
    let mut bytes = vec![0xEE; range.len()];
    let target = bytes.as_mut_ptr().cast();
    enqueue!(
        &[],
        clEnqueueReadBuffer(queue.0, buffer.0, CL_TRUE, range.start, range.len(), target)
    )
    .unwrap();
    bytes
}

fn write(queue: &Queue, buffer: &Buffer, offset: usize, bytes: &[u8]) {
    let source = bytes.as_ptr().cast();
    enqueue!(&[], clEnqueueWriteBuffer(queue.0, buffer.0, CL_TRUE, offset, bytes.len(), source))
        .unwrap();
}

fn bytes_moved(lab: &Lab) -> u64 {
    lab.traced("transfer").iter().map(|it| it["args"]["bytes"].as_u64().unwrap()).sum()
}

/// Five buffers take turns on a board that has room for four.
#[test]
fn small_launches_on_large_buffers_clear_upload_and_evict_only_corners() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let ones = context.buffer(&vec![1; 16 * MIB]);
        let compiled = context.compiled(SOURCE);
        let sums = Vec::from_iter((0..4).map(|_| context.zeros(16 * MIB)));
        for sum in &sums {
            queue.launch(&context.kernel(ADD.0, &[&ones, sum, sum]), &[32], &[]);
        }
        for sum in &sums {
            queue.launch(&compiled.kernel_with("add", &[&ones, sum, sum]), &[16], &[]);
            assert_eq!(read(&queue, sum, 0..48), [[2; 16], [1; 16], [0; 16]].concat());
            assert_eq!(read(&queue, sum, 16 * MIB - 8..16 * MIB), [0; 8]);
        }
    });
    for options in ["", ",zero-copy=false", ",wipe=true", ",protect=checkpoint"] {
        lab.boards(&format!("virtual,memory=64MiB{options}")).run_quietly("");
        assert!(bytes_moved(&lab) < 400 << 10, "{options}: {}", bytes_moved(&lab));
    }
}

#[test]
fn a_kernel_that_can_reach_anywhere_finds_zeros_where_another_program_left_its_bytes() {
    let mut lab = Lab::with_program(|step| {
        let (context, queue) = Context::with_queue();
        let table = context.zeros(8 * MIB);
        if step == "leaves" {
            return queue.fill(&table, 0x5A, &[]).wait().unwrap();
        }
        write(&queue, &table, 40_001, &[7]);
        let places = [0, 40_000, 40_001, 40_002, 3 * MIB as u32, 8 * MIB as u32 - 1];
        let places = context.buffer(places.map(u32::to_le_bytes).as_flattened());
        let found = context.zeros(6);
        let gather = context.compiled(SOURCE).kernel_with("gather", &[&table, &places, &found]);
        queue.launch(&gather, &[6], &[]);
        assert_eq!(queue.read(&found), Ok(vec![0, 0, 7, 0, 0, 0]));
    });
    let _daemon = Daemon::start(&mut lab, "");
    lab.run_quietly("leaves");
    lab.run_quietly("looks");
}

/// The link is so slow that clearing the large buffer would take a quarter of an hour.
#[test]
fn launches_go_on_while_a_large_buffer_is_cleared_for_another() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (large, other_queue) = (context.zeros(256 * MIB), context.queue(0, 0));
        context.check_doubling(&queue).unwrap();
        let long =
            other_queue.launch(&context.kernel("pocl.add.i32", &[&large; 3]), &[64 * MIB], &[]);
        for _ in 0..20 {
            context.check_doubling(&queue).unwrap();
        }
        assert!(long.status() > CL_COMPLETE);
        // Releasing the queue would wait for the launch.
        std::process::exit(0);
    });
    lab.boards("virtual,link-rate=256KiB").run("");
}

#[test]
fn small_mapped_buffers_leave_room_for_large_ones() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let mut kept = Vec::new();
        for _ in 0..16 {
            let (spacer, small) = (context.zeros(4 * MIB - 128), context.zeros(128));
            write(&queue, &spacer, 0, &[1]);
            let pointer = queue.map(&small, CL_MAP_WRITE, 0, 128, &[]).unwrap();
            kept.push((spacer, small, pointer));
        }
        let large = [(); 2].map(|()| context.zeros(16 * MIB));
        let add = context.kernel(ADD.0, &[&large[0], &large[0], &large[1]]);
        queue.launch(&add, &[32], &[]).wait().unwrap();
        for (_, small, pointer) in &kept {
            queue.unmap(small, *pointer).unwrap().wait().unwrap();
        }
    });
    lab.boards("virtual,memory=64MiB,fallback=never").run_quietly("");
}

/// Random commands on parts of buffers that are large enough to be partly on the board, and to move in the
/// background, against plain vectors.
fn use_parts_of_buffers(context: &Context, seed: u64) {
    const SIZE: usize = 700_001;
    let (mut rng, queue) = (fastrand::Rng::with_seed(seed), context.queue(0, 0));
    let mut buffers = Vec::from_iter((0..5).map(|_| (context.zeros(SIZE), vec![0_u8; SIZE])));
    for _ in 0..150 {
        let length = rng.usize(1..=SIZE) >> [0, 0, 5, 12][rng.usize(..4)] | 1;
        let start = rng.usize(..=SIZE - length);
        let range = start..start + length;
        let (byte, index) = (rng.u8(..), rng.usize(..5));
        let other = (index + rng.usize(1..5)) % 5;
        let [(buffer, expected), (input, input_bytes)] =
            buffers.get_disjoint_mut([index, other]).unwrap();
        match rng.u8(..8) {
            0 => {
                write(&queue, buffer, start, &vec![byte; length]);
                expected[range].fill(byte);
            }
            1 => {
                let (origin, region, rows) = ([start % 1000, 0, 0], [7, 20, 1], [byte; 140]);
                enqueue!(
                    &[],
                    clEnqueueWriteBufferRect(
                        queue.0,
                        buffer.0,
                        CL_TRUE,
                        origin.as_ptr(),
                        [0; 3].as_ptr(),
                        region.as_ptr(),
                        30_000,
                        0,
                        0,
                        0,
                        rows.as_ptr().cast()
                    )
                )
                .unwrap();
                for row in 0..20 {
                    expected[origin[0] + 30_000 * row..][..7].fill(byte);
                }
            }
            2 => {
                enqueue!(&[], clEnqueueCopyBuffer(queue.0, input.0, buffer.0, 0, start, length))
                    .unwrap();
                expected[range].copy_from_slice(&input_bytes[..length]);
            }
            3 => {
                let add = context.kernel(ADD.0, &[input, buffer, buffer]);
                queue.try_launch(&add, [&[start], &[length], &[]], &[]).unwrap();
                for at in range {
                    expected[at] = expected[at].wrapping_add(input_bytes[at]);
                }
            }
            4 => {
                let copy = context.kernel("pocl.copy.i8", &[input, buffer]);
                queue.try_launch(&copy, [&[start], &[length], &[]], &[]).unwrap();
                expected[range.clone()].copy_from_slice(&input_bytes[range]);
            }
            5 => {
                let range = start / 128 * 128..(range.end.next_multiple_of(128)).min(SIZE);
                let pointer = queue.map(buffer, 0, range.start, range.len(), &[]).unwrap();
                let mapped = cl!(slice::from_raw_parts_mut(pointer, range.len()));
                assert!(*mapped == expected[range.clone()], "seed {seed}");
                (mapped[0], expected[range.start]) = (byte, byte);
                queue.unmap(buffer, pointer).unwrap();
            }
            6 => assert!(read(&queue, buffer, range.clone()) == expected[range], "seed {seed}"),
            _ if byte < 64 => {
                *buffer = context.try_buffer(0, SIZE, null_mut()).unwrap();
                expected.fill(0);
            }
            _ => {}
        }
    }
    for (buffer, expected) in &buffers {
        assert!(queue.read(buffer).as_ref() == Ok(expected), "seed {seed}");
    }
}

#[test]
fn buffers_that_are_partly_on_the_board_keep_their_bytes() {
    let mut lab = Lab::with_program(|step| {
        let (context, first_seed) = (Context::new(), 3 * step.parse::<u64>().unwrap());
        thread::scope(|scope| {
            for seed in first_seed..first_seed + 3 {
                let context = &context;
                scope.spawn(move || use_parts_of_buffers(context, seed));
            }
        });
    });
    let boards = [
        "memory=5MiB",
        "memory=5MiB,regions=2,zero-copy=false",
        "memory=5MiB,wipe=true",
        "memory=5MiB,regions=2,protect=checkpoint",
        "memory=5MiB,regions=2,fault=fail,fault-after=3000000,protect=checkpoint",
        "memory=5MiB,load-ms=30",
        "regions=2",
    ];
    for (seed, options) in boards.iter().enumerate() {
        lab.boards(&format!("virtual,{options}")).run(&seed.to_string());
    }
    let _daemon = Daemon::start(lab.boards("virtual,memory=5MiB,regions=2"), "");
    lab.run_quietly("9");
}

//! Random faults under random graphs of every kernel, against a board that has none.
//!
//! `ALMACL_TEST_ROUNDS` sets the length. Each round has a fault on each of 30 boards, for each setting.

use std::collections::BTreeMap;
use std::{env, fs, thread};

use fastrand::Rng;
use serde_json::Value;

use crate::support::host::*;
use crate::support::lab::{Lab, names};

const BOARDS: u64 = 30;
const BUFFERS: usize = 8;
const MOST_ITEMS: usize = 40_000;
const SIZE: usize = 4 * MOST_ITEMS;
/// Each graph has more work-items than this, and each fault strikes before.
const ITEMS: usize = 200_000;

/// Runs a graph on a device. Returns what each of its reads gave, unless that failed.
fn run_graph(seed: u64, device: usize, kernels: &[Value]) -> Vec<Option<Vec<u8>>> {
    let (mut rng, context) = (Rng::with_seed(seed), Context::of(&devices()[device..=device]));
    let queues = [0, 0, OUT_OF_ORDER].map(|properties| context.queue(device, properties));
    let mut noise = vec![0; SIZE];
    let mut buffers = Vec::from_iter((0..BUFFERS).map(|_| {
        rng.fill(&mut noise);
        context.buffer(&noise)
    }));
    // NaNs' payloads may depend on where a launch is cut, so floating point has inputs of its own.
    buffers.push(
        context.buffer(&Vec::from_iter((0..MOST_ITEMS).flat_map(|_| rng.f32().to_le_bytes()))),
    );
    let program = context
        .program_for(
            &devices()[device..=device],
            &Vec::from_iter(kernels.iter().map(|it| it["name"].as_str().unwrap())).join(";"),
        )
        .unwrap();
    let (mut past, mut reads, mut done) =
        (Vec::<(Vec<usize>, Vec<usize>, Event)>::new(), Vec::new(), 0);
    let mut last_reads = 0..BUFFERS;
    loop {
        let (queue, mut order) = (&queues[rng.usize(..3)], Vec::from_iter(0..BUFFERS));
        rng.shuffle(&mut order);
        let (mut read, mut written, mut launch) = (Vec::new(), Vec::new(), None);
        match rng.u8(..8) {
            _ if done > ITEMS => {
                read.push(if let Some(index) = last_reads.next() { index } else { break })
            }
            0 => read.push(order[0]),
            1 => written.push(order[0]),
            _ => {
                let described = &kernels[rng.usize(..kernels.len())];
                let kernel = program.kernel(described["name"].as_str().unwrap()).unwrap();
                for (argument, index) in described["arguments"].as_array().unwrap().iter().zip(0..)
                {
                    if argument["kind"] == "scalar" {
                        assert_eq!(kernel.set(index, rng.u32(1..12)), 0);
                        continue;
                    }
                    let is_read = argument["access"] == "read";
                    let buffer = match read.first() {
                        _ if is_read && argument["element"] == "f32" => BUFFERS,
                        Some(&first)
                            if !is_read && first < BUFFERS && is_alike(described) && rng.bool() =>
                        {
                            first
                        }
                        _ => order.pop().unwrap(),
                    };
                    if is_read {
                        read.push(buffer)
                    } else {
                        written.push(buffer)
                    }
                    assert_eq!(kernel.set(index, buffers[buffer].0), 0);
                }
                launch = Some((kernel, [rng.usize(1..=200), rng.usize(1..=200)]));
            }
        }
        let clashes = |(earlier_read, earlier_written, _): &&(Vec<usize>, Vec<usize>, Event)| {
            earlier_written.iter().any(|it| read.contains(it) || written.contains(it))
                || earlier_read.iter().any(|it| written.contains(it))
        };
        let after = Vec::from_iter(past.iter().filter(clashes).map(|(.., event)| event));
        let event = match (launch, written.first()) {
            (Some((kernel, size)), _) => {
                done += size[0] * size[1];
                queue.launch(&kernel, &size, &after)
            }
            (None, Some(&buffer)) => queue.fill(&buffers[buffer], rng.u8(..), &after),
            (None, None) => {
                let (_, bytes) = reads.push_mut((past.len(), vec![0_u8; SIZE]));
                enqueue!(
                    &after,
                    clEnqueueReadBuffer(
                        queue.0,
                        buffers[read[0]].0,
                        CL_FALSE,
                        0,
                        SIZE,
                        bytes.as_mut_ptr().cast()
                    )
                )
                .unwrap()
            }
        };
        past.push((read, written, event));
    }
    past.iter().for_each(|(.., event)| _ = event.wait());
    reads.into_iter().map(|(index, bytes)| past[index].2.wait().ok().map(|()| bytes)).collect()
}

/// Whether an output may be an input.
fn is_alike(kernel: &Value) -> bool {
    let arguments = kernel["arguments"].as_array().unwrap();
    kernel["shape"] == "element_wise"
        && arguments.iter().all(|argument| argument["element"] == arguments[0]["element"])
}

fn run_round(step: &str) {
    let (protect, round) = step.split_once(' ').unwrap();
    let kernels: Vec<Value> = serde_json::from_slice(&fs::read("kernels.json").unwrap()).unwrap();
    let seed = |board: u64| 1000 * round.parse::<u64>().unwrap() + board;
    thread::scope(|scope| {
        let runs = Vec::from_iter((1..=BOARDS).map(|board| {
            let (kernels, seed) = (&kernels, seed(board));
            scope.spawn(move || run_graph(seed, board as usize, kernels))
        }));
        for (run, board) in runs.into_iter().zip(1..) {
            let (found, expected) = (run.join().unwrap(), run_graph(seed(board), 0, &kernels));
            assert!(expected.iter().all(Option::is_some));
            let is_right = |(found, expected): (&Option<_>, _)| {
                found == expected || (found.is_none() && protect == "retry")
            };
            assert!(found.iter().zip(&expected).all(is_right), "board {board} of {step}");
            println!("{}", if found == expected { "whole" } else { "with errors" });
        }
    });
}

#[test]
fn no_fault_gives_a_wrong_result_or_a_hang() {
    let mut lab = Lab::with_program(run_round);
    lab.write("kernels.json", lab.json("kernels --json").to_string());
    let rounds = env::var("ALMACL_TEST_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    for (protect, faults) in [
        ("verify", &["hang", "vanish", "fail", "corrupt"][..]),
        ("checkpoint", &["hang", "vanish", "fail"]),
        ("retry", &["hang", "vanish", "fail"]),
    ] {
        let (mut counts, mut whole) = (BTreeMap::<String, usize>::new(), 0);
        for round in 0..rounds {
            let mut rng = Rng::with_seed(round);
            let boards = String::from_iter((0..BOARDS).map(|_| {
                let kinds = ["regions=1", "regions=3", "wipe=true,regions=2", "dialect=afocl,run-timeout-ms=400", "addressing=relative,slots=2", "memory=1MiB", "regions=2,kernel-rate=20000000"];
                let (kind, fault) = (rng.choice(kinds).unwrap(), rng.choice(faults).unwrap());
                let (after, away) = (rng.usize(..ITEMS), rng.u32(20..200));
                format!(" virtual,protect={protect},{kind},fault={fault},fault-after={after},vanish-ms={away},stall-timeout-ms=300")
            }));
            let run = lab
                .boards(&format!("virtual,protect=none,fallback=never,regions=8{boards}"))
                .start(&format!("{protect} {round}"))
                .wait()
                .succeeds();
            whole += run.stdout.matches("whole").count();
            names(&lab.traced("incident"))
                .into_iter()
                .for_each(|name| *counts.entry(name.to_owned()).or_default() += 1);
        }
        println!("{protect}: {whole} of {} graphs whole; {counts:?}", rounds * BOARDS);
        let struck: usize = ["hang", "loss", "failure", "mismatch"]
            .iter()
            .filter_map(|kind| counts.get(*kind))
            .sum();
        assert!(struck as u64 >= rounds * BOARDS * 9 / 10, "{counts:?}");
    }
}

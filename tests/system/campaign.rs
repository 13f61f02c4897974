//! Random faults under random graphs of every kernel, against a board that has none. Afterwards, lost
//! bytes must be unreadable and untouched ones readable.
//!
//! `ALMACL_TEST_ROUNDS` sets the length. Each round has a fault on each of 30 boards, for each setting.

use std::collections::BTreeMap;
use std::ptr::from_ref;
use std::{env, fs, thread};

use almacl_kernels::Geometry;
use fastrand::Rng;
use serde_json::Value;

use crate::support::host::*;
use crate::support::lab::{Lab, names};

const BOARDS: u64 = 30;
/// The board that has no fault.
const SOUND_BOARD: usize = 0;
const BUFFERS: usize = 8;
const MOST_ITEMS: usize = 40_000;
const SIZE: usize = 4 * MOST_ITEMS;
/// Each graph has more work-items than this, and each fault is injected before their end.
const ITEMS: usize = 200_000;

/// A command of a graph.
struct Command {
    /// The buffers that it reads and writes, by index.
    reads: Vec<usize>,
    writes: Vec<usize>,
    is_launch: bool,
    event: Event,
}

/// A random graph of commands over two boards, of which the first may have a fault.
struct Graph<'a> {
    rng: Rng,
    kernels: &'a [Value],
    program: Program,
    /// All but the last are on the first board.
    queues: [Queue; 4],
    buffers: Vec<Buffer>,
    first_contents: Vec<Vec<u8>>,
    commands: Vec<Command>,
    /// Each read's place among the commands, and its bytes.
    reads: Vec<(usize, Vec<u8>)>,
    items_on_first_board: usize,
}

impl<'a> Graph<'a> {
    fn new(seed: u64, board: usize, kernels: &'a [Value]) -> Self {
        let mut boards = vec![devices()[board], devices()[SOUND_BOARD]];
        boards.dedup();
        let (mut rng, context) = (Rng::with_seed(seed), Context::of(&boards));
        let mut first_contents = vec![vec![0; SIZE]; BUFFERS];
        for contents in &mut first_contents {
            rng.fill(contents);
        }
        // NaNs' payloads may depend on where a launch is cut, so floating point has inputs of its own.
        first_contents.push((0..MOST_ITEMS).flat_map(|_| rng.f32().to_le_bytes()).collect());
        let names = Vec::from_iter(kernels.iter().map(|it| it["name"].as_str().unwrap()));
        let queues = [(board, 0), (board, 0), (board, OUT_OF_ORDER), (SOUND_BOARD, 0)];
        Self {
            rng,
            kernels,
            program: context.program_for(&boards, &names.join(";")).unwrap(),
            queues: queues.map(|(device, properties)| context.queue(device, properties)),
            buffers: first_contents.iter().map(|contents| context.buffer(contents)).collect(),
            first_contents,
            commands: Vec::new(),
            reads: Vec::new(),
            items_on_first_board: 0,
        }
    }

    /// Runs the graph. Returns what each of its reads gave, unless that failed.
    fn run(mut self) -> Vec<Option<Vec<u8>>> {
        while self.items_on_first_board <= ITEMS {
            let (queue, buffer) = (self.rng.usize(..self.queues.len()), self.rng.usize(..BUFFERS));
            match self.rng.u8(..9) {
                0 => self.read(queue, buffer),
                1 => self.fill(queue, buffer),
                2 => self.write_rectangle(queue, buffer),
                _ => self.launch(queue),
            }
        }
        for buffer in 0..BUFFERS {
            let queue = self.rng.usize(..self.queues.len());
            self.read(queue, buffer);
        }
        let successes = Vec::from_iter(self.commands.iter().map(|it| it.event.wait().is_ok()));
        for buffer in 0..self.buffers.len() {
            self.check_what_is_left(buffer, &successes);
        }
        let result = |(index, bytes): (usize, Vec<u8>)| successes[index].then_some(bytes);
        std::mem::take(&mut self.reads).into_iter().map(result).collect()
    }

    /// A buffer that nothing has written is still there, and a failed launch's output is not.
    fn check_what_is_left(&self, buffer: usize, successes: &[bool]) {
        let commands = self.commands.iter().zip(successes);
        let mut writers = commands.filter(|(command, _)| command.writes.contains(&buffer));
        let is_unwritten = writers.clone().next().is_none();
        // Every later writer waits for this one and fails too, so none can make its bytes good again.
        let is_lost = writers.any(|(command, has_succeeded)| {
            !has_succeeded && command.is_launch && !command.reads.contains(&buffer)
        });
        for queue in [&self.queues[0], &self.queues[3], &self.queues[0]] {
            queue.finish();
            if is_unwritten {
                assert!(
                    queue.read(&self.buffers[buffer]).as_ref() == Ok(&self.first_contents[buffer])
                );
            } else if is_lost {
                assert_eq!(queue.read(&self.buffers[buffer]).err(), Some(CL_OUT_OF_RESOURCES));
            }
        }
    }

    /// Enqueues a command behind all those that it conflicts with. Some get a callback, which tells the
    /// program of a failure and so lets the rest of the queue run.
    fn submit(
        &mut self,
        queue: usize,
        (reads, writes): (Vec<usize>, Vec<usize>),
        call: impl FnOnce(&Queue, &[&Event]) -> Event,
    ) {
        let conflicts = |earlier: &&Command| {
            earlier.writes.iter().any(|it| reads.contains(it) || writes.contains(it))
                || earlier.reads.iter().any(|it| writes.contains(it))
        };
        let after = Vec::from_iter(self.commands.iter().filter(conflicts).map(|it| &it.event));
        let event = call(&self.queues[queue], &after);
        if self.rng.u8(..4) == 0 {
            event.on(CL_COMPLETE, |_, _| {});
        }
        let command_type = number(query!(clGetEventInfo(event.0, CL_EVENT_COMMAND_TYPE)));
        let is_launch = command_type == u64::from(CL_COMMAND_NDRANGE_KERNEL);
        self.commands.push(Command { reads, writes, is_launch, event });
    }

    fn read(&mut self, queue: usize, buffer: usize) {
        let (_, bytes) = self.reads.push_mut((self.commands.len(), vec![0_u8; SIZE]));
        let (handle, host) = (self.buffers[buffer].0, bytes.as_mut_ptr().cast());
        self.submit(queue, (vec![buffer], vec![]), |queue, after| {
            enqueue!(after, clEnqueueReadBuffer(queue.0, handle, CL_FALSE, 0, SIZE, host)).unwrap()
        });
    }

    fn fill(&mut self, queue: usize, buffer: usize) {
        let (handle, byte) = (self.buffers[buffer].0, self.rng.u8(..));
        self.submit(queue, (vec![], vec![buffer]), |queue, after| {
            let pattern = from_ref(&byte).cast();
            enqueue!(after, clEnqueueFillBuffer(queue.0, handle, pattern, 1, 0, SIZE)).unwrap()
        });
    }

    fn write_rectangle(&mut self, queue: usize, buffer: usize) {
        let (handle, host) = (self.buffers[buffer].0, self.first_contents[0].as_ptr().cast());
        let origin = [self.rng.usize(..200), self.rng.usize(..200), 0];
        let region = [self.rng.usize(1..=200), self.rng.usize(1..=200), 1];
        self.submit(queue, (vec![], vec![buffer]), |queue, after| {
            let (origin, region) = (origin.as_ptr(), region.as_ptr());
            let write = enqueue!(
                after,
                clEnqueueWriteBufferRect(
                    queue.0, handle, CL_FALSE, origin, origin, region, 400, 0, 400, 0, host
                )
            );
            write.unwrap()
        });
    }

    fn launch(&mut self, queue: usize) {
        let described = &self.kernels[self.rng.usize(..self.kernels.len())];
        let name = described["name"].as_str().unwrap();
        let kernel = self.program.kernel(name).unwrap();
        let example = self.example_of(name);
        let mut scalars = example.iter().flat_map(|example| &example.scalars);
        let (mut reads, mut writes, mut unused) =
            (Vec::new(), Vec::new(), Vec::from_iter(0..BUFFERS));
        self.rng.shuffle(&mut unused);
        for (argument, index) in described["arguments"].as_array().unwrap().iter().zip(0..) {
            if argument["kind"] == "scalar" {
                assert_eq!(
                    kernel.set(index, scalars.next().map_or(self.rng.u32(1..12), |&it| it as u32)),
                    0
                );
                continue;
            }
            let is_read = argument["access"] == "read";
            let buffer = match reads.first() {
                _ if is_read && argument["element"] == "f32" => BUFFERS,
                Some(&first)
                    if !is_read && first < BUFFERS && is_alike(described) && self.rng.bool() =>
                {
                    first
                }
                _ => unused.pop().unwrap(),
            };
            if argument["access"] != "write" {
                reads.push(buffer);
            }
            if !is_read {
                writes.push(buffer);
            }
            assert_eq!(kernel.set(index, self.buffers[buffer].0), 0);
        }
        let size = match &example {
            Some(example) => example.grid.sides().map(|side| side as usize),
            None => [self.rng.usize(1..=200), self.rng.usize(1..=200), 1],
        };
        if queue < 3 && example.is_none() {
            self.items_on_first_board += size[0] * size[1];
        }
        self.submit(queue, (reads, writes), |queue, after| queue.launch(&kernel, &size, after));
    }

    /// One of the kernel's small examples, if it has rules that a random launch would break.
    fn example_of(&mut self, name: &str) -> Option<Geometry> {
        let description = &almacl_kernels::by_name(name).unwrap().description;
        let all = description.rules.examples.iter().map(|it| description.geometry_of(it).unwrap());
        let small = all.filter(|geometry| {
            geometry.work <= 1 << 18 && geometry.buffers.iter().all(|it| it.size <= SIZE as u64)
        });
        self.rng.choice(Vec::from_iter(small))
    }
}

/// Whether an output may be an input.
fn is_alike(kernel: &Value) -> bool {
    let arguments = kernel["arguments"].as_array().unwrap();
    kernel["shape"] == "element_wise"
        && arguments.iter().all(|argument| argument["element"] == arguments[0]["element"])
}

fn run_round(step: &str) {
    let (protect, round) = step.split_once(' ').unwrap();
    let mut kernels: Vec<Value> =
        serde_json::from_slice(&fs::read("kernels.json").unwrap()).unwrap();
    // The virtual board corrupts a compiled kernel's output wherever it guesses that a work-item writes.
    // That may be in a slice that has been verified already.
    kernels.retain(|kernel| {
        let known = almacl_kernels::by_name(kernel["name"].as_str().unwrap()).unwrap();
        protect != "verify" || known.program().is_none()
    });
    let seed = |board: u64| 1000 * round.parse::<u64>().unwrap() + board;
    thread::scope(|scope| {
        let runs = Vec::from_iter((1..=BOARDS).map(|board| {
            let (kernels, seed) = (&kernels, seed(board));
            scope.spawn(move || Graph::new(seed, board as usize, kernels).run())
        }));
        for (run, board) in runs.into_iter().zip(1..) {
            let (found, expected) =
                (run.join().unwrap(), Graph::new(seed(board), SOUND_BOARD, &kernels).run());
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
        let injected: usize = ["hang", "loss", "failure", "mismatch"]
            .iter()
            .filter_map(|kind| counts.get(*kind))
            .sum();
        assert!(injected as u64 >= rounds * BOARDS * 9 / 10, "{counts:?}");
    }
}

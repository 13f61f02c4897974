//! Random commands on two boards that fail, against a model of which bytes are lost and which must survive.

use std::ops::Range;
use std::ptr::from_ref;
use std::sync::mpsc;
use std::{slice, thread};

use fastrand::Rng;

use crate::support::database::ADD;
use crate::support::host::*;
use crate::support::lab::{Lab, names};

const PAIRS: usize = 12;
const BUFFERS: usize = 5;
const SIZE: usize = 256;
const ROW_PITCH: usize = 32;

/// The first board of each pair fails one launch and does not try again. The second vanishes once.
const FAILS: usize = 0;
const VANISHES: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Byte {
    /// A read must succeed, and give this value.
    Safe(u8),
    /// A read may fail, and otherwise gives this value.
    AtRisk(u8),
    /// A read must fail.
    Lost,
}

impl Byte {
    fn value(self) -> u8 {
        match self {
            Self::Safe(value) | Self::AtRisk(value) => value,
            Self::Lost => panic!("a lost byte has been read"),
        }
    }
}

struct World {
    rng: Rng,
    context: Context,
    queues: [Queue; 2],
    buffers: Vec<Buffer>,
    /// The buffers, end to end.
    model: Vec<Byte>,
    /// How many reads have had to fail, and how many have had to succeed since the first of those.
    refused_reads: usize,
    later_safe_reads: usize,
}

impl World {
    fn new(seed: u64, pair: usize) -> Self {
        let (mut rng, context) = (Rng::with_seed(seed), Context::of(&devices()[2 * pair..][..2]));
        let (mut buffers, mut model) = (Vec::new(), Vec::new());
        for index in 0..BUFFERS {
            let mut contents = [0; SIZE];
            buffers.push(if index == 0 {
                context.zeros(SIZE)
            } else {
                rng.fill(&mut contents);
                context.buffer(&contents)
            });
            model.extend(contents.map(Byte::Safe));
        }
        let queues = [FAILS, VANISHES].map(|board| context.queue(2 * pair + board, 0));
        Self { rng, context, queues, buffers, model, refused_reads: 0, later_safe_reads: 0 }
    }

    /// Waits for a command in one of the two ways by which a program hears of a failure.
    fn succeeds(&mut self, event: Result<Event, cl_int>) -> bool {
        let event = event.unwrap();
        if self.rng.bool() {
            return event.wait().is_ok();
        }
        let (sender, statuses) = mpsc::channel();
        event.on(CL_COMPLETE, move |_, status| sender.send(status).unwrap());
        statuses.recv().unwrap() == CL_COMPLETE
    }

    /// A buffer's handle, and the model's indices of a range of it.
    fn pick(&mut self, range: Range<usize>) -> (cl_mem, Vec<usize>) {
        let index = self.rng.usize(..BUFFERS);
        (self.buffers[index].0, range.map(|at| index * SIZE + at).collect())
    }

    /// Checks the outcome of a command that reads these bytes and has no other reason to fail.
    #[track_caller]
    fn check_outcome(&mut self, read: &[usize], has_succeeded: bool) {
        let bytes = Vec::from_iter(read.iter().map(|&at| self.model[at]));
        if bytes.contains(&Byte::Lost) {
            assert!(!has_succeeded, "lost bytes were read");
            self.refused_reads += 1;
        } else if bytes.iter().all(|byte| matches!(byte, Byte::Safe(_))) {
            assert!(has_succeeded, "surviving bytes could not be read: {}", told());
            self.later_safe_reads += usize::from(self.refused_reads > 0);
        }
    }

    fn values(&self, indices: &[usize]) -> Vec<u8> {
        indices.iter().map(|&at| self.model[at].value()).collect()
    }

    fn store(&mut self, indices: &[usize], values: &[u8], board: usize) {
        for (&at, &value) in indices.iter().zip(values) {
            self.model[at] =
                if board == VANISHES { Byte::AtRisk(value) } else { Byte::Safe(value) };
        }
    }

    fn lose(&mut self, indices: &[usize]) {
        for &at in indices {
            self.model[at] = Byte::Lost;
        }
    }

    fn step(&mut self) {
        let (board, start) = (self.rng.usize(..2), self.rng.usize(..SIZE - 16));
        let range = start..start + self.rng.usize(1..=16);
        match self.rng.u8(..12) {
            0..3 => self.launch(board, range),
            3 => self.copy(board, range),
            4 => self.fill(board, range),
            5..8 => self.map(board, range),
            _ => self.rectangle(board),
        }
    }

    fn launch(&mut self, board: usize, range: Range<usize>) {
        let [(a, from_a), (b, from_b), (out, to)] = [(); 3].map(|()| self.pick(range.clone()));
        let program = self.context.program_for(&self.devices(), ADD.0).unwrap();
        let kernel = program.kernel(ADD.0).unwrap();
        assert_eq!([kernel.set(0, a), kernel.set(1, b), kernel.set(2, out)], [0; 3]);
        let launch =
            self.queues[board].try_launch(&kernel, [&[range.start], &[range.len()], &[]], &[]);
        let has_succeeded = self.succeeds(launch);
        if has_succeeded || board == VANISHES {
            self.check_outcome(&[&from_a[..], &from_b].concat(), has_succeeded);
        }
        if has_succeeded {
            let pairs = self.values(&from_a).into_iter().zip(self.values(&from_b));
            self.store(&to, &Vec::from_iter(pairs.map(|(x, y)| x.wrapping_add(y))), board);
        } else if out != a && out != b {
            self.lose(&to);
        } else {
            // A launch in place that never started has left its input as it was.
            for at in to {
                if let Byte::Safe(value) = self.model[at] {
                    self.model[at] = Byte::AtRisk(value);
                }
            }
        }
    }

    fn devices(&self) -> [cl_device_id; 2] {
        let device_of =
            |queue: &Queue| number(query!(clGetCommandQueueInfo(queue.0, CL_QUEUE_DEVICE)));
        self.queues.each_ref().map(|queue| device_of(queue) as cl_device_id)
    }

    fn copy(&mut self, board: usize, range: Range<usize>) {
        let [(source, from), (target, to)] = [(); 2].map(|()| self.pick(range.clone()));
        if source == target {
            return;
        }
        let (queue, at) = (self.queues[board].0, range.start);
        let has_succeeded = self.succeeds(enqueue!(
            &[],
            clEnqueueCopyBuffer(queue, source, target, at, at, range.len())
        ));
        self.check_outcome(&from, has_succeeded);
        if has_succeeded {
            self.store(&to, &self.values(&from), board);
        } else {
            self.lose(&to);
        }
    }

    fn fill(&mut self, board: usize, range: Range<usize>) {
        let ((buffer, to), byte, queue) =
            (self.pick(range.clone()), self.rng.u8(..), self.queues[board].0);
        let pattern = from_ref(&byte).cast();
        assert!(self.succeeds(enqueue!(
            &[],
            clEnqueueFillBuffer(queue, buffer, pattern, 1, range.start, range.len())
        )));
        self.store(&to, &vec![byte; to.len()], board);
    }

    /// With two devices a map works on the host's copy, so the bytes are safe from then on.
    fn map(&mut self, board: usize, range: Range<usize>) {
        let (handle, indices) = self.pick(range.clone());
        let buffer = std::mem::ManuallyDrop::new(Buffer(handle));
        let mapped = self.queues[board].map(&buffer, CL_MAP_READ, range.start, range.len(), &[]);
        self.check_outcome(&indices, mapped.is_ok());
        if let Ok(pointer) = mapped {
            let values = self.values(&indices);
            assert_eq!(cl!(slice::from_raw_parts(pointer, range.len())), values);
            self.store(&indices, &values, FAILS);
            assert!(self.succeeds(self.queues[board].unmap(&buffer, pointer)));
        }
    }

    fn rectangle(&mut self, board: usize) {
        let (x, y) = (self.rng.usize(..ROW_PITCH - 8), self.rng.usize(..SIZE / ROW_PITCH - 3));
        let (width, height) = (self.rng.usize(1..=8), self.rng.usize(1..=4));
        let (buffer, all) = self.pick(0..SIZE);
        let rows = (y..y + height).map(|row| &all[row * ROW_PITCH + x..][..width]);
        let indices = Vec::from_iter(rows.flatten().copied());
        let mut host = Vec::from_iter(indices.iter().map(|_| self.rng.u8(..)));
        let (origin, zero, region) = ([x, y, 0], [0; 3], [width, height, 1]);
        let [origin, zero, region] = [&origin, &zero, &region].map(|it| it.as_ptr());
        let (queue, bytes) = (self.queues[board].0, host.as_mut_ptr().cast());
        if self.rng.u8(..4) == 0 {
            let write = enqueue!(
                &[],
                clEnqueueWriteBufferRect(
                    queue, buffer, CL_FALSE, origin, zero, region, ROW_PITCH, 0, 0, 0, bytes
                )
            );
            assert!(self.succeeds(write));
            return self.store(&indices, &host, board);
        }
        let read = enqueue!(
            &[],
            clEnqueueReadBufferRect(
                queue, buffer, CL_FALSE, origin, zero, region, ROW_PITCH, 0, 0, 0, bytes
            )
        );
        let has_succeeded = self.succeeds(read);
        self.check_outcome(&indices, has_succeeded);
        if has_succeeded {
            assert_eq!(host, self.values(&indices));
        }
    }
}

fn run_pairs(round: &str) {
    let round: u64 = round.parse().unwrap();
    let run = |pair: usize| {
        let mut world = World::new(100 * round + pair as u64, pair);
        for _ in 0..1000 {
            world.step();
        }
        (world.refused_reads, world.later_safe_reads)
    };
    let counts: Vec<_> = thread::scope(|threads| {
        let runs = Vec::from_iter((0..PAIRS).map(|pair| threads.spawn(move || run(pair))));
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    let (refused, safe) =
        counts.iter().fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
    assert!(refused > 100 && safe > 100, "{counts:?}");
}

#[test]
fn lost_bytes_stay_unreadable_and_surviving_bytes_stay_readable() {
    let mut lab = Lab::with_program(run_pairs);
    for round in 0..3 {
        let mut rng = Rng::with_seed(round);
        let pairs = (0..PAIRS).map(|_| {
            let (fails_after, vanishes_after) = (rng.usize(..400), rng.usize(..400));
            let kind = rng
                .choice(["regions=1", "wipe=true", "addressing=relative", "memory=4KiB"])
                .unwrap();
            format!(
                "virtual,protect=none,fault=fail,fault-after={fails_after} \
                 virtual,{kind},fault=vanish,fault-after={vanishes_after},vanish-ms=20"
            )
        });
        lab.boards(&Vec::from_iter(pairs).join(" ")).run(&round.to_string());
        let incidents = lab.traced("incident");
        assert!(names(&incidents).iter().filter(|&&name| name == "loss").count() >= PAIRS);
    }
}

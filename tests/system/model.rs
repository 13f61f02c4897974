//! Random commands over several queues and boards, against a model that is just an array of bytes.

use std::ops::Range;
use std::ptr::{from_ref, null_mut};
use std::slice;

use fastrand::Rng;

use crate::support::host::*;
use crate::support::lab::{Lab, without_advice};
use crate::support::{COMPANIONS, KINDS_OF_BOARD};

const BUFFER_SIZE: usize = 2048;
const BUFFERS: usize = 6;
const QUEUES_PER_DEVICE: usize = 3;
/// A companion's forms of the built-in kernels.
const SOURCE: &str = "
    #define KERNEL(name, type, result) \\
    kernel void name(global const type *a, global const type *b, global type *out) { \\
        size_t row = get_global_id(1) + get_global_size(1) * get_global_id(2); \\
        size_t at = get_global_id(0) + get_global_size(0) * row; \\
        type x = a[at], y = b[at]; \\
        out[at] = result; \\
    }
    KERNEL(pocl_add_i8, uchar, x + y)
    KERNEL(pocl_add_i32, uint, x + y)
    KERNEL(pocl_mul_i16, ushort, (uint)x * y)
    KERNEL(pocl_magnitude_u16, ushort, abs((short)x) + abs((short)y))";

/// A buffer or sub-buffer, and where its bytes are in the model.
struct View {
    buffer: Buffer,
    bytes: Range<usize>,
}

/// A command that has been enqueued, for later ones to be ordered against.
struct Past {
    reads: Vec<Range<usize>>,
    writes: Vec<Range<usize>>,
    queue: usize,
    event: Event,
}

struct World {
    rng: Rng,
    context: Context,
    /// Each with whether it is in order.
    queues: Vec<(Queue, bool)>,
    /// `SOURCE`, if the first device is a companion.
    compiled: Option<Program>,
    views: Vec<View>,
    /// The buffers, end to end, as they will be after every command so far.
    model: Vec<u8>,
    past: Vec<Past>,
    gates: Vec<Event>,
    /// Host memory that commands use, each with what it must hold at the end.
    lent: Vec<(Vec<u8>, Vec<u8>)>,
}

/// A block's place: origin, row pitch and slice pitch.
#[derive(Clone, Copy)]
struct Place([usize; 3], usize, usize);

impl Place {
    fn indices(self, base: usize, [width, height, depth]: [usize; 3]) -> Vec<usize> {
        let Self([x0, y0, z0], row, slice) = self;
        let rows = (z0..z0 + depth)
            .flat_map(|z| (y0..y0 + height).map(move |y| base + z * slice + y * row));
        rows.flat_map(|start| start + x0..start + x0 + width).collect()
    }
}

/// The runs of a block's bytes. Other commands may use the bytes between them at the same time.
fn rows(indices: &[usize]) -> Vec<Range<usize>> {
    let runs = indices.chunk_by(|before, after| before + 1 == *after);
    runs.map(|run| run[0]..run[0] + run.len()).collect()
}

fn any_overlap(these: &[Range<usize>], those: &[Range<usize>]) -> bool {
    these.iter().any(|this| those.iter().any(|that| overlap(this, that)))
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl World {
    fn new(seed: u64) -> Self {
        let (context, mut rng) = (Context::new(), Rng::with_seed(seed));
        let queue = |index| {
            let is_in_order = index % QUEUES_PER_DEVICE != 0;
            (
                context
                    .queue(index / QUEUES_PER_DEVICE, if is_in_order { 0 } else { OUT_OF_ORDER }),
                is_in_order,
            )
        };
        let queues = (0..QUEUES_PER_DEVICE * devices().len()).map(queue).collect();
        let has_companion = number(query!(clGetDeviceInfo(devices()[0], CL_DEVICE_TYPE)))
            != CL_DEVICE_TYPE_ACCELERATOR;
        let compiled = has_companion.then(|| context.compiled(SOURCE));
        let (mut views, mut model) = (Vec::new(), Vec::new());
        for flags in [0, CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR, CL_MEM_USE_HOST_PTR]
            .into_iter()
            .cycle()
            .take(BUFFERS)
        {
            // Leaked, so that it outlives its buffer; and one byte in, so that it is unaligned.
            let host = &mut vec![0; BUFFER_SIZE + 1].leak()[1..];
            let has_contents = flags & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR) != 0;
            rng.fill(if has_contents { host } else { &mut [] });
            let (base, pointer) =
                (model.len(), if has_contents { host.as_mut_ptr() } else { null_mut() });
            model.extend_from_slice(host);
            let buffer = context.try_buffer(flags, BUFFER_SIZE, pointer).unwrap();
            for _ in 0..3 {
                let origin = 128 * rng.usize(0..12);
                let size = rng.usize(400..=BUFFER_SIZE - origin);
                views.push(View {
                    buffer: buffer.part(0, origin, size).unwrap(),
                    bytes: base + origin..base + origin + size,
                });
            }
            views.push(View { buffer, bytes: base..base + BUFFER_SIZE });
        }
        Self {
            rng,
            context,
            queues,
            compiled,
            views,
            model,
            past: Vec::new(),
            gates: Vec::new(),
            lent: Vec::new(),
        }
    }

    /// A view's index, its handle, and where it starts in the model. It has at least 400 bytes.
    fn pick(&mut self) -> (usize, cl_mem, usize) {
        let index = self.rng.usize(..self.views.len());
        (index, self.views[index].buffer.0, self.views[index].bytes.start)
    }

    /// A place for a block within the first 400 bytes of something.
    fn place(&mut self, [width, height, _]: [usize; 3]) -> Place {
        let row = width + self.rng.usize(0..4);
        Place(
            [self.rng.usize(0..20), self.rng.usize(0..3), self.rng.usize(0..2)],
            row,
            row * (height + self.rng.usize(0..2)),
        )
    }

    fn lend(&mut self, bytes: Vec<u8>, expected: Vec<u8>) -> *mut std::ffi::c_void {
        self.lent.push_mut((bytes, expected)).0.as_mut_ptr().cast()
    }

    fn noise(&mut self, size: usize) -> Vec<u8> {
        (0..size).map(|_| self.rng.u8(..)).collect()
    }

    /// Enqueues a command on a random queue, waiting only for what it must, and sometimes for a gate.
    fn submit(
        &mut self,
        reads: &[Range<usize>],
        writes: &[Range<usize>],
        may_wait: bool,
        call: impl FnOnce(&Queue, &[&Event]) -> Result<Event, cl_int>,
    ) {
        self.submit_to(0..self.queues.len(), reads, writes, may_wait, call);
    }

    fn submit_to(
        &mut self,
        queues: Range<usize>,
        reads: &[Range<usize>],
        writes: &[Range<usize>],
        may_wait: bool,
        call: impl FnOnce(&Queue, &[&Event]) -> Result<Event, cl_int>,
    ) {
        let stays = self
            .past
            .last()
            .map(|past| past.queue)
            .filter(|queue| self.rng.u8(..4) > 0 && queues.contains(queue));
        let queue = stays.unwrap_or_else(|| self.rng.usize(queues));
        let gate = (may_wait && self.rng.u8(..12) == 0).then(|| self.context.user_event());
        let conflicts = |past: &&Past| {
            any_overlap(reads, &past.writes)
                || any_overlap(writes, &past.writes)
                || any_overlap(writes, &past.reads)
        };
        let is_implied = |past: &&Past| past.queue == queue && self.queues[queue].1;
        let after: Vec<_> = self
            .past
            .iter()
            .filter(conflicts)
            .filter(|past| !is_implied(past))
            .map(|past| &past.event)
            .chain(&gate)
            .collect();
        let event = call(&self.queues[queue].0, &after).unwrap();
        self.past.push(Past { reads: reads.to_vec(), writes: writes.to_vec(), queue, event });
        self.gates.extend(gate);
    }

    fn open_gates(&mut self) {
        self.rng.shuffle(&mut self.gates);
        self.gates.drain(..).for_each(|gate| gate.set(CL_COMPLETE));
    }

    fn step(&mut self) {
        match self.rng.u8(..20) {
            0..8 => self.launch(),
            8..12 => self.linear_transfer(),
            12..16 => self.rectangle(),
            16..18 => self.map(),
            18 => {
                let ((index, buffer, _), flags) =
                    (self.pick(), self.rng.choice([0, CL_MIGRATE_MEM_OBJECT_HOST]).unwrap());
                let reads = [self.views[index].bytes.clone()];
                self.submit(&reads, &[], true, |queue, after| {
                    enqueue!(after, clEnqueueMigrateMemObjects(queue.0, 1, &buffer, flags))
                });
            }
            _ => self.submit(&[], &[], true, |queue, after| Ok(queue.barrier(after))),
        }
    }

    fn launch(&mut self) {
        type Operation = fn(u32, u32) -> u32;
        let kernels: [(_, _, Operation); 4] = [
            ("pocl.add.i8", 1, u32::wrapping_add),
            ("pocl.add.i32", 4, u32::wrapping_add),
            ("pocl.mul.i16", 2, u32::wrapping_mul),
            ("pocl.magnitude.u16", 2, |x, y| {
                u32::from((x as i16).unsigned_abs()) + u32::from((y as i16).unsigned_abs())
            }),
        ];
        let (name, size, operation) = self.rng.choice(kernels).unwrap();
        let (a, b) = (self.pick(), self.pick());
        let out = if self.rng.u8(..3) == 0 { a } else { self.pick() };
        let (offset, global) = match self.rng.bool() {
            true => (vec![self.rng.usize(0..40)], vec![self.rng.usize(1..60)]),
            false => (vec![], vec![self.rng.usize(1..10), self.rng.usize(1..5), 2]),
        };
        let (first, count) = (offset.iter().sum::<usize>(), global.iter().product::<usize>());
        let [from_a, from_b, to] =
            [a, b, out].map(|(.., base)| base + first * size..base + (first + count) * size);
        let views = [a, b, out].map(|(index, ..)| &self.views[index]);
        let (buffers, [all_a, all_b, all_out]) =
            (views.map(|view| &view.buffer), views.map(|view| view.bytes.clone()));
        let is_tangled = [&from_a, &from_b].iter().any(|&from| *from != to && overlap(from, &to));
        // A companion may need its elements aligned, which the application's own memory is not here.
        let is_aligned = size == 1 || views.iter().all(|view| view.bytes.start / BUFFER_SIZE != 3);
        let compiled =
            self.compiled.as_ref().filter(|_| !is_tangled && is_aligned && self.rng.bool());
        let boards = self.compiled.iter().len() * QUEUES_PER_DEVICE..self.queues.len();
        let kernel = match compiled {
            Some(program) => program.kernel_with(&name.replace('.', "_"), &buffers),
            None => self.context.kernel(name, &buffers),
        };
        let call = |queue: &Queue, after: &[&Event]| {
            queue.try_launch(&kernel, [&offset, &global, &[]], after)
        };
        if is_tangled {
            return assert_eq!(
                call(&self.queues[boards.start].0, &[]).err(),
                Some(CL_MEM_COPY_OVERLAP)
            );
        }
        for at in (0..count).map(|item| item * size) {
            let element = |from: &Range<usize>| {
                number(Ok(self.model[from.start + at..][..size].to_vec())) as u32
            };
            let result = operation(element(&from_a), element(&from_b));
            self.model[to.start + at..][..size].copy_from_slice(&result.to_le_bytes()[..size]);
        }
        match compiled {
            // Nobody knows which bytes of its buffers a compiled kernel uses.
            Some(_) => self.submit_to(0..boards.start, &[all_a, all_b], &[all_out], true, call),
            None => self.submit_to(boards, &[from_a, from_b], &[to], true, call),
        }
    }

    fn linear_transfer(&mut self) {
        let ((_, buffer, base), (_, target, target_base)) = (self.pick(), self.pick());
        let unit = 1 << self.rng.u8(..4);
        let [offset, target_offset, size] =
            [0, 0, 1].map(|least| unit * self.rng.usize(least..=200 / unit));
        let (here, there) = (
            base + offset..base + offset + size,
            target_base + target_offset..target_base + target_offset + size,
        );
        match self.rng.u8(..4) {
            0 => {
                let host = self.lend(vec![0; size], self.model[here.clone()].to_vec());
                self.submit(&[here], &[], true, |queue, after| {
                    enqueue!(
                        after,
                        clEnqueueReadBuffer(queue.0, buffer, CL_FALSE, offset, size, host)
                    )
                });
            }
            1 => {
                let bytes = self.noise(size);
                self.model[here.clone()].copy_from_slice(&bytes);
                let host = self.lend(bytes.clone(), bytes);
                self.submit(&[], &[here], true, |queue, after| {
                    enqueue!(
                        after,
                        clEnqueueWriteBuffer(queue.0, buffer, CL_FALSE, offset, size, host)
                    )
                });
            }
            2 if !overlap(&here, &there) => {
                self.model.copy_within(here.clone(), there.start);
                self.submit(&[here], &[there], true, |queue, after| {
                    enqueue!(
                        after,
                        clEnqueueCopyBuffer(queue.0, buffer, target, offset, target_offset, size)
                    )
                });
            }
            _ => {
                let pattern = self.noise(unit);
                self.model[here.clone()].copy_from_slice(&pattern.repeat(size / unit));
                let pattern = from_ref(&pattern[0]).cast();
                self.submit(&[], &[here], true, |queue, after| {
                    enqueue!(
                        after,
                        clEnqueueFillBuffer(queue.0, buffer, pattern, unit, offset, size)
                    )
                });
            }
        }
    }

    fn rectangle(&mut self) {
        let ((_, buffer, base), (_, target, target_base)) = (self.pick(), self.pick());
        let region = [self.rng.usize(1..12), self.rng.usize(1..5), self.rng.usize(1..4)];
        let (near, mut far) = (self.place(region), self.place(region));
        if buffer == target {
            far = Place(far.0, near.1, near.2);
        }
        let (here, on_host, there) =
            (near.indices(base, region), far.indices(0, region), far.indices(target_base, region));
        let (origin, far_origin, region) = (near.0.as_ptr(), far.0.as_ptr(), region.as_ptr());
        let mut host = self.noise(400);
        match self.rng.u8(..3) {
            0 => {
                let before = host.clone();
                here.iter().zip(on_host).for_each(|(&from, to)| host[to] = self.model[from]);
                let host = self.lend(before, host);
                self.submit(&rows(&here), &[], true, |queue, after| {
                    enqueue!(
                        after,
                        clEnqueueReadBufferRect(
                            queue.0, buffer, CL_FALSE, origin, far_origin, region, near.1, near.2,
                            far.1, far.2, host
                        )
                    )
                });
            }
            1 => {
                here.iter().zip(on_host).for_each(|(&to, from)| self.model[to] = host[from]);
                let host = self.lend(host.clone(), host);
                self.submit(&[], &rows(&here), true, |queue, after| {
                    enqueue!(
                        after,
                        clEnqueueWriteBufferRect(
                            queue.0, buffer, CL_FALSE, origin, far_origin, region, near.1, near.2,
                            far.1, far.2, host
                        )
                    )
                });
            }
            _ => {
                let copy = |queue: &Queue, after: &[&Event]| {
                    enqueue!(
                        after,
                        clEnqueueCopyBufferRect(
                            queue.0, buffer, target, origin, far_origin, region, near.1, near.2,
                            far.1, far.2
                        )
                    )
                };
                if here.iter().any(|byte| there.contains(byte)) {
                    return assert_eq!(
                        copy(&self.queues[0].0, &[]).err(),
                        Some(CL_MEM_COPY_OVERLAP)
                    );
                }
                here.iter().zip(&there).for_each(|(&from, &to)| self.model[to] = self.model[from]);
                self.submit(&rows(&here), &rows(&there), true, copy);
            }
        }
    }

    fn map(&mut self) {
        self.open_gates();
        let ((_, handle, base), offset, size) =
            (self.pick(), self.rng.usize(..200), self.rng.usize(1..200));
        let flags = self
            .rng
            .choice([
                CL_MAP_READ,
                CL_MAP_WRITE,
                CL_MAP_READ | CL_MAP_WRITE,
                CL_MAP_WRITE_INVALIDATE_REGION,
            ])
            .unwrap();
        let (here, buffer) =
            (base + offset..base + offset + size, std::mem::ManuallyDrop::new(Buffer(handle)));
        let (before, changed) = (
            self.model[here.clone()].to_vec(),
            match flags {
                CL_MAP_READ => 0,
                CL_MAP_WRITE_INVALIDATE_REGION => size,
                _ => size / 2,
            },
        );
        let bytes = self.noise(changed);
        self.model[here.start..][..changed].copy_from_slice(&bytes);
        self.submit(
            slice::from_ref(&here),
            if flags == CL_MAP_READ { &[] } else { slice::from_ref(&here) },
            false,
            |queue, after| {
                let pointer = queue.map(&buffer, flags, offset, size, after)?;
                let mapped = cl!(slice::from_raw_parts_mut(pointer, size));
                assert!(
                    flags == CL_MAP_WRITE_INVALIDATE_REGION || *mapped == before,
                    "a map shows the wrong bytes"
                );
                mapped[..changed].copy_from_slice(&bytes);
                queue.unmap(&buffer, pointer)
            },
        );
    }

    fn check(mut self) {
        self.open_gates();
        self.queues.iter().for_each(|(queue, _)| assert_eq!(queue.finish(), 0));
        assert!(self.past.iter().all(|past| past.event.status() == CL_COMPLETE));
        self.lent.iter().for_each(|(bytes, expected)| assert_eq!(bytes, expected));
        for (view, (queue, _)) in self.views.iter().zip(self.queues.iter().cycle()) {
            assert_eq!(queue.read(&view.buffer).unwrap(), self.model[view.bytes.clone()]);
        }
    }
}

pub fn run_seeds(seeds: &str) {
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..300).for_each(|_| world.step());
        world.check();
    }
}

/// Only the overlaps that the model provokes on purpose may be logged.
#[track_caller]
pub fn check_log(log: &str) {
    assert_eq!(without_advice(log).lines().find(|line| !line.contains("overlap")), None);
}

#[test]
fn each_kind_of_board_equals_the_model() {
    let mut lab = Lab::with_program(run_seeds);
    for (board, first) in KINDS_OF_BOARD
        .into_iter()
        .chain([
            "virtual,memory=8KiB,regions=2",
            "virtual,protect=checkpoint,memory=8KiB,wipe=true",
            "virtual,protect=verify,regions=2",
            "virtual,protect=verify,fallback=never,addressing=relative",
        ])
        .zip((0..).step_by(8))
    {
        check_log(&lab.boards(board).run(&format!("{first}..{}", first + 8)));
        assert!(lab.traced("load").len() > 2 && lab.traced("kernel").len() > 500, "{board}");
    }
}

#[test]
fn one_context_over_every_kind_of_board_equals_the_model() {
    let mut lab = Lab::with_program(run_seeds);
    check_log(&lab.boards(&KINDS_OF_BOARD.join(" ")).run("100..130"));
    let kernels = lab.traced("kernel");
    assert!(
        (0..KINDS_OF_BOARD.len())
            .all(|board| kernels.iter().any(|kernel| kernel["args"]["board"] == board))
    );
}

#[test]
fn one_context_over_a_companion_and_boards_equals_the_model() {
    let mut lab = Lab::with_program(run_seeds);
    lab.set("POCL_WORK_GROUP_SPECIALIZATION", "0");
    for companion in COMPANIONS {
        let boards = format!("{companion} virtual virtual,wipe=true,regions=2");
        check_log(&lab.boards(&boards).run("200..212"));
        assert!(lab.traced("kernel").len() > 300, "{companion}");
    }
}

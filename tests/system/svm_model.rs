//! Random commands on shared virtual memory over several queues and devices, against arrays of bytes.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{from_ref, null_mut};

use fastrand::Rng;

use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::svm::POCL;

const SOURCE: &str = "
    typedef struct { global uchar *to, *from; } Link;
    kernel void follow(global Link *links) {
        Link link = links[get_global_id(0)];
        *link.to = 3 * *link.to + *link.from;
    }
    kernel void back(global uchar *end) { end[-1 - (int)get_global_id(0)] += get_global_id(0); }";

struct Allocation {
    start: *mut u8,
    /// The bytes as they will be after every command so far.
    model: Vec<u8>,
    /// The last command that used it, and that one's queue.
    last: Option<(usize, usize)>,
}

struct World {
    rng: Rng,
    context: Context,
    /// Those with an odd index are in order.
    queues: Vec<Queue>,
    program: Program,
    allocations: Vec<Allocation>,
    events: Vec<Event>,
    /// User events that hold commands back, so that the heap grows and is reused while those are pending.
    gates: Vec<Event>,
    /// Host memory that commands use, each with what it must hold at the end.
    lent: Vec<(Vec<u8>, Vec<u8>)>,
}

impl World {
    fn new(seed: u64) -> Self {
        let context = Context::new();
        let queues = (0..2 * devices().len())
            .map(|index| context.queue(index / 2, if index % 2 == 0 { OUT_OF_ORDER } else { 0 }));
        Self {
            rng: Rng::with_seed(seed),
            queues: queues.collect(),
            program: context.compiled(SOURCE),
            context,
            allocations: Vec::new(),
            events: Vec::new(),
            gates: Vec::new(),
            lent: Vec::new(),
        }
    }

    fn allocate(&mut self) {
        let size = match self.rng.u8(..8) {
            0 => self.rng.usize(200_000..900_000),
            1..4 => 128,
            _ => self.rng.usize(1..700),
        };
        let start = self.context.shared(0, size);
        self.allocations.push(Allocation { start, model: vec![0; size], last: None });
    }

    /// Some bytes of an allocation, and the pointer to the first.
    fn pick(&mut self, index: usize, most: usize) -> (Range<usize>, *mut c_void) {
        let Allocation { start, model, .. } = &self.allocations[index];
        let length = self.rng.usize(1..=model.len().min(most));
        let first = self.rng.usize(..=model.len() - length);
        (first..first + length, start.wrapping_add(first).cast())
    }

    /// Enqueues a command on a random queue, after the earlier ones that use the same allocations.
    fn submit(
        &mut self,
        uses: &[usize],
        call: impl FnOnce(&Queue, &[&Event]) -> Result<Event, cl_int>,
    ) {
        let queue = self.rng.usize(..self.queues.len());
        let is_gated = self.rng.u8(..10) == 0;
        self.gates.extend(is_gated.then(|| self.context.user_event()));
        let earlier = uses.iter().filter_map(|&index| self.allocations[index].last);
        let unordered = earlier.filter(|&(_, other)| other != queue || queue.is_multiple_of(2));
        let mut after = Vec::from_iter(unordered.map(|(event, _)| &self.events[event]));
        after.extend(self.gates.last().filter(|_| is_gated));
        let event = call(&self.queues[queue], &after).unwrap();
        for &index in uses {
            self.allocations[index].last = Some((self.events.len(), queue));
        }
        self.events.push(event);
    }

    fn open_gates(&mut self) {
        for gate in self.gates.drain(..) {
            gate.set(CL_COMPLETE);
        }
    }

    fn step(&mut self) {
        while self.allocations.len() < 6 {
            self.allocate();
        }
        self.rng.shuffle(&mut self.allocations);
        let (range, at) = self.pick(0, 600);
        let size = range.len();
        match self.rng.u8(..11) {
            0 => self.allocate(),
            1 => {
                let start = self.allocations[0].start.cast_const().cast();
                self.submit(&[0], |queue, after| {
                    enqueue!(after, clEnqueueSVMFree(queue.0, 1, &start, None, null_mut()))
                });
                self.allocations.swap_remove(0);
            }
            2 => {
                let byte = self.rng.u8(..);
                self.submit(&[0], |queue, after| {
                    enqueue!(
                        after,
                        clEnqueueSVMMemFill(queue.0, at, from_ref(&byte).cast(), 1, size)
                    )
                });
                self.allocations[0].model[range].fill(byte);
            }
            3 => {
                let bytes = Vec::from_iter((0..size).map(|_| self.rng.u8(..)));
                self.submit(&[0], |queue, after| {
                    enqueue!(after, clEnqueueSVMMemcpy(queue.0, 0, at, bytes.as_ptr().cast(), size))
                });
                self.allocations[0].model[range].copy_from_slice(&bytes);
                let expected = bytes.clone();
                self.lent.push((bytes, expected));
            }
            4 => self.read_through_host(range, at),
            5 => {
                let (to, target) = self.pick(1, size);
                self.submit(&[0, 1], |queue, after| {
                    enqueue!(after, clEnqueueSVMMemcpy(queue.0, 0, target, at, to.len()))
                });
                let bytes = self.allocations[0].model[range][..to.len()].to_vec();
                self.allocations[1].model[to].copy_from_slice(&bytes);
            }
            6 => {
                let flags = [0, CL_MIGRATE_MEM_OBJECT_HOST][self.rng.usize(..2)];
                let size = size * self.rng.usize(..2);
                self.submit(&[0], |queue, after| {
                    enqueue!(
                        after,
                        clEnqueueSVMMigrateMem(queue.0, 1, &at.cast_const(), &size, flags)
                    )
                });
            }
            7 => self.map_and_change(range, at),
            8 => {
                let kernel = self.program.kernel("back").unwrap();
                assert_eq!(kernel.set_pointer(0, at.wrapping_byte_add(size)), 0);
                self.submit(&[0], |queue, after| {
                    queue.try_launch(&kernel, [&[], &[size], &[1]], after)
                });
                for (item, byte) in self.allocations[0].model[range].iter_mut().rev().enumerate() {
                    *byte = byte.wrapping_add(item as u8);
                }
            }
            _ => self.follow_links(),
        }
    }

    /// Copies to the host, and from there to other host memory.
    fn read_through_host(&mut self, range: Range<usize>, at: *mut c_void) {
        let (size, mut source) = (range.len(), at);
        for _ in 0..2 {
            let mut bytes = vec![0xEE_u8; size];
            let target = bytes.as_mut_ptr().cast();
            self.submit(&[0], |queue, after| {
                enqueue!(after, clEnqueueSVMMemcpy(queue.0, 0, target, source, size))
            });
            self.lent.push((bytes, self.allocations[0].model[range.clone()].to_vec()));
            source = target;
        }
    }

    fn map_and_change(&mut self, range: Range<usize>, at: *mut c_void) {
        let (size, flags) = (range.len(), CL_MAP_READ | CL_MAP_WRITE);
        self.submit(&[0], |queue, after| {
            enqueue!(after, clEnqueueSVMMap(queue.0, 0, flags, at, size))
        });
        self.open_gates();
        assert_eq!(self.events.last().unwrap().wait(), Ok(()));
        let mapped = cl!(std::slice::from_raw_parts_mut(at.cast::<u8>(), size));
        let model = &mut self.allocations[0].model[range];
        assert_eq!(mapped, model);
        self.rng.fill(model);
        mapped.copy_from_slice(model);
        self.submit(&[0], |queue, after| enqueue!(after, clEnqueueSVMUnmap(queue.0, at)));
    }

    /// Changes bytes of the first two allocations by those of the third, through pointers in an ordinary buffer.
    fn follow_links(&mut self) {
        let mut links = Vec::new();
        for target in 0..2 {
            for to in self.pick(target, 20).0 {
                let (from, source) = self.pick(2, 1);
                let term = self.allocations[2].model[from.start];
                let Allocation { start, model, .. } = &mut self.allocations[target];
                model[to] = model[to].wrapping_mul(3).wrapping_add(term);
                links.extend([start.addr() + to, source.addr()].map(usize::to_le_bytes).concat());
            }
        }
        let buffer = self.context.buffer(&links);
        let kernel = self.program.kernel_with("follow", &[&buffer]);
        assert_eq!(kernel.list(&[0, 1, 2].map(|index| self.allocations[index].start)), 0);
        self.submit(&[0, 1, 2], |queue, after| {
            queue.try_launch(&kernel, [&[], &[links.len() / 16], &[1]], after)
        });
    }

    fn check(mut self) {
        self.open_gates();
        assert!(self.queues.iter().all(|queue| queue.finish() == 0), "{}", told());
        for Allocation { start, model, .. } in &self.allocations {
            assert!(self.queues[0].load(*start, model.len()).as_ref() == Ok(model));
        }
        assert!(self.lent.iter().all(|(found, expected)| found == expected));
    }
}

#[test]
fn random_commands_on_shared_memory_match_the_model() {
    let mut lab = Lab::with_program(|_| {
        for seed in 0..6 {
            println!("seed {seed}");
            let mut world = World::new(seed);
            for _ in 0..400 {
                world.step();
            }
            world.check();
        }
    });
    let mixed = format!("{POCL} virtual");
    for boards in [
        "virtual",
        "virtual,wipe=true,regions=2 virtual,protect=checkpoint,regions=2",
        "virtual,protect=verify virtual,synthesis=off",
        POCL,
        &mixed,
    ] {
        lab.boards(boards).run("");
    }
}

//! The runtime, a fabric and a virtual board under shuttle, which runs their threads in many orders. A
//! lost wake-up shows as a deadlock, since no watchdog fires there.

use std::sync::Arc;

use opencl_sys as cl;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};

use super::{Buffer, Context, Device, Event, Kernel, Program, Queue, Scope, Setting, Task};
use crate::fabric::Fabric;

const ORDERS: usize = 5000;

/// A queue, and a buffer of ones that only it uses.
struct Lane {
    queue: Arc<Queue>,
    buffer: Arc<Buffer>,
}

impl Lane {
    fn new(context: &Arc<Context>, size: u64) -> Self {
        let queue =
            Queue::new(context.clone(), &context.devices[0], Default::default(), Vec::new())
                .unwrap();
        let buffer = Buffer::new(context.clone(), 0, size, None, Vec::new()).unwrap();
        queue.enqueue(
            0,
            Task::fill(&queue, buffer.clone(), 0, size, &[1]).unwrap(),
            &[],
            Scope::default(),
        );
        Self { queue, buffer }
    }

    /// Launches a kernel with the buffer for each of its arguments.
    fn launch(&self, name: &str, after: &[Arc<Event>]) -> Arc<Event> {
        let context = &self.queue.context;
        let program = Program::with_built_ins(context.clone(), context.devices.clone(), name);
        let kernel = Kernel::new(program.unwrap(), name).unwrap();
        (0..3).for_each(|index| {
            kernel
                .built_in()
                .unwrap()
                .set(&kernel, index, Setting::Buffer(Arc::downgrade(&self.buffer)))
                .unwrap()
        });
        self.queue.enqueue(
            0,
            kernel
                .launch(
                    &self.queue,
                    crate::companion::Range { offset: &[], global: &[1], local: &[] },
                )
                .unwrap(),
            after,
            Scope::default(),
        )
    }

    fn first_byte(&self) -> Option<u8> {
        let copy = almacl_device::HostMemory::zeroed(self.buffer.size()).unwrap();
        let (start, extent) = (almacl_device::Placement::at(0), [self.buffer.size(), 1, 1]);
        let block = super::Block { buffer: self.buffer.clone(), placement: start };
        let read = Task::read(&self.queue, block, (copy.span(), start), extent).unwrap();
        self.queue.enqueue(0, read, &[], Scope::default()).wait().ok()?;
        Some(copy.bytes()[0])
    }
}

fn explore(board: &'static str, program: fn(Arc<Context>)) {
    let run = move || {
        let fabric = Fabric::open(&board.parse().unwrap(), 0, &Arc::default()).unwrap();
        program(Context::new(vec![Device::new(Arc::new(fabric), None)], Vec::new(), None).unwrap());
    };
    let mut config = Config::new();
    (config.stack_size, config.silence_warnings) = (1 << 20, true);
    config.failure_persistence = shuttle::FailurePersistence::None;
    Runner::new(RandomScheduler::new_from_seed(1, ORDERS), config.clone()).run(run);
    Runner::new(PctScheduler::new_from_seed(2, 4, ORDERS), config).run(run);
}

#[test]
fn two_threads_share_a_short_ring() {
    explore("virtual,slots=2,memory=1MiB", |context| {
        let double_thrice = move || {
            let lane = Lane::new(&context, 1);
            (0..3).for_each(|_| drop(lane.launch("pocl.add.i8", &[])));
            assert_eq!(lane.first_byte(), Some(8));
        };
        let other = thread::spawn(double_thrice.clone());
        double_thrice();
        other.join().unwrap();
    });
}

#[test]
fn a_user_event_races_with_what_waits_for_it() {
    explore("virtual,memory=1MiB", |context| {
        for (status, runs) in [(cl::CL_COMPLETE, true), (-1, false)] {
            let (lane, gate) = (Lane::new(&context, 1), Event::new_user(context.clone()));
            let opened = gate.clone();
            let opener = thread::spawn(move || opened.set_status(status).unwrap());
            let launch = lane.launch("pocl.add.i8", &[gate]);
            assert_eq!((lane.first_byte() == Some(2), launch.wait().is_ok()), (runs, runs));
            opener.join().unwrap();
        }
    });
}

#[test]
fn a_follower_races_with_the_failure_before_it() {
    explore("virtual,protect=none,fault=fail,fault-after=1,memory=1MiB", |context| {
        let lane = Lane::new(&context, 1);
        lane.launch("pocl.add.i8", &[]).wait().unwrap();
        let launches = [(); 3].map(|()| lane.launch("pocl.add.i8", &[]));
        assert!(lane.queue.finish().is_err());
        let after = cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
        assert_eq!(
            launches.map(|launch| launch.report_status()),
            [cl::CL_OUT_OF_RESOURCES, after, after]
        );
    });
}

#[test]
fn transfers_on_their_own_threads_race_with_loads_that_wipe_memory() {
    explore("virtual,wipe=true,memory=1MiB", |context| {
        let other = Lane::new(&context, 40_000);
        let other = thread::spawn(move || {
            other.launch("pocl.add.i8", &[]);
            assert_eq!(other.first_byte(), Some(2));
        });
        let lane = Lane::new(&context, 40_000);
        ["pocl.add.i8", "pocl.mul.i8", "pocl.add.i8"]
            .iter()
            .for_each(|name| drop(lane.launch(name, &[])));
        assert_eq!(lane.first_byte(), Some(8));
        other.join().unwrap();
    });
}

//! The runtime, a fabric and a virtual board under shuttle, which runs their threads in many orders. A
//! lost wake-up shows as a deadlock, since no watchdog fires there.

use std::sync::Arc;

use almacl_device::{HostSpan, NdRange, Placement, Priority};
use opencl_sys as cl;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};

use super::{
    Block, Buffer, Context, Device, Event, Kernel, Program, Queue, Scope, Task, TaskBuilder, handle,
};
use crate::fabric::Fabric;

const ORDERS: usize = 5000;

/// A queue, and a buffer of ones that only it uses.
struct Stream {
    queue: Arc<Queue>,
    buffer: Arc<Buffer>,
}

impl Stream {
    fn new(context: &Arc<Context>, size: u64) -> Self {
        let device = &context.devices[0];
        let queue =
            Queue::new(context.clone(), device, 0, Priority::default(), Vec::new()).unwrap();
        let buffer = Buffer::new(context.clone(), 0, size, None, Vec::new()).unwrap();
        let stream = Self { queue, buffer };
        let fill = TaskBuilder::new(&stream.queue).fill(stream.buffer.clone(), 0, size, &[1]);
        stream.enqueue(fill.unwrap(), &[]);
        stream
    }

    fn enqueue(&self, task: Arc<Task>, after: &[Arc<Event>]) -> Arc<Event> {
        let wait_list: Vec<_> = after.iter().map(|event| event.status.clone()).collect();
        let status = self.queue.enqueue(task, &wait_list, Scope::default(), true);
        Event::of_command(self.queue.clone(), 0, status.unwrap())
    }

    /// Launches a kernel with the buffer for each of its arguments.
    fn launch(&self, name: &str, after: &[Arc<Event>]) -> Arc<Event> {
        let context = &self.queue.context;
        let program = Program::with_built_ins(context.clone(), context.devices.clone(), name);
        let kernel = Kernel::new(program.unwrap(), name).unwrap();
        let buffer = handle::of(&self.buffer).addr().to_ne_bytes();
        for index in 0..3 {
            kernel.set_argument(index, buffer.len(), Some(&buffer)).unwrap();
        }
        self.enqueue(kernel.launch(&self.queue, NdRange::single_item(1)).unwrap(), after)
    }

    fn first_byte(&self) -> Option<u8> {
        let copy = HostSpan::zeroed(self.buffer.size()).unwrap();
        let (start, extent) = (Placement::at(0), [self.buffer.size(), 1, 1]);
        let block = Block { buffer: self.buffer.clone(), placement: start };
        let read = TaskBuilder::new(&self.queue).read(block, (copy.clone(), start), extent);
        self.enqueue(read.unwrap(), &[]).wait().ok()?;
        Some(copy.view(0..1).to_vec()[0])
    }
}

fn explore(board: &'static str, program: fn(Arc<Context>)) {
    let run = move || {
        let fabric = Fabric::open(&board.parse().unwrap(), 0, &Arc::default()).unwrap();
        program(Context::new(vec![Device::new(Arc::new(fabric))], Vec::new(), None).unwrap());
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
            let stream = Stream::new(&context, 1);
            (0..3).for_each(|_| drop(stream.launch("pocl.add.i8", &[])));
            assert_eq!(stream.first_byte(), Some(8));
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
            let (stream, gate) = (Stream::new(&context, 1), Event::new_user(context.clone()));
            let opened = gate.clone();
            let opener = thread::spawn(move || opened.set_status(status).unwrap());
            let launch = stream.launch("pocl.add.i8", &[gate]);
            assert_eq!((stream.first_byte() == Some(2), launch.wait().is_ok()), (runs, runs));
            opener.join().unwrap();
        }
    });
}

#[test]
fn a_follower_races_with_the_failure_before_it() {
    explore("virtual,protect=none,fault=fail,fault-after=1,memory=1MiB", |context| {
        let stream = Stream::new(&context, 1);
        stream.launch("pocl.add.i8", &[]).wait().unwrap();
        let launches = [(); 3].map(|()| stream.launch("pocl.add.i8", &[]));
        assert!(stream.queue.finish().is_err());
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
        let other = Stream::new(&context, 40_000);
        let other = thread::spawn(move || {
            other.launch("pocl.add.i8", &[]);
            assert_eq!(other.first_byte(), Some(2));
        });
        let stream = Stream::new(&context, 40_000);
        ["pocl.add.i8", "pocl.mul.i8", "pocl.add.i8"]
            .iter()
            .for_each(|name| drop(stream.launch(name, &[])));
        assert_eq!(stream.first_byte(), Some(8));
        other.join().unwrap();
    });
}

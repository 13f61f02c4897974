//! How much work the scheduler does, counted on a device that ends commands only when it is told to.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use almacl_device::{
    Caller, Command, Device, DeviceInfo, Effect, Fault, HostSpan, MemoryId, Priority, Transfer,
};
use opencl_sys as cl;
use parking_lot::Mutex;

use super::queue_order::Scope;
use super::scheduler::{Request, Scheduler};
use super::status::Interest;
use super::task::{StorageOwner, Task, Use};
use crate::runtime::memory::{Holder, Storage};

struct ManualDevice {
    info: DeviceInfo,
    pending: Mutex<VecDeque<Command<Arc<Transfer>>>>,
}

impl Device for ManualDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn start(&self) -> Result<(), Fault> {
        Ok(())
    }

    fn allocate(&self, _: u64, _: &dyn Fn() -> Result<HostSpan, Fault>) -> MemoryId {
        MemoryId(0)
    }

    fn free(&self, _: MemoryId) {}

    fn transfer(&self, command: Command<Arc<Transfer>>) {
        self.pending.lock().push_back(command);
    }

    fn advance(&self, _: Caller) -> bool {
        false
    }

    fn request_wakeup(&self) {}
}

/// A buffer that counts how often the scheduler looks at it.
struct CountingBuffer {
    storage: Storage,
    looks: AtomicUsize,
}

impl StorageOwner for CountingBuffer {
    fn storage(&self) -> &Storage {
        self.looks.fetch_add(1, Relaxed);
        &self.storage
    }
}

/// Runs commands that each need their own part of one buffer, which starts on the host, on the device.
/// The first move fails. Returns how often the scheduler has looked at the buffer.
fn looks_for(commands: u64) -> usize {
    let info = DeviceInfo {
        name: "manual".to_owned(),
        compute_units: 1,
        clock_mhz: 1,
        address_bits: 64,
        memory_size: u64::MAX,
        max_allocation: u64::MAX,
    };
    let device = Arc::new(ManualDevice { info, pending: Mutex::default() });
    let devices: Arc<[Arc<dyn Device>]> = Arc::new([device.clone() as Arc<dyn Device>]);
    let storage = Storage::new(devices.clone(), commands, HostSpan::zeroed(commands).ok());
    let buffer = Arc::new(CountingBuffer { storage, looks: AtomicUsize::new(0) });
    let scheduler = Scheduler::new(devices, Arc::default());
    let queue = scheduler.open_queue(false);

    let mut statuses = Vec::new();
    for part in 0..commands {
        let mut task = Task::default();
        task.uses.push(Use {
            buffer: buffer.clone(),
            holder: Holder::Device(0),
            memory: None,
            region: (part..part + 1).into(),
            effect: Some(Effect::Read),
        });
        let request = Request {
            queue,
            device: 0,
            priority: Priority::default(),
            interest: Interest::default(),
            scope: Scope::default(),
            wait_list: &[],
        };
        statuses.push(scheduler.enqueue(request, [Arc::new(task)].into_iter()).unwrap());
    }
    for index in 0..commands {
        let command = device.pending.lock().pop_front().expect("each command needs a move");
        command.sink.ended(if index == 0 {
            Err(Fault::bug("a test".to_owned()))
        } else {
            Ok(None)
        });
    }
    assert!(device.pending.lock().is_empty());
    assert!(statuses[0].get() < 0, "the command that began a move takes its fault");
    assert!(statuses[1..].iter().all(|status| status.get() == cl::CL_COMPLETE));
    buffer.looks.load(Relaxed)
}

#[test]
fn unordered_commands_on_parts_of_one_buffer_take_linear_work() {
    let (few, many) = (looks_for(100), looks_for(1000));
    assert!(many <= 11 * few, "{few} looks for 100 commands, but {many} for 1000");
}

//! Command buffers: commands that are checked once and enqueued many times.

use std::sync::{Arc, OnceLock};

use almacl_device::{Error, Result, ensure};
use opencl_sys as cl;
use parking_lot::Mutex;

use super::commands::{CommandStatus, Headroom, SeriesBuilder, Task, Work};
use super::handle::{self, Handle};
use super::queue::Queue;

/// The most launches in a series. Recovery from a fault takes time for each.
const MAX_JOINED: usize = 1024;

pub struct CommandBuffer {
    handle: Handle,
    pub queue: Arc<Queue>,
    /// The properties that the application gave, with their terminating zero.
    pub properties: Vec<u64>,
    /// `None` once the command buffer has been finalized.
    recording: Mutex<Option<Recording>>,
    /// The steps of a finalized command buffer. There is at least one.
    steps: OnceLock<Vec<Arc<Task>>>,
    replays: Mutex<Replays>,
}

#[derive(Default)]
struct Replays {
    count: u64,
    /// The steps, with each run of short launches joined into a series.
    joined: Arc<[Arc<Task>]>,
}

#[derive(Default)]
struct Recording {
    /// The commands run in this order. That honours every sync point, since one can only name an earlier
    /// command.
    /// A command's sync point is its place here, counted from 1.
    commands: Vec<Arc<Task>>,
    headroom: Headroom,
}

impl CommandBuffer {
    pub fn new(queue: Arc<Queue>, properties: Vec<u64>) -> Arc<Self> {
        Arc::new(Self {
            handle: Handle::default(),
            queue,
            properties,
            recording: Mutex::new(Some(Recording::default())),
            steps: OnceLock::new(),
            replays: Mutex::default(),
        })
    }

    pub fn is_finalized(&self) -> bool {
        self.steps.get().is_some()
    }

    /// Adds a command that comes after these sync points, and returns its own.
    pub fn record(&self, task: Arc<Task>, sync_points: &[u32]) -> Result<u32> {
        let mut recording = self.recording.lock();
        let Recording { commands, headroom } = recording.as_mut().ok_or_else(finalized)?;
        ensure!(
            sync_points.iter().all(|&point| (1..=commands.len()).contains(&(point as usize))),
            cl::CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
            "the list does not name earlier commands of this command buffer"
        );
        headroom.check(commands.len() + 1)?;
        commands.push(task);
        Ok(commands.len() as u32)
    }

    pub fn finalize(&self) -> Result<()> {
        let mut steps = self.recording.lock().take().ok_or_else(finalized)?.commands;
        // The steps run in order, so barriers add nothing.
        steps.retain(|step| step.work.is_some());
        let launches = steps.iter().filter_map(|step| match &step.work {
            Some(Work::Launch(call)) => Some(&call.prepared.launch),
            _ => None,
        });
        for (index, launch) in launches.enumerate() {
            launch.preload(index == 0);
        }
        if steps.is_empty() {
            steps.push(Arc::default());
        }
        self.steps.get_or_init(|| steps);
        Ok(())
    }

    /// Enqueues all the steps as one command. They reach the device together, so it can plan their loads.
    pub fn enqueue(
        &self,
        queue: &Queue,
        wait_list: &[Arc<CommandStatus>],
        is_observed: bool,
    ) -> Result<Arc<CommandStatus>> {
        queue.context.check_same(&self.queue.context, "the command buffer")?;
        ensure!(
            queue.device_index == self.queue.device_index,
            cl::CL_INVALID_DEVICE,
            "the queue's device is not the one that the command buffer was recorded for"
        );
        let steps = self.steps.get().ok_or_else(|| {
            Error::new(cl::CL_INVALID_OPERATION, "the command buffer has not been finalized")
        })?;
        let mut replays = self.replays.lock();
        replays.count += 1;
        // Which launches a device can join depends on bitstreams that it may not have loaded yet.
        if replays.count.is_power_of_two() {
            replays.joined = join(steps, queue.device().backend.info().max_allocation).into();
        }
        let joined = replays.joined.clone();
        drop(replays);
        queue.enqueue_steps(&joined, wait_list, is_observed)
    }
}

/// `max_bytes` limits the buffers of each series.
fn join(steps: &[Arc<Task>], max_bytes: u64) -> Vec<Arc<Task>> {
    let mut joined = Vec::new();
    let mut steps = steps.iter().peekable();
    while let Some(first) = steps.next() {
        let Some(mut series) = SeriesBuilder::begin(first, max_bytes) else {
            joined.push(first.clone());
            continue;
        };
        while series.step_count() < MAX_JOINED
            && steps.next_if(|&next| series.push(next.clone()).is_ok()).is_some()
        {}
        joined.push(series.finish());
    }
    joined
}

fn finalized() -> Error {
    Error::new(cl::CL_INVALID_OPERATION, "the command buffer has been finalized")
}

handle::object!(CommandBuffer, "command buffer", cl::CL_INVALID_COMMAND_BUFFER_KHR, |buffer| Some(
    &buffer.queue.context.notifier
));

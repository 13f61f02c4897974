//! Command buffers: commands that are checked once and enqueued many times.

use std::sync::{Arc, OnceLock};

use almacl_device::{Error, Result, ensure};
use opencl_sys as cl;
use parking_lot::Mutex;

use super::commands::{CommandStatus, Headroom, Scope, Task, Work};
use super::handle::{self, Handle};
use super::queue::Queue;

pub struct CommandBuffer {
    handle: Handle,
    pub queue: Arc<Queue>,
    /// The properties that the application gave, with their terminating zero.
    pub properties: Vec<u64>,
    /// `None` once the command buffer has been finalized.
    recording: Mutex<Option<Recording>>,
    /// The steps of a finalized command buffer. There is at least one.
    steps: OnceLock<Vec<Arc<Task>>>,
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
        queue.enqueue(steps.iter().cloned(), wait_list, Scope::default(), is_observed)
    }
}

fn finalized() -> Error {
    Error::new(cl::CL_INVALID_OPERATION, "the command buffer has been finalized")
}

handle::object!(CommandBuffer, "command buffer", cl::CL_INVALID_COMMAND_BUFFER_KHR, |buffer| Some(
    &buffer.queue.context.notifier
));

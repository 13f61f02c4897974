//! Command buffers: commands that are checked once and enqueued many times.

use std::sync::Arc;

use opencl_sys as cl;
use parking_lot::Mutex;

use super::handle::{self, Handle};
use super::{Error, Event, Queue, Result, Scope, Task, ensure};
use crate::runtime::task::Work;

const INVALID_COMMAND_BUFFER: cl::cl_int = -1138;
const INVALID_SYNC_POINT_WAIT_LIST: cl::cl_int = -1139;
const INCOMPATIBLE_COMMAND_QUEUE: cl::cl_int = -1140;
const COMMAND_TYPE: cl::cl_command_type = 0x12A8;

pub struct Recording {
    handle: Handle,
    pub queue: Arc<Queue>,
    /// As given, with the terminating zero.
    pub properties: Vec<u64>,
    /// Whether it may be enqueued while it is pending.
    is_reentrant: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// They run in this order, which honours every sync point, since one can only name an earlier command.
    /// A step's sync point is its place here, from 1.
    steps: Vec<Task>,
    is_final: bool,
    /// The replays that may not have ended.
    replays: Vec<Arc<Event>>,
}

/// As `CL_COMMAND_BUFFER_STATE_KHR` numbers them.
#[derive(PartialEq, Eq)]
pub enum Stage {
    Recording,
    Executable,
    Pending,
}

impl Recording {
    pub fn new(queue: Arc<Queue>, properties: Vec<u64>, is_reentrant: bool) -> Result<Arc<Self>> {
        ensure!(
            queue.device().companion.is_none(),
            INCOMPATIBLE_COMMAND_QUEUE,
            "only boards take command buffers"
        );
        Ok(Arc::new(Self {
            handle: Handle::default(),
            queue,
            properties,
            is_reentrant,
            state: Mutex::default(),
        }))
    }

    pub fn stage(&self) -> Stage {
        self.state.lock().stage()
    }

    /// Returns the command's sync point.
    pub fn record(
        &self,
        after: (u32, Option<&[u32]>),
        task: impl FnOnce(&Queue) -> Result<Task>,
    ) -> Result<u32> {
        let (task, mut state) = (task(&self.queue)?, self.state.lock());
        ensure!(!state.is_final, cl::CL_INVALID_OPERATION, "the command buffer has been finalized");
        let is_sound = after.1.map_or(after.0 == 0, |list| {
            after.0 > 0 && list.iter().all(|point| (1..=state.steps.len() as u32).contains(point))
        });
        ensure!(
            is_sound,
            INVALID_SYNC_POINT_WAIT_LIST,
            "the list does not name earlier commands of this command buffer"
        );
        state.steps.push(task);
        Ok(state.steps.len() as u32)
    }

    pub fn finalize(&self) -> Result<()> {
        let mut state = self.state.lock();
        ensure!(
            !std::mem::replace(&mut state.is_final, true),
            cl::CL_INVALID_OPERATION,
            "the command buffer has been finalized"
        );
        let launches = state.steps.iter().filter_map(|step| match &step.work {
            Some(Work::Launch(launch)) => Some(launch.clone()),
            _ => None,
        });
        for (index, launch) in launches.enumerate() {
            launch.preload(index == 0);
        }
        Ok(())
    }

    pub fn replay(&self, queue: &Arc<Queue>, wait_list: &[Arc<Event>]) -> Result<Arc<Event>> {
        queue.context.check_same(&self.queue.context, "the command buffer")?;
        let is_alike = (queue.device_index, queue.properties)
            == (self.queue.device_index, self.queue.properties);
        ensure!(
            is_alike,
            INCOMPATIBLE_COMMAND_QUEUE,
            "the queue differs from the command buffer's in its device or its properties"
        );
        let mut state = self.state.lock();
        match state.stage() {
            Stage::Recording => {
                return Err(Error::new(
                    cl::CL_INVALID_OPERATION,
                    "the command buffer has not been finalized",
                ));
            }
            Stage::Pending if !self.is_reentrant => {
                return Err(Error::new(
                    cl::CL_INVALID_OPERATION,
                    "the command buffer is pending, and is not for simultaneous use",
                ));
            }
            _ => {}
        }
        let steps = Vec::from_iter(state.steps.iter().filter_map(again));
        // Enqueuing may call the application, which may ask for the stage.
        drop(state);
        // In a queue of their own, the steps reach the device together, and it can plan all their loads.
        let own =
            Queue::new(queue.context.clone(), queue.device(), (0, queue.priority), Vec::new())?;
        let opener =
            queue.enqueue(cl::CL_COMMAND_MARKER, Task::default(), wait_list, Scope::default());
        let mut last = opener.clone();
        for (index, step) in steps.into_iter().enumerate() {
            last = own.enqueue(
                COMMAND_TYPE,
                step,
                &[opener.clone()][..usize::from(index == 0)],
                Scope::default(),
            );
        }
        let event = queue.enqueue(COMMAND_TYPE, Task::default(), &[last], Scope::default());
        event.set_opener(opener);
        self.state.lock().replays.push(event.clone());
        Ok(event)
    }
}

impl State {
    fn stage(&mut self) -> Stage {
        // The newest is the likeliest to be pending, and one is enough.
        while self.replays.pop_if(|event| !event.is_pending()).is_some() {}
        if self.replays.len().is_power_of_two() {
            self.replays.retain(|event| event.is_pending());
        }
        match (self.is_final, self.replays.is_empty()) {
            (false, _) => Stage::Recording,
            (true, true) => Stage::Executable,
            (true, false) => Stage::Pending,
        }
    }
}

/// `None` for a step that does nothing.
fn again(step: &Task) -> Option<Task> {
    let work = step.work.clone()?;
    Some(Task { work: Some(work), uses: step.uses.clone() })
}

handle::object!(Recording, "command buffer", INVALID_COMMAND_BUFFER, |it| Some(
    it.queue.context.clone()
));

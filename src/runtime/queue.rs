//! Command queues.

use std::sync::Arc;

use almacl_device::{Priority, Result};
use opencl_sys as cl;

use super::commands::{CommandStatus, Interest, QueueId, Request, Scope, Task};
use super::context::Context;
use super::handle::{self, Handle};
use super::platform::Device;

pub struct Queue {
    handle: Handle,
    id: QueueId,
    pub context: Arc<Context>,
    /// An index into the context's devices.
    pub(super) device_index: usize,
    pub properties: cl::cl_command_queue_properties,
    priority: Priority,
    /// The properties that the application gave, with their terminating zero.
    pub property_list: Vec<cl::cl_queue_properties>,
}

impl Queue {
    pub fn new(
        context: Arc<Context>,
        device: &Arc<Device>,
        properties: cl::cl_command_queue_properties,
        priority: Priority,
        property_list: Vec<cl::cl_queue_properties>,
    ) -> Result<Arc<Self>> {
        let device_index = context.index_of(device)?;
        if priority != Priority::default() {
            device.backend.expect_priorities();
        }
        let is_in_order = properties & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
        Ok(Arc::new(Self {
            handle: Handle::default(),
            id: context.scheduler.open_queue(is_in_order),
            context,
            device_index,
            properties,
            priority,
            property_list,
        }))
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.context.devices[self.device_index]
    }

    pub fn is_profiling(&self) -> bool {
        self.properties & cl::CL_QUEUE_PROFILING_ENABLE != 0
    }

    /// With `is_observed`, the application gets an event for the command or waits for it.
    pub fn enqueue(
        &self,
        task: Arc<Task>,
        wait_list: &[Arc<CommandStatus>],
        scope: Scope,
        is_observed: bool,
    ) -> Result<Arc<CommandStatus>> {
        self.context.scheduler.enqueue_task(self.request(wait_list, scope, is_observed), task)
    }

    /// Enqueues a command whose steps run one after another. There is at least one.
    pub fn enqueue_steps(
        &self,
        steps: &[Arc<Task>],
        wait_list: &[Arc<CommandStatus>],
        is_observed: bool,
    ) -> Result<Arc<CommandStatus>> {
        let request = self.request(wait_list, Scope::default(), is_observed);
        self.context.scheduler.enqueue(request, steps.iter().cloned())
    }

    pub fn flush(&self) {
        self.context.scheduler.flush(self.id);
    }

    /// Waits for one of the queue's commands, and reports its failure.
    pub fn wait(&self, command: &CommandStatus) -> Result<()> {
        self.context.scheduler.wait(command, Some(self.device_index))
    }

    /// Waits for every command enqueued so far. Fails if one did and the application has not been told.
    pub fn finish(&self) -> Result<()> {
        self.context.scheduler.finish(self.id, self.device_index)
    }

    fn request<'a>(
        &self,
        wait_list: &'a [Arc<CommandStatus>],
        scope: Scope,
        is_observed: bool,
    ) -> Request<'a> {
        Request {
            queue: self.id,
            device: self.device_index,
            priority: self.priority,
            interest: Interest { is_timed: self.is_profiling(), is_observed },
            scope,
            wait_list,
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.context.scheduler.close_queue(self.id);
    }
}

handle::object!(Queue, "command queue", cl::CL_INVALID_COMMAND_QUEUE, |queue| Some(
    &queue.context.notifier
));

//! Command queues: which earlier commands a new one comes after.

use std::collections::BTreeSet;
use std::sync::Arc;

use almacl_device::Priority;
use almacl_host::sync::Mutex;
use opencl_sys as cl;
use smallvec::SmallVec;

use super::event::{EventId, Failure};
use super::handle::{self, Handle};
use super::{Context, Device, Error, Result};

pub struct Queue {
    handle: Handle,
    pub context: Arc<Context>,
    /// An index into the context's devices.
    pub(super) device_index: usize,
    pub properties: cl::cl_command_queue_properties,
    pub(super) priority: Priority,
    /// As given, with the terminating zero.
    pub property_list: Vec<cl::cl_queue_properties>,
    pub(super) order: Mutex<Order>,
}

/// How a command is ordered in an out-of-order queue. In an in-order queue, each is both.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    pub follows_all: bool,
    /// Every later command follows this one.
    pub is_fence: bool,
}

#[derive(Default)]
pub(super) struct Order {
    pending: BTreeSet<EventId>,
    fence: Option<EventId>,
    /// The last command that follows all before it, and so can stand for them.
    covers_earlier: EventId,
    failures: Vec<Arc<Failure>>,
    fence_failures: Vec<Arc<Failure>>,
    /// The application has been told that the fence fails, and has chosen to go on.
    is_fence_forgiven: bool,
}

/// What a new command comes after.
pub(super) struct Position {
    pub after: SmallVec<[EventId; 1]>,
    /// Failures among those of which the application has been told are not this command's.
    pub forgives: bool,
    /// An earlier failure of which it has not been told. Without this, whether a read returned stale
    /// data or an error would depend on how quickly the kernel before it had failed.
    pub inherits: Option<Arc<Failure>>,
}

impl Queue {
    pub fn new(
        context: Arc<Context>,
        device: &Arc<Device>,
        (properties, priority): (cl::cl_command_queue_properties, Priority),
        property_list: Vec<cl::cl_queue_properties>,
    ) -> Result<Arc<Self>> {
        let (device_index, handle, order) =
            (context.index_of(device)?, Handle::default(), Mutex::default());
        if priority != Priority::default() {
            device.backend.expect_priorities();
        }
        Ok(Arc::new(Self {
            handle,
            context,
            device_index,
            properties,
            priority,
            property_list,
            order,
        }))
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.context.devices[self.device_index]
    }

    pub fn has(&self, property: cl::cl_command_queue_properties) -> bool {
        self.properties & property != 0
    }

    /// Waits for every command enqueued so far. Fails if one did and the application has not been told.
    pub fn finish(&self) -> Result<()> {
        let mut next = self.order.lock().pending.last().copied();
        while let Some(id) = next {
            let event = self.context.graph.lock().pending_event(id);
            event.inspect(|event| event.await_end());
            next = self.order.lock().pending.range(..id).next_back().copied();
        }
        let failures = std::mem::take(&mut self.order.lock().failures);
        let news = failures.iter().find(|failure| !failure.is_told()).cloned();
        failures.iter().for_each(|failure| failure.tell());
        news.map_or(Ok(()), |failure| Err(Error::quiet(cl::CL_OUT_OF_RESOURCES, &failure.message)))
    }
}

impl Order {
    pub(super) fn append(&mut self, id: EventId, scope: Scope) -> Position {
        self.is_fence_forgiven |=
            self.fence_failures.last().is_some_and(|failure| failure.is_told());
        let mut position = Position {
            after: self.fence.into_iter().filter(|fence| self.pending.contains(fence)).collect(),
            forgives: self.is_fence_forgiven,
            inherits: last_untold(&mut self.fence_failures),
        };
        if scope.follows_all {
            position.after = self.pending.range(self.covers_earlier..).copied().collect();
            position.inherits = last_untold(&mut self.failures).or(position.inherits);
            self.covers_earlier = id;
        }
        if scope.is_fence {
            (self.fence, self.is_fence_forgiven) = (Some(id), false);
        }
        self.pending.insert(id);
        position
    }

    /// Notes that a command of this queue fails, or is sure to.
    pub(super) fn note(&mut self, failure: &Arc<Failure>, is_fence: bool) {
        last_untold(&mut self.failures);
        self.failures.push(failure.clone());
        self.fence_failures.extend(is_fence.then(|| failure.clone()));
    }

    pub(super) fn remove(&mut self, id: EventId) {
        match self.pending.first() == Some(&id) {
            true => drop(self.pending.pop_first()),
            false => drop(self.pending.remove(&id)),
        }
    }
}

/// Forgets the latest failures as far as the application has been told of them.
fn last_untold(failures: &mut Vec<Arc<Failure>>) -> Option<Arc<Failure>> {
    while failures.pop_if(|failure| failure.is_told()).is_some() {}
    failures.last().cloned()
}

handle::object!(Queue, "command queue", cl::CL_INVALID_COMMAND_QUEUE, |it| Some(
    it.context.clone()
));

//! A context's pending commands, and the dependencies between them.
//!
//! A command goes to its device once its wait list has completed and its bytes are there. It need
//! not wait for the command before it in its queue, which the device is told to keep it behind.

mod moves;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{Caller, Command, CommandIdMap, CompletionSink, Notice, Outcome};
use almacl_host::sync::MutexGuard;
use opencl_sys as cl;
use smallvec::SmallVec;

use super::event::{EventId, Failure};
use super::task::{Use, Uses, Work};
use super::{Context, Error, Event, Queue, Result, Scope, Task};

const DEPENDENCY_FAILED: cl::cl_int = cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;

#[derive(Default)]
pub(super) struct Graph {
    nodes: CommandIdMap<Node>,
    /// Commands have been submitted since the lock was taken.
    has_submitted: bool,
}

struct Node {
    event: Arc<Event>,
    /// `None` once it has been handed on, and for a user event.
    task: Option<Task>,
    is_on_device: bool,
    is_fence: bool,
    /// Events of its wait list that have not ended.
    awaited: usize,
    /// Commands of its queue, and moves of its buffers, that even its failure must wait for.
    ahead: usize,
    /// The command of its queue that it may follow onto the device.
    leader: Option<EventId>,
    /// The command that may follow it there.
    follower: Option<EventId>,
    dependents: SmallVec<[(EventId, Edge); 1]>,
    doom: Option<Arc<Failure>>,
}

#[derive(Clone, Copy)]
enum Edge {
    WaitList,
    Queue { forgives: bool },
}

/// A command that is over, but whose event does not say so yet.
struct Ending {
    event: Arc<Event>,
    uses: Uses,
    outcome: Result<Option<Range<Instant>>>,
}

/// Endings are worked off in a loop, outside the lock: they call the application, and chains of
/// them can be a million long.
type Endings = VecDeque<Ending>;

impl Queue {
    pub fn enqueue(
        self: &Arc<Self>,
        command_type: cl::cl_command_type,
        task: Task,
        wait_list: &[Arc<Event>],
        scope: Scope,
    ) -> Arc<Event> {
        let in_order = !self.has(cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        let scope = if in_order { Scope { follows_all: false, is_fence: true } } else { scope };
        let mut graph = self.context.graph.lock();
        // Made under the lock, so that ids rise in the order in which commands join the queue.
        let event = Event::new(self.context.clone(), Some(self.clone()), command_type);
        let position = self.order.lock().append(event.id, scope);
        let mut node = Node::new(&event, Some(task));
        (node.is_fence, node.ahead) = (scope.is_fence, position.after.len());
        for earlier in &position.after {
            let Some(earlier) = graph.nodes.get_mut(earlier) else { continue };
            earlier.dependents.push((event.id, Edge::Queue { forgives: position.forgives }));
            if in_order && !position.forgives {
                (node.leader, earlier.follower) = (Some(earlier.event.id), Some(event.id));
            }
        }
        position.inherits.inspect(|failure| node.inherit(failure));
        for awaited in wait_list {
            if let Some(pending) = graph.nodes.get_mut(&awaited.id) {
                pending.dependents.push((event.id, Edge::WaitList));
                node.awaited += 1;
            } else if let Some(failure) = awaited.failure() {
                node.fail_like(&failure);
            }
        }
        graph.nodes.insert(event.id, node);
        let mut endings = Endings::new();
        graph.advance(event.id, &mut endings);
        self.context.unlock(graph, Caller::Enqueuing);
        settle(endings);
        event
    }
}

impl Context {
    /// Only without the lock can devices take up what they have been given.
    fn unlock(&self, mut graph: MutexGuard<'_, Graph>, caller: Caller) {
        let has_submitted = std::mem::take(&mut graph.has_submitted);
        drop(graph);
        for device in self.devices.iter().filter(|_| has_submitted) {
            device.backend.advance(caller);
        }
    }
}

impl Event {
    pub fn new_user(context: Arc<Context>) -> Arc<Self> {
        let event = Self::new(context, None, cl::CL_COMMAND_USER);
        event.context.graph.lock().nodes.insert(event.id, Node::new(&event, None));
        event
    }
}

pub(super) fn end_user_event(event: &Arc<Event>, error: Option<Error>) {
    Ending { event: event.clone(), uses: Uses::default(), outcome: error.map_or(Ok(None), Err) }
        .settle();
}

fn settle(mut endings: Endings) {
    while let Some(ending) = endings.pop_front() {
        ending.report(&mut endings);
    }
}

impl Ending {
    fn settle(self) {
        let mut endings = Endings::new();
        self.report(&mut endings);
        settle(endings);
    }

    fn report(self, endings: &mut Endings) {
        let Self { event, uses, outcome } = self;
        // Both come before the status, so that whoever sees it finds the buffers let go and the cause told.
        uses.iter().for_each(|usage| usage.commit(outcome.is_ok()));
        drop(uses);
        if let Err(error @ Error { is_quiet: false, .. }) = &outcome {
            event.context.announce(&error.message);
        }
        let mut graph = event.context.graph.lock();
        graph.end(event.id, outcome, endings);
        event.context.unlock(graph, Caller::Driver);
    }
}

impl Node {
    fn new(event: &Arc<Event>, task: Option<Task>) -> Box<Self> {
        let (is_on_device, is_fence, awaited, ahead, leader, follower, dependents, doom) =
            Default::default();
        Box::new(Self {
            event: event.clone(),
            task,
            is_on_device,
            is_fence,
            awaited,
            ahead,
            leader,
            follower,
            dependents,
            doom,
        })
    }

    /// Dooms the command with a failure that is new to its queue.
    fn fail(&mut self, failure: Arc<Failure>) {
        if let Some(queue) = &self.event.queue {
            queue.order.lock().note(&failure, self.is_fence);
        }
        self.doom.get_or_insert(failure);
    }

    /// Dooms the command because an event of its wait list has failed.
    fn fail_like(&mut self, cause: &Failure) {
        self.fail(Failure::new(cause.message.clone(), cause.is_told()));
    }

    /// Dooms the command because one before it in its queue has failed.
    fn inherit(&mut self, failure: &Arc<Failure>) {
        match &self.event.queue {
            // Only from here on does that failure stand in the way of later commands.
            Some(queue)
                if self.is_fence && queue.has(cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) =>
            {
                self.fail(failure.clone())
            }
            _ => drop(self.doom.get_or_insert_with(|| failure.clone())),
        }
    }
}

impl Graph {
    pub(super) fn pending_event(&self, id: EventId) -> Option<Arc<Event>> {
        self.nodes.get(&id).map(|node| node.event.clone())
    }

    fn end(&mut self, id: EventId, outcome: Result<Option<Range<Instant>>>, endings: &mut Endings) {
        let Some(mut node) = self.nodes.remove(&id) else { return };
        let code = outcome.as_ref().err().map_or(cl::CL_COMPLETE, |error| error.code);
        match outcome {
            Ok(ran) => node.event.mark_complete(ran),
            Err(error) if node.doom.is_none() => {
                node.fail(Failure::new(error.message, node.event.queue.is_none()))
            }
            Err(_) => {}
        }
        node.doom.iter().for_each(|failure| node.event.mark_failed(code, failure.clone()));
        node.event.queue.iter().for_each(|queue| queue.order.lock().remove(id));

        for (dependent, edge) in std::mem::take(&mut node.dependents) {
            let Some(waiting) = self.nodes.get_mut(&dependent) else { continue };
            match edge {
                Edge::WaitList => {
                    waiting.awaited -= 1;
                    node.doom.iter().for_each(|failure| waiting.fail_like(failure));
                }
                Edge::Queue { forgives } => {
                    (waiting.ahead, waiting.leader) = (waiting.ahead - 1, None);
                    let unforgiven =
                        node.doom.iter().filter(|failure| !(forgives && failure.is_told()));
                    unforgiven.for_each(|failure| waiting.inherit(failure));
                }
            }
            self.advance(dependent, endings);
        }
    }

    /// Hands on a command if it is ready, and then each follower that is.
    fn advance(&mut self, id: EventId, endings: &mut Endings) {
        let mut next = Some(id);
        while let Some(id) = next {
            next = self.hand_on(id, endings);
        }
    }

    /// Returns the command's follower if the command has gone to its device.
    fn hand_on(&mut self, id: EventId, endings: &mut Endings) -> Option<EventId> {
        let after = self.nodes.get(&id).filter(|node| node.task.is_some())?.leader;
        let after =
            after.filter(|leader| self.nodes.get(leader).is_some_and(|leader| leader.is_on_device));
        let node = self.nodes.get_mut(&id)?;
        let (task, queue) = (node.task.as_ref()?, node.event.queue.as_ref()?);
        let mut outcome = Ok(());
        if let Some(failure) = &node.doom {
            (node.ahead == 0).then_some(())?;
            outcome = Err(Error::quiet(DEPENDENCY_FAILED, &failure.message));
        } else if node.awaited > 0 {
            return None;
        } else if node.ahead > 0 {
            (after.is_some() && task.work.is_some() && task.uses.iter().all(Use::is_in_place))
                .then_some(())?;
        } else if !task.uses.iter().all(Use::is_in_place) {
            self.has_submitted = true;
            match task
                .uses
                .iter()
                .map(|usage| moves::gather(usage, id))
                .find(|is_there| !matches!(is_there, Ok(true)))
            {
                Some(Ok(_)) => {
                    node.ahead += 1;
                    return None;
                }
                Some(Err(fault)) => outcome = Err(fault.into()),
                None => {}
            }
        }

        let (Task { work, uses }, event) = (node.task.take()?, node.event.clone());
        if outcome.is_ok() {
            event.mark_submitted();
        }
        let Some(work) = work.filter(|_| outcome.is_ok()) else {
            endings.push_back(Ending { event, uses, outcome: outcome.map(|()| None) });
            return None;
        };
        (node.is_on_device, self.has_submitted) = (true, true);
        let command = Command {
            id,
            after,
            work: (),
            is_timed: event.is_timed,
            priority: queue.priority,
            share: None,
            sink: Box::new(Submitted { event, uses }),
        };
        match work {
            Work::Transfer(transfer) => {
                queue.device().backend.transfer(command.map_work(|()| transfer))
            }
            Work::Launch(launch) => launch.submit(command),
        }
        node.follower
    }
}

struct Submitted {
    event: Arc<Event>,
    uses: Uses,
}

impl CompletionSink for Submitted {
    fn started(&self) {
        self.event.mark_running();
    }

    fn notice(&self, notice: Notice) {
        match notice {
            Notice::Incident(sentence) => self.event.context.tell(&sentence),
            Notice::RanOn(place) => self.event.set_ran_on(place),
        }
    }

    fn ended(self: Box<Self>, outcome: Outcome) {
        Ending { event: self.event, uses: self.uses, outcome: outcome.map_err(Error::from) }
            .settle();
    }
}

//! A context's pending commands and the dependencies between them. It knows nothing of devices or bytes.

use std::sync::Arc;

use almacl_device::{CommandId, CommandMap, Error, Fault, Lookahead, Priority};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::queue_order::{Position, QueueOrder, Scope};
use super::series::SeriesBuilder;
use super::status::{CommandStatus, Failure, Interest};
use super::task::Task;

/// Launches are gathered only behind so many commands, so that the device has work meanwhile.
const STREAK_BEFORE_GATHERING: u32 = 8;
/// The most launches that are held back. A ring has about as many slots.
const MAX_GATHERED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct QueueId(u64);

#[derive(Default)]
pub(super) struct Graph {
    nodes: CommandMap<Node>,
    queues: FxHashMap<QueueId, QueueState>,
    last_queue: u64,
    /// The sum of the nodes' `gathered`.
    gathered: usize,
}

#[derive(Default)]
struct QueueState {
    order: QueueOrder,
    is_in_order: bool,
    /// The application has released the queue, so it goes with its last command.
    is_closed: bool,
    /// The command that is gathering launches, if one is.
    gathering: Option<CommandId>,
    /// The commands since the queue was last empty, or since gathering last failed to pay.
    streak: u32,
}

/// Where the commands of a queue run.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub queue: QueueId,
    /// The device's index in the context.
    pub device: usize,
    pub priority: Priority,
    pub lookahead: Lookahead,
}

/// A command, a step of a command buffer, or a user event. It is kept within 120 bytes, the largest size
/// that glibc allocates by its quickest path.
pub(super) struct Node {
    pub status: Arc<CommandStatus>,
    /// `None` for a user event.
    pub target: Option<Target>,
    pub state: State,
    /// How often the command, or a move for it, has failed on a device.
    pub failed_attempts: u32,
    /// The loss of memory that cut it short while it was running, if one has.
    pub interruption: Option<Box<Fault>>,
    /// The failure that it will end with, whatever becomes of it on its device.
    failure: Option<Arc<Failure>>,
    is_barrier: bool,
    /// The events of its wait list that have not ended, apart from those that are `ahead`.
    awaited: u32,
    /// The commands that even its failure must wait for: those of its queue that it comes after, and its
    /// leader with the commands that lead to that.
    ahead: u32,
    /// The command that it may follow onto the device without waiting for its end.
    leader: Option<CommandId>,
    /// The first command of its chain, in which each command is the first follower of the one before.
    /// Following one of them is following all the earlier ones.
    chain: CommandId,
    has_follower: bool,
    is_strict: bool,
    /// Whether it has no work, and its followers may follow its leader in its place.
    is_passed_over: bool,
    /// How many later launches have become steps of it.
    gathered: u8,
    dependents: SmallVec<[(CommandId, Edge); 1]>,
}

pub(super) enum State {
    /// It waits for other commands.
    Waiting(Arc<Task>),
    /// It is the newest command of an in-order queue, and later launches may still become steps of it.
    Gathering(Box<SeriesBuilder>),
    /// It waits for the moves of a buffer that it uses.
    Moving(Arc<Task>),
    /// Its device has it, under this id.
    Submitted(CommandId),
    /// Nothing is left to do for it but to end it. A user event is in this state from the start.
    Ending,
}

#[derive(Clone, Copy)]
enum Edge {
    WaitList { is_ahead: bool },
    Queue { ignores_reported_failures: bool },
}

/// What a waiting command can do now.
pub(super) enum Readiness {
    Blocked,
    Fails(Arc<Failure>),
    /// Nothing is ahead of it.
    Runs,
    /// All that is ahead of it is this command, which its device has, and what leads to that.
    MayFollow(Leader),
}

#[derive(Clone, Copy)]
pub(super) struct Leader {
    id: CommandId,
    /// The id under which the device has it.
    pub on_device: CommandId,
    /// Whether the follower waits for an event or a marker, so that it must not run if the leader fails.
    pub is_strict: bool,
}

impl Graph {
    /// The number of pending commands. Each launch that has been gathered counts as one.
    pub(super) fn len(&self) -> usize {
        self.nodes.len() + self.gathered
    }

    pub(super) fn node(&mut self, id: CommandId) -> Option<&mut Node> {
        self.nodes.get_mut(id)
    }

    pub(super) fn open_queue(&mut self, is_in_order: bool) -> QueueId {
        self.last_queue += 1;
        let id = QueueId(self.last_queue);
        self.queues.insert(id, QueueState { is_in_order, ..QueueState::default() });
        id
    }

    pub(super) fn close_queue(&mut self, id: QueueId) {
        let queue = self.queue(id);
        queue.is_closed = true;
        if queue.order.is_empty() {
            self.queues.remove(&id);
        }
    }

    pub(super) fn order_of(&mut self, id: QueueId) -> &mut QueueOrder {
        &mut self.queue(id).order
    }

    pub(super) fn add_user_event(&mut self) -> Arc<CommandStatus> {
        let status = CommandStatus::new(CommandId::issue(), cl::CL_SUBMITTED, Interest::default());
        self.nodes.insert(status.id, Node::new(status.id, status.clone(), None, State::Ending));
        status
    }

    /// Adds a command whose steps run one after another. Only a command buffer has more than one. Returns
    /// the command's status and the id of its first step.
    pub(super) fn add_command(
        &mut self,
        target: Target,
        steps: impl ExactSizeIterator<Item = Arc<Task>>,
        wait_list: &[Arc<CommandStatus>],
        mut scope: Scope,
        interest: Interest,
    ) -> (Arc<CommandStatus>, CommandId) {
        let ids: SmallVec<[CommandId; 1]> = (0..steps.len()).map(|_| CommandId::issue()).collect();
        let (first, last) = (ids[0], ids[ids.len() - 1]);
        let status = CommandStatus::new(last, cl::CL_QUEUED, interest);
        let queue = self.queue(target.queue);
        let is_in_order = queue.is_in_order;
        queue.streak = if queue.order.is_empty() { 1 } else { queue.streak.saturating_add(1) };
        if is_in_order {
            scope = Scope { follows_all: false, is_barrier: true };
        }
        let position = queue.order.append(last, scope);

        let mut leader = position.after.first().copied().filter(|_| is_in_order);
        let is_strict =
            target.lookahead != Lookahead::InOrder && (!is_in_order || !wait_list.is_empty());
        if is_strict {
            leader = self.leader_for_all(target, &position.after, wait_list).or(leader);
        }
        let ignores = position.ignores_reported_failures;
        // The device would cancel it after a failure that it is to ignore.
        leader.take_if(|_| ignores && !position.after.is_empty());

        let mut previous = leader;
        for (&id, task) in ids.iter().zip(steps) {
            let mut node = Node::new(id, status.clone(), Some(target), State::Waiting(task));
            node.is_barrier = scope.is_barrier;
            node.is_strict = is_strict && id == first;
            node.leader = previous.replace(id);
            if let Some(leader) = node.leader.map(|leader| &mut self.nodes[leader])
                && !std::mem::replace(&mut leader.has_follower, true)
            {
                node.chain = leader.chain;
            }
            self.nodes.insert(id, node);
        }
        for pair in ids.windows(2) {
            self.add_queue_edge(pair[0], pair[1], false);
        }
        let Position { after, inherits, .. } = position;
        for earlier in after {
            self.add_queue_edge(earlier, first, ignores);
        }
        if let Some(failure) = inherits {
            self.inherit(first, &failure);
        }
        for awaited in wait_list {
            let is_ahead =
                is_strict && leader.is_some_and(|leader| self.leads_to(awaited.id, leader));
            if let Some(pending) = self.nodes.get_mut(awaited.id) {
                pending.dependents.push((first, Edge::WaitList { is_ahead }));
                *self.nodes[first].count_of_waits(is_ahead) += 1;
            } else if let Some(failure) = awaited.failure() {
                self.fail(first, failure.for_dependent());
            }
        }
        (status, first)
    }

    /// Makes a launch a step of the command that is gathering in its queue, if it can be one.
    pub(super) fn gather(
        &mut self,
        queue: QueueId,
        task: Arc<Task>,
    ) -> Result<Arc<CommandStatus>, Arc<Task>> {
        let queue = self.queue(queue);
        let id = queue.gathering.filter(|_| !queue.order.has_barrier_failure());
        match id.and_then(|id| self.nodes.get_mut(id)) {
            Some(Node { state: State::Gathering(series), status, failure: None, .. })
                if series.step_count() < MAX_GATHERED =>
            {
                series.push(task).map(|()| status.clone())
            }
            _ => Err(task),
        }
    }

    /// Lets a launch that has just been added gather those that follow it, if that is likely to pay. It
    /// does so at most until the command before it has ended.
    pub(super) fn begin_gathering(&mut self, id: CommandId, max_bytes: u64) {
        let node = &mut self.nodes[id];
        let queue = node.target.and_then(|target| self.queues.get_mut(&target.queue));
        if let (Some(queue), State::Waiting(task)) = (queue, &node.state)
            && queue.is_in_order
            && queue.streak > STREAK_BEFORE_GATHERING
            && node.ahead > 0
            && let Some(series) = SeriesBuilder::begin(task, max_bytes)
        {
            node.state = State::Gathering(Box::new(series));
            queue.gathering = Some(id);
        }
    }

    /// Ends the gathering in a queue. Returns the command that was gathering, which may now start.
    pub(super) fn end_gathering(&mut self, queue: QueueId) -> Option<CommandId> {
        let id = self.queue(queue).gathering.take()?;
        let node = &mut self.nodes[id];
        let State::Gathering(series) = std::mem::replace(&mut node.state, State::Ending) else {
            unreachable!("a queue names only a command that is gathering");
        };
        node.gathered = (series.step_count() - 1) as u8;
        node.state = State::Waiting(series.finish());
        self.gathered += usize::from(node.gathered);
        if node.gathered == 0 {
            self.queue(queue).streak = 0;
        }
        Some(id)
    }

    pub(super) fn readiness(&self, id: CommandId) -> Readiness {
        let Some(node) = self.nodes.get(id) else { return Readiness::Blocked };
        if !matches!(node.state, State::Waiting(_)) {
            return Readiness::Blocked;
        }
        match (&node.failure, node.ahead, node.awaited) {
            // A failure marks the command's outputs as lost. An awaited command that wrote them later
            // would make its own bytes pass for the result, so only a cancellation need not wait.
            (Some(failure), 0, awaited) if awaited == 0 || failure.is_cancellation => {
                Readiness::Fails(failure.clone())
            }
            (None, 0, 0) => Readiness::Runs,
            (None, _, 0) => {
                self.submitted_leader(node).map_or(Readiness::Blocked, Readiness::MayFollow)
            }
            _ => Readiness::Blocked,
        }
    }

    pub(super) fn followers_of(&self, id: CommandId) -> SmallVec<[CommandId; 2]> {
        let dependents = self.nodes[id].dependents.iter().map(|&(dependent, _)| dependent);
        dependents
            .filter(|&it| self.nodes.get(it).is_some_and(|it| it.leader == Some(id)))
            .collect()
    }

    /// Ends a command, and adds the commands that may have become ready to `unblocked`.
    pub(super) fn end(
        &mut self,
        id: CommandId,
        error: Option<Error>,
        unblocked: &mut impl Extend<CommandId>,
    ) {
        let code = error.as_ref().map_or(cl::CL_COMPLETE, |error| error.code);
        if let Some(error) = error
            && let Some(node) = self.nodes.get(id).filter(|node| node.failure.is_none())
        {
            let failure = match node.target {
                Some(_) => Failure::of_command(error.message),
                None => Failure::of_user_event(error.message),
            };
            self.fail(id, failure);
        }
        let Some(node) = self.nodes.remove(id) else { return };
        self.gathered -= usize::from(node.gathered);
        if node.status.id == id {
            match &node.failure {
                Some(failure) => node.status.mark_failed(code, failure.clone()),
                None => node.status.mark_complete(),
            }
            if let Some(target) = node.target {
                self.leave_queue(target.queue, id);
            }
        }
        for (dependent, edge) in node.dependents {
            self.release(dependent, edge, node.failure.as_ref());
            unblocked.extend([dependent]);
        }
    }

    fn queue(&mut self, id: QueueId) -> &mut QueueState {
        self.queues.get_mut(&id).expect("a queue stays until it is closed and its commands end")
    }

    fn leave_queue(&mut self, id: QueueId, command: CommandId) {
        let queue = self.queue(id);
        queue.order.remove(command);
        if queue.is_closed && queue.order.is_empty() {
            self.queues.remove(&id);
        }
    }

    /// The one pending command to follow in place of waiting for all of `after` and `wait_list`, if there
    /// is one. A command that has a follower gets no more in this way, so that those can run side by side.
    fn leader_for_all(
        &self,
        target: Target,
        after: &[CommandId],
        wait_list: &[Arc<CommandStatus>],
    ) -> Option<CommandId> {
        let unfinished = wait_list.iter().filter(|awaited| awaited.get() != cl::CL_COMPLETE);
        let mut earlier = after.iter().copied().chain(unfinished.map(|awaited| awaited.id));
        let newest = earlier.clone().max()?;
        let node = self.nodes.get(newest)?;
        let is_near = match target.lookahead {
            Lookahead::AcrossQueues => node.target?.device == target.device,
            Lookahead::InOrder | Lookahead::WithinQueue => node.target?.queue == target.queue,
        };
        let can_lead = is_near && !node.has_follower;
        (can_lead && earlier.all(|id| self.leads_to(id, newest))).then_some(newest)
    }

    /// Whether `earlier` is `leader`, or a pending command that a device must end before that.
    fn leads_to(&self, earlier: CommandId, leader: CommandId) -> bool {
        earlier <= leader
            && self.nodes.get(earlier).is_some_and(|node| node.chain == self.nodes[leader].chain)
    }

    fn submitted_leader(&self, follower: &Node) -> Option<Leader> {
        let mut id = follower.leader?;
        let mut node = self.nodes.get(id)?;
        let is_strict = follower.is_strict || node.is_passed_over;
        if node.is_passed_over {
            id = node.leader?;
            node = self.nodes.get(id)?;
        }
        let State::Submitted(on_device) = node.state else { return None };
        Some(Leader { id, on_device, is_strict })
    }

    fn add_queue_edge(
        &mut self,
        earlier: CommandId,
        later: CommandId,
        ignores_reported_failures: bool,
    ) {
        self.nodes[earlier].dependents.push((later, Edge::Queue { ignores_reported_failures }));
        self.nodes[later].ahead += 1;
    }

    /// Removes the edge by which `id` depended on a command that has ended.
    fn release(&mut self, id: CommandId, edge: Edge, failure: Option<&Arc<Failure>>) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        match edge {
            Edge::WaitList { is_ahead } => {
                *node.count_of_waits(is_ahead) -= 1;
                if let Some(failure) = failure {
                    self.fail(id, failure.for_dependent());
                }
            }
            Edge::Queue { ignores_reported_failures } => {
                node.ahead -= 1;
                if let Some(failure) = failure
                    && !(ignores_reported_failures && failure.is_reported())
                {
                    self.inherit(id, failure);
                }
                if let Node { state: State::Gathering(_), target: Some(target), .. } =
                    self.nodes[id]
                {
                    self.end_gathering(target.queue);
                }
            }
        }
    }

    /// Makes a command fail with a failure that is new to its queue.
    fn fail(&mut self, id: CommandId, failure: Arc<Failure>) {
        let node = &mut self.nodes[id];
        node.failure.get_or_insert_with(|| failure.clone());
        let is_barrier = node.is_barrier;
        if let Some(target) = node.target {
            self.order_of(target.queue).add_failure(&failure, is_barrier);
        }
    }

    /// Makes a command fail because one before it in its queue has failed.
    fn inherit(&mut self, id: CommandId, failure: &Arc<Failure>) {
        let node = &mut self.nodes[id];
        // In an out-of-order queue, a failure stops later commands only once it has reached a barrier.
        let is_unordered =
            node.target.is_some_and(|target| !self.queues[&target.queue].is_in_order);
        if node.is_barrier && is_unordered {
            self.fail(id, failure.clone());
        } else {
            node.failure.get_or_insert_with(|| failure.clone());
        }
    }
}

impl Node {
    fn new(
        id: CommandId,
        status: Arc<CommandStatus>,
        target: Option<Target>,
        state: State,
    ) -> Self {
        Self {
            status,
            target,
            state,
            failed_attempts: 0,
            interruption: None,
            failure: None,
            is_barrier: false,
            awaited: 0,
            ahead: 0,
            leader: None,
            chain: id,
            has_follower: false,
            is_strict: false,
            is_passed_over: false,
            gathered: 0,
            dependents: SmallVec::new(),
        }
    }

    pub(super) fn failure(&self) -> Option<&Failure> {
        self.failure.as_deref()
    }

    pub(super) fn has_follower(&self) -> bool {
        self.has_follower
    }

    /// Lets the followers of a command without work follow its leader. Returns whether that is news to any.
    pub(super) fn pass_on(&mut self, leader: Leader) -> bool {
        if self.target.is_none_or(|target| target.lookahead == Lookahead::InOrder) {
            return false;
        }
        self.leader = Some(leader.id);
        !std::mem::replace(&mut self.is_passed_over, true) && self.has_follower
    }

    fn count_of_waits(&mut self, is_ahead: bool) -> &mut u32 {
        if is_ahead { &mut self.ahead } else { &mut self.awaited }
    }

    /// Takes the command back from its device. It now waits for its leader's end instead of following it,
    /// so that a chain of commands that each find lost memory is not sent back again and again.
    pub(super) fn take_back(&mut self, task: Arc<Task>) {
        self.state = State::Waiting(task);
        self.leader = None;
    }
}

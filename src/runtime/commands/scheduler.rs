//! Gives a context's commands to its devices when they are ready, and handles their ends.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{
    Caller, Command, CommandId, Device, Error, Fault, FaultKind, Outcome, Priority, Result,
};
use almacl_host::guest;
use almacl_host::sync::{Mutex, MutexGuard, spin_until};
use opencl_sys as cl;
use smallvec::{SmallVec, smallvec};

use super::graph::{Graph, Leader, QueueId, Readiness, State, Target};
use super::headroom::Headroom;
use super::moves::{MoveListener, Moves, StorageKey};
use super::queue_order::Scope;
use super::sink::{Attempt, AttemptListener, CommandSink};
use super::status::{CommandStatus, Interest};
use super::task::{HostWork, Progress, StorageOwner, Task, Work};
use crate::runtime::callbacks::{Notifier, defer_destructors};
use crate::runtime::memory::Move;

/// How often a command may find the memory of each of its buffers lost. A launch that brings its board
/// down every time would otherwise be submitted for ever.
const MAX_LOSSES_PER_BUFFER: usize = 3;

pub struct Scheduler {
    devices: Arc<[Arc<dyn Device>]>,
    notifier: Arc<Notifier>,
    state: Mutex<Locked>,
}

#[derive(Default)]
struct Locked {
    graph: Graph,
    headroom: Headroom,
    moves: Moves,
}

/// A command that is to be enqueued, apart from its tasks.
pub struct Request<'a> {
    pub queue: QueueId,
    /// The device's index in the context.
    pub device: usize,
    pub priority: Priority,
    pub interest: Interest,
    pub scope: Scope,
    pub wait_list: &'a [Arc<CommandStatus>],
}

/// A command that is over, but whose status does not say so yet.
struct Ending {
    id: CommandId,
    task: Option<Arc<Task>>,
    result: std::result::Result<Option<Range<Instant>>, (Error, Progress)>,
}

/// What is left to do once the lock has been released. Ending a command may drop buffers, and devices
/// report to the scheduler from `advance`.
#[derive(Default)]
struct Followup {
    endings: VecDeque<Ending>,
    has_submitted: bool,
}

impl Scheduler {
    pub fn new(devices: Arc<[Arc<dyn Device>]>, notifier: Arc<Notifier>) -> Arc<Self> {
        Arc::new(Self { devices, notifier, state: Mutex::default() })
    }

    pub fn open_queue(&self, is_in_order: bool) -> QueueId {
        self.state.lock().graph.open_queue(is_in_order)
    }

    pub fn close_queue(&self, queue: QueueId) {
        self.state.lock().graph.close_queue(queue);
    }

    /// Enqueues one command of one or more steps. No other command comes between its steps.
    pub fn enqueue(
        self: &Arc<Self>,
        request: Request,
        steps: impl ExactSizeIterator<Item = Arc<Task>>,
    ) -> Result<Arc<CommandStatus>> {
        self.add_command(self.state.lock(), request, steps, false)
    }

    /// Enqueues a command of one step. A short launch that the application cannot ask after may be held
    /// back while its device has earlier commands to run, so that later ones can join it in a series.
    pub fn enqueue_task(
        self: &Arc<Self>,
        request: Request,
        mut task: Arc<Task>,
    ) -> Result<Arc<CommandStatus>> {
        let mut locked = self.state.lock();
        let may_gather = !request.interest.is_observed && request.wait_list.is_empty();
        if may_gather {
            match locked.graph.gather(request.queue, task) {
                Ok(status) => return Ok(status),
                Err(alone) => task = alone,
            }
        }
        self.add_command(locked, request, std::iter::once(task), may_gather)
    }

    /// Gives its device the launches that a queue holds back.
    pub fn flush(self: &Arc<Self>, queue: QueueId) {
        let mut locked = self.state.lock();
        let mut followup = Followup::default();
        self.start_gathered(&mut locked, queue, &mut followup);
        self.unlock(locked, followup, Caller::Enqueuing);
    }

    pub fn add_user_event(&self) -> Arc<CommandStatus> {
        self.state.lock().graph.add_user_event()
    }

    pub fn end_user_event(self: &Arc<Self>, status: &CommandStatus, error: Option<Error>) {
        let result = match error {
            Some(error) => Err((error, Progress::Cancelled)),
            None => Ok(None),
        };
        self.end_all(Ending { id: status.id, task: None, result });
    }

    /// A command's status, for the application, which is thereby told of a failure.
    pub fn report_status(&self, status: &CommandStatus) -> cl::cl_int {
        if status.is_pending() {
            self.poll(Caller::Polling);
        }
        let code = status.get();
        if code < cl::CL_COMPLETE
            && let Some(failure) = status.failure()
        {
            self.notifier.flush();
            failure.mark_reported();
        }
        code
    }

    /// Waits for a command of a device, or for a user event, and reports its failure.
    pub fn wait(&self, status: &CommandStatus, device: Option<usize>) -> Result<()> {
        self.await_end(status, device);
        self.notifier.flush();
        match status.failure() {
            Some(failure) => {
                failure.mark_reported();
                Err(Error::quiet(status.get(), &failure.message))
            }
            None => Ok(()),
        }
    }

    /// Waits for every command of a queue so far. Fails if one did and that has not been reported.
    pub fn finish(self: &Arc<Self>, queue: QueueId, device: usize) -> Result<()> {
        self.flush(queue);
        let mut waited_for = None;
        let failure = loop {
            let mut locked = self.state.lock();
            let order = locked.graph.order_of(queue);
            let Some(id) = order.newest(waited_for) else { break order.report_failures() };
            let status = locked.graph.node(id).map(|node| node.status.clone());
            drop(locked);
            if let Some(status) = status {
                self.await_end(&status, Some(device));
            }
            waited_for = Some(id);
        };
        self.notifier.flush();
        match failure {
            Some(failure) => Err(Error::quiet(cl::CL_OUT_OF_RESOURCES, &failure.message)),
            None => Ok(()),
        }
    }

    /// Asks the devices to report completions by themselves, for a caller that will not poll for them.
    pub fn request_wakeup(&self) {
        for device in self.devices.iter() {
            device.request_wakeup();
        }
    }

    fn add_command(
        self: &Arc<Self>,
        mut locked: MutexGuard<'_, Locked>,
        request: Request,
        steps: impl ExactSizeIterator<Item = Arc<Task>>,
        may_gather: bool,
    ) -> Result<Arc<CommandStatus>> {
        let Request { queue, device, priority, interest, scope, wait_list } = request;
        let pending = locked.graph.len() + steps.len();
        if let Err(error) = locked.headroom.check(pending) {
            // The steps may hold the last references to buffers.
            drop(locked);
            return Err(error);
        }
        let mut followup = Followup::default();
        self.start_gathered(&mut locked, queue, &mut followup);
        let backend = &self.devices[device];
        let target = Target { queue, device, priority, lookahead: backend.lookahead() };
        let (status, first) = locked.graph.add_command(target, steps, wait_list, scope, interest);
        if may_gather {
            locked.graph.begin_gathering(first, backend.info().max_allocation);
        }
        self.start_chain(&mut locked, first, &mut followup);
        self.unlock(locked, followup, Caller::Enqueuing);
        Ok(status)
    }

    fn start_gathered(
        self: &Arc<Self>,
        locked: &mut Locked,
        queue: QueueId,
        followup: &mut Followup,
    ) {
        if let Some(id) = locked.graph.end_gathering(queue) {
            self.start_chain(locked, id, followup);
        }
    }

    /// Has each device look for commands that have ended. Returns whether one has.
    fn poll(&self, caller: Caller) -> bool {
        let mut has_ended = false;
        for device in self.devices.iter() {
            has_ended |= device.advance(caller);
        }
        has_ended
    }

    /// Works for the devices while commands keep ending, and only then sleeps.
    fn await_end(&self, status: &CommandStatus, device: Option<usize>) {
        if let Some(device) = device
            && status.is_pending()
        {
            self.devices[device].wait_for(status.id);
        }
        if !status.is_pending() {
            return;
        }
        // A user event is set by a thread that may need this one's core.
        while device.is_some()
            && status.is_pending()
            && spin_until(|| self.poll(Caller::Waiting) || !status.is_pending())
        {}
        if status.is_pending() {
            self.request_wakeup();
            status.sleep_until_ended();
        } else {
            self.poll(Caller::Polling);
        }
    }

    /// Releases the lock, and does what had to wait for that.
    fn unlock(
        self: &Arc<Self>,
        locked: MutexGuard<'_, Locked>,
        mut followup: Followup,
        caller: Caller,
    ) {
        drop(locked);
        self.advance_devices(&mut followup, caller);
        // This is a loop, because a chain of commands that end one another can be a million long.
        while let Some(ending) = followup.endings.pop_front() {
            self.end(ending, &mut followup);
        }
    }

    fn advance_devices(&self, followup: &mut Followup, caller: Caller) {
        if std::mem::take(&mut followup.has_submitted) {
            self.poll(caller);
        }
    }

    /// Ends a command, and then every command that ends because of it.
    fn end_all(self: &Arc<Self>, first: Ending) {
        let mut followup = Followup::default();
        self.end(first, &mut followup);
        while let Some(ending) = followup.endings.pop_front() {
            self.end(ending, &mut followup);
        }
    }

    /// The one place where a command ends. The lock is not held.
    fn end(self: &Arc<Self>, ending: Ending, followup: &mut Followup) {
        let Ending { id, task, result } = ending;
        // All this comes before the status, so whoever sees that finds the buffers and the log up to date.
        if let Some(task) = task {
            match &result {
                Ok(_) => task.record_success(),
                Err((error, progress)) => task.record_failure(*progress, &error.message),
            }
            if task.tally().is_some() {
                let place = self.state.lock().graph.node(id).map(|node| node.status.ran_on());
                let failure = result.as_ref().err().map(|&(_, progress)| progress);
                task.count_launches(place.unwrap_or_default(), failure);
            }
            defer_destructors(|| drop(task));
        }
        if let Err((error, _)) = &result
            && !error.is_quiet
        {
            log::warn!("{}", error.message);
            self.notifier.notify_later(error.message.clone());
        }

        let mut locked = self.state.lock();
        let error = match result {
            Ok(ran) => {
                if let Some(node) = locked.graph.node(id) {
                    node.status.record_run(ran);
                }
                None
            }
            Err((error, _)) => Some(error),
        };
        let mut unblocked = SmallVec::<[CommandId; 2]>::new();
        locked.graph.end(id, error, &mut unblocked);
        for id in unblocked {
            self.start_chain(&mut locked, id, followup);
        }
        drop(locked);
        self.advance_devices(followup, Caller::Driver);
    }

    /// Starts a command if it is ready, and then each follower that is.
    fn start_chain(self: &Arc<Self>, locked: &mut Locked, id: CommandId, followup: &mut Followup) {
        if !self.start(locked, id, followup) {
            return;
        }
        let mut leaders: SmallVec<[CommandId; 2]> = smallvec![id];
        while let Some(leader) = leaders.pop() {
            for follower in locked.graph.followers_of(leader) {
                if self.start(locked, follower, followup) {
                    leaders.push(follower);
                }
            }
        }
    }

    /// Takes a command's next step, if it can take one. Returns whether it has followers that may now
    /// go to its device.
    fn start(
        self: &Arc<Self>,
        locked: &mut Locked,
        id: CommandId,
        followup: &mut Followup,
    ) -> bool {
        let readiness = locked.graph.readiness(id);
        let Some(node) = locked.graph.node(id) else { return false };
        let State::Waiting(task) = &mut node.state else { return false };
        let mut after = None;
        let mut failure = None;
        match readiness {
            Readiness::Blocked => return false,
            Readiness::Fails(cause) => {
                let progress =
                    if cause.is_cancellation { Progress::Cancelled } else { Progress::NotStarted };
                let code = cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
                failure = Some((Error::quiet(code, &cause.message), progress));
            }
            // The leader may be about to write the bytes that are missing, so nothing is moved yet.
            Readiness::MayFollow(_) if !task.can_follow() => return false,
            Readiness::MayFollow(leader) if task.work.is_none() => return node.pass_on(leader),
            Readiness::MayFollow(leader) => after = Some(leader),
            Readiness::Runs => {
                let gathered = Task::renew(task)
                    .and_then(|()| locked.moves.gather(id, task, self).map_err(Error::from));
                match gathered {
                    Ok(false) => {}
                    Ok(true) => {
                        followup.has_submitted = true;
                        node.state = State::Moving(task.clone());
                        return false;
                    }
                    Err(error) => {
                        failure = Some(failure_to_gather(error, node.interruption.take()));
                    }
                }
            }
        }

        let State::Waiting(task) = std::mem::replace(&mut node.state, State::Ending) else {
            return false;
        };
        if failure.is_none() {
            node.status.mark_submitted();
        }
        let (Some(target), None, Some(_)) = (node.target, &failure, &task.work) else {
            let result = failure.map_or(Ok(None), Err);
            followup.endings.push_back(Ending { id, task: Some(task), result });
            return false;
        };
        if let Some(Work::Host(work)) = &task.work {
            self.run_on_host(id, work.clone(), task, node.status.clone());
            return false;
        }
        // A device remembers a failed command's id for a while, so a second attempt needs another.
        let device_id = if node.failed_attempts == 0 { id } else { CommandId::issue() };
        node.state = State::Submitted(device_id);
        followup.has_submitted = true;
        self.submit(id, device_id, after, target, task, &node.status);
        node.has_follower()
    }

    fn submit(
        self: &Arc<Self>,
        id: CommandId,
        device_id: CommandId,
        leader: Option<Leader>,
        target: Target,
        task: Arc<Task>,
        status: &Arc<CommandStatus>,
    ) {
        let work = task.work.clone();
        let sink = CommandSink::new(self.clone(), id, status.clone(), task);
        let command = Command {
            id: device_id,
            after: leader.map(|leader| leader.on_device),
            is_strict: leader.is_some_and(|leader| leader.is_strict),
            work: (),
            is_timed: status.is_timed,
            priority: target.priority,
            share: None,
            sink: Box::new(sink),
        };
        match work {
            Some(Work::Launch(call)) => call.prepared.launch.submit(command),
            Some(Work::Series(series)) => series.launch.submit(command),
            Some(Work::Transfer(transfer)) => {
                self.devices[target.device].transfer(command.map_work(|()| transfer));
            }
            Some(Work::FillImage(fill)) => {
                let images = self.devices[target.device].images();
                let images = images.expect("a fill is made only for a device that has images");
                images.fill_image(command.map_work(|()| fill));
            }
            Some(Work::Host(_)) | None => {
                unreachable!("a task without work for a device goes to none")
            }
        }
    }

    fn run_on_host(
        self: &Arc<Self>,
        id: CommandId,
        work: Arc<HostWork>,
        task: Arc<Task>,
        status: Arc<CommandStatus>,
    ) {
        let scheduler = self.clone();
        work.thread.send(move || {
            status.mark_running();
            let start = Instant::now();
            let result = match guest::contain(&work.run) {
                Ok(()) => Ok(Some(start..Instant::now())),
                Err(bug) => Err((Fault::bug(bug).into(), Progress::Started)),
            };
            drop(work);
            scheduler.end_all(Ending { id, task: Some(task), result });
        });
    }

    /// Handles a command that its device has failed: it is submitted again if the cause was lost memory,
    /// its own or its leader's, and otherwise it ends.
    fn handle_fault(self: &Arc<Self>, attempt: Attempt, fault: Fault) {
        let Attempt { id, task, has_started, steps } = attempt;
        let mut locked = self.state.lock();
        let Some(node) = locked.graph.node(id) else { return };
        let mut error = Error::from(fault.clone());
        if let Some(failure) = node.failure() {
            error.message.clone_from(&failure.message);
        }
        let lost_memory = fault.lost_memory();
        if let Some(memory) = lost_memory {
            task.replace_copy(memory, &fault.message);
        }
        // A cancelled command has no failure of its own only if its leader is being submitted again.
        let is_due_to_loss = lost_memory.is_some() || fault.kind == FaultKind::Cancelled;
        let mut followup = Followup::default();
        node.failed_attempts += 1;
        if is_due_to_loss && node.failure().is_none() && may_try_again(&task, node.failed_attempts)
        {
            if has_started {
                task.record_interruption(&fault.message);
            }
            if has_started && lost_memory.is_some() {
                node.interruption = Some(Box::new(fault));
            }
            node.take_back(task);
            self.start_chain(&mut locked, id, &mut followup);
        } else {
            // Not every device says when a transfer starts.
            let is_transfer = matches!(task.work, Some(Work::Transfer(_) | Work::FillImage(_)));
            let may_have_written =
                has_started || (is_transfer && fault.kind != FaultKind::Cancelled);
            // Steps do not count if they ran behind a failure, or if their results have gone since.
            let keeps_steps = !is_due_to_loss && node.failure().is_none() && !task.is_outdated();
            let progress = if keeps_steps && let Some(counts) = steps {
                Progress::Steps(counts)
            } else if may_have_written {
                Progress::Started
            } else {
                Progress::NotStarted
            };
            node.state = State::Ending;
            followup.endings.push_back(Ending {
                id,
                task: Some(task),
                result: Err((error, progress)),
            });
        }
        self.unlock(locked, followup, Caller::Driver);
    }

    /// Lets a command that has waited for moves try again, unless their fault ends it.
    fn resume(
        self: &Arc<Self>,
        locked: &mut Locked,
        id: CommandId,
        fault: Option<Fault>,
        followup: &mut Followup,
    ) {
        let Some(node) = locked.graph.node(id) else { return };
        let State::Moving(task) = std::mem::replace(&mut node.state, State::Ending) else { return };
        if let Some(fault) = fault {
            node.failed_attempts += 1;
            if fault.lost_memory().is_none() || !may_try_again(&task, node.failed_attempts) {
                let result = Err((fault.into(), Progress::NotStarted));
                followup.endings.push_back(Ending { id, task: Some(task), result });
                return;
            }
        }
        node.state = State::Waiting(task);
        self.start_chain(locked, id, followup);
    }
}

impl AttemptListener for Scheduler {
    fn notifier(&self) -> &Arc<Notifier> {
        &self.notifier
    }

    fn attempt_ended(self: &Arc<Self>, attempt: Attempt, outcome: Outcome) {
        match outcome {
            Ok(ran) => {
                self.end_all(Ending { id: attempt.id, task: Some(attempt.task), result: Ok(ran) })
            }
            Err(fault) => self.handle_fault(attempt, fault),
        }
    }
}

impl MoveListener for Scheduler {
    fn report_incident(&self, sentence: String) {
        self.notifier.notify_later(sentence);
    }

    /// After a storage's last move, the commands that wait for it try again.
    fn move_ended(self: &Arc<Self>, buffer: Arc<dyn StorageOwner>, step: &Move, outcome: Outcome) {
        let key = StorageKey::of(buffer.storage());
        let mut locked = self.state.lock();
        let round = locked.moves.end(buffer.storage(), step, outcome);
        // The buffer is let go before its waiters can end, so that none ends before its destructors.
        MutexGuard::unlocked(&mut locked, || defer_destructors(|| drop(buffer)));

        let Some(round) = round else { return };
        let mut followup = Followup::default();
        // The command that began the moves takes their fault. The others may not need those bytes.
        self.resume(&mut locked, round.command, round.fault, &mut followup);
        while let Some(id) = locked.moves.take_next(key) {
            self.resume(&mut locked, id, None, &mut followup);
        }
        self.unlock(locked, followup, Caller::Driver);
    }
}

/// How a command ends whose inputs cannot be had. One that was running has failed with its board.
fn failure_to_gather(error: Error, interruption: Option<Box<Fault>>) -> (Error, Progress) {
    let Some(loss) = interruption else { return (error, Progress::NotStarted) };
    let message = format!("{}, and {}", loss.message, error.message);
    (Error::new(Error::from(*loss).code, message), Progress::Started)
}

fn may_try_again(task: &Task, failed_attempts: u32) -> bool {
    failed_attempts as usize <= MAX_LOSSES_PER_BUFFER * task.buffer_count().max(1)
}

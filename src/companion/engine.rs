//! Gives commands to the other driver, and notices their ends.
//!
//! A command goes to the same in-order queue as the one that it follows, or else to the emptiest. A thread
//! that waits for a command does so in the other driver, as it would without us. Each queue has a watcher
//! thread for the commands that nobody waits for. While the application keeps enqueuing, the watcher only
//! asks it to look for completions once in a millisecond. If the watcher took the lock, it would end up issuing
//! the application's commands, which a driver does more slowly for a second thread. A queue is flushed when it
//! was empty, and otherwise when any thread looks, since a flush for each command would slow a batch.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use almacl_device::{
    Caller, Command, CommandId, Completion, FailureReported, Fault, ImageFill, Notice,
    PendingCommands, StepCounts, Transfer,
};
use almacl_host::guest;
use almacl_host::sync::{Bell, Combiner, CombinerGuard, Round};
use opencl_sys as cl;

use super::backlog::{Backlog, Position, Signal, Wait};
use super::driver::{OwnContext, OwnEvent, OwnMemory, OwnQueue, Result, check, create};
use super::launch::Launch;
use super::memories::Memories;
use super::raw_device::RawDevice;
use super::transfers;

/// Timing a command can double its cost, so timed commands have as many queues again, which come last.
const UNTIMED_QUEUES: usize = 4;
const QUEUES: usize = 2 * UNTIMED_QUEUES;
const WATCHER_PERIOD: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub(super) enum Work {
    Transfer(Arc<Transfer>),
    FillImage(Arc<ImageFill>),
    Launch(Arc<Launch>),
    Series(Arc<[Arc<Launch>]>),
}

pub(super) struct Engine {
    pub device: RawDevice,
    pub memories: Memories,
    queues: [Queue; QUEUES],
    state: Combiner<State, Message, Completion>,
    /// A watcher has asked the next caller to look for completions.
    is_poll_due: AtomicBool,
}

#[derive(Default)]
struct Queue {
    /// It is made, and its watcher is started, when a command first goes there.
    own: OnceLock<OwnQueue>,
    /// Wakes the queue's watcher. It is armed while the watcher sleeps with no timer.
    wakeup: Bell,
    /// An application thread has used the queue since the watcher last looked.
    has_caller: AtomicBool,
    has_commands: AtomicBool,
}

enum Message {
    Submit(Command<Work>),
    ForgetFailure(CommandId),
}

impl From<FailureReported> for Message {
    fn from(FailureReported(id): FailureReported) -> Self {
        Self::ForgetFailure(id)
    }
}

#[derive(Default)]
struct State {
    commands: PendingCommands<Issued>,
    backlogs: [Backlog; QUEUES],
}

/// A command that has been given to the other driver, or that could not be.
struct Issued {
    command: Command<Work>,
    queue: usize,
    position: Position,
    /// Only for a timed command.
    issued_at: Option<Instant>,
    /// Objects that were made for this command. Not every driver keeps them until it has ended.
    temporaries: Vec<OwnMemory>,
    /// If the other driver has refused a step of a series, the number of steps that it had been given.
    steps_given: u32,
}

type Guard<'a> = CombinerGuard<'a, State, Message, Completion>;

/// Whether a round of work asks the other driver which commands have ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Poll {
    Yes,
    No,
}

impl Engine {
    pub(super) fn new(device: RawDevice) -> Result<Arc<Self>> {
        let driver = &device.driver;
        let properties = [cl::CL_CONTEXT_PLATFORM, driver.platform.expose_provenance() as _, 0];
        // SAFETY: the lists are whole, and there is no callback.
        let raw = unsafe {
            create!(
                driver,
                clCreateContext(properties.as_ptr(), 1, &device.raw(), None, null_mut())
            )
        }?;
        let context = OwnContext(driver.clone(), raw);
        let state = Combiner::new(State::default());
        let memories = Memories::new(context, &device);
        Ok(Arc::new(Self {
            device,
            memories,
            queues: Default::default(),
            state,
            is_poll_due: AtomicBool::new(false),
        }))
    }

    pub(super) fn submit(&self, command: Command<Work>) {
        self.state.post(Message::Submit(command));
    }

    /// Returns whether a command has ended.
    pub(super) fn advance(self: &Arc<Self>, caller: Caller) -> bool {
        // A serial driver runs its commands only within a wait, so asking it would show nothing new.
        let wants_news = matches!(caller, Caller::Polling | Caller::Waiting)
            || (self.is_poll_due.load(Relaxed) && self.is_poll_due.swap(false, Relaxed));
        let poll = if wants_news && !self.device.driver.is_serial() { Poll::Yes } else { Poll::No };
        self.state.try_lock().is_some_and(|guard| self.work(guard, caller, poll))
    }

    pub(super) fn request_wakeup(&self) {
        for queue in self.queues.iter().filter(|queue| queue.has_commands.load(SeqCst)) {
            queue.has_caller.store(false, Relaxed);
            queue.wakeup.ring();
        }
    }

    pub(super) fn wait_for(self: &Arc<Self>, id: CommandId) {
        let Some(guard) = self.state.try_lock() else { return };
        let place = guard.commands.get(id).map(|it| (it.value.queue, it.value.position));
        let wait = place.map(|(index, position)| guard.backlogs[index].wait_for(position));
        self.work(guard, Caller::Waiting, Poll::No);
        let (Some((index, position)), Some(wait)) = (place, wait) else { return };
        guest::wait_for_driver(|| {
            let has_finished = self.wait(index, wait);
            let mut guard = self.state.lock();
            if has_finished {
                guard.backlogs[index].note_finished(position);
            }
            self.work(guard, Caller::Waiting, Poll::Yes);
        });
    }

    /// Waits in the other driver. Returns whether that was a `clFinish` that succeeded. After any failure,
    /// an event's status says what has failed.
    fn wait(&self, index: usize, wait: Wait) -> bool {
        match wait {
            Wait::Event(event) => {
                let OwnEvent(driver, event) = &*event;
                // SAFETY: the event is alive.
                let _ = unsafe { check!(driver, clWaitForEvents(1, event)) };
                false
            }
            Wait::Finish => self.queues[index].own.get().is_some_and(|it| it.finish().is_ok()),
            Wait::Nothing => false,
        }
    }

    /// Works until nothing is left, or another thread has taken over. Returns whether a command has ended.
    fn work(self: &Arc<Self>, mut guard: Guard<'_>, caller: Caller, poll: Poll) -> bool {
        guard.receive();
        let mut has_ended = self.run_round(guard.parts(), caller, poll);
        if guard.unlock() {
            let has_work_left = self.state.combine(usize::MAX, |round| {
                has_ended |= self.run_round(round, caller, poll);
            });
            debug_assert!(!has_work_left);
        }
        has_ended
    }

    fn run_round(
        self: &Arc<Self>,
        round: Round<'_, State, Message, Completion>,
        caller: Caller,
        poll: Poll,
    ) -> bool {
        let Round { state, messages, outbox } = round;
        while let Some(message) = messages.pop_front() {
            match message {
                Message::Submit(command) => self.issue(state, command, caller, outbox),
                Message::ForgetFailure(id) => state.commands.forget_failure(id),
            }
        }
        if poll == Poll::Yes {
            for index in 0..QUEUES {
                if state.backlogs[index].oldest().is_some() {
                    self.mark_end(state, index);
                    self.retire(state, index, outbox);
                }
            }
        }
        !outbox.is_empty()
    }

    fn issue(
        self: &Arc<Self>,
        state: &mut State,
        command: Command<Work>,
        caller: Caller,
        outbox: &mut Vec<Completion>,
    ) {
        let (id, after) = (command.id, command.after);
        let leader = after.and_then(|after| state.commands.get(after));
        let is_leader_failing = leader.is_some_and(|leader| leader.fault().is_some());
        let index = match leader {
            Some(leader) => leader.value.queue,
            None => self.emptiest_queue(state, command.is_timed),
        };
        let issued_at = command.is_timed.then(Instant::now);
        let issued = Issued {
            command,
            queue: index,
            position: 0,
            issued_at,
            temporaries: Vec::new(),
            steps_given: 0,
        };
        let pending = state.commands.insert(id, after, issued);
        let enqueued = if is_leader_failing || pending.fault().is_some() {
            Err(Fault::cancelled())
        } else {
            self.open_queue(index).and_then(|queue| self.enqueue(queue, &mut pending.value))
        };
        let has_failed = enqueued.is_err();
        let is_first = state.backlogs[index].oldest().is_none();
        let signal = match enqueued {
            Ok(event) => event.map(|event| Signal::Event(Arc::new(event))),
            Err(fault) if pending.value.steps_given > 0 => {
                // The series ends with the fault, but only once the steps that were given have ended.
                pending.fail(fault);
                None
            }
            Err(fault) => {
                pending.fail(fault.clone());
                // The earlier commands must not take this one's signal for theirs.
                self.mark_end(state, index);
                Some(Signal::Refusal(fault))
            }
        };
        let issued = &mut state.commands[id].value;
        issued.position = state.backlogs[index].push(id, signal);
        if is_first && state.backlogs[index].is_oldest_enqueued() {
            issued.command.sink.started();
            self.flush(state, index);
        }

        let queue = &self.queues[index];
        queue.has_commands.store(true, SeqCst);
        queue.has_caller.store(caller != Caller::Driver, Relaxed);
        if has_failed {
            self.retire(state, index, outbox);
        }
        if caller == Caller::Driver {
            queue.wakeup.ring();
        } else {
            queue.wakeup.ring_if_armed();
        }
    }

    fn emptiest_queue(&self, state: &State, is_timed: bool) -> usize {
        let indices = match (self.device.driver.is_serial(), is_timed) {
            (true, _) => QUEUES - 1..QUEUES,
            (false, true) => UNTIMED_QUEUES..QUEUES,
            (false, false) => 0..UNTIMED_QUEUES,
        };
        indices.min_by_key(|&index| state.backlogs[index].len()).unwrap_or(0)
    }

    fn enqueue(
        &self,
        queue: &OwnQueue,
        Issued { command, temporaries, steps_given, .. }: &mut Issued,
    ) -> std::result::Result<Option<OwnEvent>, Fault> {
        let wants_event =
            command.is_timed || command.sink.is_observed() || self.device.driver.is_serial();
        match &command.work {
            Work::Transfer(transfer) => {
                transfers::enqueue(&self.memories, queue, transfer).map(Some)
            }
            Work::FillImage(fill) => {
                transfers::fill_image(&self.memories, queue, fill, temporaries).map(Some)
            }
            Work::Launch(launch) => launch.enqueue(&self.memories, queue, temporaries, wants_event),
            Work::Series(steps) => {
                let mut event = None;
                for (index, step) in steps.iter().enumerate() {
                    let wants_event = wants_event && index + 1 == steps.len();
                    let enqueued = step.enqueue(&self.memories, queue, temporaries, wants_event);
                    event = enqueued.inspect_err(|_| *steps_given = index as u32)?;
                }
                Ok(event)
            }
        }
    }

    /// Makes sure that all of a queue's commands will run, and that their ends will show.
    fn mark_end(&self, state: &mut State, index: usize) {
        if let Some(queue) = self.queues[index].own.get() {
            state.backlogs[index].mark_end(queue);
        }
        self.flush(state, index);
    }

    fn flush(&self, state: &mut State, index: usize) {
        if let Some(queue) = self.queues[index].own.get()
            && !self.device.driver.is_serial()
        {
            state.backlogs[index].flush(queue);
        }
    }

    /// Ends the commands at the front of a queue that are over.
    fn retire(&self, state: &mut State, index: usize, outbox: &mut Vec<Completion>) {
        let State { commands, backlogs } = state;
        let backlog = &mut backlogs[index];
        while let Some((id, outcome)) = backlog.pop_ended() {
            let outcome = outcome.map(|event| commands[id].value.conclude(event.as_deref()));
            let Some(ended) = commands.remove(id, outcome) else { continue };
            outbox.push(Completion { id, sink: ended.value.command.sink, outcome: ended.outcome });
            if let Some(next) = backlog.oldest().map(|next| &commands[next])
                && backlog.is_oldest_enqueued()
            {
                next.value.command.sink.started();
            }
        }
        self.queues[index].has_commands.store(backlog.oldest().is_some(), SeqCst);
    }

    /// The caller holds the lock.
    fn open_queue(self: &Arc<Self>, index: usize) -> std::result::Result<&OwnQueue, Fault> {
        if let Some(queue) = self.queues[index].own.get() {
            return Ok(queue);
        }
        let OwnContext(driver, context) = &self.memories.context;
        let properties = if index < UNTIMED_QUEUES { 0 } else { cl::CL_QUEUE_PROFILING_ENABLE };
        // SAFETY: the device is the context's.
        let raw = unsafe {
            create!(driver, clCreateCommandQueue(*context, self.device.raw(), properties))
        }?;
        let queue = OwnQueue(driver.clone(), raw);
        let engine = self.clone();
        guest::spawn("companion", move || engine.watch(index)).map_err(Fault::no_thread)?;
        Ok(self.queues[index].own.get_or_init(|| queue))
    }

    /// The loop of a queue's watcher thread.
    fn watch(self: &Arc<Self>, index: usize) -> ! {
        let queue = &self.queues[index];
        loop {
            if queue.has_caller.swap(false, Relaxed) {
                queue.wakeup.wait(Some(WATCHER_PERIOD));
                if queue.has_caller.load(Relaxed) && !self.device.driver.is_serial() {
                    self.is_poll_due.store(true, Relaxed);
                    continue;
                }
            }
            queue.wakeup.set_armed(true);
            let has_caller = queue.has_caller.load(Relaxed);
            let mut guard = self.state.lock();
            self.mark_end(&mut guard, index);
            let backlog = &guard.backlogs[index];
            let oldest = backlog.oldest().map(|_| backlog.wait_for_oldest());
            queue.wakeup.set_armed(oldest.is_none() && !has_caller);
            let poll = if self.device.driver.is_serial() { Poll::No } else { Poll::Yes };
            self.work(guard, Caller::Driver, poll);
            match oldest {
                _ if has_caller => {}
                None => queue.wakeup.wait(None),
                Some(wait) => {
                    self.wait(index, wait);
                    self.work(self.state.lock(), Caller::Driver, Poll::Yes);
                }
            }
        }
    }
}

impl Issued {
    /// Handles the success of all that the other driver was given. Returns when that ran, if it was timed.
    fn conclude(&self, event: Option<&OwnEvent>) -> Option<Range<Instant>> {
        if self.steps_given > 0 {
            let counts = StepCounts { succeeded: self.steps_given, begun: self.steps_given };
            self.command.sink.notice(Notice::Steps(counts));
        }
        let issued_at = self.issued_at?;
        let span = time_span(issued_at, event?)?;
        // Only the last step of a series has an event.
        Some(if let Work::Series(_) = self.command.work { issued_at..span.end } else { span })
    }
}

/// The other driver's clock is its own, so its times count from when it was given the command.
fn time_span(issued_at: Instant, event: &OwnEvent) -> Option<Range<Instant>> {
    let queued = timestamp(event, cl::CL_PROFILING_COMMAND_QUEUED)?;
    let elapsed = issued_at.elapsed();
    let moment = |query| {
        let since_queued = Duration::from_nanos(timestamp(event, query)?.saturating_sub(queued));
        Some(issued_at + since_queued.min(elapsed))
    };
    Some(moment(cl::CL_PROFILING_COMMAND_START)?..moment(cl::CL_PROFILING_COMMAND_END)?)
}

fn timestamp(OwnEvent(driver, event): &OwnEvent, query: cl::cl_profiling_info) -> Option<u64> {
    let mut time = 0_u64;
    // SAFETY: the event is alive, and a time has that size.
    let asked = unsafe {
        check!(
            driver,
            clGetEventProfilingInfo(*event, query, 8, (&raw mut time).cast(), null_mut())
        )
    };
    asked.ok().map(|()| time)
}

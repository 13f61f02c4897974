//! Giving commands to the other driver, and hearing of their ends.
//!
//! A command goes to the in-order queue of the one that it follows, or else to the emptiest. A thread that
//! waits for a command does so in the other driver, as it would without us. Each queue has a thread for the
//! rest, which only looks in now and then while the application keeps calling.

use std::collections::VecDeque;
use std::mem;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use almacl_device::{Caller, CommandId, Fault, HostSpan, MemoryId, Outcome, RecentFailures};
use almacl_host::guest;
use almacl_host::sync::Bell;
use opencl_sys as cl;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::driver::{
    OwnContext, OwnEvent, OwnMemory, OwnQueue, Raw, Result, check, create, status,
};
use super::kernel::Run;
use super::transfers;

const QUEUES: usize = 4;
const GRACE: Duration = Duration::from_millis(1);

/// The other driver's buffer, and the host's copy that it is made over.
pub(super) type Memory = std::result::Result<(Arc<OwnMemory>, HostSpan), Fault>;

type Command = almacl_device::Command<Work>;

pub(super) enum Work {
    Transfer(Arc<almacl_device::Transfer>),
    Launch(Arc<Run>),
}

pub(super) struct Engine {
    pub context: OwnContext,
    pub memories: Mutex<FxHashMap<MemoryId, Memory>>,
    lanes: Vec<Lane>,
    posted: Mutex<Vec<Command>>,
    desk: Mutex<Desk>,
}

struct Lane {
    queue: OwnQueue,
    /// Armed while its thread sleeps with no timer.
    bell: Bell,
    is_helped: AtomicBool,
    is_busy: AtomicBool,
}

#[derive(Default)]
struct Desk {
    /// For each lane, oldest first.
    flights: [VecDeque<Flight>; QUEUES],
    has_thread: [bool; QUEUES],
    failed: RecentFailures,
}

struct Flight {
    command: Command,
    issued: Instant,
    event: std::result::Result<Arc<OwnEvent>, Fault>,
}

impl Engine {
    pub(super) fn new(context: OwnContext, device: Raw) -> Result<Arc<Self>> {
        let lane = |_| {
            // SAFETY: the device is the context's.
            let queue = unsafe {
                create!(
                    context.0,
                    clCreateCommandQueue(context.1, device, cl::CL_QUEUE_PROFILING_ENABLE)
                )
            }?;
            let (bell, is_helped, is_busy) = Default::default();
            Ok(Lane { queue: OwnQueue(context.0.clone(), queue), bell, is_helped, is_busy })
        };
        let lanes =
            (0..if context.0.is_serial() { 1 } else { QUEUES }).map(lane).collect::<Result<_>>()?;
        let (memories, posted, desk) = Default::default();
        Ok(Arc::new(Self { context, memories, lanes, posted, desk }))
    }

    pub(super) fn memory(&self, id: MemoryId) -> Memory {
        self.memories.lock()[&id].clone()
    }

    pub(super) fn post(&self, command: Command) {
        self.posted.lock().push(command);
    }

    /// Returns whether a command has ended.
    pub(super) fn advance(self: &Arc<Self>, caller: Caller) -> bool {
        let is_curious =
            matches!(caller, Caller::Polling | Caller::Waiting) && !self.context.0.is_serial();
        self.desk.try_lock().is_some_and(|desk| self.work(desk, caller, is_curious))
    }

    pub(super) fn request_wakeup(&self) {
        for lane in self.lanes.iter().filter(|lane| lane.is_busy.load(SeqCst)) {
            lane.is_helped.store(false, Relaxed);
            lane.bell.ring();
        }
    }

    pub(super) fn wait_for(self: &Arc<Self>, ticket: CommandId) {
        let Some(desk) = self.desk.try_lock() else { return };
        // What is waited for is mostly the newest.
        let last_few = desk.flights.iter().flat_map(|flights| flights.iter().rev().take(64));
        let event = last_few
            .filter(|flight| flight.command.id == ticket)
            .find_map(|flight| flight.event.clone().ok());
        self.work(desk, Caller::Waiting, false);
        if let Some(event) = event {
            guest::wait_for_driver(|| {
                await_event(&event);
                self.work(self.desk.lock(), Caller::Waiting, true);
            });
        }
    }

    /// Whoever finds the desk taken leaves its commands, which each thread looks for after it has let go.
    fn work<'a>(
        self: &'a Arc<Self>,
        mut desk: MutexGuard<'a, Desk>,
        caller: Caller,
        is_curious: bool,
    ) -> bool {
        let mut has_ended = false;
        loop {
            let commands = mem::take(&mut *self.posted.lock());
            desk.failed.age();
            commands.into_iter().for_each(|command| self.issue(&mut desk, command, caller));
            for (index, lane) in self.lanes.iter().enumerate().filter(|_| is_curious) {
                has_ended |= desk.reap(index);
                lane.is_busy.store(!desk.flights[index].is_empty(), SeqCst);
            }
            drop(desk);
            let has_more = !self.posted.lock().is_empty();
            let Some(again) = has_more.then(|| self.desk.try_lock()).flatten() else {
                return has_ended;
            };
            desk = again;
        }
    }

    fn issue(self: &Arc<Self>, desk: &mut Desk, command: Command, caller: Caller) {
        let leader = command.after.and_then(|after| {
            desk.flights.iter().enumerate().find_map(|(index, flights)| {
                Some((index, flights.iter().rfind(|it| it.command.id == after)?))
            })
        });
        let is_cancelled = leader.is_some_and(|(_, leader)| leader.event.is_err())
            || desk.failed.doom(command.after);
        let emptiest =
            || (0..self.lanes.len()).min_by_key(|&index| desk.flights[index].len()).unwrap_or(0);
        let (index, issued) = (leader.map_or_else(emptiest, |(index, _)| index), Instant::now());
        let lane = &self.lanes[index];
        let mut event = match &command.work {
            _ if is_cancelled => Err(Fault::cancelled()),
            Work::Transfer(transfer) => transfers::issue(self, &lane.queue, transfer),
            Work::Launch(run) => run.issue(self, &lane.queue),
        };
        if !self.context.0.is_serial() {
            // SAFETY: the queue is alive.
            let _ = unsafe { check!(lane.queue.0, clFlush(lane.queue.1)) };
        }
        if !desk.has_thread[index] {
            let engine = self.clone();
            let spawned = guest::spawn("companion", move || engine.watch(index));
            desk.has_thread[index] = spawned.is_ok();
            if let Err(error) = spawned {
                event.iter().for_each(await_event);
                event = Err(Fault::no_thread(error));
            }
        }
        if desk.flights[index].is_empty() {
            command.sink.started();
        }
        let has_failed = event.is_err();
        desk.flights[index].push_back(Flight { command, issued, event: event.map(Arc::new) });
        lane.is_busy.store(true, SeqCst);
        lane.is_helped.store(caller != Caller::Driver, Relaxed);
        if has_failed {
            desk.reap(index);
        }
        if caller == Caller::Driver { lane.bell.ring() } else { lane.bell.ring_if_armed() }
    }

    /// The life of a lane's thread.
    fn watch(self: &Arc<Self>, index: usize) -> ! {
        let lane = &self.lanes[index];
        loop {
            if lane.is_helped.swap(false, Relaxed) {
                lane.bell.wait(Some(GRACE));
            }
            lane.bell.set_armed(true);
            let is_helped = lane.is_helped.load(Relaxed);
            let desk = self.desk.lock();
            let first = desk.flights[index].front().map(|flight| flight.event.clone());
            lane.bell.set_armed(first.is_none() && !is_helped);
            self.work(
                desk,
                Caller::Driver,
                !self.context.0.is_serial() || matches!(first, Some(Err(_))),
            );
            match first {
                _ if is_helped => {}
                None => lane.bell.wait(None),
                Some(event) => {
                    event.iter().for_each(|event| await_event(event));
                    self.work(self.desk.lock(), Caller::Driver, true);
                }
            }
        }
    }
}

fn await_event(event: &OwnEvent) {
    // SAFETY: the event is alive. If it has failed, its status will say so.
    let _ = unsafe { check!(event.0, clWaitForEvents(1, &event.1)) };
}

impl Desk {
    /// Ends a lane's commands that are over. Returns whether there were any.
    fn reap(&mut self, index: usize) -> bool {
        let before = self.flights[index].len();
        while let Some(outcome) = self.flights[index].front().and_then(Flight::outcome)
            && let Some(Flight { command, .. }) = self.flights[index].pop_front()
        {
            if outcome.is_err() {
                self.failed.note(command.id);
                // Those that follow it may have run, but must not count.
                for follower in self.flights[index]
                    .iter_mut()
                    .filter(|flight| flight.command.after == Some(command.id))
                    .take(1)
                {
                    follower.event.iter().for_each(|event| await_event(event));
                    follower.event = Err(Fault::cancelled());
                }
            }
            self.flights[index].front().inspect(|next| next.command.sink.started());
            command.sink.ended(outcome);
        }
        self.flights[index].len() < before
    }
}

impl Flight {
    fn outcome(&self) -> Option<Outcome> {
        let OwnEvent(driver, event) = match &self.event {
            Ok(event) => &**event,
            Err(fault) => return Some(Err(fault.clone())),
        };
        let mut state = cl::CL_QUEUED;
        // SAFETY: the event is alive, and the status has that size.
        let asked = unsafe {
            check!(
                driver,
                clGetEventInfo(
                    *event,
                    cl::CL_EVENT_COMMAND_EXECUTION_STATUS,
                    4,
                    (&raw mut state).cast(),
                    null_mut()
                )
            )
        };
        (asked.is_err() || state <= cl::CL_COMPLETE).then_some(())?;
        let time = |query| {
            let mut time = 0_u64;
            // SAFETY: the event is alive, and a time has that size.
            unsafe {
                check!(
                    driver,
                    clGetEventProfilingInfo(*event, query, 8, (&raw mut time).cast(), null_mut())
                )
            }
            .ok()
            .map(|()| time)
        };
        // Its clock is its own, so its times count from when it was given the command.
        let span = || {
            let (queued, now) = (time(cl::CL_PROFILING_COMMAND_QUEUED)?, Instant::now());
            let moment = |query| {
                Some(
                    self.issued
                        + Duration::from_nanos(time(query)?.saturating_sub(queued))
                            .min(now - self.issued),
                )
            };
            Some(moment(cl::CL_PROFILING_COMMAND_START)?..moment(cl::CL_PROFILING_COMMAND_END)?)
        };
        Some(
            asked
                .and(status("command", state))
                .map(|()| self.command.is_timed.then(span).flatten())
                .map_err(Fault::from),
        )
    }
}

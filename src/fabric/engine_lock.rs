//! Decides which thread runs a board's engine, and when.
//!
//! One thread at a time does. A thread that enqueues or waits does the light work itself, so that a
//! launch changes threads only at the accelerator. The board's *manager* thread does the rest: loads,
//! evictions, the watchdog, and everything while no other thread calls. A thread that finds the lock
//! taken leaves its messages to the holder, as [`Combiner`] describes.

use std::sync::Arc;
use std::time::Duration;

use almacl_device::{Caller, Completion, Fault};
use almacl_host::guest;
use almacl_host::sync::atomic::AtomicBool;
use almacl_host::sync::atomic::Ordering::Relaxed;
use almacl_host::sync::{Combiner, CombinerGuard};

use super::context::BoardContext;
use super::engine::Engine;
use super::exec::background::FinishedTask;
use super::exec::workers::WorkerPool;
use super::manager_queue::{ManagerQueue, ManagerRequest};
use super::message::Message;
use super::stopwatch::TICK;
use super::supervisor::Supervisor;

/// While the application keeps calling, the manager takes no interrupts, and wakes only this often.
const HELPED_SLEEP: Duration = Duration::from_micros(250);
/// A caller does at most this many rounds of other threads' work, and then wakes the manager.
const MAX_ROUNDS: usize = 4;

pub struct EngineLock {
    context: Arc<BoardContext>,
    combiner: Combiner<EngineState, Message, Completion>,
    manager: Arc<ManagerQueue>,
    transfer_workers: WorkerPool,
    compute_workers: WorkerPool,
    /// Whether an application's thread has run a round since the manager last did.
    is_helped: AtomicBool,
    /// Whether only the manager may run rounds, because even light ones are slow on this board.
    is_manager_only: AtomicBool,
}

struct EngineState {
    supervisor: Supervisor,
    /// The longest that the manager may now be asleep for.
    manager_sleep: Duration,
}

type Guard<'a> = CombinerGuard<'a, EngineState, Message, Completion>;

impl EngineLock {
    /// Makes the engine and starts its manager.
    pub fn start(context: Arc<BoardContext>) -> Result<Arc<Self>, Fault> {
        let manager = Arc::new(ManagerQueue::default());
        let interrupted = manager.clone();
        context.board.on_interrupt(Box::new(move || interrupted.bell.ring_if_armed()));
        let supervisor = Supervisor::new(Engine::new(context.clone(), manager.clone()));
        let lock = Arc::new(Self {
            combiner: Combiner::new(EngineState { supervisor, manager_sleep: Duration::ZERO }),
            manager,
            transfer_workers: WorkerPool::default(),
            compute_workers: WorkerPool::default(),
            is_helped: AtomicBool::new(false),
            is_manager_only: AtomicBool::new(context.board.is_simulated()),
            context,
        });
        let managed = lock.clone();
        guest::spawn("board", move || managed.manage()).map_err(Fault::no_thread)?;
        Ok(lock)
    }

    pub fn context(&self) -> &BoardContext {
        &self.context
    }

    /// Leaves a message. This wakes nobody, so the caller must go on to call `advance`.
    pub fn post(&self, message: Message) {
        self.combiner.post(message);
    }

    pub fn ask_manager(&self, request: ManagerRequest) {
        self.manager.send(request);
    }

    /// Runs light rounds on this thread, unless another has the lock. Returns whether any work has ended.
    pub fn advance(self: &Arc<Self>, caller: Caller) -> bool {
        if self.is_manager_only.load(Relaxed) {
            if self.combiner.has_work() {
                self.manager.bell.ring();
            }
            return false;
        }
        if caller != Caller::Driver && !self.is_helped.load(Relaxed) {
            self.is_helped.store(true, Relaxed);
        }
        let mut has_ended = false;
        for _ in 0..MAX_ROUNDS {
            let Some(mut guard) = self.combiner.try_lock() else { return has_ended };
            guard.receive();
            let round = guard.parts();
            let EngineState { supervisor, manager_sleep } = round.state;
            let progress_before = supervisor.engine().progress();
            let needs_manager = supervisor.light_round(caller, round.messages)
                || (*manager_sleep > HELPED_SLEEP
                    && supervisor.time_to_next_round().is_some_and(|time| time < *manager_sleep));
            if needs_manager {
                *manager_sleep = Duration::ZERO;
            }
            has_ended |= supervisor.engine().progress() > progress_before;
            let has_work_left = self.unlock(guard);
            if needs_manager {
                break;
            }
            if !has_work_left {
                return has_ended;
            }
        }
        self.manager.bell.ring();
        has_ended
    }

    /// Makes the manager take interrupts again, for a thread that will not call `advance`.
    pub fn request_wakeup(&self) {
        self.is_helped.store(false, Relaxed);
        if !self.manager.bell.is_armed() {
            self.manager.bell.ring();
        }
    }

    /// The manager's thread.
    fn manage(self: &Arc<Self>) {
        let mut ended_before = 0;
        loop {
            let is_helped = self.is_helped.swap(false, Relaxed);
            self.manager.bell.set_armed(!is_helped);
            let mut guard = self.combiner.lock();
            // Requests are taken first, so that the memory which one names has been allocated.
            let requests = self.manager.take();
            let is_closing = requests.iter().any(|it| matches!(it, ManagerRequest::Close));
            guard.receive();
            let round = guard.parts();
            let EngineState { supervisor, manager_sleep } = round.state;
            let has_more = supervisor.full_round(requests, round.messages);
            self.is_manager_only.store(supervisor.engine().is_manager_only(), Relaxed);
            let ended = supervisor.engine().ended_count();
            let sleep = if has_more {
                Some(Duration::ZERO)
            } else if is_helped {
                Some(HELPED_SLEEP)
            } else {
                // After work it keeps a timer once, so that the next launch need not wake it to set one.
                supervisor.time_to_next_round().or((ended != ended_before).then_some(TICK))
            };
            ended_before = ended;
            *manager_sleep = sleep.unwrap_or(Duration::MAX);
            let has_work_left = self.unlock(guard);
            if is_closing {
                break;
            }
            if !has_more && !has_work_left {
                self.manager.bell.wait(sleep);
            }
        }
        self.transfer_workers.close();
        self.compute_workers.close();
    }

    /// Releases the lock, reports the commands that have ended and starts the new background tasks.
    /// Returns whether messages or reports are left.
    fn unlock(self: &Arc<Self>, mut guard: Guard) -> bool {
        let round = guard.parts();
        let tasks = round.state.supervisor.finish_round(round.outbox);
        let has_work_left = guard.unlock();
        for task in tasks {
            let workers =
                if task.computes() { &self.compute_workers } else { &self.transfer_workers };
            let lock = self.clone();
            workers.run(Box::new(move || {
                let finished = task.run(&*lock.context.board);
                Box::new(move || lock.report_task(finished))
            }));
        }
        has_work_left
    }

    fn report_task(self: &Arc<Self>, finished: FinishedTask) {
        self.post(Message::TaskFinished(Box::new(finished)));
        self.advance(Caller::Driver);
    }
}

//! The engine owns a board's parts, and routes the results of each to the next. It is the only code
//! that knows them all, and it runs under the engine's lock.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl_device::{BoardState, Caller, CommandId, Fault, HostSpan, MemoryId, Transfer};

use super::context::{BoardContext, Effort};
use super::exec::background::{BackgroundTask, FinishedTask, TaskKind, TaskTracker};
use super::exec::completion::{Completion, WorkOutcome};
use super::exec::regions::{HardwareError, Region, RegionState, Regions};
use super::exec::ring::Ring;
use super::exec::transfer::TransferTask;
use super::incidents::Incidents;
use super::manager_queue::{ManagerQueue, ManagerRequest, ViewRequest};
use super::memory::error::MemoryError;
use super::memory::manager::MemoryManager;
use super::message::Message;
use super::policy::Protect;
use super::reconfig::blanking::IdleTimers;
use super::reconfig::reconfigurer::{Gate, LoadOutcome, Reconfigurer};
use super::recovery::availability::Availability;
use super::recovery::fallback::Fallback;
use super::recovery::handler::Recovery;
use super::recovery::health::Health;
use super::sched::dispatcher::Dispatcher;
use super::sched::job::Work;
use super::sched::job_table::{JobTable, Retirement};
use super::status;

/// Copying this many bytes takes less time than waking a worker.
const INLINE_COPY: u64 = 32 << 10;
/// The largest map whose caches an application's thread may be made to synchronize.
const INLINE_MAP: u64 = 1 << 20;
/// The most transfers that one round starts, so that the rings are tended between them.
const TRANSFERS_PER_ROUND: usize = 64;

pub struct Engine {
    context: Arc<BoardContext>,
    manager: Arc<ManagerQueue>,
    jobs: JobTable,
    regions: Regions,
    memory: MemoryManager,
    tasks: TaskTracker,
    health: Health,
    incidents: Incidents,
    reconfigurer: Reconfigurer,
    idle_timers: IdleTimers,
    /// Work that has left its executor. It is retired before anything else starts.
    completions: VecDeque<Completion>,
    /// Whether something has been left for the manager's next round.
    needs_manager: bool,
}

/// The rounds of work, and what the lock needs to know between them.
impl Engine {
    pub fn new(context: Arc<BoardContext>, manager: Arc<ManagerQueue>) -> Self {
        let mut engine = Self {
            jobs: JobTable::new(context.number),
            regions: Regions::new(context.clone()),
            memory: MemoryManager::new(&context),
            tasks: TaskTracker::default(),
            health: Health::new(context.board.info().regions),
            incidents: Incidents::new(context.number),
            reconfigurer: Reconfigurer::new(context.clone(), manager.clone()),
            manager,
            idle_timers: IdleTimers::new(&context),
            completions: VecDeque::new(),
            needs_manager: false,
            context,
        };
        engine.update_open_banks();
        engine
    }

    /// Does what takes no time, after the messages. Returns whether work is left for the manager.
    pub fn light_round(&mut self, caller: Caller, had_messages: bool) -> bool {
        // An enqueue looks for completions only if other work is waiting for one.
        let wants_completions = matches!(caller, Caller::Polling | Caller::Waiting);
        if !wants_completions {
            self.start_work(Effort::Light);
        }
        let mut has_changed = had_messages;
        if wants_completions || self.jobs.queues().has_backlog() {
            has_changed |= self.poll(Effort::Light);
            if has_changed {
                self.start_work(Effort::Light);
            }
        }
        mem::take(&mut self.needs_manager) || (has_changed && self.has_planning_to_do())
    }

    /// Does all that can be done now, after the messages and requests. Returns whether there is more.
    pub fn full_round(&mut self) -> bool {
        self.poll(Effort::Full);
        self.update_open_banks();
        self.start_work(Effort::Full);
        self.reconfigure();
        self.blank_idle_regions();
        self.update_open_banks();
        mem::take(&mut self.needs_manager)
    }

    /// How soon the manager must do another round, even if nothing wakes it.
    pub fn time_to_next_round(&self) -> Option<Duration> {
        let probe = self.health.next_probe().filter(|_| self.reconfigurer.is_idle());
        (self.regions.rings().filter_map(Ring::poll_interval))
            .chain(self.reconfigurer.time_to_deadline_check())
            .chain(probe.map(|probe| probe - Instant::now()))
            .chain(self.idle_timers.time_left())
            .min()
    }

    /// Whether even a light round would be slow, so that only the manager may work on the board.
    pub fn is_manager_only(&self) -> bool {
        self.context.board.is_simulated() || self.regions.rings().any(|it| it.banks().is_none())
    }

    pub fn ended_count(&self) -> u64 {
        self.jobs.ended_count()
    }

    /// A count that rises whenever a command ends, or a part of one does.
    pub fn progress(&self) -> u64 {
        self.jobs.ended_count() + self.regions.use_count()
    }

    pub fn drain_ended(&mut self, outbox: &mut Vec<almacl_device::Completion>) {
        self.jobs.drain_ended(outbox);
    }

    pub fn take_unstarted_tasks(&mut self) -> Vec<BackgroundTask> {
        self.tasks.take_unstarted()
    }

    /// Stops the accelerators and the CPU after a panic, and drops the work that has not started.
    pub fn halt(&mut self) {
        self.jobs.stop_all();
        self.tasks = TaskTracker::default();
        self.completions.clear();
        self.reconfigurer.abandon();
        self.regions.abandon();
    }

    /// Fails every job with `fault` and starts afresh with the same buffers. It follows `halt`, once no
    /// background task is out.
    pub fn restart(&mut self, fault: &Fault) {
        self.jobs.abort_all(fault);
        self.memory.release_all_holds();
        self.needs_manager = true;
    }
}

/// What other threads ask for.
impl Engine {
    pub fn handle_message(&mut self, message: Message) {
        match message {
            Message::Allocate { memory, size, contents } => {
                self.memory.allocate(memory, size, contents);
            }
            Message::Free(memory) => self.memory.free(memory),
            // A buffer that needs a slot may need others to be evicted.
            Message::View(request) if !self.memory.has_slot(request.memory) => {
                self.manager.send(ManagerRequest::View(request));
            }
            Message::View(request) => self.answer_view(request),
            Message::EndView(memory) => self.memory.end_view(memory),
            Message::Submit(command) => {
                // On a shared board, these sentences may be about another user's kernel.
                if let (Work::Launch(_), None) = (&command.work, &command.share) {
                    self.incidents.deliver_to(&*command.sink);
                }
                self.jobs.submit(command);
            }
            Message::Cancel(id, why) => self.recover(|recovery| recovery.cancel(id, *why)),
            Message::CatalogChanged => {
                self.jobs.resolve_again();
                self.needs_manager = true;
            }
            Message::Synthesized(kernel, candidates) => {
                kernel.set_candidates(*candidates);
                self.handle_message(Message::CatalogChanged);
            }
            Message::TaskFinished(finished) => {
                self.tasks.note_finished(&finished.task);
                self.finish_task(*finished);
            }
            Message::FailureReported(id) => self.jobs.forget_failure(id),
        }
    }

    pub fn handle_request(&mut self, request: ManagerRequest) {
        let now = Instant::now();
        let (view, reconfigurer) = self.view_and_reconfigurer();
        match request {
            ManagerRequest::View(request) => self.answer_view(request),
            ManagerRequest::State(answer) => drop(answer.send(self.state())),
            ManagerRequest::Prefetch(kernel) => reconfigurer.prefetch(view, &kernel, now),
            ManagerRequest::Preload { launch, is_first } => reconfigurer.preload(launch, is_first),
            ManagerRequest::Fetched(key, files) => {
                if let Err(fault) = reconfigurer.fetched(view, &key, files) {
                    self.recover(|recovery| recovery.refuse_waiting(Some(&key), &fault));
                }
            }
            ManagerRequest::Loaded { region, outcome } => {
                let outcome = self.reconfigurer.loaded(&mut self.regions, region, outcome, now);
                self.finish_load(outcome);
                let (view, reconfigurer) = self.view_and_reconfigurer();
                if let Some(advice) = reconfigurer.advise(view, region, now) {
                    self.incidents.advise(advice);
                }
            }
            ManagerRequest::Claimed(outcome) => {
                reconfigurer.claimed(outcome.is_ok());
                // The launches that are waiting fail. Later ones try again.
                if let Err(fault) = outcome {
                    self.recover(|recovery| recovery.refuse_waiting(None, &fault));
                }
            }
            ManagerRequest::Close => {}
        }
    }

    fn answer_view(&mut self, ViewRequest { memory, answer }: ViewRequest) {
        if let Some(span) = self.map_for_host(memory) {
            answer(span);
        }
        self.spawn_move();
    }

    /// A view is only a short cut, so it waits for no other process.
    fn map_for_host(&mut self, id: MemoryId) -> Option<HostSpan> {
        if !self.context.is_claimed() {
            self.context.claim(Duration::ZERO).ok()?;
        }
        self.update_open_banks();
        self.recover(|recovery| recovery.check_board()).ok()?;
        self.memory.view(id)
    }

    fn state(&self) -> BoardState {
        BoardState {
            is_lost: self.health.outage().is_some(),
            regions: status::describe_regions(self.view()),
            queued: self.jobs.job_count(),
            ended: self.jobs.ended_count(),
            loads: self.reconfigurer.load_count(),
            buffers: self.memory.buffer_count(),
            bytes_on_board: self.memory.bytes_on_board(),
            incidents: self.incidents.counts(),
        }
    }
}

/// Starting work.
impl Engine {
    fn start_work(&mut self, effort: Effort) {
        if !self.jobs.queues().has_backlog() {
            return;
        }
        let keeps_memory = self.context.load_keeps_memory();
        if keeps_memory || !self.reconfigurer.is_draining() {
            self.start_transfers(effort);
            // Any other thread finds such launches unserved, and calls the manager.
            if effort == Effort::Full {
                self.start_on_cpu();
            }
        }
        if !self.regions.is_wiping_memory() && self.tasks.has_room_for_checkpoint() {
            self.dispatch(effort);
        }
    }

    fn dispatch(&mut self, effort: Effort) {
        let mut dispatcher = Dispatcher {
            context: &self.context,
            jobs: &mut self.jobs,
            regions: &mut self.regions,
            memory: &mut self.memory,
            incidents: &mut self.incidents,
            gate: Gate { reconfigurer: &self.reconfigurer, health: &self.health },
            effort,
            needs_manager: &mut self.needs_manager,
        };
        let outcome = dispatcher.run();
        self.spawn_move();
        if let Err(error) = outcome {
            self.handle_error(error);
        }
    }

    /// Gives a worker the move that the memory manager has just planned, if it has.
    fn spawn_move(&mut self) {
        if let Some(step) = self.memory.take_unstarted_move() {
            let epoch = self.memory.epoch();
            self.tasks.spawn(BackgroundTask { kind: TaskKind::Move(step), epoch });
        }
    }

    fn start_on_cpu(&mut self) {
        let mut fallback = Fallback {
            context: &self.context,
            regions: &self.regions,
            health: &self.health,
            jobs: &mut self.jobs,
            memory: &mut self.memory,
            incidents: &mut self.incidents,
            tasks: &mut self.tasks,
        };
        fallback.run();
    }

    fn start_transfers(&mut self, effort: Effort) {
        // A daemon's transfers come as a stream of pieces, and a worker would take their sender's core.
        let piece = self.context.best_piece().filter(|_| self.context.is_shared());
        let mut inline_limit = piece.unwrap_or(INLINE_COPY);
        for _ in 0..TRANSFERS_PER_ROUND {
            let Some((_, transfer)) = self.jobs.next_transfer() else { return };
            if !is_map(transfer) && !self.tasks.has_room_for_transfer() {
                return;
            }
            // If the board has been lost, the transfer finds its memory lost, or else on the host.
            let _ = self.recover(|recovery| recovery.check_board_unless_recent());
            let Some((id, _)) = self.jobs.next_transfer() else { return };
            match self.start_transfer(id, effort, inline_limit) {
                Ok(()) => inline_limit = INLINE_COPY,
                Err(MemoryError::Failed(fault)) => {
                    let fault = self.explain_transfer_error(id, fault);
                    self.jobs.fail(id, fault);
                }
                Err(MemoryError::Moving) => return self.spawn_move(),
                Err(MemoryError::NeedsManager | MemoryError::InUse) => break,
            }
        }
        self.needs_manager = true;
    }

    /// Starts the next transfer, `id`. A copy of up to `inline_limit` bytes is made on this thread.
    fn start_transfer(
        &mut self,
        id: CommandId,
        effort: Effort,
        inline_limit: u64,
    ) -> Result<(), MemoryError> {
        self.jobs.check_memory(id, &self.memory)?;
        let Some((_, transfer)) = self.jobs.next_transfer() else { return Ok(()) };
        let (_, bytes) = transfer.describe();
        if is_map(transfer) && bytes > INLINE_MAP && effort == Effort::Light {
            return Err(MemoryError::NeedsManager);
        }
        let task = TransferTask::plan(id, transfer, &mut self.memory, effort)?;
        let is_memcpy = self.context.board.mappable().is_some() || !task.touches_board();
        let is_inline = is_map(transfer) || (is_memcpy && bytes <= inline_limit);
        self.jobs.start_transfer(id);
        let task = BackgroundTask { kind: TaskKind::Transfer(task), epoch: self.memory.epoch() };
        if is_inline {
            self.finish_task(task.run(&*self.context.board));
        } else {
            self.tasks.spawn(task);
        }
        Ok(())
    }
}

/// Finishing work.
impl Engine {
    /// Retires what the accelerators have finished. Returns whether anything has moved.
    fn poll(&mut self, effort: Effort) -> bool {
        let now = (effort == Effort::Full).then(Instant::now);
        let (mut has_moved, mut is_check_due) = (false, false);
        for region in 0..self.regions.count() {
            let polled = self.regions.poll(region, now, &mut self.memory, &mut self.completions);
            if !self.completions.is_empty() {
                self.health.clear_failures(region);
                self.retire_completions();
                for ring in self.regions[region].rings() {
                    if let Some(job) = ring.jobs().next() {
                        self.jobs.mark_started(job);
                    }
                }
            }
            match polled {
                Ok(outcome) => {
                    has_moved |= outcome.has_moved;
                    is_check_due |= outcome.is_check_due;
                }
                Err(error) => {
                    has_moved = true;
                    self.handle_error(error);
                }
            }
        }
        if is_check_due {
            let _ = self.recover(|recovery| recovery.check_board());
        }
        has_moved
    }

    fn finish_task(&mut self, FinishedTask { task, mut outcome }: FinishedTask) {
        if task.touches_board()
            && !matches!(task.kind, TaskKind::Checkpoint(_))
            && let Some(loss) = self.recover(|recovery| recovery.loss_since(task.epoch))
        {
            outcome = Err(loss);
        }
        let completion = match task.kind {
            TaskKind::Transfer(transfer) => {
                let outcome = outcome.map_err(|it| self.explain_transfer_error(transfer.job(), it));
                transfer.finish(outcome, &mut self.memory)
            }
            TaskKind::Cpu(task) => {
                // Only the manager starts the next slice on the CPU.
                self.needs_manager |= self.jobs.queues().has_backlog();
                // The results of the launch's earlier slices may have been lost meanwhile.
                let outcome = self.jobs.check_memory(task.job(), &self.memory).and(outcome);
                task.finish(outcome, &mut self.memory)
            }
            TaskKind::Checkpoint(checkpoint) => {
                self.recover(|recovery| recovery.finish_checkpoint(checkpoint, outcome))
            }
            TaskKind::Move(step) => return self.memory.finish_move(&step, outcome.ok()),
        };
        self.retire(completion);
    }

    /// A transfer that has failed because its memory was lost ends with `MemoryLost`, so that the runtime
    /// can submit it again.
    fn explain_transfer_error(&mut self, id: CommandId, fault: Fault) -> Fault {
        let _ = self.recover(|recovery| recovery.check_board());
        match self.jobs.check_memory(id, &self.memory) {
            Err(lost) if self.context.policy.protect > Protect::None => lost,
            _ => fault,
        }
    }

    fn retire_completions(&mut self) {
        while let Some(completion) = self.completions.pop_front() {
            self.retire(completion);
        }
    }

    /// Acts on a piece of work that has left its executor. All work comes through here.
    fn retire(&mut self, Completion { job, units, outcome, notices }: Completion) {
        for notice in notices {
            self.jobs[job].sink.notice(notice);
        }
        let retirement = match outcome {
            WorkOutcome::Transferred(span) => Retirement::Transferred(span),
            WorkOutcome::Computed(record) => Retirement::Computed(record),
            WorkOutcome::NeedsSecondRun => Retirement::Repeat(units),
            WorkOutcome::Failed(fault) => {
                self.jobs.mark_started(job);
                Retirement::Failed(fault)
            }
            WorkOutcome::Interrupted(interruption) => {
                self.recovery().resolve(job, units, *interruption)
            }
            WorkOutcome::NeedsCheckpoint(checkpoint) => {
                self.jobs.mark_started(job);
                let (epoch, bytes) = (checkpoint.epoch, checkpoint.size());
                let task = BackgroundTask { kind: TaskKind::Checkpoint(checkpoint), epoch };
                let is_memcpy = self.context.board.mappable().is_some() && !task.computes();
                if is_memcpy && bytes <= INLINE_COPY {
                    return self.finish_task(task.run(&*self.context.board));
                }
                return self.tasks.spawn(task);
            }
        };
        self.jobs.retire(job, retirement);
    }

    fn handle_error(&mut self, error: HardwareError) {
        self.needs_manager = true;
        self.recover(|recovery| recovery.handle(error));
    }

    /// Runs a step of recovery, and retires the work that it has taken out of the rings.
    fn recover<T>(&mut self, step: impl FnOnce(&mut Recovery) -> T) -> T {
        let outcome = step(&mut self.recovery());
        self.retire_completions();
        self.incidents.end_recovery();
        outcome
    }

    fn recovery(&mut self) -> Recovery<'_> {
        Recovery {
            context: &self.context,
            jobs: &mut self.jobs,
            regions: &mut self.regions,
            memory: &mut self.memory,
            health: &mut self.health,
            incidents: &mut self.incidents,
            completions: &mut self.completions,
            needs_manager: &mut self.needs_manager,
        }
    }
}

/// Reconfiguration.
impl Engine {
    /// Whether the manager could now start a load, or a launch on the CPU.
    fn has_planning_to_do(&self) -> bool {
        let view = self.view();
        let mut queues = self.jobs.queues().iter().map(|(_, queue)| queue);
        if self.reconfigurer.is_idle() {
            self.jobs.queues().has_backlog() && queues.any(|queue| view.is_unserved(queue))
        } else {
            self.can_start_load() || queues.any(|queue| view.runs_on_cpu(queue))
        }
    }

    fn can_start_load(&self) -> bool {
        self.reconfigurer.is_drained(&self.regions)
            && (self.context.load_keeps_memory() || !self.tasks.is_using_board_memory())
    }

    fn reconfigure(&mut self) {
        let now = Instant::now();
        let overdue = self.reconfigurer.check_deadline(&mut self.regions, now);
        self.finish_load(overdue);
        let probe = self.reconfigurer.is_idle().then(|| self.health.take_due_probe(now)).flatten();
        let (view, reconfigurer) = self.view_and_reconfigurer();
        if let Some(probe) = probe {
            reconfigurer.probe(view, probe);
        }
        for (queue, fault) in reconfigurer.plan(view, now) {
            self.jobs.refuse_queue(queue, &fault);
            self.needs_manager = true;
        }
        if self.can_start_load() {
            // What has happened to the board while it was idle would not show after the load.
            let _ = self.recover(|recovery| recovery.check_board());
            let outcome = self.reconfigurer.start_load(&mut self.regions, &mut self.memory, now);
            self.finish_load(outcome);
            self.needs_manager = true;
        }
    }

    fn finish_load(&mut self, outcome: Option<LoadOutcome>) {
        let Some(outcome) = outcome else { return };
        self.needs_manager = true;
        self.recover(|recovery| match outcome {
            Ok(()) => recovery.load_succeeded(),
            Err(failure) => recovery.load_failed(failure),
        });
    }

    fn blank_idle_regions(&mut self) {
        let Self { context, jobs, regions, health, idle_timers, .. } = self;
        let view = Availability { context, jobs, regions, health };
        for region in idle_timers.take_expired(view, Instant::now()) {
            if self.recover(|recovery| recovery.check_board()).is_err() {
                return;
            }
            self.recover(|recovery| recovery.vacate(region));
            let board = self.context.number;
            // A region that the board cannot clear stays in reset.
            match self.context.board.blank(region) {
                Ok(()) => log::info!("board {board}: region {region} was idle, and is blank"),
                Err(error) => log::warn!("board {board}: cannot blank region {region}: {error}"),
            }
            self.regions.set_state(region, RegionState::Empty);
        }
    }

    /// Says where transfers may place buffers. Where a load wipes memory, that memory is part of the
    /// bitstream, and is there only while one is loaded.
    fn update_open_banks(&mut self) {
        if !self.context.is_claimed() || self.health.outage().is_some() {
            return;
        }
        if self.context.load_keeps_memory() {
            return self.memory.set_open_banks(&[0]);
        }
        let logic = self.regions.iter().find_map(Region::logic);
        if let Some(logic) = logic.filter(|_| !self.regions.is_wiping_memory()) {
            return self.memory.set_open_banks(&logic.common_banks());
        }
        self.memory.set_open_banks(&[]);
        if let Err(fault) = self.memory.evict_all() {
            self.recover(|recovery| recovery.lose_board(&fault));
        }
    }

    fn view(&self) -> Availability<'_> {
        let Self { context, jobs, regions, health, .. } = self;
        Availability { context, jobs, regions, health }
    }

    fn view_and_reconfigurer(&mut self) -> (Availability<'_>, &mut Reconfigurer) {
        let Self { context, jobs, regions, health, reconfigurer, .. } = self;
        (Availability { context, jobs, regions, health }, reconfigurer)
    }
}

fn is_map(transfer: &Transfer) -> bool {
    matches!(transfer, Transfer::Map { .. } | Transfer::Unmap { .. })
}

//! Starts launches on the CPU when no region can run them.

use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind};

use super::availability::Availability;
use super::health::Health;
use crate::fabric::context::BoardContext;
use crate::fabric::exec::background::{BackgroundTask, TaskKind, TaskTracker};
use crate::fabric::exec::cpu::CpuTask;
use crate::fabric::exec::record::Location;
use crate::fabric::exec::regions::Regions;
use crate::fabric::exec::slice::Slice;
use crate::fabric::incidents::{Incident, Incidents};
use crate::fabric::memory::manager::MemoryManager;
use crate::fabric::sched::job_table::{JobTable, NextLaunch, Retirement};
use crate::summary::RUNS_ON_CPU;

/// A launch that may return to the board can do so after each slice of this many work-items.
const SLICE_ITEMS: u32 = 256 << 10;
/// A compiled kernel may take any time for a work-item. Its first slice is small, and the later ones
/// are sized by the speed so far.
const FIRST_COMPILED_ITEMS: u32 = 4096;
const COMPILED_SLICE_TIME: Duration = Duration::from_millis(50);

/// One round of starting slices on the CPU, with the parts of the engine that it needs.
pub struct Fallback<'a> {
    pub context: &'a BoardContext,
    pub regions: &'a Regions,
    pub health: &'a Health,
    pub jobs: &'a mut JobTable,
    pub memory: &'a mut MemoryManager,
    pub incidents: &'a mut Incidents,
    pub tasks: &'a mut TaskTracker,
}

impl Fallback<'_> {
    pub fn run(&mut self) {
        for queue in self.jobs.queues().runnable() {
            while self.tasks.has_room_for_cpu_slice()
                && self.availability().runs_on_cpu(&self.jobs.queues()[queue])
                && let Some(next) = self.jobs.next_startable(queue, self.memory)
                && next.behind.is_none()
                && !(next.has_slices_in_flight && self.is_exclusive(&next))
            {
                self.warn_once(&next);
                self.start(&next);
            }
        }
    }

    fn availability(&self) -> Availability<'_> {
        let Self { context, regions, health, .. } = *self;
        Availability { context, jobs: self.jobs, regions, health }
    }

    /// Whether a launch's slices must run one at a time. One on the CPU may work on a copy of board memory,
    /// or on bytes that a checkpoint is writing.
    fn is_exclusive(&self, next: &NextLaunch) -> bool {
        self.jobs[next.id].launch().shape.needs_exclusive_slices(true)
    }

    fn start(&mut self, next: &NextLaunch) {
        let launch = self.jobs[next.id].launch().clone();
        let mut is_on_host = self.memory.keeps_copies();
        if launch.shape.scatters() && !is_on_host {
            for buffer in &launch.shape.buffers {
                // A buffer that stays is copied by the slice, which then meets the same error.
                let _ = self.memory.evict_if_idle(buffer.memory);
            }
            is_on_host =
                !launch.shape.buffers.iter().any(|it| self.memory.has_any_on_board(it.memory));
        }
        // Each slice copies what it needs from the board, so only a launch on the host is cut up.
        let most =
            if is_on_host { launch.shape.units_for(self.slice_items(next)) } else { u32::MAX };
        let units = next.units.start..next.units.end.min(next.units.start.saturating_add(most));
        let split = self.jobs.start_slice(next.id, units.end, self.is_exclusive(next));
        // The CPU's results need no second run, so the board's earlier ones are of no more use.
        split.candidates.retain(|candidate| !units.contains(&candidate.first_unit));
        let stop = split.stop_flag();
        match CpuTask::plan(Slice { job: next.id, launch, units }, stop, self.memory) {
            Ok(task) => {
                self.jobs.mark_started(next.id);
                let epoch = self.memory.epoch();
                self.tasks.spawn(BackgroundTask { kind: TaskKind::Cpu(task), epoch });
            }
            Err(fault) => {
                self.jobs.refuse(next.id, fault.clone());
                self.jobs.retire(next.id, Retirement::Failed(fault));
            }
        }
    }

    fn slice_items(&self, next: &NextLaunch) -> u32 {
        let job = &self.jobs[next.id];
        if !job.launch().shape.scatters() {
            return SLICE_ITEMS;
        }
        let mut records = job.state.split().into_iter().flat_map(|split| split.records());
        match records.find(|record| record.location == Location::Cpu) {
            Some(done) => {
                (done.items as f64 * COMPILED_SLICE_TIME.div_duration_f64(done.busy_time)) as u32
            }
            None => FIRST_COMPILED_ITEMS,
        }
    }

    fn warn_once(&mut self, next: &NextLaunch) {
        if self.jobs.take_fallback_warning(next.queue) {
            let mut sentence = format!("{}{RUNS_ON_CPU}", self.jobs[next.id].launch().name());
            if let Some(why) = self.reason(next) {
                sentence.push_str(&format!(": {why}"));
            }
            self.incidents.report(self.jobs.sink(Some(next.id)), Incident::Fallback, sentence);
        }
    }

    fn reason(&self, next: &NextLaunch) -> Option<Fault> {
        let job = &self.jobs[next.id];
        let queue = &self.jobs.queues()[next.queue];
        (job.launch().resolve().why_none.as_deref().cloned())
            .or_else(|| self.health.outage().cloned())
            .or_else(|| self.availability().obstacle_to(queue, Instant::now()))
            .or_else(|| self.availability().spares_a_load(queue).then(|| self.cost_of_load()))
            .or_else(|| job.last_error.as_deref().cloned())
    }

    fn cost_of_load(&self) -> Fault {
        let why = format!(
            "loading its image again would take {} ms, and displace one that is in use",
            self.regions.shortest_load().as_millis()
        );
        Fault::new(FaultKind::Refused, why)
    }
}

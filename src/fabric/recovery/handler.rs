//! Carries out recovery: it stops what has gone wrong, applies the retry policy, and reports both.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use almacl_device::{CommandId, Fault, FaultKind};
use almacl_host::guest;

use super::availability::Availability;
use super::health::{Health, Probe, Quarantined};
use super::retry::{self, LaunchAction, RegionAction, RegionFailure};
use super::verification;
use crate::fabric::bitstream::BitstreamKey;
use crate::fabric::context::BoardContext;
use crate::fabric::exec::checkpoint::{Checkpoint, Verification};
use crate::fabric::exec::completion::{Completion, Interruption, WorkOutcome};
use crate::fabric::exec::regions::{HardwareError, Regions, RingError};
use crate::fabric::exec::ring::Ring;
use crate::fabric::incidents::{Incident, Incidents};
use crate::fabric::kernel::plan::Repeatability;
use crate::fabric::memory::manager::{Epoch, MemoryManager};
use crate::fabric::policy::Protect;
use crate::fabric::sched::job_table::{JobTable, Retirement};

/// The parts of the engine that recovery needs. The work that it takes out of the rings goes to
/// `completions`, which the engine retires afterwards.
pub struct Recovery<'a> {
    pub context: &'a BoardContext,
    pub jobs: &'a mut JobTable,
    pub regions: &'a mut Regions,
    pub memory: &'a mut MemoryManager,
    pub health: &'a mut Health,
    pub incidents: &'a mut Incidents,
    pub completions: &'a mut VecDeque<Completion>,
    /// Set whenever a region has been stopped, since only the manager can load it again.
    pub needs_manager: &'a mut bool,
}

pub struct LoadFailure {
    pub region: usize,
    pub key: BitstreamKey,
    pub took: Duration,
    pub fault: Fault,
}

/// Failures of the hardware.
impl Recovery<'_> {
    pub fn handle(&mut self, error: HardwareError) {
        self.incidents.begin_recovery(Instant::now());
        match error {
            HardwareError::BoardLost(fault) => self.lose_board(&fault),
            // If the logic is no longer the driver's, it must be left alone.
            HardwareError::Ring(_) if self.check_board().is_err() => {}
            HardwareError::Ring(error) if error.fault.kind == FaultKind::BoardLost => {
                self.lose_board(&error.fault);
            }
            HardwareError::Ring(error) => self.recover_region(&error),
        }
    }

    /// Checks that the board is there and holds what the driver put on it. If not, all on it is given up.
    pub fn check_board(&mut self) -> Result<(), Fault> {
        self.check_regions(Regions::check)
    }

    /// Like `check_board`, but trusts regions that have only just passed a check.
    pub fn check_board_unless_recent(&mut self) -> Result<(), Fault> {
        self.check_regions(Regions::check_unless_recent)
    }

    /// Why the bytes that a task has copied from or to the board since `epoch` cannot be trusted.
    pub fn loss_since(&mut self, epoch: Epoch) -> Option<Fault> {
        match self.check_board() {
            Err(fault) => Some(fault),
            Ok(()) if epoch == self.memory.epoch() => None,
            Ok(()) => Some(Fault::new(FaultKind::BoardLost, "the board was lost meanwhile")),
        }
    }

    pub fn lose_board(&mut self, fault: &Fault) {
        let now = Instant::now();
        self.incidents.begin_recovery(now);
        // At exit, a vendor's library may be gone before the driver is.
        let is_news = self.regions.has_seen_board() && !guest::is_exiting();
        let first_job = self.regions.rings().flat_map(Ring::jobs).next();
        for region in 0..self.regions.count() {
            let Some(logic) = self.regions[region].logic() else { continue };
            *self.needs_manager = true;
            if self.context.policy.protect > Protect::None && !guest::is_exiting() {
                self.health.begin_outage(fault, Probe { region, key: logic.key.clone() }, now);
            }
        }
        self.regions.lose_all(fault, self.memory, self.completions);
        self.memory.lose_board_contents(fault);
        if is_news {
            let buffers = if self.memory.keeps_copies() {
                "the host has its buffers"
            } else {
                "the buffers on it are lost"
            };
            self.report(first_job, Incident::Loss, format!("{fault}; {buffers}"));
        }
    }

    /// Empties a region. What was running there runs again elsewhere.
    pub fn vacate(&mut self, region: usize) {
        self.reset_region(region, None, true);
    }

    /// Fails a command as soon as it can be stopped.
    pub fn cancel(&mut self, id: CommandId, why: Fault) {
        self.jobs.fail(id, why);
        // A slice ends soon enough, but a launch that could not be cut into slices may not.
        let is_held_by_job = |ring: &Ring| !ring.takes_slices() && ring.jobs().eq([id]);
        let mut regions = self.regions.iter();
        let held = regions.position(|it| matches!(it.rings(), [ring] if is_held_by_job(ring)));
        drop(regions);
        if let Some(region) = held {
            self.reset_region(region, None, false);
        }
    }

    /// Decides what becomes of a launch whose slice was interrupted.
    pub fn resolve(
        &mut self,
        job: CommandId,
        units: Range<u32>,
        interruption: Interruption,
    ) -> Retirement {
        let Interruption { fault, may_have_written, damage, is_suspect, incident } = interruption;
        if may_have_written {
            self.jobs.mark_started(job);
        }
        let protect = self.context.policy.protect;
        let failures = self.jobs.note_error(job, fault.clone(), is_suspect);
        let lost_memory = self.jobs.check_memory(job, self.memory).err();
        let retirement = match (retry::launch_action(protect, failures, damage), lost_memory) {
            (LaunchAction::Fail, _) => Retirement::Failed(fault.clone()),
            // The runtime may have the inputs, and then submits the launch again.
            (_, Some(lost)) => Retirement::Failed(Fault::new(lost.kind, &fault)),
            (LaunchAction::FailForLostInputs, None) => {
                let message = format!("{fault}; its inputs are lost, so it cannot run again");
                Retirement::Failed(Fault::new(fault.kind, message))
            }
            (LaunchAction::Restart, None) => Retirement::Restart,
            (LaunchAction::RepeatSlice, None) => Retirement::Repeat(units),
        };
        match (incident, &retirement) {
            (Some(incident), Retirement::Failed(_)) => {
                self.incidents.count(incident, &fault.message);
            }
            (Some(incident), _) => {
                self.report(Some(job), incident, format!("{fault}; it runs again"));
            }
            (None, _) => {}
        }
        retirement
    }

    fn check_regions(
        &mut self,
        check: impl Fn(&mut Regions, usize) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if !self.context.is_claimed() || self.health.outage().is_some() {
            return Ok(());
        }
        let outcome = (0..self.regions.count()).try_for_each(|index| check(self.regions, index));
        if let Err(fault) = &outcome {
            self.lose_board(fault);
        }
        outcome
    }

    fn recover_region(&mut self, error: &RingError) {
        let region = error.ring.region;
        let ring = self.regions.ring(error.ring);
        let (bitstream, suspect) = (ring.bitstream().clone(), ring.suspect());
        let failure = RegionFailure {
            failures_in_region: self.health.note_failure(region),
            failures_of_launch: suspect.map_or(0, |job| self.jobs[job].failures.saturating_add(1)),
            is_fenced: ring.accelerator().check_guard().is_err(),
        };
        let action = retry::region_action(self.context.policy.protect, &failure);
        if action >= RegionAction::QuarantineInRegion {
            let what = if action == RegionAction::QuarantineEverywhere {
                Quarantined::Bitstream(bitstream.clone())
            } else {
                Quarantined::BitstreamInRegion(bitstream.clone(), region)
            };
            let why =
                error.fault.clone().during(format!("image {} keeps failing", bitstream.name()));
            self.quarantine(suspect, what, retry::FAILURE_QUARANTINE, why);
        }
        if suspect.is_none() {
            self.report(None, error.incident, format!("region {region}: {}", error.fault));
        }
        self.reset_region(region, Some(error), action >= RegionAction::Reload);
        if action == RegionAction::QuarantineEverywhere {
            for other in 0..self.regions.count() {
                if self.regions[other].rings().iter().any(|ring| *ring.bitstream() == bitstream) {
                    self.vacate(other);
                }
            }
        }
    }

    fn reset_region(&mut self, region: usize, cause: Option<&RingError>, must_reload: bool) {
        *self.needs_manager = true;
        let reset = self.regions.reset(region, cause, must_reload, self.memory, self.completions);
        if let Err(fault) = reset {
            self.lose_board(&fault);
        }
    }

    fn quarantine(
        &mut self,
        job: Option<CommandId>,
        what: Quarantined,
        time: Duration,
        why: Fault,
    ) {
        let subject = match &what {
            Quarantined::Region(region) => format!("region {region} is set aside"),
            Quarantined::BitstreamInRegion(_, region) => {
                format!("the image is set aside in region {region}")
            }
            Quarantined::Bitstream(_) => "the image is set aside".to_owned(),
        };
        let sentence = format!("{why}; {subject} for {} s", time.as_secs());
        self.report(job, Incident::Quarantine, sentence);
        self.health.quarantine(what, why, Instant::now(), time);
    }

    fn report(&mut self, job: Option<CommandId>, incident: Incident, sentence: String) {
        self.incidents.report(self.jobs.sink(job), incident, sentence);
    }
}

/// The ends of fetches, loads and checkpoints.
impl Recovery<'_> {
    pub fn load_succeeded(&mut self) {
        if self.health.end_outage() {
            self.jobs.renew_fallback_warnings();
            let queues = self.jobs.queues();
            let job = queues.runnable().first().and_then(|&queue| queues[queue].first());
            let sentence = "the board is back, and work returns to it".to_owned();
            self.report(job, Incident::Return, sentence);
        }
    }

    /// A load that may succeed another time leaves its launches to other regions and to the CPU.
    pub fn load_failed(&mut self, LoadFailure { region, key, took, fault }: LoadFailure) {
        if self.context.policy.protect == Protect::None || fault.kind == FaultKind::Refused {
            return self.refuse_waiting(Some(&key), &fault);
        }
        let queues = self.jobs.queues();
        let mut waiting = queues.runnable().into_iter().map(|id| &queues[id]);
        let queue = waiting.find(|queue| queue.bitstreams.contains(&key.bitstream));
        let job = queue.and_then(|queue| queue.first());
        if self.health.outage().is_none() && fault.kind != FaultKind::BoardLost {
            let what = Quarantined::BitstreamInRegion(key.bitstream, region);
            return self.quarantine(job, what, retry::load_quarantine(took), fault);
        }
        // `lose_board` says nothing of a board whose only region was being loaded.
        if self.health.outage().is_none() && !self.regions.has_seen_board() {
            self.report(job, Incident::Loss, fault.to_string());
        }
        self.lose_board(&fault);
        self.health.begin_outage(&fault, Probe { region, key: key.clone() }, Instant::now());
        self.refuse_waiting(Some(&key), &fault);
    }

    /// Refuses the launches that could start now but for a load of `key`, which cannot be had. Without a
    /// key, no load can. Launches that may run on the CPU instead are left to do so.
    pub fn refuse_waiting(&mut self, key: Option<&BitstreamKey>, fault: &Fault) {
        self.health.back_off(Instant::now());
        for id in self.jobs.queues().runnable() {
            let Self { context, .. } = *self;
            let view = Availability {
                context,
                jobs: self.jobs,
                regions: self.regions,
                health: self.health,
            };
            let queue = &self.jobs.queues()[id];
            if key.is_none_or(|key| queue.bitstreams.contains(&key.bitstream))
                && view.is_unserved(queue)
                && !view.runs_on_cpu(queue)
            {
                self.jobs.refuse_queue(id, fault);
            }
        }
    }

    /// Makes a checkpoint count if it may, and sets aside the regions that it has shown to be wrong.
    pub fn finish_checkpoint(
        &mut self,
        mut checkpoint: Box<Checkpoint>,
        outcome: Result<Range<Instant>, Fault>,
    ) -> Completion {
        let loss =
            if checkpoint.touches_board() { self.loss_since(checkpoint.epoch) } else { None };
        checkpoint.release(self.memory);
        let job = checkpoint.slice.job;
        let split = self.jobs.split_mut(job).expect("a launch with checkpoints is split");
        let error = outcome.clone().err();
        let verdict = verification::judge(&mut checkpoint, error, loss, &mut split.candidates);
        if !verdict.is_board_current {
            for (id, range) in checkpoint.slice.written() {
                self.memory.mark_stale(id, range);
            }
        }
        if let (WorkOutcome::Computed(_), Ok(span)) = (&verdict.outcome, outcome) {
            self.memory.trace("checkpoint", span, checkpoint.size());
        }
        for region in verdict.wrong_regions {
            self.handle_mismatch(&checkpoint, region);
        }
        let has_counted = matches!(verdict.outcome, WorkOutcome::Computed(_));
        let notices = if has_counted { checkpoint.notices } else { Vec::new() };
        Completion { job, units: checkpoint.slice.units, outcome: verdict.outcome, notices }
    }

    fn handle_mismatch(&mut self, checkpoint: &Checkpoint, region: usize) {
        let job = Some(checkpoint.slice.job);
        let (name, units) = (checkpoint.slice.launch.name(), &checkpoint.slice.units);
        let right = match checkpoint.verification {
            Verification::Cpu => "the CPU's",
            _ => "two other runs'",
        };
        if checkpoint.slice.launch.code.repeatability() != Repeatability::Always {
            let sentence = format!(
                "region {region} gave other results for work-groups {units:?} of {name}, through a \
                 fault or a race in the kernel; {right} are used"
            );
            return self.report(job, Incident::Mismatch, sentence);
        }
        let wrong = format!("region {region} gave wrong results for items {units:?} of {name}");
        self.report(job, Incident::Mismatch, format!("{wrong}; {right} are used"));
        if self.health.objection(region, None, Instant::now()).is_none() {
            let why = Fault::new(FaultKind::Failed, wrong);
            self.quarantine(job, Quarantined::Region(region), retry::MISMATCH_QUARANTINE, why);
            self.vacate(region);
        }
    }
}

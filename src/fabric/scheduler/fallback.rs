//! Running launches on the CPU when no region can.

use almacl_device::{Fault, FaultKind};

use super::{Effort, Scheduler};
use crate::fabric::background::BackgroundTask;
use crate::fabric::cpu::CpuTask;
use crate::fabric::incidents::Incident;
use crate::fabric::jobs::{JobId, NextLaunch};
use crate::fabric::operands;
use crate::fabric::record::ExecutionRecord;
use crate::fabric::region::{Region, State};
use crate::fabric::run_queue::QueueId;
use crate::fabric::workers::LANES;

/// Where copies are kept, a launch can go back to the board after each this many items.
const PART_ITEMS: u32 = 256 << 10;

impl Scheduler {
    /// Whether launches are pending in a line that no ring can take.
    pub(in crate::fabric) fn is_unserved(&self, line: QueueId) -> bool {
        let (line, mut rings) =
            (&self.jobs.lines[line], self.regions.iter().flat_map(Region::rings));
        line.pending > 0
            && (!rings.any(|ring| line.images.contains(&ring.image)) || self.is_being_wiped())
    }

    /// Why an image cannot go in a region now.
    pub(in crate::fabric) fn objection(&self, region: usize, image: usize) -> Option<Fault> {
        let is_stuck = |region: &Region| matches!(region.state, State::Stuck);
        let holds_all =
            !self.site.board.info().load_keeps_memory && self.regions.iter().any(is_stuck);
        let stuck = || {
            Fault::new(FaultKind::Failed, "an earlier load has not returned, and holds the region")
        };
        (holds_all || is_stuck(&self.regions[region]))
            .then(stuck)
            .or_else(|| self.health.objection(region, Some(image)).cloned())
    }

    /// Why none of a line's images can be loaded, if it has any.
    pub(in crate::fabric) fn obstacle_to(&self, line: QueueId) -> Option<Fault> {
        let (all, mut last) = (self.site.catalog.get()?.images(), None);
        for &image in self.jobs.lines[line].images.iter() {
            for region in (0..self.regions.len())
                .filter(|&region| all[image].bitstream.for_region(region).is_some())
            {
                last = Some(self.objection(region, image)?);
            }
        }
        last
    }

    pub(in crate::fabric) fn is_for_cpu(&self, line: QueueId) -> bool {
        let has_no_hope = || {
            self.jobs.lines[line].images.is_empty()
                || self.health.outage.is_some()
                || self.obstacle_to(line).is_some()
        };
        self.is_unserved(line)
            && self.site.policy.may_use_cpu(&self.jobs.lines[line].kernel)
            && has_no_hope()
    }

    /// For a launch that could go now, but that the board has turned out unable to run.
    pub(super) fn fall_back(&mut self, id: JobId, why: Fault) {
        if !self.site.policy.may_use_cpu(&self.jobs[id].launch().kernel) {
            return self.refuse(id, why);
        }
        self.jobs[id].last_error = Some(why.into());
        self.jobs.send_to_cpu(id);
        self.needs_manager = true;
    }

    pub(in crate::fabric) fn start_computations(&mut self, effort: Effort) {
        // Any other thread finds such a line unserved, and calls the manager.
        if effort == Effort::Light || !self.jobs.has_backlog() {
            return;
        }
        for line in self.jobs.ready_lines() {
            while self.computing < LANES
                && self.is_for_cpu(line)
                && let Some(head) = self.resumable_head(line).filter(|head| head.behind.is_none())
            {
                self.start_computation(line, &head);
            }
        }
    }

    fn start_computation(&mut self, line: QueueId, &NextLaunch { id, ref items, .. }: &NextLaunch) {
        let job = &self.jobs[id];
        let (launch, last_error) = (job.launch().clone(), job.last_error.clone());
        if !std::mem::replace(&mut self.jobs.lines[line].has_warned_of_fallback, true) {
            let outage = self.health.outage.as_ref().map(|outage| outage.why.clone());
            let why = launch
                .misfit
                .as_deref()
                .cloned()
                .or(outage)
                .or_else(|| self.obstacle_to(line))
                .or(last_error.map(|it| *it));
            let why = why.map(|why| format!(": {why}")).unwrap_or_default();
            self.report(
                Some(id),
                Incident::Fallback,
                format!("{} runs on the CPU{why}", launch.kernel.description.name),
            );
        }
        // Elsewhere each part would fetch the inputs from the board again.
        let most = if self.memory.keeps_copies() { PART_ITEMS } else { u32::MAX };
        let items = items.start..items.end.min(items.start.saturating_add(most));
        match CpuTask::plan(id, launch, items.clone(), &mut self.memory) {
            Ok(mut computation) => {
                let division = self.jobs.start_part(id, items.end);
                division.readings.retain(|reading| !items.contains(&reading.start));
                computation.must_stop = division.must_stop.clone();
                self.jobs.started(id);
                self.computing += 1;
                self.computing_on_board += usize::from(computation.touches_board());
                self.departures.push(BackgroundTask::CpuTask(computation).into());
            }
            Err(fault) => self.refuse(id, fault),
        }
    }

    pub(super) fn end_computation(&mut self, computation: CpuTask) {
        self.computing -= 1;
        self.computing_on_board -= usize::from(computation.touches_board());
        self.needs_manager |= self.jobs.has_backlog();
        let loss = computation
            .touches_board()
            .then(|| self.loss_since(computation.board_losses))
            .flatten();
        computation.give_up(&mut self.memory);
        let CpuTask { job, launch, items, outcome, .. } = computation;
        let outcome = loss.map_or(outcome, Err);
        operands::written(&launch, &items)
            .for_each(|(id, range)| self.memory.set_stale(id, range, true));
        operands::settle_outputs(
            &mut self.memory,
            &launch,
            &items,
            outcome.is_ok() && self.jobs[job].doom.is_none(),
        );
        match outcome {
            Ok(span) => self.finish_part(
                job,
                Some(ExecutionRecord {
                    place: None,
                    span,
                    items: items.len(),
                    packets: 0,
                    cycles: None,
                }),
            ),
            Err(fault) => self.repeat(
                job,
                Some(items),
                Some(fault.during(format!("{} failed on the CPU", launch.kernel.description.name))),
            ),
        }
    }
}

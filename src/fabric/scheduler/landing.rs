//! Ending the launches and parts that accelerators have finished.

use std::ops::Range;

use almacl_device::{Fault, FaultKind, HostMemory, Notice, RanOn};

use super::{Effort, Place, Scheduler, ring_at};
use crate::fabric::checkpoint::FinishedSlice;
use crate::fabric::dispatch::{Dispatch, DispatchRequest};
use crate::fabric::incidents::Incident;
use crate::fabric::jobs::JobId;
use crate::fabric::operands;
use crate::fabric::record::ExecutionRecord;
use crate::fabric::throughput::FEWEST_MEASURED;

impl Scheduler {
    /// Ends what is done. Returns whether anything has moved.
    pub(in crate::fabric) fn retire(&mut self, effort: Effort) -> bool {
        let (mut has_moved, mut is_audit_due) = (false, false);
        for region in 0..self.regions.len() {
            let mut index = 0;
            while index < self.regions[region].rings().len() {
                let place = (region, index);
                index += 1;
                let (incident, outcome) = match ring_at(&mut self.regions, place).poll() {
                    Ok(true) => {
                        has_moved = true;
                        (Incident::Failure, self.retire_all(place))
                    }
                    Ok(false) if effort == Effort::Full => (
                        Incident::Hang,
                        ring_at(&mut self.regions, place)
                            .watch(&self.site)
                            .map(|is_due| is_audit_due |= is_due),
                    ),
                    other => (Incident::Failure, other.map(drop)),
                };
                if let Err(fault) = outcome {
                    self.recover(place, incident, &fault);
                }
            }
            self.mark_busy(region, !self.regions[region].is_idle());
        }
        if is_audit_due {
            // A failed audit has dealt with all that it concerns.
            let _ = self.audit();
        }
        has_moved
    }

    /// A completion word vouches for the logic that wrote it, so the seal need not be read.
    fn retire_all(&mut self, place: Place) -> Result<(), Fault> {
        self.site.confirm(place.0, self.regions[place.0].stamp, || Ok(true))?;
        self.regions[place.0].vouch(&self.site);
        while self.ring(place).flights.front().is_some_and(Dispatch::has_succeeded) {
            self.retire_first(place)?;
            self.health.clear_failures(place.0);
        }
        self.ring(place).check_for_failure()
    }

    /// For a flight that has succeeded. After an error it is still in the ring.
    pub(super) fn retire_first(&mut self, place: Place) -> Result<(), Fault> {
        let (stamp, ring) = (self.regions[place.0].stamp, ring_at(&mut self.regions, place));
        let Some(flight) = ring.flights.front() else { return Ok(()) };
        let results = ring.reach.collect(&flight.order.launch, &flight.hold)?;
        if results.is_some() {
            self.site.confirm(place.0, stamp, || ring.is_sealed())?;
        }
        if ring.flights.len() == 1 {
            ring.confine_to_nothing()?;
        }
        let Some(flight) = ring.take_first() else { return Ok(()) };
        self.landings += 1;
        ring.last_use = self.landings;
        ring.flights.front().inspect(|next| self.jobs.started(next.order.job));
        let (timing, Dispatch { order, hold, .. }) = (ring.time(&flight), flight);
        let DispatchRequest { job, line, launch, items, is_part, estimate, .. } = order;
        let stint = timing.map(|(stint, seen)| {
            let took = if self.site.board.is_simulated() {
                seen
            } else {
                stint.span.end - stint.span.start
            };
            let line = &mut self.jobs.lines[line];
            line.share.iter().for_each(|share| share.charge(took, stint.span.end));
            if !estimate.is_zero() && items.len() >= FEWEST_MEASURED as usize {
                line.pace.learn(items.len() as u32, took);
            }
            stint
        });
        if self.memory.keeps_copies() {
            // A harvest from board memory keeps the pins.
            if results.is_some() {
                ring.reach.release(&mut self.memory, &launch, hold);
            }
            self.begin_harvest(
                FinishedSlice { job, line, launch, items, region: place.0, stint },
                results,
            );
            return Ok(());
        }
        ring.reach.release(&mut self.memory, &launch, hold);
        self.jobs.lines[line].running -= 1;
        if let Some(results) = results {
            self.store(job, &items, &results);
        }
        let is_good = self.jobs[job].doom.is_none();
        operands::settle_outputs(&mut self.memory, &launch, &items, is_good);
        if is_part {
            self.finish_part(job, stint);
        } else {
            stint.iter().for_each(|stint| {
                stint.trace(self.site.number, &launch.kernel.description.name, is_good)
            });
            self.jobs.end(job, Ok(stint.map(|stint| stint.span)));
        }
        Ok(())
    }

    /// Writes results from an accelerator's own memory to their buffers.
    fn store(&mut self, id: JobId, items: &Range<u32>, results: &[HostMemory]) {
        let launch = self.jobs[id].launch().clone();
        let mut outputs = operands::written(&launch, items).zip(results);
        if let Err(fault) = outputs.try_for_each(|((output, range), result)| {
            self.memory.write(output, range.start, result.bytes())
        }) {
            self.doom(
                id,
                fault.during(format!(
                    "cannot store the results of {}",
                    launch.kernel.description.name
                )),
            );
        }
    }

    pub(super) fn finish_part(&mut self, id: JobId, stint: Option<ExecutionRecord>) {
        let job = &mut self.jobs[id];
        let (launch, all) = (job.launch().clone(), job.all_items());
        let division = job.division.get_or_insert_default();
        stint.into_iter().for_each(|stint| stint.add_to(&mut division.stints));
        // The board may have been lost since the earlier parts ended.
        let is_last = division.out == 1 && division.left.is_empty() && job.doom.is_none();
        if is_last && !operands::are_outputs_intact(&self.memory, &launch) {
            let fault = Fault::new(
                FaultKind::BoardLost,
                format!("the earlier parts of {} were lost", launch.kernel.description.name),
            );
            return self.repeat(id, Some(all), Some(fault));
        }
        if self.jobs.end_part(id, None) {
            self.conclude(id);
        }
    }

    /// Ends a launch that has run in parts.
    pub(super) fn conclude(&mut self, id: JobId) {
        let job = &self.jobs[id];
        let (launch, stints) =
            (job.launch(), job.division.as_ref().map_or(&[][..], |division| &division.stints));
        stints.iter().for_each(|stint| {
            stint.trace(self.site.number, &launch.kernel.description.name, job.doom.is_none())
        });
        if job.doom.is_some() {
            operands::settle_outputs(&mut self.memory, launch, &job.all_items(), false);
        }
        match stints.iter().filter(|stint| stint.place.is_none()).count() {
            0 => {}
            count => job.command.sink.notice(Notice::RanOn(if count == stints.len() {
                RanOn::Cpu
            } else {
                RanOn::Both
            })),
        }
        let span = stints
            .iter()
            .map(|stint| stint.span.clone())
            .reduce(|all, one| all.start.min(one.start)..all.end.max(one.end));
        self.jobs.end(id, Ok(span));
    }
}

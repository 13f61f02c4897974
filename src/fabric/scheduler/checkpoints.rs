//! Under `protect=checkpoint` a part counts once the host has its results, and under `verify` once they
//! have been computed twice.

use std::time::Duration;

use almacl_device::{Fault, FaultKind, HostMemory};

use super::Scheduler;
use crate::fabric::background::BackgroundTask;
use crate::fabric::checkpoint::{CandidateResult, Checkpoint, FinishedSlice, Proof, Verdict};
use crate::fabric::incidents::Incident;
use crate::fabric::operands;
use crate::fabric::policy::Protect;

/// How long a region that has given a wrong result is not used.
const DISGRACE: Duration = Duration::from_mins(10);

impl Scheduler {
    pub(super) fn begin_harvest(&mut self, crop: FinishedSlice, results: Option<Vec<HostMemory>>) {
        let proof = match self.site.policy.protect {
            Protect::Verify if self.site.policy.may_use_cpu(&crop.launch.kernel) => Proof::Cpu,
            Protect::Verify => Proof::Rerun,
            _ => Proof::None,
        };
        let (job, line) = (crop.job, crop.line);
        match Checkpoint::plan(crop, results, proof, &mut self.memory) {
            Ok(harvest) => {
                self.harvesting += 1;
                self.departures.push(BackgroundTask::Checkpoint(harvest).into());
            }
            // Pinned buffers have their copies already, so this holds no pins.
            Err(fault) => {
                self.jobs.lines[line].running -= 1;
                self.refuse(job, fault);
                self.finish_part(job, None);
            }
        }
    }

    pub(super) fn end_harvest(&mut self, mut harvest: Checkpoint) {
        self.harvesting -= 1;
        self.jobs.lines[harvest.crop.line].running -= 1;
        let loss = harvest.holds_pins().then(|| self.loss_since(harvest.board_losses)).flatten();
        if harvest.holds_pins() {
            operands::buffers(&harvest.crop.launch).for_each(|(id, ..)| self.memory.unpin(id));
        }
        let (job, items) = (harvest.crop.job, harvest.crop.items.clone());
        let (mut is_board_current, mut again) = (harvest.holds_pins() && loss.is_none(), None);
        match (harvest.outcome.clone(), harvest.proof, loss) {
            // What the CPU has computed stands, whatever became of the board.
            (Ok(_), Proof::Cpu, loss) => {
                is_board_current &= harvest.verdict == Verdict::Same;
                if harvest.verdict == Verdict::Wrong {
                    harvest.crop.stint.iter_mut().for_each(|stint| stint.place = None);
                    loss.is_none()
                        .then(|| self.quarantine(&harvest, harvest.crop.region, "the CPU's"));
                }
            }
            (_, _, Some(fault)) | (Err(fault), ..) => {
                again = Some(Some(fault.during("a checkpoint failed")))
            }
            (Ok(_), Proof::None, None) => harvest.commit(&harvest.results),
            (Ok(_), Proof::Rerun, None) if !self.find_agreement(&mut harvest) => again = Some(None),
            (Ok(_), Proof::Rerun, None) => {}
        }
        for (id, range) in operands::written(&harvest.crop.launch, &items)
            .filter(|_| !is_board_current || again.is_some())
        {
            self.memory.set_stale(id, range, true);
        }
        if let Some(fault) = again {
            return self.repeat(job, Some(items), fault);
        }
        harvest
            .outcome
            .iter()
            .for_each(|span| self.memory.record("checkpoint", span.clone(), harvest.size()));
        operands::settle_outputs(
            &mut self.memory,
            &harvest.crop.launch,
            &items,
            self.jobs[job].doom.is_none(),
        );
        self.finish_part(job, harvest.crop.stint);
    }

    /// Commits a part's results if an earlier run gave the same bits. Otherwise they wait for the next, even
    /// if the difference is a permitted one, since a flipped bit can look like that.
    fn find_agreement(&mut self, harvest: &mut Checkpoint) -> bool {
        let (readings, start) = (
            &mut self.jobs[harvest.crop.job].division.get_or_insert_default().readings,
            harvest.crop.items.start,
        );
        let verdict = |reading: &CandidateResult| {
            harvest.compare(&harvest.results, reading.results.iter().map(HostMemory::span))
        };
        if !readings
            .iter()
            .any(|reading| reading.start == start && verdict(reading) == Verdict::Same)
        {
            readings.push(CandidateResult {
                start,
                region: harvest.crop.region,
                results: std::mem::take(&mut harvest.results),
            });
            if readings.iter().filter(|reading| reading.start == start).count() == 3 {
                self.refuse(
                    harvest.crop.job,
                    Fault::new(FaultKind::Failed, "three runs gave three different results"),
                );
            }
            return false;
        }
        let earlier = Vec::from_iter(readings.extract_if(.., |reading| reading.start == start));
        harvest.commit(&harvest.results);
        earlier
            .iter()
            .filter(|reading| verdict(reading) == Verdict::Wrong)
            .for_each(|wrong| self.quarantine(harvest, wrong.region, "two other runs'"));
        true
    }

    fn quarantine(&mut self, harvest: &Checkpoint, region: usize, right: &str) {
        let (name, items) = (&harvest.crop.launch.kernel.description.name, &harvest.crop.items);
        let wrong = format!("region {region} gave wrong results for items {items:?} of {name}");
        self.report(
            Some(harvest.crop.job),
            Incident::Mismatch,
            format!("{wrong}; {right} are used"),
        );
        if self.health.objection(region, None).is_none() {
            self.set_aside(
                Some(harvest.crop.job),
                (Some(region), None),
                DISGRACE,
                Fault::new(FaultKind::Failed, wrong),
            );
            self.vacate(region);
        }
    }
}

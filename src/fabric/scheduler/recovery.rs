//! Noticing that a region or the board has gone wrong, and running again what was on it.

use std::ops::Range;
use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind};
use almacl_host::guest;

use super::{Place, Scheduler, ring_at};
use crate::fabric::catalog::ImageId;
use crate::fabric::dispatch::{Dispatch, DispatchRequest};
use crate::fabric::incidents::Incident;
use crate::fabric::jobs::JobId;
use crate::fabric::operands;
use crate::fabric::policy::Protect;
use crate::fabric::ring::Ring;

/// At these counts of failures, of one launch or in a row in one region, the region is loaded afresh;
/// the image is set aside there; the image is set aside everywhere; and the launch is given up.
const RELOAD: u8 = 2;
const LEAVE_REGION: u8 = 3;
const LEAVE_IMAGE: u8 = 5;
const GIVE_UP: u8 = 12;
const SET_ASIDE: Duration = Duration::from_mins(1);

/// A flight that has been cut short.
struct Casualty {
    order: DispatchRequest,
    region: usize,
    /// Whether the fault may be its own.
    is_suspect: bool,
}

impl Scheduler {
    /// Checks that the board is there and holds what we put on it. If not, all on it is given up.
    pub(in crate::fabric) fn audit(&mut self) -> Result<(), Fault> {
        (0..self.regions.len()).try_for_each(|index| self.audit_region(index))
    }

    /// The same, but a region that has only just shown itself is believed, which saves a read.
    pub(super) fn audit_unless_vouched(&mut self, index: usize) -> Result<(), Fault> {
        if self.regions[index].is_vouched_for() { Ok(()) } else { self.audit_region(index) }
    }

    /// Bytes that went to or came from a board which has been lost meanwhile are not the buffer's.
    pub(super) fn loss_since(&mut self, board_losses: u64) -> Option<Fault> {
        let lost_earlier = || Fault::new(FaultKind::BoardLost, "the board was lost meanwhile");
        self.audit().err().or_else(|| (board_losses != self.memory.board_losses).then(lost_earlier))
    }

    fn audit_region(&mut self, index: usize) -> Result<(), Fault> {
        let region = &mut self.regions[index];
        if !region.is_loading() && self.site.is_claimed() && self.health.outage.is_none() {
            match region.confirm(&self.site, index) {
                Ok(stamp) => region.stamp = Some(stamp),
                Err(fault) => {
                    self.lose_board(&fault);
                    return Err(fault);
                }
            }
            region.vouch(&self.site);
        }
        Ok(())
    }

    /// Fails a command as soon as it can be stopped.
    pub(in crate::fabric) fn cancel(&mut self, id: JobId, why: Fault) {
        self.doom(id, why);
        // A part ends soon enough. A launch that could not be cut into parts may not.
        let is_stuck = |ring: &Ring| {
            ring.flights.len() == 1 && ring.flights[0].order.job == id && !ring.takes_parts()
        };
        if let Some(region) = self
            .regions
            .iter()
            .position(|region| matches!(region.rings(), [ring] if is_stuck(ring)))
        {
            self.interrupt(region, None, false);
        }
    }

    /// Stops a region that has misbehaved, and mends it as its record calls for.
    pub(super) fn recover(&mut self, place: Place, incident: Incident, fault: &Fault) {
        (self.needs_manager, self.incidents.noticed) = (true, Some(Instant::now()));
        // The cause may be that the logic is no longer ours, and then it must be left alone.
        if self.audit().is_err() {
            return;
        } else if fault.kind == FaultKind::BoardLost {
            return self.lose_board(fault);
        }
        let (region, ring) = (place.0, self.ring(place));
        let (image, is_stopped) = (ring.image, ring.reach.accelerator.check_guard().is_err());
        let suspect = ring
            .flights
            .iter()
            .find(|flight| !flight.has_succeeded())
            .map(|flight| flight.order.job);
        let own = suspect.map_or(0, |job| self.jobs[job].retries + 1);
        let (count, may_retry) =
            (self.health.strike(region).max(own), self.site.policy.protect > Protect::None);
        if count >= LEAVE_REGION && may_retry {
            let why = fault
                .clone()
                .during(format!("image {} keeps failing", self.ring(place).image_name));
            self.set_aside(
                suspect,
                ((own < LEAVE_IMAGE).then_some(region), Some(image)),
                SET_ASIDE,
                why,
            );
        }
        self.interrupt(
            region,
            Some((place.1, incident, fault)),
            count >= RELOAD || is_stopped || !may_retry,
        );
        if own >= LEAVE_IMAGE {
            let holders = (0..self.regions.len()).filter(|&other| {
                self.regions[other].rings().iter().any(|ring| ring.image == image)
            });
            Vec::from_iter(holders).into_iter().for_each(|other| self.vacate(other));
        }
    }

    pub(in crate::fabric) fn set_aside(
        &mut self,
        job: Option<JobId>,
        (region, image): (Option<usize>, Option<ImageId>),
        time: Duration,
        why: Fault,
    ) {
        let what = match (region, image) {
            (Some(region), None) => format!("region {region} is set aside"),
            (Some(region), Some(_)) => format!("the image is set aside in region {region}"),
            (None, _) => "the image is set aside".to_owned(),
        };
        self.report(job, Incident::SetAside, format!("{why}; {what} for {} s", time.as_secs()));
        self.health.set_aside(region, image, time, why);
    }

    /// Empties a region. What was running there runs again elsewhere.
    pub(super) fn vacate(&mut self, region: usize) {
        self.interrupt(region, None, true);
    }

    /// Resets a region's accelerators. `cause` names the ring at fault.
    fn interrupt(
        &mut self,
        region: usize,
        cause: Option<(usize, Incident, &Fault)>,
        must_reload: bool,
    ) {
        self.needs_manager = true;
        let Some(active) = self.regions[region].active() else { return };
        // An accelerator that cannot be stopped may still be writing anywhere. A guard stops it for good.
        if let Err(error) = active.reset() {
            return self.lose_board(&Fault::new(FaultKind::BoardLost, error));
        }
        let mut casualties = Vec::new();
        for index in 0..active.rings.len() {
            let place = (region, index);
            // What has completed, and what cannot have begun, is known only now that nothing moves.
            let is_known = ring_at(&mut self.regions, place).poll().is_ok();
            let (mut may_have_begun, mut is_at_fault) =
                (true, cause.is_some_and(|(faulty, ..)| faulty == index));
            while let Some(flight) = self.ring(place).flights.front() {
                let (has_succeeded, is_done) = (flight.has_succeeded(), flight.is_done());
                let is_sound = has_succeeded && self.jobs[flight.order.job].behind.is_none();
                if !(is_sound && self.retire_first(place).is_ok()) {
                    let ring = ring_at(&mut self.regions, place);
                    let Some(flight) = ring.take_first() else { break };
                    let stint = ring.time(&flight).filter(|_| is_done);
                    stint.inspect(|(stint, _)| {
                        stint.trace(
                            self.site.number,
                            &flight.order.launch.kernel.description.name,
                            false,
                        )
                    });
                    let is_suspect = !has_succeeded && std::mem::take(&mut is_at_fault);
                    casualties.push(Casualty {
                        order: self.write_off(place, flight, may_have_begun),
                        region,
                        is_suspect,
                    });
                }
                may_have_begun &= is_done || !is_known;
            }
        }
        let rings =
            self.regions[region].active_mut().into_iter().flat_map(|active| &mut active.rings);
        if must_reload || rings.map(Ring::restart).any(|outcome| outcome.is_err()) {
            self.regions[region].take_active();
        }
        let stopped = Fault::new(FaultKind::Failed, "its region had to be reset");
        let (incident, fault) =
            cause.map_or((None, &stopped), |(_, incident, fault)| (Some(incident), fault));
        if let Some(incident) =
            incident.filter(|_| !casualties.iter().any(|casualty| casualty.is_suspect))
        {
            self.report(None, incident, format!("region {region}: {fault}"));
        }
        self.resume(casualties, incident, fault);
    }

    pub(in crate::fabric) fn is_in_use(&self) -> bool {
        self.regions.iter().any(|region| region.stamp.is_some())
    }

    pub(in crate::fabric) fn lose_board(&mut self, fault: &Fault) {
        self.incidents.noticed.get_or_insert_with(Instant::now);
        let was_in_use = self.is_in_use();
        let mut casualties = Vec::new();
        for region in 0..self.regions.len() {
            if let Some(active) = self.regions[region].active() {
                // Only logic that is still ours may be touched.
                if self.regions[region].confirm(&self.site, region).is_ok() {
                    let _ = active.reset();
                }
                if self.site.policy.protect > Protect::None && !guest::is_exiting() {
                    self.health.begin_outage(fault, (region, active.parcel));
                }
                for place in (0..active.rings.len()).map(|index| (region, index)) {
                    let first = casualties.len();
                    while let Some(flight) = ring_at(&mut self.regions, place).take_first() {
                        casualties.push(Casualty {
                            order: self.write_off(place, flight, true),
                            region,
                            is_suspect: casualties.len() == first,
                        });
                    }
                }
                self.needs_manager = true;
            }
            let region = &mut self.regions[region];
            (region.stamp, region.vouched) = (None, None);
            region.take_active();
        }
        self.memory.lose_all();
        self.memory.open(&[]);
        // At exit a vendor's library may be gone before we are.
        if was_in_use && !guest::is_exiting() {
            let buffers = if self.memory.keeps_copies() {
                "the host has its buffers"
            } else {
                "the buffers on it are lost"
            };
            self.report(
                casualties.first().map(|casualty| casualty.order.job),
                Incident::Loss,
                format!("{fault}; {buffers}"),
            );
        }
        self.resume(casualties, None, fault);
    }

    /// Gives back what a flight holds, and distrusts what it may have written.
    fn write_off(
        &mut self,
        place: Place,
        Dispatch { order, hold, .. }: Dispatch,
        may_have_begun: bool,
    ) -> DispatchRequest {
        let ring = ring_at(&mut self.regions, place);
        let unfilled = hold.unfilled().to_vec();
        ring.reach.release(&mut self.memory, &order.launch, hold);
        self.jobs.lines[order.line].running -= 1;
        if self.memory.keeps_copies() {
            operands::written(&order.launch, &order.items)
                .for_each(|(id, range)| self.memory.set_stale(id, range, true));
        } else if ring.can_chain() && may_have_begun {
            operands::settle_outputs(&mut self.memory, &order.launch, &order.items, false);
        } else if ring.can_chain() {
            // What was never uploaded is rubbish even before the launch begins.
            for (id, range) in operands::written(&order.launch, &order.items)
                .filter(|(id, _)| unfilled.contains(id))
            {
                self.memory.set_intact(id, range, false);
            }
        }
        order
    }

    /// All have been written off by now, so it is known whose inputs are intact.
    fn resume(&mut self, casualties: Vec<Casualty>, incident: Option<Incident>, fault: &Fault) {
        for Casualty {
            order: DispatchRequest { job, launch, items, is_part, .. },
            region,
            is_suspect,
        } in casualties
        {
            let fault = fault
                .clone()
                .during(format!("{} failed in region {region}", launch.kernel.description.name));
            let is_next = self.jobs[job].behind.is_none();
            let is_hopeless = self.site.policy.protect == Protect::None
                || (is_next && operands::check_inputs(&self.memory, &launch).is_err());
            match incident.filter(|_| is_suspect) {
                Some(incident) if is_hopeless => {
                    self.incidents.count(self.site.number, incident, &fault.message)
                }
                Some(incident) => {
                    self.report(Some(job), incident, format!("{fault}; it runs again"))
                }
                None => {}
            }
            if is_hopeless && is_next {
                let why = if self.site.policy.protect == Protect::None {
                    ""
                } else {
                    "; its inputs are lost, so it cannot run again"
                };
                operands::settle_outputs(&mut self.memory, &launch, &items, false);
                self.doom(job, Fault::new(fault.kind, format!("{fault}{why}")));
            }
            self.jobs[job].last_error = Some(fault.clone().into());
            self.repeat(job, is_part.then_some(items), is_suspect.then_some(fault));
        }
        self.incidents.noticed = None;
    }

    /// Puts a part, or else the whole launch, back in its line. With a fault, that counts against it.
    pub(super) fn repeat(&mut self, id: JobId, part: Option<Range<u32>>, fault: Option<Fault>) {
        if let Some(fault) = fault {
            let job = &mut self.jobs[id];
            (job.retries, job.last_error) =
                (job.retries.saturating_add(1), Some(fault.clone().into()));
            if job.retries >= GIVE_UP || self.site.policy.protect == Protect::None {
                self.doom(id, fault);
            }
        }
        match part {
            Some(items) if self.jobs.end_part(id, Some(items.clone())) => self.conclude(id),
            Some(_) => {}
            None => self.jobs.take_back(id),
        }
    }
}

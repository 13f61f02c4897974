//! Giving launches to the rings.

use std::ops::Range;
use std::time::Duration;

use almacl_device::{Fault, FaultKind, Priority};
use smallvec::SmallVec;

use super::{Effort, Place, Scheduler, ring_at};
use crate::fabric::dispatch::DispatchRequest;
use crate::fabric::incidents::Incident;
use crate::fabric::jobs::{JobId, NextLaunch};
use crate::fabric::memory::Obstacle;
use crate::fabric::operands;
use crate::fabric::ring::Offer;
use crate::fabric::run_queue::QueueId;
use crate::fabric::throughput::{FEWEST_MEASURED, ThroughputEstimate};
use crate::trace;

/// How long a part should take. A ring is given more only while it holds less than two parts' worth,
/// which bounds how long an urgent launch waits.
const CONTESTED_PART: Duration = Duration::from_micros(400);
const PART: Duration = Duration::from_millis(1);
const SIMULATED_PART: Duration = Duration::from_millis(200);
/// Finished parts that may wait to be copied to the host.
const MOST_HARVESTS: usize = 8;

pub(super) type Places = SmallVec<[Place; 4]>;

impl Scheduler {
    /// Fills the rings of the regions that are open with launches that their images can take.
    pub(in crate::fabric) fn feed(&mut self, effort: Effort, is_open: impl Fn(usize) -> bool) {
        // A bit for each region that has been checked in this round.
        let (mut audited, is_contested) = (0_u32, self.site.is_contested());
        'ranked: while self.jobs.has_backlog() && self.harvesting < MOST_HARVESTS {
            let ready = self.jobs.ready_lines();
            for &line in &ready {
                while let Some(head) = self.resumable_head(line) {
                    let places = self.places_for(line, &head, &is_open);
                    let mut unchecked = places
                        .iter()
                        .map(|&(region, _)| region)
                        .filter(|region| audited & 1 << region == 0);
                    if unchecked.try_for_each(|region| self.audit_unless_vouched(region)).is_err() {
                        return;
                    }
                    audited = places.iter().fold(audited, |bits, (region, _)| bits | 1 << region);
                    match self.offer(line, &head, &places, effort) {
                        // That has changed whose turn it is.
                        Offer::Taken if is_contested && ready.len() > 1 => continue 'ranked,
                        Offer::Taken => {}
                        Offer::Refused(fault) if fault.kind == FaultKind::DeviceMemory => {
                            self.fall_back(head.id, fault)
                        }
                        Offer::Refused(fault) => self.refuse(head.id, fault),
                        Offer::NoSlot => break,
                        // Younger launches must not keep taking the memory that this one waits for.
                        Offer::NoMemory(obstacle) => {
                            return self.needs_manager |= obstacle == Obstacle::Effort;
                        }
                    }
                }
            }
            return;
        }
    }

    /// The first launch in a line whose inputs are intact. A reduction whose state is not starts again.
    pub(super) fn resumable_head(&mut self, line: QueueId) -> Option<NextLaunch> {
        loop {
            let head = self.jobs.head(line)?;
            if !self.memory.has_losses() {
                return Some(head);
            }
            let job = &mut self.jobs[head.id];
            let (launch, all) = (job.launch(), job.all_items());
            let carries_state = head.items.start > 0 && !launch.kernel.description.splits_freely();
            match operands::check_inputs(&self.memory, launch) {
                // The launch before it may be about to write those bytes anew.
                Err(_) if head.behind.is_some() => return None,
                Err(fault) => self.refuse(head.id, fault),
                Ok(()) if carries_state && !operands::are_outputs_intact(&self.memory, launch) => {
                    job.division.get_or_insert_default().left = [all].into()
                }
                Ok(()) => return Some(head),
            }
        }
    }

    /// The rings that could take a launch and have most of its buffers in reach, the emptiest first.
    /// A slot comes free sooner than a buffer changes banks.
    fn places_for(
        &self,
        line: QueueId,
        head: &NextLaunch,
        is_open: impl Fn(usize) -> bool,
    ) -> Places {
        let mut places = Places::new();
        for (index, region) in self.regions.iter().enumerate().filter(|&(index, _)| is_open(index))
        {
            for (place, ring) in region.rings().iter().enumerate() {
                let keeps_order =
                    head.behind.is_none_or(|behind| behind == ring.id && ring.can_chain());
                if keeps_order && self.jobs.lines[line].images.contains(&ring.image) {
                    places.push((index, place));
                }
            }
        }
        if places.len() > 1 {
            let job = &self.jobs[head.id];
            let is_witness = |region| {
                job.division
                    .iter()
                    .any(|division| division.witnesses(head.items.start).any(|it| it == region))
            };
            let cost = |place: Place| {
                (is_witness(place.0), self.ring(place).cost_of(job.launch(), &self.memory))
            };
            places.sort_by_key(|&place| cost(place));
            let (must_repeat, (fewest_moves, _)) = cost(places[0]);
            places.retain(|&mut place| matches!(cost(place), (repeats, (moves, _)) if (repeats, moves) == (must_repeat, fewest_moves)));
        }
        places
    }

    fn offer(
        &mut self,
        line: QueueId,
        head: &NextLaunch,
        places: &[Place],
        effort: Effort,
    ) -> Offer {
        let in_parts = self.site.works_in_parts();
        if !in_parts && let Some(offer) = self.spread(line, head, places, effort) {
            return offer;
        }
        for &place in places {
            let Some((items, estimate)) = (if in_parts {
                self.next_part(line, head, place)
            } else {
                Some((head.items.clone(), Duration::ZERO))
            }) else {
                continue;
            };
            match self.offer_to(place, (line, head), (items, estimate), effort) {
                // A failure there may have changed everything.
                Offer::NoSlot if !self.needs_manager => {}
                offer => return offer,
            }
        }
        Offer::NoSlot
    }

    /// The items that a ring should get now, if any, and how long they will take.
    fn next_part(
        &self,
        line: QueueId,
        head: &NextLaunch,
        place: Place,
    ) -> Option<(Range<u32>, Duration)> {
        let time = match () {
            () if self.site.board.is_simulated() => SIMULATED_PART,
            () if self.site.is_contested() => CONTESTED_PART,
            () => PART,
        };
        let (ring, line, Range { start, end }) =
            (self.ring(place), &self.jobs.lines[line], head.items.clone());
        (ring.load < 2 * time).then_some(())?;
        let most =
            line.pace.items_in(time, self.site.catalog.get()?.speed(ring.image, &line.kernel));
        let is_repeat = self.jobs[head.id]
            .division
            .iter()
            .any(|division| division.witnesses(start).next().is_some());
        let end = if ring.takes_parts() && !is_repeat {
            end.min(start.saturating_add(most))
        } else {
            end
        };
        Some((start..end, ThroughputEstimate::time_for(end - start, most, time)))
    }

    pub(super) fn offer_to(
        &mut self,
        place: Place,
        (line, head): (QueueId, &NextLaunch),
        (items, estimate): (Range<u32>, Duration),
        effort: Effort,
    ) -> Offer {
        let (job, ring, id) = (&self.jobs[head.id], ring_at(&mut self.regions, place), head.id);
        let is_whole = items == job.all_items();
        let is_part = !is_whole || head.is_divided || self.memory.keeps_copies();
        if is_part && head.behind.is_some() {
            return Offer::NoSlot;
        } else if !is_whole && !ring.takes_parts() {
            return Offer::Refused(Fault::new(
                FaultKind::DeviceMemory,
                "the image that is loaded cannot take it up midway",
            ));
        }
        let is_measured = !estimate.is_zero() && items.len() >= FEWEST_MEASURED as usize;
        let (end, is_timed) =
            (items.end, job.command.is_timed || trace::is_on() || is_measured || !is_whole);
        let order = DispatchRequest {
            job: id,
            line,
            launch: job.launch().clone(),
            items,
            is_part,
            is_timed,
            estimate,
        };
        self.mark_busy(place.0, true);
        let ring = ring_at(&mut self.regions, place);
        let (offer, outcome) = ring.offer(order, &mut self.memory, effort);
        if matches!(offer, Offer::Taken) {
            let is_first = ring.flights.len() == 1;
            if is_part {
                _ = self.jobs.start_part(id, end)
            } else {
                self.jobs.enter_ring(id, ring.id)
            }
            self.jobs.lines[line].running += 1;
            if is_first {
                self.jobs.started(id);
            }
            if self.site.is_contested() {
                self.note_preemption(place.0, id, self.jobs.lines[line].priority);
            }
        }
        if let Err(fault) = outcome {
            self.recover(place, Incident::Failure, &fault);
        }
        offer
    }

    /// Tells the launches that were running in a region that a more urgent one has come between their parts.
    fn note_preemption(&mut self, region: usize, urgent: JobId, priority: Priority) {
        for line in 0..self.jobs.lines.len() {
            if self.jobs.lines[line].priority < priority
                && let Some(NextLaunch { id, .. }) = self.jobs.head(line)
            {
                let is_flying = self.regions[region]
                    .rings()
                    .iter()
                    .flat_map(|ring| &ring.flights)
                    .any(|flight| flight.order.job == id);
                let Some(division) = &mut self.jobs[id].division else { continue };
                let has_run_here = division
                    .stints
                    .iter()
                    .any(|stint| stint.place.as_ref().is_some_and(|(ring, _)| ring.0 == region));
                if (is_flying || has_run_here)
                    && !std::mem::replace(&mut division.was_preempted, true)
                {
                    let [displaced, urgent] =
                        [id, urgent].map(|id| &self.jobs[id].launch().kernel.description.name);
                    let sentence = format!(
                        "{displaced} has made way in region {region} for {urgent}, whose priority is higher"
                    );
                    self.report(Some(id), Incident::Preemption, sentence);
                }
            }
        }
    }
}

//! Giving launches to the rings.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Effort, Floor};
use crate::fabric::jobs::{Head, JobId, LineId};
use crate::fabric::memory::Obstacle;
use crate::fabric::ring::{Offer, Ring};

/// A region, and a place in its list of rings.
pub(super) type Place = (usize, usize);
pub(super) type Places = SmallVec<[Place; 4]>;

impl Floor {
    /// Fills the rings of the regions that are open with launches that their images can take.
    pub(in crate::fabric) fn feed(&mut self, effort: Effort, is_open: impl Fn(usize) -> bool) {
        if !self.jobs.has_backlog() {
            return;
        }
        // A bit for each region that has been checked in this round.
        let mut audited = 0_u32;
        for line in self.jobs.ready_lines() {
            while let Some(head) = self.jobs.head(line) {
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
                    Offer::Taken => {}
                    Offer::Refused(fault) => self.jobs.refuse(head.id, fault),
                    Offer::NoSlot => break,
                    // Younger launches must not keep taking the memory that this one waits for.
                    Offer::NoMemory(obstacle) => {
                        return self.needs_manager |= obstacle == Obstacle::Effort;
                    }
                }
            }
        }
    }

    pub(super) fn ring(&self, (region, place): Place) -> &Ring {
        &self.regions[region].rings()[place]
    }

    /// The rings that could take a launch and have most of its buffers in reach, the emptiest first.
    /// A slot comes free sooner than a buffer changes banks.
    fn places_for(&self, line: LineId, head: &Head, is_open: impl Fn(usize) -> bool) -> Places {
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
            let cost = |place| self.ring(place).cost_of(self.jobs.launch(head.id).0, &self.memory);
            places.sort_by_key(|&place| cost(place));
            let (fewest_moves, _) = cost(places[0]);
            places.retain(|place| cost(*place).0 == fewest_moves);
        }
        places
    }

    fn offer(&mut self, line: LineId, head: &Head, places: &[Place], effort: Effort) -> Offer {
        if let Some(offer) = self.spread(line, head, places, effort) {
            return offer;
        }
        let mut offers = places.iter().map(|&place| self.offer_to(place, (head.id, None), effort));
        offers.find(|offer| !matches!(offer, Offer::NoSlot)).unwrap_or(Offer::NoSlot)
    }

    pub(super) fn offer_to(
        &mut self,
        (region, place): Place,
        work: (JobId, Option<Range<u32>>),
        effort: Effort,
    ) -> Offer {
        self.mark_busy(region, true);
        let Some(active) = self.regions[region].active_mut() else { return Offer::NoSlot };
        active.rings[place].offer(work, &mut self.jobs, &mut self.memory, effort).unwrap_or_else(
            |fault| {
                self.fail_region(region, &fault);
                Offer::Refused(fault)
            },
        )
    }
}

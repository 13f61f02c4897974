//! Running one large launch on several accelerators, and loading more of them for it when that pays.

use std::time::Duration;

use super::feeding::Places;
use super::{Effort, Place, Scheduler};
use crate::fabric::catalog::ImageId;
use crate::fabric::jobs::NextLaunch;
use crate::fabric::message::BitstreamKey;
use crate::fabric::region::Region;
use crate::fabric::ring::{Offer, Ring};
use crate::fabric::run_queue::QueueId;
use crate::fabric::work::Launch;

/// A shorter part would cost more in packets and waits than it saves.
const SHORTEST_PART: Duration = Duration::from_micros(100);
/// Parts start at multiples of this, which keeps them out of each other's bus words and cache lines.
const GRAIN: u32 = 4096;
/// What a load is taken to cost beside its own time: fetching, threads, and starting the accelerator.
const LOAD_OVERHEAD: Duration = Duration::from_millis(2);

impl Scheduler {
    /// `None` if the launch should go to one ring, as a whole.
    pub(super) fn spread(
        &mut self,
        line: QueueId,
        head: &NextLaunch,
        places: &[Place],
        effort: Effort,
    ) -> Option<Offer> {
        if head.behind.is_some()
            || head.is_divided
            || (places.len() == 1 && self.regions.len() == 1)
        {
            return None;
        }
        let (first, launch) = (self.ring(*places.first()?), self.jobs[head.id].launch());
        let (time, items) = (self.time_alone(launch, first)?, launch.plan.grid.items() as u32);
        if self.spare_region(line, head).is_some() {
            self.needs_manager |= effort == Effort::Light;
            return Some(Offer::NoSlot);
        }
        let is_free = |ring: &Ring| {
            ring.is_empty() && ring.image == first.image && ring.reach.banks == first.reach.banks
        };
        let most =
            (time.as_micros() / SHORTEST_PART.as_micros()).min((items / GRAIN).into()) as usize;
        let places = Places::from_iter(
            places.iter().copied().filter(|&place| is_free(self.ring(place))).take(most),
        );
        let share = (places.len() > 1)
            .then(|| items.div_ceil(places.len() as u32).next_multiple_of(GRAIN))?;

        let mut outcome = Offer::NoSlot;
        for (place, start) in places.into_iter().zip((0..items).step_by(share as usize)) {
            let part = start..items.min(start.saturating_add(share));
            outcome = self.offer_to(place, (line, head), (part, Duration::ZERO), effort);
            // What is left then goes as any divided launch does.
            if !matches!(outcome, Offer::Taken) || self.needs_manager {
                break;
            }
        }
        Some(outcome)
    }

    /// A region that nobody needs, if another copy of a launch's image there would save more time than
    /// its load takes. While it is being loaded it is still the answer.
    pub(in crate::fabric) fn spare_region(
        &self,
        line: QueueId,
        head: &NextLaunch,
    ) -> Option<(usize, BitstreamKey)> {
        let images = &self.jobs.lines[line].images;
        let serving = || {
            self.regions.iter().flat_map(Region::rings).filter(|ring| images.contains(&ring.image))
        };
        let (first, count) = (serving().next()?, serving().count() as u32);
        let saved = self.time_alone(self.jobs[head.id].launch(), first)? / (count * (count + 1));
        let pays = head.behind.is_none()
            && self.site.board.info().load_keeps_memory
            && saved > 2 * (self.load_time? + LOAD_OVERHEAD);
        let is_needed = |image: ImageId| {
            self.jobs.lines.iter().any(|line| line.pending > 0 && line.images.contains(&image))
        };
        let files = &self.site.catalog.get()?.images()[first.image].bitstream;
        let mut spare = self.regions.iter().enumerate().filter(|&(index, region)| {
            pays && self.objection(index, first.image).is_none()
                && region.is_idle()
                && !region.rings().iter().any(|ring| is_needed(ring.image))
        });
        spare.find_map(|(index, _)| {
            Some((index, BitstreamKey { image: first.image, bitstream: *files.for_region(index)? }))
        })
    }

    /// How long a launch would take on one ring, if it can be spread and its image states a speed.
    fn time_alone(&self, launch: &Launch, ring: &Ring) -> Option<Duration> {
        let items = launch.plan.grid.items();
        let can_split = items >= 2 * u64::from(GRAIN)
            && ring.takes_parts()
            && launch.kernel.description.splits_freely();
        let speed = can_split
            .then(|| self.site.catalog.get()?.speed(ring.image, &launch.kernel))
            .flatten()?;
        Some(Duration::from_nanos((items * 1_000_000_000).checked_div(speed)?))
    }
}

//! Which image a line gets, which region it goes to, and whether that may be taken now.

use std::cmp::Reverse;
use std::time::Instant;

use almacl_kernels::Kernel;

use super::cache::BitstreamCache;
use super::catalog::{Catalog, ImageId};
use super::message::BitstreamKey;
use super::run_queue::{QueueId, RunQueue};
use super::scheduler::Scheduler;

/// How much is waiting for an image, whether or not it could run yet.
pub(super) fn demand_for(floor: &Scheduler, image: ImageId) -> usize {
    floor
        .jobs
        .lines
        .iter()
        .filter(|line| line.images.contains(&image))
        .map(|line| line.pending)
        .sum()
}

pub(super) struct Choice<'a> {
    pub floor: &'a Scheduler,
    pub catalog: &'a Catalog,
    pub shelf: &'a BitstreamCache,
    /// The lines that could run now.
    pub ready: &'a [QueueId],
    /// Regions that other lines have been promised.
    pub spoken_for: &'a [usize],
}

impl Choice<'_> {
    /// The image that serves the most pending launches, and then the fastest, in its cheapest region.
    pub(super) fn best(
        &self,
        images: &[ImageId],
        kernel: &Kernel,
    ) -> Option<(usize, BitstreamKey)> {
        let (Self { floor, catalog, shelf, spoken_for, .. }, now) = (self, Instant::now());
        let places = (0..floor.regions.len()).flat_map(|index| {
            images.iter().filter(move |&&image| floor.objection(index, image).is_none()).filter_map(
                move |&image| {
                    Some((
                        index,
                        BitstreamKey {
                            image,
                            bitstream: *catalog.images()[image].bitstream.for_region(index)?,
                        },
                    ))
                },
            )
        });
        places.min_by_key(|&(index, parcel)| {
            let region = &floor.regions[index];
            let place = (
                spoken_for.contains(&index),
                region.rings().iter().any(|ring| demand_for(floor, ring.image) > 0),
                self.holder_of(index, now).map(|holder| Reverse(holder.rank(now))),
                region.active().is_some(),
                region.active().is_none_or(|active| active.parcel.bitstream != parcel.bitstream),
                !region.is_idle(),
                region.last_use(),
                catalog.size_of_region(index),
            );
            (
                Reverse(demand_for(floor, parcel.image)),
                Reverse(catalog.speed(parcel.image, kernel)),
                place,
                !shelf.has_or_expects(parcel),
            )
        })
    }

    /// Whether a line that could run now may displace the image in a region.
    pub(super) fn may_displace(&self, line: &RunQueue, region: usize) -> bool {
        let now = Instant::now();
        let (Some(holder), Some(active)) =
            (self.holder_of(region, now), self.floor.regions[region].active())
        else {
            return true;
        };
        let (turn, since) = active.turn;
        let is_over = now - since
            >= turn.mul_f64((f64::from(holder.weight()) / f64::from(line.weight())).max(1.0));
        line.rank(now) <= holder.rank(now) && (is_over || line.priority > holder.priority)
    }

    /// The first of the lines that are using a region's image, and have more for it.
    fn holder_of(&self, region: usize, now: Instant) -> Option<&RunQueue> {
        let active = self.floor.regions[region].active()?;
        let lines = self.floor.jobs.lines.iter().enumerate();
        let busy = lines
            .filter(|(id, line)| self.ready.contains(id) || (line.pending > 0 && line.running > 0));
        busy.map(|(_, line)| line)
            .filter(|line| active.serves(|image| line.images.contains(&image)))
            .min_by_key(|line| line.rank(now))
    }
}

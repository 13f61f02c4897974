//! Which image a line gets, and which region it goes to.

use std::cmp::Reverse;

use super::catalog::{Catalog, ImageId};
use super::floor::Floor;
use super::message::Parcel;
use super::shelf::Shelf;
use crate::kernels::Kernel;

/// How much is waiting for an image, whether or not it could run yet.
pub(super) fn demand_for(floor: &Floor, image: ImageId) -> usize {
    floor
        .jobs
        .lines
        .iter()
        .filter(|line| line.images.contains(&image))
        .map(|line| line.pending)
        .sum()
}

pub(super) struct Choice<'a> {
    pub floor: &'a Floor,
    pub catalog: &'a Catalog,
    pub shelf: &'a Shelf,
    /// Regions that other lines have been promised.
    pub spoken_for: &'a [usize],
}

impl Choice<'_> {
    /// The image that serves the most pending launches, and then the fastest, in its cheapest region.
    pub(super) fn best(
        &self,
        images: &[ImageId],
        kernel: &Kernel,
        regions: impl Iterator<Item = usize>,
    ) -> Option<(usize, Parcel)> {
        let Self { floor, catalog, shelf, spoken_for } = self;
        let places = regions.flat_map(|index| {
            images.iter().filter_map(move |&image| {
                Some((
                    index,
                    Parcel {
                        image,
                        bitstream: *catalog.images()[image].bitstream.for_region(index)?,
                    },
                ))
            })
        });
        places.min_by_key(|&(index, parcel)| {
            let (region, speed) = (&floor.regions[index], catalog.speed(parcel.image, kernel));
            let place = (
                spoken_for.contains(&index),
                region.rings().iter().any(|ring| demand_for(floor, ring.image) > 0),
                region.active().is_some(),
                region.active().is_none_or(|active| active.bitstream != parcel.bitstream),
                !region.is_idle(),
                region.rings().iter().map(|ring| ring.last_use).max(),
            );
            (
                Reverse(demand_for(floor, parcel.image)),
                Reverse(speed),
                place,
                !shelf.has_or_expects(parcel),
            )
        })
    }
}

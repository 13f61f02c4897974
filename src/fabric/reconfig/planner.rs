//! Gathers the facts that the placement policy needs from the engine, and applies that policy.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::cache::BitstreamCache;
use super::placement::{self, Contender, LoadCost, Turn};
use crate::fabric::bitstream::BitstreamKey;
use crate::fabric::kernel::board_kernel::BitstreamSet;
use crate::fabric::recovery::availability::Availability;
use crate::fabric::sched::dispatcher::time_if_spreadable;
use crate::fabric::sched::job_table::NextLaunch;
use crate::fabric::sched::run_queue::RunQueue;

/// A bitstream, and the region that it is to go to.
#[derive(Clone)]
pub struct Placement {
    pub region: usize,
    pub key: BitstreamKey,
}

/// The cheapest way to load one of `bitstreams`. `reserved` lists the regions promised to others.
pub fn cheapest(
    view: Availability,
    cache: &BitstreamCache,
    bitstreams: &BitstreamSet,
    reserved: &[usize],
    now: Instant,
) -> Option<Placement> {
    let mut options = Vec::new();
    for (index, region) in view.regions.iter().enumerate() {
        for bitstream in bitstreams.iter() {
            let Some(key) = bitstream.key_for(index) else { continue };
            if view.objection(index, bitstream, now).is_some() {
                continue;
            }
            let cost = LoadCost {
                demand: Reverse(view.demand_for(bitstream)),
                recent_use: Reverse(view.recent_use_of(bitstream, index)),
                speed: Reverse(bitstreams.speed_in(bitstream)),
                is_reserved: reserved.contains(&index),
                is_in_demand: view.is_in_demand(region),
                holder: holder_of(view, index, now).map(|holder| Reverse(holder.rank)),
                is_occupied: region.logic().is_some(),
                needs_load: region.has_owner()
                    || region.logic().is_none_or(|logic| logic.key.file != key.file),
                is_busy: !region.is_idle(),
                last_use: region.last_use(),
                region_size: view.context.region_size(index),
                needs_fetch: !cache.has_requested(&key),
                kernel_count: bitstream.entry.kernels.len(),
            };
            options.push((cost, Placement { region: index, key }));
        }
    }
    let (_, placement) = options.into_iter().min_by(|first, second| first.0.cmp(&second.0))?;
    Some(placement)
}

/// Whether a queue that could run now may take a region, whose bitstream has had `turn`.
pub fn may_take(
    view: Availability,
    queue: &RunQueue,
    region: usize,
    turn: Option<Turn>,
    now: Instant,
) -> bool {
    match (holder_of(view, region, now), turn) {
        (Some(holder), Some(turn)) => {
            placement::may_displace(contender(queue, now), holder, turn, now)
        }
        _ => true,
    }
}

/// A region that nothing needs, if another copy of a launch's bitstream there would save more time than
/// its load takes. While that region is being loaded, it is still the answer.
pub fn spare_copy(view: Availability, next: &NextLaunch, load_time: Duration) -> Option<Placement> {
    let queue = &view.jobs.queues()[next.queue];
    let serving = || view.regions.rings().filter(|ring| queue.is_served_by(ring, view.regions));
    let first = serving().next()?;
    let time_alone = time_if_spreadable(view.jobs, next, first)?;
    if next.behind.is_some()
        || !view.context.load_keeps_memory()
        || !placement::another_copy_pays(time_alone, serving().count() as u32, load_time)
    {
        return None;
    }
    let now = Instant::now();
    view.regions.iter().enumerate().find_map(|(index, region)| {
        let is_spare = region.is_idle()
            && !view.is_in_demand(region)
            && view.objection(index, first.bitstream(), now).is_none();
        let key = first.bitstream().key_for(index).filter(|_| is_spare)?;
        Some(Placement { region: index, key })
    })
}

/// The first of the queues that are using a region's bitstream, and have more work for it.
fn holder_of(view: Availability, region: usize, now: Instant) -> Option<Contender> {
    let rings = view.regions[region].rings();
    let uses_region = |queue: &&RunQueue| {
        queue.is_active() && rings.iter().any(|ring| queue.is_served_by(ring, view.regions))
    };
    let users = view.jobs.queues().iter().map(|(_, queue)| queue).filter(uses_region);
    users.map(|queue| contender(queue, now)).min_by_key(|holder| holder.rank)
}

fn contender(queue: &RunQueue, now: Instant) -> Contender {
    Contender { rank: queue.rank(now), weight: queue.weight() }
}

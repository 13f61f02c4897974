//! Describes a board's regions for its operator.

use std::time::Instant;

use super::exec::regions::{Region, RegionState};
use super::recovery::availability::Availability;

pub fn describe_regions(view: Availability) -> Vec<almacl_device::RegionState> {
    view.regions.iter().enumerate().map(|(index, region)| describe(view, index, region)).collect()
}

fn describe(view: Availability, index: usize, region: &Region) -> almacl_device::RegionState {
    let running = region.rings().iter().find_map(|ring| ring.jobs().next());
    let queue = running.and_then(|job| view.jobs[job].queue).map(|id| &view.jobs.queues()[id]);
    let is_quarantined = view.health.objection(index, None, Instant::now()).is_some();
    let state = match region.state() {
        RegionState::Loading => "loading",
        RegionState::Stuck => "stuck",
        RegionState::Empty if is_quarantined => "set-aside",
        RegionState::Empty => "empty",
        RegionState::Loaded(_) if running.is_some() => "running",
        RegionState::Loaded(_) => "idle",
    };
    almacl_device::RegionState {
        state: state.to_owned(),
        image: region.rings().first().map(|ring| ring.bitstream().name().to_owned()),
        kernel: queue.map(|queue| queue.kernel.name.clone()),
        user: queue.and_then(|queue| Some(queue.share.as_ref()?.user.clone())),
    }
}

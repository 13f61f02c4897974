//! Questions about where a run queue's launches can run: in a loaded region, after a load, or on the CPU.

use std::time::Instant;

use almacl_device::{Fault, FaultKind};

use super::health::Health;
use crate::fabric::bitstream::Bitstream;
use crate::fabric::context::BoardContext;
use crate::fabric::exec::regions::{Region, Regions};
use crate::fabric::policy::Synthesis;
use crate::fabric::sched::job_table::JobTable;
use crate::fabric::sched::run_queue::RunQueue;

/// A read-only view of the engine.
#[derive(Clone, Copy)]
pub struct Availability<'a> {
    pub context: &'a BoardContext,
    pub jobs: &'a JobTable,
    pub regions: &'a Regions,
    pub health: &'a Health,
}

impl Availability<'_> {
    /// Whether a queue has pending launches that no ring can take.
    pub fn is_unserved(&self, queue: &RunQueue) -> bool {
        let mut rings = self.regions.rings();
        queue.pending() > 0
            && (!rings.any(|ring| queue.is_served_by(ring, self.regions))
                || self.regions.is_wiping_memory())
    }

    /// How many launches are waiting for a bitstream, whether or not they could start yet.
    pub fn demand_for(&self, bitstream: &Bitstream) -> usize {
        let queues = self.jobs.queues().iter().map(|(_, queue)| queue);
        queues.filter(|queue| queue.bitstreams.contains(bitstream)).map(RunQueue::pending).sum()
    }

    /// How many of the kernels in recent use a bitstream in `region` would run, that no other region does.
    pub fn recent_use_of(&self, bitstream: &Bitstream, region: usize) -> usize {
        let is_served_elsewhere = |queue: &RunQueue| {
            let mut others = self.regions.rings().filter(|ring| ring.id().region != region);
            others.any(|ring| queue.is_served_by(ring, self.regions))
        };
        let recent = self.jobs.queues().recent();
        recent.filter(|it| it.bitstreams.contains(bitstream) && !is_served_elsewhere(it)).count()
    }

    /// Whether any launch is waiting for what a region holds.
    pub fn is_in_demand(&self, region: &Region) -> bool {
        region.rings().iter().any(|ring| self.demand_for(ring.bitstream()) > 0)
    }

    /// Why a bitstream cannot be loaded into a region now.
    pub fn objection(&self, region: usize, bitstream: &Bitstream, now: Instant) -> Option<Fault> {
        let holds_all_regions =
            !self.context.load_keeps_memory() && self.regions.iter().any(Region::is_stuck);
        if holds_all_regions || self.regions[region].is_stuck() {
            let why = "an earlier load has not returned, and holds the region";
            return Some(Fault::new(FaultKind::Failed, why));
        }
        self.health.objection(region, Some(bitstream), now).cloned()
    }

    /// Why none of a queue's bitstreams can be loaded anywhere, if it has some and that is so.
    pub fn obstacle_to(&self, queue: &RunQueue, now: Instant) -> Option<Fault> {
        let mut last_objection = None;
        for bitstream in queue.bitstreams.iter() {
            for region in (0..self.regions.count()).filter(|&region| bitstream.fits(region)) {
                last_objection = Some(self.objection(region, bitstream, now)?);
            }
        }
        last_objection
    }

    /// Whether a queue's launches are to wait for a bitstream that is being built.
    pub fn awaits_synthesis(&self, queue: &RunQueue) -> bool {
        queue.bitstreams.is_empty()
            && queue.kernel.expects_bitstream()
            && (self.context.synthesis() == Synthesis::Wait
                || !self.context.policy.may_use_cpu(&queue.kernel))
    }

    /// Whether a queue's launches are to run on the CPU for now, because no load would help them
    /// or be worth its time.
    pub fn runs_on_cpu(&self, queue: &RunQueue) -> bool {
        self.is_unserved(queue)
            && self.context.policy.may_use_cpu(&queue.kernel)
            && !self.awaits_synthesis(queue)
            && (queue.bitstreams.is_empty()
                || self.health.outage().is_some()
                || self.obstacle_to(queue, Instant::now()).is_some()
                || self.spares_a_load(queue))
    }

    /// Whether a queue's next launch is better off on the CPU than displacing a bitstream that is in use.
    /// A simulator is there to show the hardware's results, and a daemon does not meter its CPU.
    pub fn spares_a_load(&self, queue: &RunQueue) -> bool {
        let items = queue.first().map_or(0, |id| {
            let shape = &self.jobs[id].launch().shape;
            shape.items_in(&shape.all_units())
        });
        let is_in_use = |region: &Region| {
            let serves = |queue: &RunQueue| {
                region.rings().iter().any(|ring| queue.is_served_by(ring, self.regions))
            };
            self.jobs.queues().recent().any(serves)
        };
        let fits = |index| queue.bitstreams.iter().any(|bitstream| bitstream.fits(index));
        queue.detour().is_cheaper_than(self.regions.shortest_load(), items)
            && !self.context.board.is_simulated()
            && !self.context.is_shared()
            && self.regions.iter().enumerate().all(|(index, it)| !fits(index) || is_in_use(it))
    }
}

//! Gives runnable launches to the rings whose bitstreams can run them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use almacl_device::{Fault, FaultKind};
use smallvec::SmallVec;

use super::job_table::{JobTable, NextLaunch};
use super::run_queue::RunQueue;
use super::slicing::{self, FEWEST_MEASURED};
use crate::fabric::context::{BoardContext, Effort};
use crate::fabric::exec::dispatch::DispatchRequest;
use crate::fabric::exec::record::RingId;
use crate::fabric::exec::regions::{HardwareError, Regions};
use crate::fabric::exec::ring::{Ring, SubmitError};
use crate::fabric::exec::slice::Slice;
use crate::fabric::incidents::{Incident, Incidents};
use crate::fabric::kernel::plan::LaunchShape;
use crate::fabric::memory::error::MemoryError;
use crate::fabric::memory::manager::MemoryManager;
use crate::trace;

/// How long a slice should take. A ring is given more only while it holds less than two slices' worth,
/// which bounds how long an urgent launch waits.
const CONTESTED_SLICE: Duration = Duration::from_micros(400);
const CHECKPOINTED_SLICE: Duration = Duration::from_millis(1);
const SIMULATED_SLICE: Duration = Duration::from_millis(200);
/// A slice whose checkpoint copies whole buffers runs this long for each byte of them, so that the
/// copies take the smaller part of the time.
const NANOSECONDS_PER_CHECKPOINTED_BYTE: u64 = 4;

type Rings = SmallVec<[RingId; 4]>;

/// What reconfiguration asks of the dispatcher.
pub trait DispatchGate {
    /// Whether a region may be given work. One that is being drained for a load may not.
    fn is_open(&self, region: usize) -> bool;

    /// Whether a launch should wait for another copy of its bitstream, so that it can be spread.
    fn awaits_another_copy(&self, jobs: &JobTable, regions: &Regions, next: &NextLaunch) -> bool;
}

/// One round of dispatching, with the parts of the engine that it needs.
pub struct Dispatcher<'a, G> {
    pub context: &'a BoardContext,
    pub jobs: &'a mut JobTable,
    pub regions: &'a mut Regions,
    pub memory: &'a mut MemoryManager,
    pub incidents: &'a mut Incidents,
    pub gate: G,
    pub effort: Effort,
    /// Set if something is left that only the manager can do.
    pub needs_manager: &'a mut bool,
}

/// What became of an attempt to start the launch at the front of a queue.
#[derive(PartialEq, Eq)]
enum Attempt {
    /// It has started, or has left the queue in another way.
    Progressed,
    NoFreeRing,
    /// It waits for memory, which younger launches must not keep taking meanwhile.
    NoMemory,
    /// It waits for bytes that another thread is moving, and other queues need not.
    AwaitsMove,
}

/// How well a ring suits a launch: the least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RingCost {
    /// The region has run this slice before, and a second opinion should come from another.
    has_run_it: bool,
    bank_moves: usize,
    dispatches: usize,
}

impl<G: DispatchGate> Dispatcher<'_, G> {
    /// Fills the open rings. After an error, the engine recovers and then dispatches again.
    pub fn run(&mut self) -> Result<(), HardwareError> {
        // A bit for each region that has been checked in this round.
        let mut checked_regions = 0_u32;
        'rank_queues: loop {
            let queues = self.jobs.queues().runnable();
            for &queue in &queues {
                while let Some(next) = self.jobs.next_startable(queue, self.memory) {
                    let rings = self.rings_for(&next);
                    for ring in &rings {
                        if checked_regions & 1 << ring.region == 0 {
                            let checked = self.regions.check_unless_recent(ring.region);
                            checked.map_err(HardwareError::BoardLost)?;
                            checked_regions |= 1 << ring.region;
                        }
                    }
                    match self.start(&next, &rings)? {
                        // Starting a slice may have changed whose turn it is.
                        Attempt::Progressed if queues.len() > 1 && self.context.is_contested() => {
                            continue 'rank_queues;
                        }
                        Attempt::Progressed => {}
                        Attempt::NoFreeRing | Attempt::AwaitsMove => break,
                        Attempt::NoMemory => return Ok(()),
                    }
                }
            }
            return Ok(());
        }
    }

    /// The rings that suit a launch best, the emptiest first. A slot in a busy ring comes free sooner
    /// than a buffer moves to another bank, so rings that would need more such moves are left out.
    fn rings_for(&self, next: &NextLaunch) -> Rings {
        let queue = &self.jobs.queues()[next.queue];
        let mut rings = Rings::new();
        for ring in self.regions.rings() {
            // AFOCL's firmware, which takes no slices, may start a packet before the last has finished.
            let keeps_order =
                next.behind.is_none_or(|(_, id)| id == ring.id() && ring.takes_slices());
            if keeps_order
                && queue.is_served_by(ring, self.regions)
                && self.gate.is_open(ring.id().region)
            {
                rings.push(ring.id());
            }
        }
        if rings.len() > 1 {
            rings.sort_by_key(|&ring| self.cost_of(ring, next));
            let best = self.cost_of(rings[0], next);
            rings.retain(|&mut ring| {
                RingCost { dispatches: best.dispatches, ..self.cost_of(ring, next) } == best
            });
        }
        rings
    }

    fn cost_of(&self, id: RingId, next: &NextLaunch) -> RingCost {
        let ring = self.regions.ring(id);
        RingCost {
            has_run_it: self.earlier_runs(next).any(|region| region == id.region),
            bank_moves: ring.bank_moves_for(&self.jobs[next.id].launch().shape, self.memory),
            dispatches: ring.len(),
        }
    }

    /// The regions whose results for the launch's next slice wait for a second run.
    fn earlier_runs(&self, next: &NextLaunch) -> impl Iterator<Item = usize> {
        let split = self.jobs[next.id].state.split();
        split.into_iter().flat_map(|split| split.regions_awaiting_agreement(next.units.start))
    }

    fn start(&mut self, next: &NextLaunch, rings: &[RingId]) -> Result<Attempt, HardwareError> {
        let runs_short_slices = self.context.runs_short_slices();
        let may_spread = !runs_short_slices
            && !rings.is_empty()
            && next.behind.is_none()
            && !next.is_split
            && (rings.len() > 1 || self.regions.count() > 1);
        if may_spread && let Some(attempt) = self.spread(next, rings)? {
            return Ok(attempt);
        }
        for &ring in rings {
            let slice = if runs_short_slices {
                self.short_slice(next, self.regions.ring(ring))
            } else {
                Some((next.units.clone(), Duration::ZERO))
            };
            let Some((units, estimate)) = slice else { continue };
            let attempt = self.submit(ring, next, units, estimate)?;
            if attempt != Attempt::NoFreeRing {
                return Ok(attempt);
            }
        }
        Ok(Attempt::NoFreeRing)
    }

    /// Divides a large launch between the idle rings. Returns `None` if it should go to one as a whole.
    fn spread(
        &mut self,
        next: &NextLaunch,
        rings: &[RingId],
    ) -> Result<Option<Attempt>, HardwareError> {
        let first = self.regions.ring(rings[0]);
        let Some(time) = time_if_spreadable(self.jobs, next, first) else { return Ok(None) };
        if self.gate.awaits_another_copy(self.jobs, self.regions, next) {
            *self.needs_manager |= self.effort == Effort::Light;
            return Ok(Some(Attempt::NoFreeRing));
        }
        let is_free = |ring: &Ring| {
            ring.is_empty()
                && ring.bitstream() == first.bitstream()
                && ring.banks() == first.banks()
        };
        let free: Rings =
            rings.iter().copied().filter(|&ring| is_free(self.regions.ring(ring))).collect();
        let &LaunchShape { unit_count, items_per_unit, .. } = &self.jobs[next.id].launch().shape;
        let Some(share) = slicing::spread_share(unit_count, items_per_unit, time, free.len())
        else {
            return Ok(None);
        };
        let mut attempt = Attempt::NoFreeRing;
        for (ring, start) in free.into_iter().zip((0..unit_count).step_by(share as usize)) {
            let units = start..unit_count.min(start.saturating_add(share));
            attempt = self.submit(ring, next, units, Duration::ZERO)?;
            // Any units that are left then go as those of any split launch do.
            let is_next = self.jobs.queues()[next.queue].first() == Some(next.id);
            if attempt != Attempt::Progressed || !is_next {
                break;
            }
        }
        Ok(Some(attempt))
    }

    /// The units that a ring should get now, if any, and how long they should take.
    fn short_slice(&self, next: &NextLaunch, ring: &Ring) -> Option<(Range<u32>, Duration)> {
        let shape = &self.jobs[next.id].launch().shape;
        let time = self.slice_time(shape);
        if ring.queued_time() >= 2 * time {
            return None;
        }
        let queue = &self.jobs.queues()[next.queue];
        let items = queue.throughput().items_in(time, queue.bitstreams.speed_in(ring.bitstream()));
        let units_per_slice = shape.units_for(items);
        let Range { start, mut end } = next.units;
        // A second run must cover the same units as the first.
        if ring.takes_slices() && self.earlier_runs(next).next().is_none() {
            end = end.min(start.saturating_add(units_per_slice));
        }
        Some((start..end, slicing::estimate_time(end - start, units_per_slice, time)))
    }

    fn slice_time(&self, shape: &LaunchShape) -> Duration {
        let time = if self.context.board.is_simulated() {
            SIMULATED_SLICE
        } else if self.context.is_contested() {
            CONTESTED_SLICE
        } else {
            CHECKPOINTED_SLICE
        };
        if !self.memory.keeps_copies() {
            return time;
        }
        // An empty slice writes only the buffers that every checkpoint copies whole.
        let bytes: u64 = shape.written_by(&(0..0)).map(|(_, range)| range.end - range.start).sum();
        time.max(Duration::from_nanos(bytes * NANOSECONDS_PER_CHECKPOINTED_BYTE))
    }

    fn submit(
        &mut self,
        ring: RingId,
        next: &NextLaunch,
        units: Range<u32>,
        estimate: Duration,
    ) -> Result<Attempt, HardwareError> {
        let job = &self.jobs[next.id];
        let slice = Slice { job: next.id, launch: job.launch().clone(), units };
        let is_split = !slice.is_whole() || next.is_split || self.memory.keeps_copies();
        let is_exclusive =
            is_split && slice.launch.shape.needs_exclusive_slices(self.memory.keeps_copies());
        if (is_split && next.behind.is_some()) || (is_exclusive && next.has_slices_in_flight) {
            return Ok(Attempt::NoFreeRing);
        }
        if !slice.is_whole() && !self.regions.ring(ring).takes_slices() {
            let why = "the image that is loaded cannot take it up midway";
            self.fall_back(next, Fault::new(FaultKind::DeviceMemory, why));
            return Ok(Attempt::Progressed);
        }
        let end = slice.units.end;
        let is_measured = !estimate.is_zero() && slice.item_count() >= FEWEST_MEASURED.into();
        let is_measured = is_measured || self.jobs.queues()[next.queue].detour().needs_timing();
        let request = DispatchRequest {
            is_timed: job.is_timed || trace::is_on() || is_measured || !slice.is_whole(),
            leader: next.behind.map(|(leader, _)| leader),
            slice,
            estimate,
        };
        let error = match self.regions.submit(ring, request, self.memory, self.effort) {
            Ok(()) => None,
            Err(SubmitError::Hardware { fault, is_in_ring: true }) => Some(fault),
            Err(SubmitError::Hardware { fault, is_in_ring: false }) => {
                return Err(HardwareError::failure(ring, fault));
            }
            Err(SubmitError::Busy) => return Ok(Attempt::NoFreeRing),
            Err(SubmitError::Memory(error)) => return Ok(self.handle_memory_error(next, error)),
        };

        if let Some(user) = &self.jobs.queues()[next.queue].share {
            self.regions.note_user(ring, user);
        }
        if is_split {
            self.jobs.start_slice(next.id, end, is_exclusive);
        } else {
            self.jobs.start_whole(next.id, ring);
        }
        if self.regions.ring(ring).len() == 1 {
            self.jobs.mark_started(next.id);
        }
        if self.context.is_contested() {
            self.report_preemptions(ring.region, next);
        }
        match error {
            Some(fault) => Err(HardwareError::failure(ring, fault)),
            None => Ok(Attempt::Progressed),
        }
    }

    fn handle_memory_error(&mut self, next: &NextLaunch, error: MemoryError) -> Attempt {
        match error {
            MemoryError::InUse => return Attempt::NoMemory,
            MemoryError::Moving => return Attempt::AwaitsMove,
            MemoryError::NeedsManager => {
                *self.needs_manager = true;
                return Attempt::NoMemory;
            }
            MemoryError::Failed(fault) if fault.kind == FaultKind::DeviceMemory => {
                self.fall_back(next, fault);
            }
            MemoryError::Failed(fault) => self.jobs.refuse(next.id, fault),
        }
        Attempt::Progressed
    }

    /// Sends a launch that the board has turned out unable to run to the CPU, if that is allowed.
    fn fall_back(&mut self, next: &NextLaunch, why: Fault) {
        if self.context.policy.may_use_cpu(&self.jobs[next.id].launch().kernel) {
            self.jobs.send_to_cpu(next.id, why);
            *self.needs_manager = true;
        } else {
            self.jobs.refuse(next.id, why);
        }
    }

    /// Tells the launches that were running in a region that `urgent` has come between their slices.
    fn report_preemptions(&mut self, region: usize, urgent: &NextLaunch) {
        let queues = self.jobs.queues();
        let priority = queues[urgent.queue].priority;
        let user_of = |queue: &RunQueue| queue.share.as_ref().map(Arc::as_ptr);
        let user = user_of(&queues[urgent.queue]);
        let less_urgent = queues.iter().filter(|(_, queue)| queue.priority < priority);
        let first_of = |(_, queue): (_, &RunQueue)| Some((queue.first()?, user_of(queue) == user));
        for (id, is_same_user) in Vec::from_iter(less_urgent.filter_map(first_of)) {
            let mut in_region = self.regions[region].rings().iter().flat_map(Ring::jobs);
            let Some(split) = self.jobs.split_mut(id) else { continue };
            let has_run_here = in_region.any(|job| job == id)
                || split.records().iter().any(|record| record.region() == Some(region));
            if has_run_here && !split.was_preempted {
                split.was_preempted = true;
                let sentence = format!(
                    "{} has made way in region {region} for {}, whose priority is higher",
                    self.jobs[id].launch().name(),
                    if is_same_user {
                        self.jobs[urgent.id].launch().name()
                    } else {
                        "another user's launch"
                    },
                );
                self.incidents.report(self.jobs.sink(Some(id)), Incident::Preemption, sentence);
            }
        }
    }
}

/// How long a launch would take on one ring, if it can be spread and its bitstream states a speed.
pub fn time_if_spreadable(jobs: &JobTable, next: &NextLaunch, ring: &Ring) -> Option<Duration> {
    let shape = &jobs[next.id].launch().shape;
    if shape.is_sequential || !ring.takes_slices() {
        return None;
    }
    let speed = jobs.queues()[next.queue].bitstreams.speed_in(ring.bitstream())?;
    slicing::time_alone(shape.items_in(&shape.all_units()), speed)
}

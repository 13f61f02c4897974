//! The launches in flight on one accelerator, from dispatch to their end.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bitstream_db::{About, Image};
use serde_json::json;

use super::catalog::ImageId;
use super::flight::Flight;
use super::jobs::{JobId, Jobs, RingId};
use super::memory::Memory;
use super::operands::{self, Reach};
use super::site::Site;
use crate::almaif::{Accelerator, AlmaifError};
use crate::boards::{BoardError, Window};
use crate::device::{Fault, FaultKind, Launch};
use crate::trace::{self, Activity};

/// Without interrupts, the pause between polls grows with the wait, within these bounds.
const POLL: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(10)..=Duration::from_millis(1);
/// With interrupts, only the deadline needs watching.
const WATCH: Duration = Duration::from_millis(50);

pub(super) struct Ring {
    pub id: RingId,
    pub image: ImageId,
    image_name: String,
    clock_mhz: u64,
    has_interrupts: bool,
    reach: Reach,
    slice_items: Option<u32>,
    flights: VecDeque<Flight>,
    /// When the oldest flight could first have started.
    pub free_since: Instant,
    wants_room: bool,
    last_poll: Instant,
    stalled_for: Duration,
}

pub(super) enum Offer {
    Taken,
    /// The ring is full.
    NoSlot,
    /// Launches in flight hold the memory that this one needs.
    NoMemory,
    /// The launch cannot run, though the region is sound.
    Refused(Fault),
}

impl Ring {
    pub(super) fn new(
        site: &Site,
        (id, window): (RingId, &Window),
        (image, entry): (ImageId, &Image),
        accelerator: Accelerator,
    ) -> Self {
        let stated =
            entry.about.properties.get(About::CLOCK_MHZ).and_then(|rate| rate.parse().ok());
        Self {
            id,
            image,
            image_name: entry.name.clone(),
            clock_mhz: stated.unwrap_or(site.board.info().clock_mhz.into()),
            has_interrupts: window.has_interrupts,
            slice_items: site.slice_items.filter(|_| accelerator.takes_slices()),
            reach: Reach::new(accelerator, window.banks.clone()),
            flights: VecDeque::new(),
            free_since: Instant::now(),
            wants_room: false,
            last_poll: Instant::now(),
            stalled_for: Duration::ZERO,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub(super) fn can_chain(&self) -> bool {
        self.reach.can_chain()
    }

    pub(super) fn reset(&self) -> Result<(), BoardError> {
        self.reach.accelerator.reset()
    }

    /// Whether it still holds the logic that we started, as far as the logic itself can show.
    pub(super) fn is_sealed(&self) -> Result<bool, BoardError> {
        self.reach.accelerator.is_sealed()
    }

    /// The less, the better a launch would do here.
    pub(super) fn cost_of(&self, launch: &Launch, memory: &Memory) -> (usize, usize) {
        (self.reach.moves_for(memory, launch), self.flights.len())
    }

    /// Tries to put a launch in the ring. An error means that the region is not to be trusted.
    pub(super) fn offer(
        &mut self,
        job: JobId,
        jobs: &mut Jobs,
        memory: &mut Memory,
    ) -> Result<Offer, Fault> {
        if self.flights.back().is_some_and(Flight::has_more) {
            return Ok(Offer::NoSlot);
        }
        if self.is_empty() && !self.wants_room {
            self.last_poll = Instant::now();
        }
        self.wants_room = !self.reach.accelerator.has_room()?;
        if self.wants_room {
            return Ok(Offer::NoSlot);
        }
        let launch = jobs.launch(job);
        if let Err(fault) = operands::check_inputs(memory, launch) {
            // A launch in flight may be about to write those bytes anew.
            return Ok(if self.is_empty() { Offer::Refused(fault) } else { Offer::NoSlot });
        }
        let (arguments, hold) = match self.reach.prepare(memory, launch) {
            Ok(Some(prepared)) => prepared,
            Ok(None) => return Ok(Offer::NoMemory),
            Err(fault) if fault.kind == FaultKind::BoardLost => return Err(fault),
            Err(fault) => return Ok(Offer::Refused(fault)),
        };
        let mut flight = Flight::new(job, hold, launch, arguments, self.slice_items);
        let outcome = flight.dispatch(&mut self.reach.accelerator);
        if let Err(error @ (AlmaifError::Pointer(_) | AlmaifError::Arguments { .. })) = outcome {
            self.reach.release(memory, flight.hold);
            return Ok(Offer::Refused(error.into()));
        }
        // Even after an error the packet may be live, so the launch counts as in flight.
        self.flights.push_back(flight);
        jobs.enter_ring(job, self.id);
        if self.flights.len() == 1 {
            self.stalled_for = Duration::ZERO;
            jobs.started(job);
        }
        Ok(outcome.map(|()| Offer::Taken)?)
    }

    /// Notes which launches are done, and fails if none has been for too long.
    pub(super) fn poll(&mut self, site: &Site) -> Result<(), Fault> {
        // Time during which this process was stopped is not the accelerator's.
        let waited = self.last_poll.elapsed().min(2 * WATCH);
        self.last_poll = Instant::now();
        if !self.is_empty() || self.wants_room {
            self.stalled_for += waited;
        }
        for flight in self.flights.iter_mut().filter(|flight| !flight.is_done()) {
            if flight.advance(&mut self.reach.accelerator)? {
                self.stalled_for = Duration::ZERO;
            }
            if !flight.is_done() {
                break;
            }
        }
        self.wants_room = self.wants_room && !self.reach.accelerator.has_room()?;
        if self.stalled_for > site.run_timeout {
            let limit = site.run_timeout.as_millis();
            let message = format!(
                "the accelerator finished nothing in {limit} ms (the board option run-timeout-ms)"
            );
            return Err(Fault::new(FaultKind::Failed, message));
        }
        Ok(())
    }

    /// How soon this ring needs another poll.
    pub(super) fn patience(&self) -> Option<Duration> {
        match (self.is_empty(), self.wants_room) {
            (true, false) => None,
            (false, _) if self.has_interrupts => Some(WATCH),
            _ => Some((self.stalled_for / 8).clamp(*POLL.start(), *POLL.end())),
        }
    }

    /// Ends the launches that `poll` found done. No result is believed unless the region still has
    /// this stamp.
    pub(super) fn retire(
        &mut self,
        site: &Site,
        jobs: &mut Jobs,
        memory: &mut Memory,
        stamp: Option<u128>,
    ) -> Result<(), Fault> {
        while let Some(Flight { job, hold, dispatched, completion, packets, .. }) =
            self.flights.front().filter(|flight| flight.is_done())
        {
            let launch = jobs.launch(*job);
            let mut outcome = match completion.succeeded && !jobs.is_doomed(*job) {
                true => self.reach.collect(memory, launch, hold),
                false => Err(Fault::new(FaultKind::Failed, "the accelerator reported a failure")),
            };
            site.confirm(self.id.0, stamp, || self.is_sealed())?;
            let start = self.free_since.max(*dispatched);
            let measured = completion.cycles.and_then(|cycles| self.duration_of(cycles));
            let now = Instant::now();
            let end = measured.map_or(now, |measured| start + measured.min(now - start));
            trace::record(
                site.number,
                Activity::Kernel { region: self.id.0, instance: self.id.1 },
                &launch.kernel.description.name,
                start..end,
                || {
                    let items = launch.plan.grid.items();
                    json!({ "ran_on": "board", "region": self.id.0, "instance": self.id.1, "image": self.image_name, "items": items, "packets": packets, "cycles": completion.cycles, "ok": outcome.is_ok() })
                },
            );
            self.free_since = end;
            outcome = outcome.map_err(|fault| self.blame(&launch.kernel.description.name, fault));
            self.land(jobs, memory, outcome.map(|()| start..end));
            if let Some(next) = self.flights.front() {
                jobs.started(next.job);
            }
        }
        Ok(())
    }

    /// Fails every launch in flight. The accelerator must have been stopped, or be gone.
    pub(super) fn abort(mut self, jobs: &mut Jobs, memory: &mut Memory, fault: &Fault) {
        while let Some(flight) = self.flights.front() {
            let fault = self.blame(&jobs.launch(flight.job).kernel.description.name, fault.clone());
            self.land(jobs, memory, Err(fault));
        }
    }

    fn land(
        &mut self,
        jobs: &mut Jobs,
        memory: &mut Memory,
        outcome: Result<std::ops::Range<Instant>, Fault>,
    ) {
        let Some(flight) = self.flights.pop_front() else { return };
        operands::settle_outputs(memory, jobs.launch(flight.job), outcome.is_ok());
        self.reach.release(memory, flight.hold);
        jobs.end(flight.job, outcome);
    }

    fn duration_of(&self, cycles: u64) -> Option<Duration> {
        cycles.checked_mul(1000)?.checked_div(self.clock_mhz).map(Duration::from_nanos)
    }

    fn blame(&self, kernel: &str, fault: Fault) -> Fault {
        fault.during(format!("{kernel} failed in region {}", self.id.0))
    }
}

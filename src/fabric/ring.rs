//! The launches in flight on one accelerator, from dispatch to their end.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use bitstream_db::{About, Image};
use serde_json::json;

use super::catalog::ImageId;
use super::flight::Flight;
use super::floor::Effort;
use super::jobs::{JobId, Jobs, RingId};
use super::memory::{Memory, Obstacle};
use super::operands::{self, Reach};
use super::site::Site;
use crate::almaif::Accelerator;
use crate::boards::{BoardError, Window};
use crate::device::{Fault, FaultKind, Launch, Outcome};
use crate::trace::{self, Activity};

/// Without interrupts, the pause between polls grows with the wait, within these bounds.
const POLL: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(10)..=Duration::from_millis(1);
/// With interrupts, only the deadline needs watching.
pub(super) const WATCH: Duration = Duration::from_millis(50);

pub(super) struct Ring {
    pub id: RingId,
    pub image: ImageId,
    image_name: String,
    clock_mhz: u64,
    has_interrupts: bool,
    pub reach: Reach,
    slice_items: Option<u32>,
    flights: VecDeque<Flight>,
    /// When the last launch that was timed ended.
    free_since: Instant,
    /// The number of commands that had ended on the board when this was last used.
    pub last_use: u64,
    wants_room: bool,
    /// When the watchdog last looked, unless there has been progress since.
    watched: Option<Instant>,
    stalled_for: Duration,
}

pub(super) enum Offer {
    Taken,
    /// The ring is full.
    NoSlot,
    NoMemory(Obstacle),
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
            last_use: 0,
            wants_room: false,
            watched: None,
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

    /// Tries to put a launch, or a part of one, in the ring. An error means that the region is not to be
    /// trusted.
    pub(super) fn offer(
        &mut self,
        (job, part): (JobId, Option<Range<u32>>),
        jobs: &mut Jobs,
        memory: &mut Memory,
        effort: Effort,
    ) -> Result<Offer, Fault> {
        if self.flights.back().is_some_and(Flight::has_more) {
            return Ok(Offer::NoSlot);
        }
        self.wants_room = !self.reach.accelerator.has_room()?;
        if self.wants_room {
            return Ok(Offer::NoSlot);
        }
        let (launch, is_timed) = jobs.launch(job);
        if let Err(fault) = operands::check_inputs(memory, launch) {
            // A launch in flight may be about to write those bytes anew.
            return Ok(if self.is_empty() { Offer::Refused(fault) } else { Offer::NoSlot });
        }
        let (arguments, hold) = match self.reach.prepare(memory, launch, effort) {
            Ok(Ok(prepared)) => prepared,
            Ok(Err(obstacle)) => return Ok(Offer::NoMemory(obstacle)),
            Err(fault) if fault.kind == FaultKind::BoardLost => return Err(fault),
            Err(fault) => return Ok(Offer::Refused(fault)),
        };
        let items = part.clone().unwrap_or(0..launch.plan.grid.items() as u32);
        let mut flight = Flight::new(
            job,
            launch.clone(),
            hold,
            items,
            is_timed || trace::is_on(),
            self.slice_items,
        );
        let outcome = flight.dispatch(&mut self.reach.accelerator, &arguments);
        // Even after an error the packet may be live, so the launch counts as in flight.
        self.flights.push_back(flight);
        if part.is_some() {
            jobs.add_part(job)
        } else {
            jobs.enter_ring(job, self.id)
        }
        if self.flights.len() == 1 {
            self.note_progress();
            jobs.started(job);
        }
        Ok(outcome.map(|()| Offer::Taken)?)
    }

    /// Notes which launches are done. Returns whether anything has moved.
    pub(super) fn poll(&mut self) -> Result<bool, Fault> {
        let mut has_moved = false;
        for flight in self.flights.iter_mut().filter(|flight| !flight.is_done()) {
            has_moved |= flight.advance(&mut self.reach.accelerator)?;
            if !flight.is_done() {
                break;
            }
        }
        if self.wants_room && self.reach.accelerator.has_room()? {
            (self.wants_room, has_moved) = (false, true);
        }
        if has_moved {
            self.note_progress();
        }
        Ok(has_moved)
    }

    /// Fails if nothing has moved for too long. Returns whether it is time to see if the board is there.
    pub(super) fn watch(&mut self, site: &Site) -> Result<bool, Fault> {
        if self.is_empty() && !self.wants_room {
            return Ok(false);
        }
        let (now, periods) =
            (Instant::now(), |time: Duration| time.as_micros() / WATCH.as_micros());
        // Time during which this process was stopped is not the accelerator's.
        let waited =
            self.watched.replace(now).map_or(Duration::ZERO, |then| (now - then).min(2 * WATCH));
        self.stalled_for += waited;
        if self.stalled_for > site.run_timeout {
            let limit = site.run_timeout.as_millis();
            let message = format!(
                "the accelerator finished nothing in {limit} ms (the board option run-timeout-ms)"
            );
            return Err(Fault::new(FaultKind::Failed, message));
        }
        Ok(periods(self.stalled_for) > periods(self.stalled_for - waited))
    }

    /// How soon this ring needs another poll.
    pub(super) fn patience(&self) -> Option<Duration> {
        match (self.is_empty(), self.wants_room) {
            (true, false) => None,
            (false, _) if self.has_interrupts => Some(WATCH),
            _ => Some((self.stalled_for / 8).clamp(*POLL.start(), *POLL.end())),
        }
    }

    /// Ends the launches that `poll` found done, as long as the region has this stamp. A completion word
    /// vouches for the logic that wrote it, so only what is read back afterwards needs the seal.
    pub(super) fn retire(
        &mut self,
        site: &Site,
        jobs: &mut Jobs,
        memory: &mut Memory,
        stamp: Option<u128>,
    ) -> Result<(), Fault> {
        site.confirm(self.id.0, stamp, || Ok(true))?;
        while let Some(flight) = self.flights.front().filter(|flight| flight.is_done()) {
            let outcome = match flight.completion.succeeded && !jobs.is_doomed(flight.job) {
                true => self.reach.collect(memory, &flight.launch, &flight.hold),
                false => Err(Fault::new(FaultKind::Failed, "the accelerator reported a failure")),
            };
            if !self.can_chain() {
                site.confirm(self.id.0, stamp, || self.is_sealed())?;
            }
            let ran = flight
                .dispatched
                .map(|dispatched| self.record(site, flight, dispatched, outcome.is_ok()));
            self.free_since = ran.as_ref().map_or(self.free_since, |ran| ran.end);
            self.land(jobs, memory, outcome.map(|()| ran));
            if let Some(next) = self.flights.front() {
                jobs.started(next.job);
            }
        }
        self.last_use = jobs.ended;
        Ok(())
    }

    /// Fails every launch in flight. The accelerator must have been stopped, or be gone.
    pub(super) fn abort(mut self, jobs: &mut Jobs, memory: &mut Memory, fault: &Fault) {
        while !self.is_empty() {
            self.land(jobs, memory, Err(fault.clone()));
        }
    }

    fn land(&mut self, jobs: &mut Jobs, memory: &mut Memory, outcome: Outcome) {
        let Some(Flight { job, launch, hold, .. }) = self.flights.pop_front() else { return };
        let name = &launch.kernel.description.name;
        let outcome =
            outcome.map_err(|fault| fault.during(format!("{name} failed in region {}", self.id.0)));
        self.reach.release(memory, &launch, hold);
        if jobs.end_part(job) {
            operands::settle_outputs(memory, &launch, outcome.is_ok() && !jobs.is_doomed(job));
            jobs.end(job, outcome);
        } else if let Err(fault) = outcome {
            jobs.doom(job, fault);
        }
    }

    /// Works out when a flight ran, and traces it.
    fn record(
        &self,
        site: &Site,
        flight: &Flight,
        dispatched: Instant,
        is_ok: bool,
    ) -> Range<Instant> {
        let (start, now, cycles) =
            (self.free_since.max(dispatched), Instant::now(), flight.completion.cycles);
        let measured =
            cycles.and_then(|cycles| cycles.checked_mul(1000)?.checked_div(self.clock_mhz));
        let end = measured
            .map_or(now, |nanoseconds| start + Duration::from_nanos(nanoseconds).min(now - start));
        let ((region, instance), name) = (self.id, &flight.launch.kernel.description.name);
        trace::record(site.number, Activity::Kernel { region, instance }, name, start..end, || {
            json!({
                "ran_on": "board", "region": region, "instance": instance, "image": self.image_name,
                "items": flight.items.len(), "packets": flight.packets, "cycles": cycles, "ok": is_ok,
            })
        });
        start..end
    }

    fn note_progress(&mut self) {
        (self.watched, self.stalled_for) = (None, Duration::ZERO);
    }
}

//! The launches in flight on one accelerator, and the watchdog over them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind};
use almaif::Accelerator;
use bitstream_db::{About, Image};

use super::catalog::ImageId;
use super::context::BoardContext;
use super::dispatch::{Dispatch, DispatchRequest};
use super::jobs::RingId;
use super::memory::{Memory, Obstacle};
use super::operands::{self, Reach};
use super::record::ExecutionRecord;
use super::scheduler::Effort;
use crate::boards::{BoardError, Window};
use crate::fabric::work::Launch;

/// Without interrupts, the pause between polls grows with the wait, within these bounds.
const POLL: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(10)..=Duration::from_millis(1);
/// With interrupts, only the deadlines need watching.
pub(super) const WATCH: Duration = Duration::from_millis(50);
/// Even an accelerator that shows progress may be going round in circles.
const LONGEST_PACKET: Duration = Duration::from_hours(1);

pub(super) struct Ring {
    pub id: RingId,
    pub image: ImageId,
    pub image_name: Arc<str>,
    clock_mhz: u64,
    has_interrupts: bool,
    /// Its guard allows only the running launch's buffers.
    is_confined: bool,
    pub reach: Reach,
    slice_items: Option<u32>,
    pub flights: VecDeque<Dispatch>,
    /// The sum of their estimates.
    pub load: Duration,
    /// When the last flight that was timed ended.
    free_since: Instant,
    /// A count of the board's, which rises with each use.
    pub last_use: u64,
    wants_room: bool,
    /// A packet has failed. The ring takes no more, and is left to run dry.
    is_failing: bool,
    /// When the watchdog last looked, unless a packet has completed since.
    watched: Option<Instant>,
    waited: Duration,
    /// The accelerator's count of progress, and `waited` when that last changed.
    progress: (Option<u32>, Duration),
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
        site: &BoardContext,
        (id, window): (RingId, &Window),
        (image, entry): (ImageId, &Image),
        accelerator: Accelerator,
    ) -> Self {
        let stated =
            entry.about.properties.get(About::CLOCK_MHZ).and_then(|rate| rate.parse().ok());
        let (flights, load, last_use, wants_room, is_failing, watched, waited, progress) =
            Default::default();
        Self {
            id,
            image,
            image_name: entry.name.as_str().into(),
            clock_mhz: stated.unwrap_or(site.board.info().clock_mhz.into()),
            has_interrupts: window.has_interrupts,
            is_confined: site.is_shared()
                && accelerator.is_guarded()
                && accelerator.local_memory().is_none(),
            slice_items: site.policy.slice_items.filter(|_| accelerator.takes_slices()),
            reach: Reach::new(accelerator, window.banks.clone()),
            free_since: Instant::now(),
            flights,
            load,
            last_use,
            wants_room,
            is_failing,
            watched,
            waited,
            progress,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub(super) fn can_chain(&self) -> bool {
        self.reach.can_chain()
    }

    pub(super) fn takes_parts(&self) -> bool {
        self.can_chain() && self.reach.accelerator.takes_slices()
    }

    pub(super) fn reset(&self) -> Result<(), BoardError> {
        self.reach.accelerator.reset()
    }

    /// For one that has been reset and emptied.
    pub(super) fn restart(&mut self) -> Result<(), BoardError> {
        (self.wants_room, self.is_failing) = (false, false);
        self.confine_to_nothing()?;
        self.reach.accelerator.restart()
    }

    /// Whether it still holds the logic that we started, as far as the logic itself can show.
    pub(super) fn is_sealed(&self) -> Result<bool, BoardError> {
        self.reach.accelerator.is_sealed()
    }

    /// The less, the better a launch would do here.
    pub(super) fn cost_of(&self, launch: &Launch, memory: &Memory) -> (usize, usize) {
        (self.reach.moves_for(memory, launch), self.flights.len())
    }

    /// An error means that the region is not to be trusted. It may have come after the order was taken.
    pub(super) fn offer(
        &mut self,
        order: DispatchRequest,
        memory: &mut Memory,
        effort: Effort,
    ) -> (Offer, Result<(), Fault>) {
        // A guard cannot tell whose packet runs, so launches share the ring only if they share their buffers.
        let must_wait = |last: &Dispatch| {
            last.has_more()
                || (self.is_confined
                    && last.order.launch.plan.operands != order.launch.plan.operands)
        };
        if self.is_failing || self.flights.back().is_some_and(must_wait) {
            return (Offer::NoSlot, Ok(()));
        }
        match self.reach.accelerator.has_room() {
            Ok(true) => self.wants_room = false,
            other => {
                self.wants_room = true;
                return (Offer::NoSlot, other.map(drop).map_err(Fault::from));
            }
        }
        let (arguments, hold) =
            match self.reach.prepare(memory, (&order.launch, &order.items), effort) {
                Ok(Ok(prepared)) => prepared,
                Ok(Err(obstacle)) => return (Offer::NoMemory(obstacle), Ok(())),
                Err(fault) if fault.kind == FaultKind::BoardLost => {
                    return (Offer::NoSlot, Err(fault));
                }
                Err(fault) => return (Offer::Refused(fault), Ok(())),
            };
        let mut confined = Ok(());
        if self.is_empty() {
            self.note_completion();
            if self.is_confined {
                confined =
                    self.reach.accelerator.allow_only(&operands::addresses(memory, &order.launch));
            }
        }
        self.load += order.estimate;
        // Even after an error the packet may be live, so the launch counts as in flight.
        let flight = self.flights.push_back_mut(Dispatch::new(order, hold, self.slice_items));
        let outcome = confined
            .map_err(Fault::from)
            .and_then(|()| Ok(flight.dispatch(&mut self.reach.accelerator, &arguments)?));
        (Offer::Taken, outcome)
    }

    /// Notes which flights are done. Returns whether anything has moved.
    pub(super) fn poll(&mut self) -> Result<bool, Fault> {
        let mut has_moved = false;
        for flight in self.flights.iter_mut().filter(|flight| !flight.is_done()) {
            has_moved |= flight.advance(&mut self.reach.accelerator)?;
            self.is_failing |= !flight.completion.succeeded;
            if !flight.is_done() {
                break;
            }
        }
        if self.wants_room && self.reach.accelerator.has_room()? {
            (self.wants_room, has_moved) = (false, true);
        }
        if has_moved {
            self.note_completion();
        }
        Ok(has_moved)
    }

    /// Fails once a packet has failed and the rest have run.
    pub(super) fn check_for_failure(&self) -> Result<(), Fault> {
        match self.is_failing && self.flights.iter().all(Dispatch::is_done) {
            true => Err(Fault::new(FaultKind::Failed, "the accelerator reported a failure")),
            false => Ok(()),
        }
    }

    pub(super) fn take_first(&mut self) -> Option<Dispatch> {
        self.flights.pop_front().inspect(|flight| self.load -= flight.order.estimate)
    }

    pub(super) fn confine_to_nothing(&self) -> Result<(), BoardError> {
        if self.is_confined { self.reach.accelerator.allow_only(&[]) } else { Ok(()) }
    }

    /// Fails if nothing has moved for too long. Returns whether it is time to see if the board is there.
    pub(super) fn watch(&mut self, site: &BoardContext) -> Result<bool, Fault> {
        if self.is_empty() && !self.wants_room {
            return Ok(false);
        }
        let (now, periods) =
            (Instant::now(), |time: Duration| time.as_micros() / WATCH.as_micros());
        // Time during which this process was stopped is not the accelerator's.
        let pause =
            self.watched.replace(now).map_or(Duration::ZERO, |then| (now - then).min(2 * WATCH));
        self.waited += pause;
        let (accelerator, usual) = (&self.reach.accelerator, site.board.timeouts());
        let is_due = periods(self.waited) > periods(self.waited - pause);
        let hang = |what, limit: Duration, option| {
            Err(Fault::new(
                FaultKind::Failed,
                format!(
                    "the accelerator {what} in {} ms (the board option {option})",
                    limit.as_millis()
                ),
            ))
        };
        if is_due && accelerator.shows_progress() {
            let (count, limit) =
                (accelerator.progress()?, site.policy.stall_timeout.unwrap_or(usual.stall));
            if self.progress.0 != count {
                self.progress = (count, self.waited);
            } else if self.waited - self.progress.1 > limit {
                return hang("made no progress", limit, "stall-timeout-ms");
            }
        }
        let limit = site.policy.run_timeout.unwrap_or(if accelerator.shows_progress() {
            LONGEST_PACKET
        } else {
            usual.run
        });
        if self.waited > limit {
            hang("finished nothing", limit, "run-timeout-ms")
        } else {
            Ok(is_due)
        }
    }

    /// How soon this ring needs another poll.
    pub(super) fn patience(&self) -> Option<Duration> {
        match (self.is_empty(), self.wants_room) {
            (true, false) => None,
            (false, _) if self.has_interrupts => Some(WATCH),
            _ => Some((self.waited / 8).clamp(*POLL.start(), *POLL.end())),
        }
    }

    /// Works out when a flight that has just been taken out ran, and how long the host saw it take.
    pub(super) fn time(&mut self, flight: &Dispatch) -> Option<(ExecutionRecord, Duration)> {
        let (start, now) = (self.free_since.max(flight.dispatched?), Instant::now());
        let cycles = flight.completion.cycles;
        let measured =
            cycles.and_then(|cycles| cycles.checked_mul(1000)?.checked_div(self.clock_mhz));
        self.free_since = measured
            .map_or(now, |nanoseconds| start + Duration::from_nanos(nanoseconds).min(now - start));
        let (place, items) = (Some((self.id, self.image_name.clone())), flight.order.items.len());
        Some((
            ExecutionRecord {
                place,
                span: start..self.free_since,
                items,
                packets: flight.packets,
                cycles,
            },
            now - start,
        ))
    }

    fn note_completion(&mut self) {
        (self.watched, self.waited, self.progress) = Default::default();
    }
}

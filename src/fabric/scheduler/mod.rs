//! A board's working state: its regions, its memory and the jobs that use them.

mod blanking;
mod checkpoints;
mod fallback;
mod feeding;
mod landing;
mod recovery;
mod spreading;
mod transfers;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use almacl_device::{Fault, HostSpan, MemoryId, Notice};

use super::background::BackgroundTask;
use super::context::BoardContext;
use super::health::Health;
use super::incidents::{Incident, Incidents};
use super::jobs::{JobId, Jobs};
use super::memory::Memory;
use super::operands;
use super::region::Region;
use super::ring::Ring;
use super::run_queue::QueueId;
use crate::fabric::work::{Command, Work};

/// How much a thread may take on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// It may be the application's, so only what takes no time.
    Light,
    Full,
}

/// A region, and a place in its list of rings.
type Place = (usize, usize);

pub(super) struct Scheduler {
    pub site: Arc<BoardContext>,
    pub regions: Vec<Region>,
    pub memory: Memory,
    pub jobs: Jobs,
    pub health: Health,
    pub incidents: Incidents,
    /// Something has been left for the manager's next round.
    pub needs_manager: bool,
    /// Trips that are ready for a lane.
    #[expect(clippy::vec_box, reason = "each goes on to a thread, and into a message")]
    pub departures: Vec<Box<BackgroundTask>>,
    /// How many of each kind have yet to arrive.
    transferring: usize,
    computing: usize,
    harvesting: usize,
    /// The computations among them that use board memory.
    computing_on_board: usize,
    /// How long the last load took. `None` if it failed, and then nothing is loaded before it is needed.
    pub load_time: Option<Duration>,
    pub loads: u64,
    /// How many flights have landed.
    landings: u64,
    /// For each region: what the board's lock says of it.
    marked_busy: Vec<bool>,
}

impl Scheduler {
    pub(super) fn new(site: Arc<BoardContext>) -> Self {
        let regions = site.board.info().regions;
        let (jobs, health, incidents, needs_manager, departures, loads, landings) =
            Default::default();
        let (transferring, computing, harvesting, computing_on_board) = Default::default();
        let mut floor = Self {
            regions: (0..regions).map(|_| Region::default()).collect(),
            memory: Memory::new(&site),
            load_time: Some(Duration::ZERO),
            marked_busy: vec![false; regions],
            site,
            jobs,
            health,
            incidents,
            needs_manager,
            departures,
            transferring,
            computing,
            harvesting,
            computing_on_board,
            loads,
            landings,
        };
        floor.tend_memory();
        floor
    }

    pub(super) fn admit(&mut self, command: Command) {
        if !self.incidents.unheard.is_empty() && matches!(command.work, Work::Launch(_)) {
            self.incidents
                .unheard
                .drain(..)
                .for_each(|sentence| command.sink.notice(Notice::Incident(sentence)));
        }
        self.jobs.add(command);
    }

    /// Fails a job, once what it follows and all that is under way of it have ended.
    pub(super) fn doom(&mut self, id: JobId, fault: Fault) {
        let Some(job) = self.jobs.get(id) else { return };
        if let Some(division) = &job.division {
            division.must_stop.store(true, Relaxed);
            let (launch, is_over) = (job.launch(), division.out == 0);
            operands::settle_outputs(&mut self.memory, launch, &job.all_items(), false);
            if is_over {
                self.jobs[id].doom.get_or_insert(fault.into());
                return self.conclude(id);
            }
        }
        self.jobs.doom(id, fault);
    }

    /// The same for a launch that has been found unable to run.
    pub(super) fn refuse(&mut self, id: JobId, fault: Fault) {
        let Some(job) = self.jobs.get(id) else { return };
        let fault = match &job.last_error {
            Some(last_error) if **last_error == fault => fault,
            Some(last_error) => {
                Fault::new(last_error.kind, format!("{last_error}; it cannot run again: {fault}"))
            }
            None => fault.during(format!("cannot run {}", job.launch().kernel.description.name)),
        };
        self.doom(id, fault);
    }

    pub(super) fn refuse_line(&mut self, line: QueueId, fault: &Fault) {
        while let Some(head) = self.jobs.head(line) {
            self.refuse(head.id, fault.clone());
        }
    }

    /// Tells everyone of an incident: through the job that it concerns, or else through the next launch.
    pub(super) fn report(&mut self, job: Option<JobId>, incident: Incident, sentence: String) {
        log::warn!("board {}: {sentence}", self.site.number);
        self.incidents.count(self.site.number, incident, &sentence);
        match job.and_then(|job| self.jobs.get(job)) {
            Some(job) => job.command.sink.notice(Notice::Incident(sentence)),
            None => self.incidents.keep(sentence),
        }
    }

    /// Whether a load is under way that takes board memory with it.
    pub(super) fn is_being_wiped(&self) -> bool {
        !self.site.board.info().load_keeps_memory && self.regions.iter().any(Region::is_loading)
    }

    /// Whether a trip may be using board memory.
    pub(super) fn has_trips_on_board(&self) -> bool {
        self.transferring + self.harvesting + self.computing_on_board > 0
    }

    /// Opens or closes board memory. Where a load wipes it, it is part of the image, and is there only
    /// with one.
    pub(super) fn tend_memory(&mut self) {
        let image = self.regions.iter().find_map(Region::active).filter(|_| !self.is_being_wiped());
        match image {
            _ if !self.site.is_claimed() || self.health.outage.is_some() => {}
            _ if self.site.board.info().load_keeps_memory => self.memory.open(&[0]),
            Some(image) => self.memory.open(&image.common_banks),
            None => {
                self.memory.open(&[]);
                if let Err(fault) = self.memory.evict_all() {
                    self.lose_board(&fault);
                }
            }
        }
    }

    /// A view is only a short cut, so it waits for no other process.
    pub(super) fn view(&mut self, id: MemoryId) -> Option<HostSpan> {
        if !self.site.is_claimed() {
            self.site.claim(Duration::ZERO).ok()?;
        }
        self.tend_memory();
        self.audit().ok().and_then(|()| self.memory.view(id))
    }

    pub(super) fn arrive(&mut self, trip: BackgroundTask) {
        match trip {
            BackgroundTask::Transfer(route) => self.end_transfer(&route),
            BackgroundTask::CpuTask(computation) => self.end_computation(computation),
            BackgroundTask::Checkpoint(harvest) => self.end_harvest(harvest),
        }
    }

    pub(super) fn mark_busy(&mut self, region: usize, is_busy: bool) {
        if std::mem::replace(&mut self.marked_busy[region], is_busy) != is_busy {
            self.site.board.lock().inspect(|lock| lock.mark_busy(region, is_busy));
        }
    }

    fn ring(&self, (region, place): Place) -> &Ring {
        &self.regions[region].rings()[place]
    }
}

fn ring_at(regions: &mut [Region], (region, place): Place) -> &mut Ring {
    &mut regions[region].active_mut().expect("a place is in an active region").rings[place]
}

//! A board's working state: its regions, its memory and the jobs that use them.

mod feeding;
mod recovery;
mod spreading;
mod transfers;

use std::sync::Arc;
use std::time::Duration;

use super::jobs::Jobs;
use super::memory::Memory;
use super::region::Region;
use super::route::Route;
use super::site::Site;
use crate::device::{HostSpan, MemoryId};

/// How much a thread may take on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// It may be the application's, so only what takes no time.
    Light,
    Full,
}

pub(super) struct Floor {
    pub site: Arc<Site>,
    pub regions: Vec<Region>,
    pub memory: Memory,
    pub jobs: Jobs,
    /// Something has been left for the manager's next round.
    pub needs_manager: bool,
    /// Transfers that are ready for a lane.
    #[expect(clippy::vec_box, reason = "each goes on to a thread, and into a message")]
    pub departures: Vec<Box<Route>>,
    /// Transfers that have yet to arrive.
    pub travelling: usize,
    /// How long the last load took. `None` if it failed, and then nothing is loaded before it is needed.
    pub load_time: Option<Duration>,
    /// For each region: what the board's lock says of it.
    marked_busy: Vec<bool>,
}

impl Floor {
    pub(super) fn new(site: Arc<Site>) -> Self {
        let regions = site.board.info().regions;
        let mut floor = Self {
            regions: (0..regions).map(|_| Region::default()).collect(),
            memory: Memory::new(site.board.clone(), site.number),
            jobs: Jobs::default(),
            needs_manager: false,
            departures: Vec::new(),
            travelling: 0,
            load_time: Some(Duration::ZERO),
            marked_busy: vec![false; regions],
            site,
        };
        floor.tend_memory();
        floor
    }

    /// Whether a load is under way that takes board memory with it.
    pub(super) fn is_being_wiped(&self) -> bool {
        !self.site.board.info().load_keeps_memory && self.regions.iter().any(Region::is_loading)
    }

    /// Opens or closes board memory. Where a load wipes it, it is part of the image, and is there only
    /// with one.
    pub(super) fn tend_memory(&mut self) {
        let image = self.regions.iter().find_map(Region::active).filter(|_| !self.is_being_wiped());
        match image {
            _ if !self.site.is_claimed() => {}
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

    /// Ends the launches that are done. Returns whether anything has moved.
    pub(super) fn retire(&mut self, effort: Effort) -> bool {
        let (mut has_any_moved, mut is_audit_due) = (false, false);
        for index in 0..self.regions.len() {
            let (stamp, mut has_moved) = (self.regions[index].stamp, false);
            let Some(active) = self.regions[index].active_mut() else { continue };
            let outcome = active.rings.iter_mut().try_for_each(|ring| {
                if ring.poll()? {
                    has_moved = true;
                    ring.retire(&self.site, &mut self.jobs, &mut self.memory, stamp)
                } else if effort == Effort::Full {
                    ring.watch(&self.site).map(|is_due| is_audit_due |= is_due)
                } else {
                    Ok(())
                }
            });
            match outcome {
                Err(fault) => self.fail_region(index, &fault),
                Ok(()) if has_moved => self.regions[index].vouch(&self.site),
                Ok(()) => {}
            }
            self.mark_busy(index, !self.regions[index].is_idle());
            has_any_moved |= has_moved;
        }
        if is_audit_due {
            // A failed audit has failed all that it concerns.
            let _ = self.audit();
        }
        has_any_moved
    }

    pub(super) fn mark_busy(&mut self, region: usize, is_busy: bool) {
        if std::mem::replace(&mut self.marked_busy[region], is_busy) != is_busy {
            self.site.board.lock().inspect(|lock| lock.mark_busy(region, is_busy));
        }
    }
}

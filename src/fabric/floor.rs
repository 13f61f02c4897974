//! A board's working state: its regions, its memory and the jobs that use them.

use std::sync::Arc;
use std::time::Instant;

use super::jobs::{Head, Jobs, Line};
use super::memory::Memory;
use super::region::{self, Region};
use super::ring::Offer;
use super::site::Site;
use super::transfer;
use crate::device::{Fault, FaultKind};

pub(super) struct Floor {
    pub site: Arc<Site>,
    pub regions: Vec<Region>,
    pub memory: Memory,
    pub jobs: Jobs,
}

impl Floor {
    pub(super) fn new(site: Arc<Site>) -> Self {
        Self {
            regions: (0..site.board.info().regions).map(|_| Region::default()).collect(),
            memory: Memory::new(site.board.clone(), site.number),
            jobs: Jobs::default(),
            site,
        }
    }

    /// Whether a load is under way that takes board memory with it.
    pub(super) fn is_being_wiped(&self) -> bool {
        !self.site.board.info().load_keeps_memory && self.regions.iter().any(Region::is_loading)
    }

    /// Checks that the board is there and holds what we put on it. If not, all on it is given up.
    pub(super) fn audit(&mut self) -> Result<(), Fault> {
        let mut settled =
            self.regions.iter_mut().enumerate().filter(|(_, region)| !region.is_loading());
        let outcome = settled.try_for_each(|(index, region)| {
            region.stamp = Some(region::check_stamp(&*self.site.board, index, region.stamp)?);
            Ok(())
        });
        if let Err(fault) = &outcome {
            self.lose_board(fault);
        }
        self.memory.set_closed(outcome.is_err() || self.is_being_wiped());
        outcome
    }

    /// Ends the launches that are done.
    pub(super) fn retire(&mut self) {
        for index in 0..self.regions.len() {
            let stamp = self.regions[index].stamp;
            let Some(active) = self.regions[index].active_mut() else { continue };
            let confirm = || region::check_stamp(&*self.site.board, index, stamp).map(drop);
            let outcome = (active.ring.poll(&self.site)).and_then(|()| {
                active.ring.retire(&self.site, &mut self.jobs, &mut self.memory, confirm)
            });
            if let Err(fault) = outcome {
                self.fail_region(index, &fault);
            }
        }
    }

    /// Performs one transfer, so that the rings are tended between any two.
    pub(super) fn transfer(&mut self) {
        let Some((id, transfer)) = self.jobs.start_transfer() else { return };
        let (start, was_closed) = (Instant::now(), self.memory.is_closed());
        let mut outcome =
            transfer::perform(&mut self.memory, transfer).map(|()| start..Instant::now());
        // Bytes that came from a board which has just been lost are not the buffer's.
        if let (Err(fault), false) = (self.audit(), was_closed) {
            outcome = Err(fault.during("a transfer failed"));
        }
        self.jobs.end(id, outcome);
    }

    /// Fills the rings of the regions that are `open` with launches that their images can take.
    pub(super) fn feed(&mut self, is_open: impl Fn(usize) -> bool) {
        for line in self.jobs.lines() {
            while let Some(head) = self.jobs.head(&line) {
                match self.offer(&line, &head, &is_open) {
                    Offer::Taken => {}
                    Offer::Refused(fault) => self.jobs.refuse(head.id, fault),
                    Offer::NoSlot => break,
                    // Younger launches must not keep taking the memory that this one waits for.
                    Offer::NoMemory => return,
                }
            }
        }
    }

    fn offer(&mut self, line: &Line, head: &Head, is_open: impl Fn(usize) -> bool) -> Offer {
        for index in (0..self.regions.len()).filter(|&index| is_open(index)) {
            let Some(active) = self.regions[index].active_mut() else { continue };
            let keeps_order =
                head.behind.is_none_or(|behind| behind == index && active.ring.can_chain());
            if !keeps_order || !line.contains(&active.parcel.image) {
                continue;
            }
            match active.ring.offer(head.id, &mut self.jobs, &mut self.memory) {
                Ok(Offer::NoSlot) => {}
                Ok(offer) => return offer,
                Err(fault) => {
                    self.fail_region(index, &fault);
                    return Offer::Refused(fault);
                }
            }
        }
        Offer::NoSlot
    }

    /// Stops a region that has misbehaved. The next launch that needs its image loads it afresh.
    fn fail_region(&mut self, index: usize, fault: &Fault) {
        // The cause may be that the logic is no longer ours, and then it must be left alone.
        if self.audit().is_err() {
            return;
        }
        // An accelerator that cannot be stopped may still be writing anywhere.
        let is_contained = fault.kind != FaultKind::BoardLost
            && self.regions[index].active().is_some_and(|active| active.ring.reset().is_ok());
        if !is_contained {
            self.lose_board(fault);
        } else if let Some(active) = self.regions[index].take_active() {
            active.ring.abort(&mut self.jobs, &mut self.memory, fault);
        }
    }

    fn lose_board(&mut self, fault: &Fault) {
        if self.regions.iter().any(|region| region.stamp.is_some()) {
            log::warn!("board {}: {fault}; the buffers on it are lost", self.site.number);
        }
        let mut rings = Vec::new();
        for (index, region) in self.regions.iter_mut().enumerate() {
            let stamp = region.stamp.take();
            let Some(active) = region.take_active() else { continue };
            // Only logic that is still ours may be touched.
            if region::check_stamp(&*self.site.board, index, stamp).is_ok() {
                let _ = active.ring.reset();
            }
            rings.push(active.ring);
        }
        for ring in rings {
            ring.abort(&mut self.jobs, &mut self.memory, fault);
        }
        self.memory.lose_all();
    }
}

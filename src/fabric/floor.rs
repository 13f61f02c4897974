//! A board's working state: its regions, its memory and the jobs that use them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::jobs::{Head, Jobs, Line};
use super::memory::Memory;
use super::region::Region;
use super::ring::Offer;
use super::site::Site;
use super::transfer;
use crate::device::{Fault, FaultKind, HostSpan, MemoryId};

pub(super) struct Floor {
    pub site: Arc<Site>,
    pub regions: Vec<Region>,
    pub memory: Memory,
    pub jobs: Jobs,
    /// For each region: what the board's lock says of it.
    marked_busy: Vec<bool>,
}

impl Floor {
    pub(super) fn new(site: Arc<Site>) -> Self {
        Self {
            regions: (0..site.board.info().regions).map(|_| Region::default()).collect(),
            memory: Memory::new(site.board.clone(), site.number),
            jobs: Jobs::default(),
            marked_busy: vec![false; site.board.info().regions],
            site,
        }
    }

    /// Whether a load is under way that takes board memory with it.
    pub(super) fn is_being_wiped(&self) -> bool {
        !self.site.board.info().load_keeps_memory && self.regions.iter().any(Region::is_loading)
    }

    /// Checks that the board is there and holds what we put on it. If not, all on it is given up.
    pub(super) fn audit(&mut self) -> Result<(), Fault> {
        if !self.site.is_claimed() {
            return Ok(());
        }
        let mut settled =
            self.regions.iter_mut().enumerate().filter(|(_, region)| !region.is_loading());
        let mut outcome = settled.try_for_each(|(index, region)| {
            region.stamp = Some(region.confirm(&self.site, index)?);
            Ok(())
        });
        // Where a load wipes memory, the memory is part of the image, and is there only with one.
        let image = self.regions.iter().find_map(Region::active).filter(|_| !self.is_being_wiped());
        match image {
            _ if self.site.board.info().load_keeps_memory => self.memory.open(&[0]),
            Some(image) => self.memory.open(&image.common_banks),
            None => {
                self.memory.open(&[]);
                outcome = outcome.and_then(|()| self.memory.evict_all());
            }
        }
        if let Err(fault) = &outcome {
            self.lose_board(fault);
        }
        outcome
    }

    /// A view is only a short cut, so it waits for no other process.
    pub(super) fn view(&mut self, id: MemoryId) -> Option<HostSpan> {
        if !self.site.is_claimed() {
            self.site.claim(Duration::ZERO).and_then(|()| self.audit()).ok()?;
        }
        self.memory.view(id)
    }

    /// Ends the launches that are done.
    pub(super) fn retire(&mut self) {
        for index in 0..self.regions.len() {
            let stamp = self.regions[index].stamp;
            let Some(active) = self.regions[index].active_mut() else { continue };
            let outcome = active.rings.iter_mut().try_for_each(|ring| {
                ring.poll(&self.site)?;
                ring.retire(&self.site, &mut self.jobs, &mut self.memory, stamp)
            });
            if let Err(fault) = outcome {
                self.fail_region(index, &fault);
            }
            self.mark_busy(index, !self.regions[index].is_idle());
        }
    }

    /// Performs one transfer, so that the rings are tended between any two.
    pub(super) fn transfer(&mut self) {
        let Some((id, transfer)) = self.jobs.start_transfer() else { return };
        let (start, was_in_use) = (Instant::now(), self.memory.is_in_use());
        let mut outcome =
            transfer::perform(&mut self.memory, transfer).map(|()| start..Instant::now());
        // Bytes that came from a board which has just been lost are not the buffer's.
        if let (Err(fault), true) = (self.audit(), was_in_use) {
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

    /// Tries the rings that could take a launch: those that have its buffers first, then the emptiest.
    fn offer(&mut self, line: &Line, head: &Head, is_open: impl Fn(usize) -> bool) -> Offer {
        let rings = self.regions.iter().flat_map(|region| region.rings().iter().enumerate());
        let mut able: Vec<_> = rings
            .filter(|(_, ring)| is_open(ring.id.0) && line.contains(&ring.image))
            .filter(|(_, ring)| {
                head.behind.is_none_or(|behind| behind == ring.id && ring.can_chain())
            })
            .map(|(place, ring)| {
                (ring.cost_of(self.jobs.launch(head.id), &self.memory), ring.id.0, place)
            })
            .collect();
        able.sort();
        // A slot comes free sooner than a buffer changes banks.
        let fewest_moves = able.first().map(|&((moves, _), ..)| moves);
        for (_, index, place) in
            able.into_iter().take_while(|&((moves, _), ..)| Some(moves) == fewest_moves)
        {
            self.mark_busy(index, true);
            let Some(active) = self.regions[index].active_mut() else { continue };
            match active.rings[place].offer(head.id, &mut self.jobs, &mut self.memory) {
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

    pub(super) fn mark_busy(&mut self, region: usize, is_busy: bool) {
        if let Some(lock) = self.site.board.lock()
            && std::mem::replace(&mut self.marked_busy[region], is_busy) != is_busy
        {
            lock.mark_busy(region, is_busy);
        }
    }

    /// Stops a region that has misbehaved. The next launch that needs its image loads it afresh.
    fn fail_region(&mut self, index: usize, fault: &Fault) {
        // The cause may be that the logic is no longer ours, and then it must be left alone.
        if self.audit().is_err() {
            return;
        }
        // An accelerator that cannot be stopped may still be writing anywhere.
        let is_contained = fault.kind != FaultKind::BoardLost
            && self.regions[index].active().is_some_and(|active| active.reset().is_ok());
        if !is_contained {
            self.lose_board(fault);
        } else if let Some(active) = self.regions[index].take_active() {
            for ring in active.rings {
                ring.abort(&mut self.jobs, &mut self.memory, fault);
            }
        }
    }

    fn lose_board(&mut self, fault: &Fault) {
        // At exit a vendor's library may be gone before we are.
        if self.regions.iter().any(|region| region.stamp.is_some()) && !crate::guest::is_exiting() {
            log::warn!("board {}: {fault}; the buffers on it are lost", self.site.number);
        }
        let mut rings = Vec::new();
        for (index, region) in self.regions.iter_mut().enumerate() {
            // Only logic that is still ours may be touched.
            if let Some(active) = region.active()
                && region.confirm(&self.site, index).is_ok()
            {
                let _ = active.reset();
            }
            region.stamp = None;
            rings.extend(region.take_active().into_iter().flat_map(|active| active.rings));
        }
        for ring in rings {
            ring.abort(&mut self.jobs, &mut self.memory, fault);
        }
        self.memory.lose_all();
        self.memory.open(&[]);
    }
}

//! Noticing that a region or the board has gone wrong, and giving up what is on it.

use super::Floor;
use crate::device::{Fault, FaultKind};
use crate::guest;

impl Floor {
    /// Checks that the board is there and holds what we put on it. If not, all on it is given up.
    pub(in crate::fabric) fn audit(&mut self) -> Result<(), Fault> {
        (0..self.regions.len()).try_for_each(|index| self.audit_region(index))
    }

    /// The same, but a region that has only just shown itself is believed, which saves a read.
    pub(super) fn audit_unless_vouched(&mut self, index: usize) -> Result<(), Fault> {
        if self.regions[index].is_vouched_for() { Ok(()) } else { self.audit_region(index) }
    }

    fn audit_region(&mut self, index: usize) -> Result<(), Fault> {
        let region = &mut self.regions[index];
        if !region.is_loading() && self.site.is_claimed() {
            match region.confirm(&self.site, index) {
                Ok(stamp) => region.stamp = Some(stamp),
                Err(fault) => {
                    self.lose_board(&fault);
                    return Err(fault);
                }
            }
            region.vouch(&self.site);
        }
        Ok(())
    }

    /// Stops a region that has misbehaved. The next launch that needs its image loads it afresh.
    pub(super) fn fail_region(&mut self, index: usize, fault: &Fault) {
        self.needs_manager = true;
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

    pub(super) fn lose_board(&mut self, fault: &Fault) {
        // At exit a vendor's library may be gone before we are.
        if self.regions.iter().any(|region| region.stamp.is_some()) && !guest::is_exiting() {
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
            (region.stamp, region.vouched) = (None, None);
            rings.extend(region.take_active().into_iter().flat_map(|active| active.rings));
        }
        self.needs_manager |= !rings.is_empty();
        for ring in rings {
            ring.abort(&mut self.jobs, &mut self.memory, fault);
        }
        self.memory.lose_all();
        self.memory.open(&[]);
    }
}

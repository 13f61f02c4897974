//! Clearing regions that have been idle for long, to save power.

use std::time::{Duration, Instant};

use super::Scheduler;
use crate::fabric::placement::demand_for;
use crate::fabric::region::Region;

impl Scheduler {
    pub(in crate::fabric) fn time_to_blanking(&self) -> Option<Duration> {
        let after =
            self.site.policy.blank_after.filter(|_| self.site.board.info().load_keeps_memory)?;
        self.regions
            .iter()
            .filter_map(Region::active)
            .map(|active| after.saturating_sub(active.quiet.1.elapsed()))
            .min()
    }

    pub(in crate::fabric) fn blank_idle_regions(&mut self) {
        let (Some(after), Some(_)) = (self.site.policy.blank_after, self.time_to_blanking()) else {
            return;
        };
        for index in 0..self.regions.len() {
            let region = &self.regions[index];
            let is_wanted = !region.is_idle()
                || region.rings().iter().any(|ring| demand_for(self, ring.image) > 0);
            let last_use = region.last_use().unwrap_or(0);
            let Some(active) = self.regions[index].active_mut() else { continue };
            if is_wanted || active.quiet.0 != last_use {
                active.quiet = (last_use, Instant::now());
            } else if active.quiet.1.elapsed() >= after && self.audit().is_ok() {
                self.vacate(index);
                // What a board cannot clear stays in reset.
                match self.site.board.blank(index) {
                    Ok(()) => log::info!(
                        "board {}: region {index} was idle, and is blank",
                        self.site.number
                    ),
                    Err(error) => log::warn!(
                        "board {}: cannot blank region {index}: {error}",
                        self.site.number
                    ),
                }
                self.regions[index] = Region::default();
            }
        }
    }
}

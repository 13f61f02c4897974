//! Finds the regions that have been idle for long enough to be cleared, which saves power.

use std::time::{Duration, Instant};

use crate::fabric::context::BoardContext;
use crate::fabric::recovery::availability::Availability;

pub struct IdleTimers {
    /// The option `blank-after-ms`, on a board that can be cleared without losing its memory.
    limit: Option<Duration>,
    /// For each region that holds logic.
    timers: Vec<Option<IdleTimer>>,
}

#[derive(Clone, Copy)]
struct IdleTimer {
    /// The region's last use when the timer was started.
    last_use: u64,
    since: Instant,
}

impl IdleTimers {
    pub fn new(context: &BoardContext) -> Self {
        Self {
            limit: context.policy.blank_after.filter(|_| context.load_keeps_memory()),
            timers: vec![None; context.board.info().regions],
        }
    }

    /// How soon a timer runs out.
    pub fn time_left(&self) -> Option<Duration> {
        let limit = self.limit?;
        self.timers.iter().flatten().map(|timer| limit.saturating_sub(timer.since.elapsed())).min()
    }

    /// Restarts the timers of the regions that are in use. Returns those whose timers have run out.
    pub fn take_expired(&mut self, view: Availability, now: Instant) -> Vec<usize> {
        let Some(limit) = self.limit else { return Vec::new() };
        let mut expired = Vec::new();
        for (index, (timer, region)) in self.timers.iter_mut().zip(view.regions.iter()).enumerate()
        {
            let is_wanted = !region.is_idle() || view.is_in_demand(region);
            *timer = match (*timer, region.last_use()) {
                (Some(timer), Some(last_use)) if !is_wanted && timer.last_use == last_use => {
                    Some(timer)
                }
                (_, last_use) => last_use.map(|last_use| IdleTimer { last_use, since: now }),
            };
            if !is_wanted && timer.take_if(|timer| now - timer.since >= limit).is_some() {
                expired.push(index);
            }
        }
        expired
    }
}

//! Where and when a launch ran, for profiling, fair shares and the trace.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fabric::bitstream::Bitstream;
use crate::trace::{self, Activity};

/// Names an accelerator's ring by its region, and by its window among that region's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingId {
    pub region: usize,
    pub window: usize,
}

#[derive(Clone, PartialEq)]
pub enum Location {
    Board(RingId, Arc<Bitstream>),
    Cpu,
}

/// The work that one launch has done in one location.
pub struct ExecutionRecord {
    pub location: Location,
    pub span: Range<Instant>,
    /// How long the executor was occupied. A simulator is so for much longer than `span`.
    pub busy_time: Duration,
    pub items: u64,
    pub packets: u32,
    pub cycles: Option<u64>,
}

impl ExecutionRecord {
    pub fn on_cpu(span: Range<Instant>, items: u64) -> Self {
        let busy_time = span.end - span.start;
        Self { location: Location::Cpu, span, busy_time, items, packets: 0, cycles: None }
    }

    pub fn region(&self) -> Option<usize> {
        match self.location {
            Location::Board(ring, _) => Some(ring.region),
            Location::Cpu => None,
        }
    }

    /// Adds another slice's work in the same location.
    pub fn merge(&mut self, other: &Self) {
        self.span = self.span.start.min(other.span.start)..self.span.end.max(other.span.end);
        self.busy_time += other.busy_time;
        self.items += other.items;
        self.packets += other.packets;
        self.cycles = sum_of_cycles(self.cycles, other.cycles);
    }

    pub fn trace(&self, board: usize, kernel: &str, is_ok: bool) {
        let Self { items, packets, cycles, .. } = self;
        let span = self.span.clone();
        match &self.location {
            Location::Cpu => {
                let details = || json!({ "ran_on": "cpu", "items": items, "ok": is_ok });
                trace::record(board, Activity::Fallback, kernel, span, details);
            }
            &Location::Board(RingId { region, window: instance }, ref bitstream) => {
                let details = || {
                    json!({
                        "ran_on": "board", "region": region, "instance": instance,
                        "image": bitstream.name(), "items": items, "packets": packets,
                        "cycles": cycles, "ok": is_ok,
                    })
                };
                trace::record(board, Activity::Kernel { region, instance }, kernel, span, details);
            }
        }
    }
}

/// The sum of two counts of cycles, which is unknown if either is.
pub fn sum_of_cycles(first: Option<u64>, second: Option<u64>) -> Option<u64> {
    Some(first?.saturating_add(second?))
}

//! Where and when a launch ran, for profiling and the trace.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::jobs::RingId;
use crate::trace::{self, Activity};

/// All of a launch's work in one place.
#[derive(Clone)]
pub(super) struct ExecutionRecord {
    /// The ring and its image's name. `None` is the CPU.
    pub place: Option<(RingId, Arc<str>)>,
    pub span: Range<Instant>,
    pub items: usize,
    pub packets: u32,
    pub cycles: Option<u64>,
}

impl ExecutionRecord {
    pub(super) fn add_to(self, stints: &mut Vec<Self>) {
        match stints.iter_mut().find(|earlier| earlier.place == self.place) {
            None => stints.push(self),
            Some(earlier) => {
                earlier.span =
                    earlier.span.start.min(self.span.start)..earlier.span.end.max(self.span.end);
                earlier.items += self.items;
                earlier.packets += self.packets;
                earlier.cycles =
                    earlier.cycles.zip(self.cycles).map(|(sum, cycles)| sum.saturating_add(cycles));
            }
        }
    }

    pub(super) fn trace(&self, board: usize, kernel: &str, is_ok: bool) {
        let Self { span, items, packets, cycles, .. } = self;
        match &self.place {
            None => trace::record(
                board,
                Activity::Fallback,
                kernel,
                span.clone(),
                || json!({ "ran_on": "cpu", "items": items, "ok": is_ok }),
            ),
            &Some(((region, instance), ref image)) => trace::record(
                board,
                Activity::Kernel { region, instance },
                kernel,
                span.clone(),
                || {
                    json!({
                        "ran_on": "board", "region": region, "instance": instance, "image": **image,
                        "items": items, "packets": packets, "cycles": cycles, "ok": is_ok,
                    })
                },
            ),
        }
    }
}

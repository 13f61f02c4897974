//! Telling of faults and of what was done about them: in the log, the trace and the counts.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::json;

use crate::trace::{self, Activity};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Incident {
    Failure,
    Hang,
    Loss,
    Mismatch,
    SetAside,
    Fallback,
    Return,
    Preemption,
}

const NAMES: [&str; 8] =
    ["failure", "hang", "loss", "mismatch", "set-aside", "fallback", "return", "preemption"];
/// Sentences that are kept for a launch to come.
const UNHEARD: usize = 8;

#[derive(Default)]
pub(super) struct Incidents {
    counts: [u64; NAMES.len()],
    /// Those that concerned no pending command.
    pub unheard: Vec<String>,
    /// When the fault that is being dealt with was noticed.
    pub noticed: Option<Instant>,
}

impl Incidents {
    /// For an incident that ends a command too, since the command's error will be logged.
    pub(super) fn count(&mut self, board: usize, incident: Incident, sentence: &str) {
        self.counts[incident as usize] += 1;
        let now = Instant::now();
        trace::record(
            board,
            Activity::Incident,
            NAMES[incident as usize],
            self.noticed.unwrap_or(now)..now,
            || json!({ "what": sentence }),
        );
    }

    pub(super) fn keep(&mut self, sentence: String) {
        self.unheard.extend((self.unheard.len() < UNHEARD).then_some(sentence));
    }

    pub(super) fn counts(&self) -> BTreeMap<String, u64> {
        NAMES.map(str::to_owned).into_iter().zip(self.counts).collect()
    }
}

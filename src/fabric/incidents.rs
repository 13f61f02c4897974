//! Reports faults, and what was done about them, to the log, the trace, the counters and the program.

use std::collections::BTreeMap;
use std::time::Instant;

use almacl_device::{CompletionSink, Notice};
use serde_json::json;

use crate::trace::{self, Activity};

/// The most sentences that are kept for the next launch.
const MAX_UNDELIVERED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incident {
    Failure,
    Hang,
    Loss,
    Mismatch,
    Quarantine,
    Fallback,
    Return,
    Preemption,
}

/// What users see each [`Incident`] as, in the enum's order.
const NAMES: [&str; 8] =
    ["failure", "hang", "loss", "mismatch", "set-aside", "fallback", "return", "preemption"];

pub struct Incidents {
    board: usize,
    counts: [u64; NAMES.len()],
    /// Sentences that concerned no pending command.
    undelivered: Vec<String>,
    /// When the recovery that is under way began. An incident's trace event runs from then.
    recovery_began: Option<Instant>,
}

impl Incidents {
    pub fn new(board: usize) -> Self {
        Self { board, counts: [0; _], undelivered: Vec::new(), recovery_began: None }
    }

    /// Reports an incident everywhere. The program hears of it through `sink`, which belongs to the
    /// command concerned, or else through its next launch.
    pub fn report(
        &mut self,
        sink: Option<&dyn CompletionSink>,
        incident: Incident,
        sentence: String,
    ) {
        log::warn!("board {}: {sentence}", self.board);
        self.count(incident, &sentence);
        match sink {
            Some(sink) => sink.notice(Notice::Incident(sentence)),
            None if self.undelivered.len() < MAX_UNDELIVERED => self.undelivered.push(sentence),
            None => {}
        }
    }

    /// Logs a sentence that is about no fault, and gives it to the program with its next launch.
    pub fn advise(&mut self, sentence: String) {
        log::warn!("board {}: {sentence}", self.board);
        self.undelivered.push(sentence);
    }

    /// Only counts and traces an incident. That is enough for one that ends a command, whose error
    /// reaches the log and the program anyway.
    pub fn count(&mut self, incident: Incident, sentence: &str) {
        self.counts[incident as usize] += 1;
        let now = Instant::now();
        let span = self.recovery_began.unwrap_or(now)..now;
        let name = NAMES[incident as usize];
        trace::record(self.board, Activity::Incident, name, span, || json!({ "what": sentence }));
    }

    /// Passes on the sentences that no command has carried yet.
    pub fn deliver_to(&mut self, sink: &dyn CompletionSink) {
        for sentence in self.undelivered.drain(..) {
            sink.notice(Notice::Incident(sentence));
        }
    }

    pub fn begin_recovery(&mut self, now: Instant) {
        self.recovery_began.get_or_insert(now);
    }

    pub fn end_recovery(&mut self) {
        self.recovery_began = None;
    }

    pub fn counts(&self) -> BTreeMap<String, u64> {
        NAMES.map(str::to_owned).into_iter().zip(self.counts).collect()
    }
}

//! A launch that runs in parts, which any region or the CPU can take up.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::checkpoint::CandidateResult;
use super::record::ExecutionRecord;

#[derive(Default)]
pub(super) struct SplitState {
    /// The items that have yet to start, in the order in which they will.
    pub left: VecDeque<Range<u32>>,
    /// How many parts are under way.
    pub out: usize,
    pub stints: Vec<ExecutionRecord>,
    /// Results that wait for another to agree with them.
    pub readings: Vec<CandidateResult>,
    /// For parts on the CPU.
    pub must_stop: Arc<AtomicBool>,
    pub was_preempted: bool,
}

impl SplitState {
    /// Takes the items up to `end` from the front.
    pub(super) fn take(&mut self, end: u32) {
        self.out += 1;
        if let Some(first) = self.left.pop_front().filter(|first| end < first.end) {
            self.left.push_front(end..first.end);
        }
    }

    /// The regions that have computed the part which starts here, and must not do so again if another can.
    pub(super) fn witnesses(&self, start: u32) -> impl Iterator<Item = usize> {
        self.readings
            .iter()
            .filter(move |reading| reading.start == start)
            .map(|reading| reading.region)
    }
}

//! The progress of a launch that runs in slices, which any region or the CPU can take up.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::fabric::exec::checkpoint::CandidateResult;
use crate::fabric::exec::record::ExecutionRecord;

#[derive(Default)]
pub struct SplitState {
    /// The units that have yet to start, in the order in which they will.
    remaining: VecDeque<Range<u32>>,
    in_flight: usize,
    /// Whether the slice in flight must be the only one.
    is_exclusive: bool,
    /// One for each location in which slices have run.
    records: Vec<ExecutionRecord>,
    /// Tells the slices on the CPU to end early.
    stop: Arc<AtomicBool>,
    /// Under `protect=verify`: results that wait for another run to agree.
    pub candidates: Vec<CandidateResult>,
    /// Whether a preemption of this launch has been reported.
    pub was_preempted: bool,
}

impl SplitState {
    pub fn new(units: Range<u32>) -> Self {
        Self { remaining: [units].into(), ..Self::default() }
    }

    /// For a job that is out whole, or not at all, and has no units left to start.
    pub fn with_in_flight(in_flight: usize) -> Self {
        Self { in_flight, ..Self::default() }
    }

    /// The next run of units that have yet to start.
    pub fn next_units(&self) -> Option<Range<u32>> {
        self.remaining.front().cloned()
    }

    pub fn has_remaining(&self) -> bool {
        !self.remaining.is_empty()
    }

    pub fn has_slices_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub fn can_start_slice(&self) -> bool {
        self.has_remaining() && !(self.is_exclusive && self.has_slices_in_flight())
    }

    /// Starts the first of the remaining units, up to `end`.
    pub fn start_slice(&mut self, end: u32, is_exclusive: bool) {
        self.in_flight += 1;
        self.is_exclusive = is_exclusive;
        if let Some(first) = self.remaining.pop_front()
            && end < first.end
        {
            self.remaining.push_front(end..first.end);
        }
    }

    pub fn end_slice(&mut self) {
        self.in_flight -= 1;
    }

    /// Makes these units the next to start.
    pub fn repeat(&mut self, units: Range<u32>) {
        self.remaining.push_front(units);
    }

    /// Makes `all_units` the only ones that remain.
    pub fn restart(&mut self, all_units: Range<u32>) {
        self.remaining = [all_units].into();
    }

    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        self.stop.clone()
    }

    /// Tells the slices on the CPU to end early.
    pub fn stop(&self) {
        self.stop.store(true, Relaxed);
    }

    pub fn records(&self) -> &[ExecutionRecord] {
        &self.records
    }

    pub fn add_record(&mut self, record: ExecutionRecord) {
        match self.records.iter_mut().find(|earlier| earlier.location == record.location) {
            Some(earlier) => earlier.merge(&record),
            None => self.records.push(record),
        }
    }

    /// The regions whose results for the slice that starts at `first_unit` wait for a second run.
    pub fn regions_awaiting_agreement(&self, first_unit: u32) -> impl Iterator<Item = usize> {
        let candidates = self.candidates.iter();
        candidates.filter(move |it| it.first_unit == first_unit).map(|it| it.region)
    }
}

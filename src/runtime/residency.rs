//! Which copies of a buffer hold each of its bytes, and the moves that bring them where they are needed.

use std::ops::Range;

use rangemap::{RangeMap, RangeSet};

use super::event::EventId;
use crate::device::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holder {
    Host,
    /// By its index in the context.
    Device(usize),
}

impl Holder {
    fn bit(self) -> u64 {
        match self {
            Self::Host => 1,
            Self::Device(index) => 2 << index,
        }
    }
}

/// A copy between the host and a device. Between two devices, bytes take two moves.
pub(super) struct Move {
    pub range: Range<u64>,
    pub device: usize,
    pub is_upload: bool,
}

pub(super) struct Residency {
    /// A bit for each holder whose copy is current. It changes only when a command has succeeded.
    holders: RangeMap<u64, u64>,
    moves: usize,
    /// What the moves under way are copying, less what has been written elsewhere since they began.
    moving: RangeSet<u64>,
    move_fault: Option<Fault>,
    /// Commands to try again after the moves. The first is the one that began them.
    waiters: Vec<EventId>,
}

impl Residency {
    /// Every copy starts as zeros, so a buffer without contents is current everywhere.
    pub(super) fn new(size: u64, host_has_contents: bool) -> Self {
        let holders =
            [(0..size, if host_has_contents { Holder::Host.bit() } else { u64::MAX })].into();
        Self { holders, moves: 0, moving: RangeSet::new(), move_fault: None, waiters: Vec::new() }
    }

    pub(super) fn is_moving(&self) -> bool {
        self.moves > 0
    }

    /// The next moves that bring `range` closer to `holder`; none if it is there.
    pub(super) fn moves_towards(&self, holder: Holder, range: &Range<u64>) -> Vec<Move> {
        let missing = self.holders.overlapping(range).filter(|&(_, bits)| bits & holder.bit() == 0);
        let next_move = |(part, bits): (&Range<u64>, &u64)| {
            let range = part.start.max(range.start)..part.end.min(range.end);
            match holder {
                Holder::Device(device) if bits & Holder::Host.bit() != 0 => {
                    Move { range, device, is_upload: true }
                }
                _ => Move { range, device: bits.trailing_zeros() as usize - 1, is_upload: false },
            }
        };
        missing.map(next_move).collect()
    }

    pub(super) fn begin(&mut self, moves: &[Move]) {
        self.moves += moves.len();
        self.moving.extend(moves.iter().map(|step| step.range.clone()));
    }

    pub(super) fn add_waiter(&mut self, command: EventId) {
        self.waiters.push(command);
    }

    /// After the last move, returns the waiters, and the first fault if there was one.
    pub(super) fn end(
        &mut self,
        step: &Move,
        outcome: Result<(), Fault>,
    ) -> (Vec<EventId>, Option<Fault>) {
        let target = if step.is_upload { Holder::Device(step.device) } else { Holder::Host };
        match outcome {
            Ok(()) => {
                for still_current in
                    self.moving.overlapping(&step.range).cloned().collect::<Vec<_>>()
                {
                    let part = still_current.start.max(step.range.start)
                        ..still_current.end.min(step.range.end);
                    self.update(&part, |bits| bits | target.bit());
                }
            }
            Err(fault) => drop(self.move_fault.get_or_insert(fault)),
        }
        self.moving.remove(step.range.clone());
        self.moves -= 1;
        if self.is_moving() {
            return (Vec::new(), None);
        }
        (std::mem::take(&mut self.waiters), self.move_fault.take())
    }

    pub(super) fn written(&mut self, holder: Holder, range: &Range<u64>) {
        self.holders.insert(range.clone(), holder.bit());
        self.moving.remove(range.clone());
    }

    /// Where `holder` is current, no other copy is any longer.
    pub(super) fn claim(&mut self, holder: Holder, range: &Range<u64>) {
        self.update(range, |bits| if bits & holder.bit() != 0 { holder.bit() } else { bits });
        self.moving.remove(range.clone());
    }

    /// Where another copy is current, `holder`'s is no longer relied on.
    pub(super) fn distrust(&mut self, holder: Holder, range: &Range<u64>) {
        self.update(range, |bits| if bits == holder.bit() { bits } else { bits & !holder.bit() });
    }

    fn update(&mut self, range: &Range<u64>, change: impl Fn(u64) -> u64) {
        let parts = self.holders.overlapping(range);
        let changed: Vec<_> = parts
            .map(|(part, &bits)| {
                (part.start.max(range.start)..part.end.min(range.end), change(bits))
            })
            .collect();
        self.holders.extend(changed);
    }
}

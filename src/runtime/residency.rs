//! Which copies of a buffer hold each of its bytes, and the moves that bring them where they are needed.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use almacl_device::Fault;
use almacl_host::sync::{Mutex, MutexGuard};
use rangemap::{RangeMap, RangeSet};

use super::event::EventId;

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

/// A residency behind its lock, with a summary that answers the usual questions without it.
pub(super) struct Whereabouts {
    /// The holders' bits, while they are the same for every byte and nothing moves. Otherwise 0.
    settled: AtomicU64,
    residency: Mutex<Residency>,
}

pub(super) struct Locked<'a>(MutexGuard<'a, Residency>, &'a AtomicU64);

impl Whereabouts {
    pub(super) fn new(residency: Residency) -> Self {
        Self { settled: AtomicU64::new(residency.summary()), residency: Mutex::new(residency) }
    }

    pub(super) fn lock(&self) -> Locked<'_> {
        Locked(self.residency.lock(), &self.settled)
    }

    pub(super) fn is_all_at(&self, holder: Holder) -> bool {
        self.settled.load(Acquire) & holder.bit() != 0
    }

    pub(super) fn is_only_at(&self, holder: Holder) -> bool {
        self.settled.load(Acquire) == holder.bit()
    }
}

impl Deref for Locked<'_> {
    type Target = Residency;

    fn deref(&self) -> &Residency {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Residency {
        self.1.store(0, Release);
        &mut self.0
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.1.store(self.0.summary(), Release);
    }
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
        let bits = if host_has_contents { Holder::Host.bit() } else { u64::MAX };
        Self {
            holders: [(0..size, bits)].into(),

            moves: 0,
            moving: RangeSet::new(),
            move_fault: None,
            waiters: Vec::new(),
        }
    }

    pub(super) fn is_moving(&self) -> bool {
        self.moves > 0
    }

    pub(super) fn is_current(&self, holder: Holder, range: &Range<u64>) -> bool {
        self.holders.overlapping(range).all(|(_, bits)| bits & holder.bit() != 0)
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

    fn summary(&self) -> u64 {
        let is_settled = self.holders.len() == 1 && !self.is_moving();
        self.holders.first_range_value().filter(|_| is_settled).map_or(0, |(_, &bits)| bits)
    }
}

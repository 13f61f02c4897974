//! What a virtual accelerator is wired to: the memories it can reach, and its reset and pause lines.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::{Duration, Instant};

use almacl_host::sync::{Bell, may_switch, spin_until};
use almacl_host::{SharedMemory, VolatileSliceMut};
use almaif::wire::register;

use super::card::{Card, violation};

/// A kernel with a `kernel-rate` sleeps once it is this far ahead of that rate, for at most ten times as
/// long.
const SHORTEST_SLEEP: Duration = Duration::from_micros(500);

/// Why a packet did not run to its end.
pub(super) enum Stop {
    Failed,
    /// Nothing more happens until a reset.
    Hung,
    Reset,
}

impl Stop {
    #[cold]
    pub(super) fn violation(what: String) -> Self {
        violation(what);
        Self::Failed
    }
}

/// A flag that changes with each packet. It has cache lines of its own, since the host keeps reading the
/// fields beside it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct LoneFlag(pub AtomicBool);

pub(super) struct Bus {
    pub card: Arc<Card>,
    pub window: SharedMemory,
    region: usize,
    in_reset: AtomicBool,
    paused: AtomicBool,
    in_compiled_code: LoneFlag,
    /// Rung by the host's writes.
    pub doorbell: Bell,
}

impl Bus {
    pub(super) fn new(card: Arc<Card>, region: usize, window: SharedMemory) -> Self {
        Self {
            card,
            window,
            region,
            in_reset: AtomicBool::new(true),
            paused: AtomicBool::new(false),
            in_compiled_code: LoneFlag::default(),
            doorbell: Bell::default(),
        }
    }

    pub(super) fn set_reset(&self, in_reset: bool) {
        self.in_reset.store(in_reset, Release);
    }

    pub(super) fn set_paused(&self, paused: bool) {
        self.paused.store(paused, Release);
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused.load(Acquire)
    }

    /// Runs a compiled kernel's code, which is given the reset line to watch. As in hardware, it shows
    /// progress all the while, and only its own time limit ends an endless loop.
    pub(super) fn run_compiled_code<'a, T>(&'a self, run: impl FnOnce(&'a AtomicBool) -> T) -> T {
        self.in_compiled_code.0.store(true, Relaxed);
        let outcome = run(&self.in_reset);
        self.in_compiled_code.0.store(false, Relaxed);
        self.note_progress();
        outcome
    }

    pub(super) fn is_in_compiled_code(&self) -> bool {
        self.in_compiled_code.0.load(Relaxed)
    }

    /// Holds while paused, and fails once reset.
    pub(super) fn checkpoint(&self) -> Result<(), Stop> {
        self.wait_until(|| true)
    }

    /// Like `checkpoint`, but also blocks until a write by the host has made `is_true` true.
    pub(super) fn wait_until(&self, is_true: impl Fn() -> bool) -> Result<(), Stop> {
        let is_due = || self.in_reset.load(Acquire) || (is_true() && !self.is_paused());
        if !spin_until(is_due) {
            loop {
                self.doorbell.set_armed(true);
                if is_due() {
                    break;
                }
                self.doorbell.wait(None);
            }
            self.doorbell.set_armed(false);
        }
        if self.in_reset.load(Acquire) { Err(Stop::Reset) } else { Ok(()) }
    }

    pub(super) fn note_progress(&self) {
        if let Some(count) = self.window.words(register::PROGRESS, 1) {
            count[0].fetch_add(1, Relaxed);
        }
    }

    /// Lets time pass as a slower accelerator would.
    pub(super) fn work_until(&self, end: Instant, is_last: bool) -> Result<(), Stop> {
        loop {
            let left = end - Instant::now();
            if left.is_zero() || (left < SHORTEST_SLEEP && !is_last) {
                return Ok(());
            }
            thread::sleep(left.min(10 * SHORTEST_SLEEP));
            self.checkpoint()?;
            self.note_progress();
        }
    }

    /// The memory, and the offset in it, of `length` bytes at a pointer.
    #[inline(always)]
    pub(super) fn reach(&self, pointer: u64, length: u64) -> Result<(&SharedMemory, u64), Stop> {
        self.locate(pointer, length).ok_or_else(|| {
            Stop::violation(format!("an accelerator reach for {length} bytes at {pointer:#x}"))
        })
    }

    /// Like `reach`, but a pointer to nothing is no violation.
    #[inline]
    pub(super) fn locate(&self, pointer: u64, length: u64) -> Option<(&SharedMemory, u64)> {
        let settings = &self.card.settings;
        let within = |start: u64, size: u64| {
            pointer.checked_sub(start).filter(|offset| length <= size && *offset <= size - length)
        };
        let data = settings.data().start;
        let data_pointer =
            if settings.bus_master { settings.window(self.region).start + data } else { 0 };
        if let Some(offset) = within(data_pointer, settings.data_size) {
            return Some((&self.window, data + offset));
        }
        let offset = within(settings.memory.start, settings.memory.end - settings.memory.start)?;
        settings.bus_master.then_some((&self.card.memory, offset))
    }

    /// The bytes at a range of pointers.
    #[inline(always)]
    pub(super) fn bytes(&self, pointers: Range<u64>) -> Result<VolatileSliceMut<'_>, Stop> {
        let length = pointers.end - pointers.start;
        let (memory, offset) = self.reach(pointers.start, length)?;
        memory.view(offset, length as usize).ok_or(Stop::Failed)
    }

    pub(super) fn words(&self, pointer: u64, count: usize) -> Result<&[AtomicU32], Stop> {
        let (memory, offset) = self.reach(pointer, 4 * count as u64)?;
        (memory.words(offset, count))
            .ok_or_else(|| Stop::violation(format!("the unaligned pointer {pointer:#x}")))
    }
}

pub(super) fn load(cell: &AtomicU32) -> u32 {
    may_switch();
    u32::from_le(cell.load(Acquire))
}

pub(super) fn store(cell: &AtomicU32, word: u32) {
    may_switch();
    cell.store(word.to_le(), Release);
}

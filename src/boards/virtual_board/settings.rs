//! The virtual board's options, and the memory map that follows from them.

use std::ops::Range;
use std::time::Duration;

use almaif::wire::queue;
use almaif::wire::register::{self, Identity, Segment};

use crate::boards::{Options, SpecError};

pub const MAX_REGIONS: usize = 8;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// Where AFOCL's Alveo designs have their first accelerator. Board memory lies below or far above.
const FIRST_WINDOW: u64 = 0x4000_0000;
const SEGMENT: u64 = 16 * KIB;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Almacl,
    /// No interrupts or timestamps, firmware required, and the quirks of AFOCL's firmware.
    Afocl,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Fail,
    Hang,
    Vanish,
    Corrupt,
}

pub(super) struct Settings {
    pub regions: usize,
    pub load_time: Duration,
    pub synthesis_time: Duration,
    /// Work-items in a second, for each region.
    pub kernel_rate: Option<u64>,
    /// Bytes in a second, for each transfer.
    pub link_rate: Option<u64>,
    pub memory: Range<u64>,
    pub wipe: bool,
    /// The host may use board memory in place.
    pub is_shared: bool,
    pub dialect: Dialect,
    /// Whether transfers lose the same bits of their addresses and lengths as in AFOCL's DMA engines.
    pub has_coarse_dma: bool,
    pub pointer_size: u32,
    pub bus_master: bool,
    pub slots: u64,
    pub data_size: u64,
    pub fault: Option<Fault>,
    pub fault_after: u64,
    pub vanish_time: Duration,
    pub load_fails: Option<u64>,
    pub load_hangs: Option<u64>,
}

impl Settings {
    pub(super) fn take_from(options: &mut Options) -> Result<Self, SpecError> {
        let dialects = [("almacl", Dialect::Almacl), ("afocl", Dialect::Afocl)];
        let dialect = options.choice("dialect", &dialects)?.unwrap_or(Dialect::Almacl);
        let (pointer_size, slots) = if dialect == Dialect::Afocl { (4, 3) } else { (8, 63) };
        let pointer_size =
            options.choice("pointer-size", &[("4", 4), ("8", 8)])?.unwrap_or(pointer_size);
        // With 8-byte pointers, memory starts above 4 GiB, so that a truncated pointer is noticed.
        let (base, usual, most) = match pointer_size {
            4 => (0, GIB, FIRST_WINDOW),
            _ => (4 * GIB, if usize::BITS < 64 { GIB } else { 2 * GIB }, 1024 * GIB),
        };
        let base = options.address("memory-base")?.unwrap_or(base);
        let modes = [("absolute", true), ("relative", false)];
        let bus_master = options.choice("addressing", &modes)?.unwrap_or(true);
        let data_size = options.size("data-memory", 8 * KIB..=256 * MIB)?;
        let faults = [
            ("fail", Fault::Fail),
            ("hang", Fault::Hang),
            ("vanish", Fault::Vanish),
            ("corrupt", Fault::Corrupt),
        ];
        Ok(Self {
            regions: options.number("regions", 1..=MAX_REGIONS as u64)?.unwrap_or(1) as usize,
            load_time: options.milliseconds("load-ms")?.unwrap_or_default(),
            synthesis_time: options.milliseconds("synthesis-ms")?.unwrap_or_default(),
            kernel_rate: options.number("kernel-rate", 1000..=u64::MAX)?,
            link_rate: options.size("link-rate", KIB..=1024 * GIB)?,
            memory: base..base + options.size("memory", 4 * KIB..=most)?.unwrap_or(usual),
            wipe: options.flag("wipe")?.unwrap_or(false),
            is_shared: options.flag("zero-copy")?.unwrap_or(true),
            dialect,
            has_coarse_dma: options.flag("coarse-dma")?.unwrap_or(false),
            pointer_size,
            bus_master,
            slots: options.number("slots", 1..=4095)?.unwrap_or(slots),
            data_size: data_size.unwrap_or(if bus_master { SEGMENT } else { 64 * MIB }) & !3,
            fault: options.choice("fault", &faults)?,
            fault_after: options.number("fault-after", 0..=u64::MAX)?.unwrap_or(0),
            vanish_time: options.milliseconds("vanish-ms")?.unwrap_or(Duration::from_secs(1)),
            load_fails: options.number("load-fails", 1..=u64::MAX)?,
            load_hangs: options.number("load-hangs", 1..=u64::MAX)?,
        })
    }

    /// These three are offsets within a region's window.
    pub(super) fn configuration(&self) -> Range<u64> {
        SEGMENT..2 * SEGMENT
    }

    pub(super) fn queue(&self) -> Range<u64> {
        2 * SEGMENT..2 * SEGMENT + (self.slots + 1) * queue::PACKET_SIZE
    }

    pub(super) fn data(&self) -> Range<u64> {
        let start = self.queue().end.next_multiple_of(SEGMENT);
        start..start + self.data_size
    }

    /// The addresses of a region's window, as accelerators see them.
    pub(super) fn window(&self, region: usize) -> Range<u64> {
        let size = self.data().end.next_multiple_of(4 * SEGMENT);
        let start = FIRST_WINDOW + region as u64 * size;
        start..start + size
    }

    pub(super) fn identity(&self, region: usize) -> Identity {
        let origin = if self.bus_master { self.window(region).start } else { 0 };
        let segment = |range: Range<u64>| Segment {
            start: origin + range.start,
            size: range.end - range.start,
        };
        Identity {
            version: register::VERSION,
            cores: 1,
            control_size: register::SPACE as u32,
            configuration: segment(self.configuration()),
            queue: segment(self.queue()),
            data: segment(self.data()),
            features: if self.bus_master { register::FEATURE_BUS_MASTER } else { 0 }
                | if self.dialect == Dialect::Almacl {
                    register::FEATURE_SLICES | register::FEATURE_PROGRESS
                } else {
                    0
                },
            pointer_size: self.pointer_size,
        }
    }
}

//! What every kind of board implements.

use std::ops::Range;
use std::time::Duration;

use almacl_host::{HostSpan, VolatileSlice, VolatileSliceMut};
use almaif::{BoardError, RegisterBus, Window};
use bitstream_db::Image;

use super::card::lock::CardLock;

#[derive(Clone, Debug)]
pub struct BoardInfo {
    /// A board that is not hardware says so here.
    pub name: String,
    pub shell: String,
    pub shell_build: String,
    pub regions: usize,
    /// The addresses of board memory, as accelerators see them. Under an [`Allocator`], only its size.
    pub memory: Range<u64>,
    pub load_keeps_memory: bool,
    pub address_bits: u32,
    /// The rate of the cycles in timestamps, for an image that does not state its own.
    pub clock_mhz: u32,
}

#[derive(Debug, Default)]
pub struct Sensors {
    pub celsius: Option<f64>,
    pub watts: Option<f64>,
}

/// How long things may take unless the user says otherwise.
#[derive(Clone, Copy)]
pub struct Timeouts {
    pub load: Duration,
    /// For a packet of an accelerator that shows no progress.
    pub run: Duration,
    /// For the progress of one that does.
    pub stall: Duration,
}

impl Timeouts {
    pub(super) const USUAL: Self = Self {
        load: Duration::from_mins(1),
        run: Duration::from_mins(1),
        stall: Duration::from_millis(1500),
    };
    /// A millisecond of a large datapath can take a minute to simulate.
    pub(super) const SIMULATED: Self = Self {
        load: Duration::from_mins(10),
        run: Duration::from_hours(1),
        stall: Duration::from_secs(15),
    };
}

pub type InterruptHandler = Box<dyn Fn() + Send + Sync>;

/// Every call but `load` returns within a short time of its own accord. The caller holds the board's
/// lock, if it has one, and never touches a region that it is loading. Unless `load_keeps_memory`, it
/// touches board memory only between a load's end and the next one's start.
pub trait Board: RegisterBus {
    fn info(&self) -> &BoardInfo;

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError>;
    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError>;

    /// After a failure, the region holds nothing usable.
    fn load(&self, region: usize, image: &[u8]) -> Result<Vec<Window>, BoardError>;

    /// Leaves a region without logic, to save power, if the board can.
    fn blank(&self, _region: usize) -> Result<(), BoardError> {
        Ok(())
    }

    /// A value that changes when the region is reprogrammed, if the board can tell.
    fn stamp(&self, _region: usize) -> Result<u128, BoardError> {
        Ok(0)
    }

    /// Asks for a call whenever a packet completes behind a window that `has_interrupts`.
    fn on_interrupt(&self, _handler: InterruptHandler) {}

    /// For a board that other processes can reach too.
    fn lock(&self) -> Option<&CardLock> {
        None
    }

    fn allocator(&self) -> Option<&dyn Allocator> {
        None
    }

    fn mappable(&self) -> Option<&dyn Mappable> {
        None
    }

    /// Needs no lock, and disturbs nobody who has it.
    fn sensors(&self) -> Sensors {
        Sensors::default()
    }

    /// Whether a simulator is behind it, so that even a register takes long to reach.
    fn is_simulated(&self) -> bool {
        false
    }

    fn timeouts(&self) -> Timeouts {
        if self.is_simulated() { Timeouts::SIMULATED } else { Timeouts::USUAL }
    }

    /// The images that serve when no database is configured.
    fn built_in_images(&self) -> Vec<Image<Vec<u8>>> {
        Vec::new()
    }
}

/// A board that picks addresses itself, in the banks of the image that is loaded.
pub trait Allocator {
    /// `None` if the bank has no room.
    fn reserve(&self, bank: usize, size: u64) -> Result<Option<u64>, BoardError>;
    fn release(&self, address: u64);
}

/// Board memory that the host can use in place, between the two calls here.
pub trait Mappable {
    /// All of board memory.
    fn mapping(&self) -> HostSpan;
    fn give_to_host(&self, addresses: Range<u64>) -> Result<(), BoardError>;
    fn give_to_board(&self, addresses: Range<u64>) -> Result<(), BoardError>;
}

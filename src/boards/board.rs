//! What every kind of board implements.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use almacl_host::{HostSpan, VolatileSlice, VolatileSliceMut};
use almaif::{BoardError, RegisterBus, Window};
use bitstream_db::BitstreamEntry;

use super::card::lock::CardLock;
use crate::cpu::FunctionTable;

#[derive(Clone, Debug)]
pub struct BoardInfo {
    /// The device's name. That of a virtual or simulated board says so.
    pub name: String,
    pub shell: String,
    pub shell_build: String,
    pub regions: usize,
    /// The addresses of board memory, as accelerators see them. If the board has an [`Allocator`], only the
    /// length of this range counts.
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

/// A mistake in how a board is connected to this machine.
pub struct SetupProblem {
    pub what: String,
    /// What the user can do about it.
    pub cure: String,
}

/// How long things may take unless the user says otherwise.
#[derive(Clone, Copy)]
pub struct Timeouts {
    pub load: Duration,
    /// The limit for one packet, on an accelerator that has no progress count.
    pub run: Duration,
    /// How long an accelerator's progress count may stand still.
    pub stall: Duration,
    /// For one work-group of a compiled kernel.
    pub kernel: Duration,
    /// For the build of a compiled kernel's image.
    pub synthesis: Duration,
}

impl Timeouts {
    pub(super) const USUAL: Self = Self {
        load: Duration::from_mins(1),
        run: Duration::from_mins(1),
        stall: Duration::from_millis(1500),
        kernel: Duration::from_mins(1),
        synthesis: Duration::from_hours(48),
    };
    /// The limits in simulation, where a millisecond of a large datapath can take a minute.
    pub(super) const SIMULATED: Self = Self {
        load: Duration::from_mins(10),
        run: Duration::from_hours(1),
        stall: Duration::from_secs(15),
        kernel: Duration::from_mins(30),
        synthesis: Duration::from_hours(2),
    };
}

pub type InterruptHandler = Box<dyn Fn() + Send + Sync>;

/// A back end for one kind of board. Every method but `load` returns soon, without the caller's help. The
/// caller holds the board's lock, if it has one, and never touches a region that it is loading. Unless
/// `load_keeps_memory` is set, the caller does not touch board memory during a load.
pub trait Board: RegisterBus {
    fn info(&self) -> &BoardInfo;

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError>;
    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError>;

    /// Configures a region, and returns the windows of its accelerators. After a failure, the region holds
    /// nothing usable.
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

    /// The lock of a board that other processes can reach too.
    fn lock(&self) -> Option<&CardLock> {
        None
    }

    fn allocator(&self) -> Option<&dyn Allocator> {
        None
    }

    fn mappable(&self) -> Option<&dyn Mappable> {
        None
    }

    /// All of board memory, if a transfer needs nothing but a copy to or from there.
    fn plain_memory(&self) -> Option<HostSpan> {
        None
    }

    /// Reads the sensors. The caller need not hold the lock, and the process that does is not disturbed.
    fn sensors(&self) -> Sensors {
        Sensors::default()
    }

    /// Checks the board's cables and permissions, without the lock and without touching the board.
    fn setup_problems(&self) -> Vec<SetupProblem> {
        Vec::new()
    }

    /// Whether the board is a simulation, in which even a register access is slow.
    fn is_simulated(&self) -> bool {
        false
    }

    fn timeouts(&self) -> Timeouts {
        if self.is_simulated() { Timeouts::SIMULATED } else { Timeouts::USUAL }
    }

    /// The images that serve when no database is configured.
    fn built_in_images(&self) -> Vec<BitstreamEntry<Vec<u8>>> {
        Vec::new()
    }

    fn emulator(&self) -> Option<&dyn Emulator> {
        None
    }
}

/// A board that runs compiled kernels as CPU code, and so needs no tools to make their images.
pub trait Emulator {
    /// An image that runs the functions which `table` has or will get, for as long as the table lives.
    fn synthesize(&self, table: &Arc<FunctionTable>) -> Result<BitstreamEntry<Vec<u8>>, String>;
}

/// A board that picks addresses itself, in the banks of the image that is loaded.
pub trait Allocator {
    /// Reserves memory in a bank and returns its address, or `None` if the bank has no room.
    fn reserve(&self, bank: usize, size: u64) -> Result<Option<u64>, BoardError>;
    fn release(&self, address: u64);
}

/// Board memory that the host can use in place, from `give_to_host` until `give_to_board`.
pub trait Mappable {
    /// All of board memory.
    fn mapping(&self) -> HostSpan;
    fn give_to_host(&self, addresses: Range<u64>) -> Result<(), BoardError>;
    fn give_to_board(&self, addresses: Range<u64>) -> Result<(), BoardError>;
}

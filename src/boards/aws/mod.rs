//! The FPGAs of EC2's F2 and F1 instances. An image is its global id, which AWS loads.

mod aperture;
mod api;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use almacl_host::{VolatileSlice, VolatileSliceMut};
use almaif::wire::{guard, register};
use aperture::Aperture;
use api::{Bar, Generation, Sdk, Slot};
use bitstream_db::ANY_SHELL_BUILD;
use bitstream_db::formats::is_agfi;
use parking_lot::RwLock;

use super::card::Found;
use super::card::bad_image;
use super::card::registers::STATUS_READS;
use super::card::windows::Windows;
use super::xdma::dma::Dma;
use super::{
    Board, BoardError, BoardInfo, CardLock, Options, RegisterBus, Sensors, SpecError, Timeouts,
    Window,
};

pub const F2_SHELL: &str = "aws-f2";
const F1_SHELL: &str = "aws-f1";
/// Clearing F2's 64 GiB takes over four seconds at the full rate of the bus.
const CLEARING_TIMEOUT: Duration = Duration::from_secs(30);
const CLEARING_POLL: Duration = Duration::from_millis(1);

pub struct AwsBoard {
    info: BoardInfo,
    sdk: Sdk,
    slot: Slot,
    windows: Windows,
    lock: CardLock,
    link: RwLock<Option<Link>>,
    has_loaded: AtomicBool,
    /// The data port has stopped answering, and only a load will bring it back.
    is_port_dead: AtomicBool,
}

struct Link {
    registers: Bar,
    data: Data,
}

enum Data {
    Aperture(Aperture),
    Dma(Dma),
}

pub(super) fn discover() -> Vec<Found> {
    let slots = Sdk::open(None).ok().and_then(|sdk| sdk.slots().ok()).unwrap_or_default();
    slots
        .into_iter()
        .map(|slot| Found { line: format!("aws,slot={}", slot.number), card: slot.pci_address })
        .collect()
}

impl AwsBoard {
    pub fn open(options: &mut Options) -> Result<Self, SpecError> {
        let (number, library) =
            (options.number("slot", 0..=7)?.unwrap_or(0), options.path("library")?);
        let windows = Windows::take_from(options)?;
        let base = options.address("memory-base")?.unwrap_or(0);
        let size = options.size("memory", 8192..=128 << 30)?;
        let sdk = Sdk::open(library).map_err(SpecError::Unavailable)?;
        let slot = sdk.slots()?.into_iter().find(|slot| slot.number as u64 == number);
        let slot = slot
            .ok_or_else(|| SpecError::Unavailable(format!("there is no FPGA in slot {number}")))?;
        // F1's default is the memory of the one controller that its shell always has.
        let (shell, usual_size) = match slot.generation {
            Generation::F1 => (F1_SHELL, 16 << 30),
            Generation::F2 => (F2_SHELL, 64 << 30),
        };
        let info = BoardInfo {
            name: format!("{shell} slot {number}"),
            shell: shell.to_owned(),
            // AWS loads the shell that an image was built for.
            shell_build: ANY_SHELL_BUILD.to_owned(),
            regions: 1,
            memory: base + aperture::RESERVED..base + size.unwrap_or(usual_size),
            load_keeps_memory: false,
            address_bits: 64,
            clock_mhz: 250,
        };
        Ok(Self {
            info,
            sdk,
            lock: CardLock::new(&slot.pci_address),
            slot,
            windows,
            link: RwLock::new(None),
            has_loaded: AtomicBool::new(false),
            is_port_dead: AtomicBool::new(false),
        })
    }

    fn with<T>(&self, body: impl FnOnce(&Link) -> Result<T, BoardError>) -> Result<T, BoardError> {
        self.noting_loss(body(self.link.read().as_ref().ok_or(BoardError::Lost)?))
    }

    fn noting_loss<T>(&self, outcome: Result<T, BoardError>) -> Result<T, BoardError> {
        self.is_port_dead.fetch_or(matches!(outcome, Err(BoardError::Lost)), Relaxed);
        outcome
    }

    fn attach(&self) -> Result<Link, BoardError> {
        let (sdk, slot) = (&self.sdk, &self.slot);
        let registers = sdk.attach(slot, 0, false)?;
        let data = match slot.generation {
            Generation::F1 => Data::Dma(Dma::open(sdk.xdma_number(slot)?)?),
            Generation::F2 => {
                self.wait_for_memory(&registers)?;
                let known_at = self.info.memory.start - aperture::RESERVED;
                Data::Aperture(Aperture::new(sdk.attach(slot, 4, true)?, known_at)?)
            }
        };
        Ok(Link { registers, data })
    }

    /// Waits while an image clears F2's memory, since an access to BAR4 would time out until then.
    ///
    /// Meanwhile its whole window reads as all ones.
    fn wait_for_memory(&self, registers: &Bar) -> Result<(), BoardError> {
        let start = Instant::now();
        loop {
            let waited = start.elapsed();
            if self.answers(registers)? {
                return Ok(());
            }
            if waited > CLEARING_TIMEOUT {
                return Err(BoardError::Lost);
            }
            thread::sleep(CLEARING_POLL);
        }
    }

    /// Whether the window reads as anything but all ones. If its guard has stopped an image, only the guard's
    /// registers do.
    fn answers(&self, registers: &Bar) -> Result<bool, BoardError> {
        for offset in [register::INTERFACE_VERSION, guard::START] {
            if registers.read(self.windows.start(0) + offset)? != u32::MAX {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Finds out why a DMA transfer has failed. On a card that has dropped off the bus it only times out, after ten
    /// seconds. That is reported as a loss, so that it is not tried again.
    fn diagnose(&self, registers: &Bar, failure: BoardError) -> BoardError {
        let is_there = (0..STATUS_READS).any(|_| matches!(self.answers(registers), Ok(true)));
        if is_there { failure } else { BoardError::Lost }
    }
}

impl RegisterBus for AwsBoard {
    fn read_window(&self, region: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        let offsets = (self.windows.locate(region, offset, words.len())?..).step_by(4);
        self.with(|link| {
            let mut words = words.iter_mut().zip(offsets);
            words
                .try_for_each(|(word, offset)| link.registers.read(offset).map(|read| *word = read))
        })
    }

    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        let mut words =
            words.iter().zip((self.windows.locate(region, offset, words.len())?..).step_by(4));
        self.with(|link| words.try_for_each(|(&word, offset)| link.registers.write(offset, word)))
    }
}

impl Board for AwsBoard {
    fn info(&self) -> &BoardInfo {
        &self.info
    }

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        // SAFETY: a transfer has its bytes to itself, and they are only copied.
        #[expect(unsafe_code)]
        let bytes = unsafe { bytes.as_mut_slice() };
        self.with(|link| match &link.data {
            Data::Aperture(aperture) => aperture.read(address, bytes),
            Data::Dma(dma) => {
                dma.read(address, bytes).map_err(|it| self.diagnose(&link.registers, it))
            }
        })
    }

    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        // SAFETY: a transfer has its bytes to itself, and they are only copied.
        #[expect(unsafe_code)]
        let bytes = unsafe { bytes.as_slice() };
        self.with(|link| match &link.data {
            Data::Aperture(aperture) => aperture.write(address, bytes),
            Data::Dma(dma) => {
                dma.write(address, bytes).map_err(|it| self.diagnose(&link.registers, it))
            }
        })
    }

    fn load(&self, _: usize, agfi: &[u8]) -> Result<Vec<Window>, BoardError> {
        if !is_agfi(agfi) {
            return Err(bad_image("it is not a global image id, which is agfi- and 17 digits"));
        }
        // A load may rescan the bus, which leaves mappings and nodes stale.
        *self.link.write() = None;
        let (wanted, is_port_dead) =
            (String::from_utf8_lossy(agfi), self.is_port_dead.load(Relaxed));
        // What an earlier process left saves seconds. Later, the same id is asked for only after a fault.
        let is_first = !self.has_loaded.swap(true, Relaxed);
        if !is_first || !self.sdk.image(&self.slot)?.is_ok_and(|id| id == wanted) {
            self.sdk.load(&self.slot, agfi, is_port_dead)?;
            let (Ok(found) | Err(found)) = self.sdk.image(&self.slot)?;
            if found != wanted {
                return Err(BoardError::Failed(format!(
                    "expected {wanted} in the slot but found {found}"
                )));
            }
        }
        self.is_port_dead.store(false, Relaxed);
        let link = self
            .noting_loss(self.attach())
            .map_err(|error| BoardError::Failed(error.to_string()))?;
        *self.link.write() = Some(link);
        Ok(self.windows.loaded(false))
    }

    fn stamp(&self, _: usize) -> Result<u128, BoardError> {
        if self.is_port_dead.load(Relaxed) { Err(BoardError::Lost) } else { Ok(0) }
    }

    fn lock(&self) -> Option<&CardLock> {
        Some(&self.lock)
    }

    /// Reads the power, unless another process holds the card: the slot has one mailbox, which that process
    /// may be using.
    fn sensors(&self) -> Sensors {
        let watts = self.lock.if_free(|| self.sdk.watts(&self.slot).ok()).flatten();
        Sensors { celsius: None, watts: watts.map(|watts| watts as f64) }
    }

    /// The limit for a load is longer than usual, because the library gives up only after three minutes.
    fn timeouts(&self) -> Timeouts {
        Timeouts { load: Duration::from_mins(4), ..Timeouts::USUAL }
    }
}

//! A PCIe shell of the user's own, behind AMD's XDMA driver, with its regions loaded through HWICAP.

mod clearing;
pub(super) mod dma;
mod hwicap;

use std::fs::{self, File};
use std::sync::Arc;

use almacl_host::{VolatileSlice, VolatileSliceMut};
use bitstream_db::formats::bit::Bit;
use clearing::ClearingFile;
use dma::Dma;
use hwicap::Hwicap;
use parking_lot::Mutex;

use super::card::Found;
use super::card::interrupts::{Bell, Listener, Masking};
use super::card::machine::{self, NodeError};
use super::card::registers::Registers;
use super::card::windows::Windows;
use super::card::{bad_image, wait_until};
use super::{
    Board, BoardError, BoardInfo, CardLock, InterruptHandler, Options, RegisterBus, SpecError,
    Window,
};

const CLASS: &str = "/sys/class/xdma";

pub struct XdmaBoard {
    info: BoardInfo,
    pci_address: String,
    map: BarMap,
    has_interrupts: bool,
    lock: CardLock,
    bell: Bell,
    link: Mutex<Option<Arc<Link>>>,
}

/// Offsets in the user BAR.
struct BarMap {
    windows: Windows,
    hwicap: u64,
    decoupler: u64,
    reset: Option<u64>,
    /// The distance from one region's decoupler or reset register to that of the next region.
    stride: u64,
}

struct Link {
    bar: Registers,
    dma: Dma,
    listeners: Mutex<Vec<Listener>>,
    number: u32,
}

/// Lists each card's PCI address, with the N of its nodes `/dev/xdmaN_*`. That number can change.
fn cards() -> Vec<(String, u32)> {
    let card = |folder: std::path::PathBuf| {
        let number = machine::name_of(&folder).strip_prefix("xdma")?.strip_suffix("_user")?.parse();
        Some((machine::name_of(&fs::canonicalize(folder.join("device")).ok()?), number.ok()?))
    };
    let mut cards: Vec<_> =
        machine::list(&machine::path(CLASS), "xdma").into_iter().filter_map(card).collect();
    cards.sort();
    cards
}

pub(super) fn discover() -> Vec<Found> {
    let line = |(card, _)| Found {
        line: format!("xdma,pci={card},shell=NAME,build=ID,memory=SIZE"),
        card,
    };
    cards().into_iter().map(line).collect()
}

impl XdmaBoard {
    pub fn open(options: &mut Options) -> Result<Self, SpecError> {
        let wanted = options.text("pci")?;
        let (shell, shell_build) = (options.text("shell")?, options.text("build")?);
        let regions = options.number("regions", 1..=8)?.unwrap_or(1) as usize;
        let base = options.address("memory-base")?.unwrap_or(0);
        let size = options.size("memory", 4096..=1 << 40)?;
        let load_keeps_memory = !options.flag("wipe")?.unwrap_or(false);
        let has_interrupts = options.flag("interrupts")?.unwrap_or(false);
        let map = BarMap {
            windows: Windows::take_from(options)?.or_at(0x20_0000),
            hwicap: options.address("hwicap")?.unwrap_or(0),
            decoupler: options.address("decoupler")?.unwrap_or(0x10_0000),
            reset: options.address("reset")?,
            stride: options.address("stride")?.unwrap_or(0x1_0000),
        };
        let (shell, shell_build) =
            (SpecError::need("shell", shell)?, SpecError::need("build", shell_build)?);
        let memory = base..base + SpecError::need("memory", size)?;

        let mut cards = cards();
        cards.retain(|(address, _)| {
            wanted.as_ref().is_none_or(|it| machine::is_same_slot(it, address))
        });
        let pci_address = match &cards[..] {
            [(address, _)] => address.clone(),
            [] => {
                return Err(SpecError::Unavailable(
                    "the XDMA driver has no such card with a user BAR".to_owned(),
                ));
            }
            // No card is chosen by default, because the cards may have different shells.
            _ => {
                return Err(SpecError::Unavailable(
                    "there are several cards; name one with pci=".to_owned(),
                ));
            }
        };
        let board = Self {
            info: BoardInfo {
                name: format!("{shell} at {pci_address}"),
                shell,
                shell_build,
                regions,
                memory,
                load_keeps_memory,
                address_bits: 64,
                clock_mhz: 250,
            },
            lock: CardLock::new(&pci_address),
            pci_address,
            map,
            has_interrupts,
            bell: Bell::default(),
            link: Mutex::default(),
        };
        board.link()?;
        Ok(board)
    }

    /// Opens the nodes if they are not open. That touches nothing on the card.
    fn link(&self) -> Result<Arc<Link>, BoardError> {
        let mut link = self.link.lock();
        if let Some(link) = &*link {
            return Ok(link.clone());
        }
        let ours = cards().into_iter().find(|(address, _)| *address == self.pci_address);
        let (_, number) = ours.ok_or(BoardError::Lost)?;
        let (map, regions) = (&self.map, self.info.regions);
        let last = map.decoupler.max(map.reset.unwrap_or(0)) + (regions as u64 - 1) * map.stride;
        let size = map.windows.start(regions).max(map.hwicap + hwicap::SIZE).max(last + 4);
        let path = machine::path(&format!("/dev/xdma{number}_user"));
        let bar =
            Registers::map(&machine::open(&path, libc::O_SYNC)?, 0, 0, size).map_err(|cause| {
                BoardError::Failed(format!(
                    "cannot map the {size:#x} bytes of BAR that the options need: {cause}"
                ))
            })?;
        let opened = Link { bar, dma: Dma::open(number)?, listeners: Mutex::default(), number };
        Ok(link.insert(Arc::new(opened)).clone())
    }

    /// Sets one of the shell's registers for a region. `first` is that register's offset for region 0.
    /// Reading it back makes sure that the write has arrived.
    fn set(&self, region: usize, first: u64, value: u32) -> Result<(), BoardError> {
        let (link, register) = (self.live_link()?, first + region as u64 * self.map.stride);
        link.bar.write(register, &[value])?;
        wait_until("the shell takes a command", || Ok(link.bar.status(register)? & 1 == value))
    }

    /// Like `link`, but opens the nodes again if the card does not answer. A card that has been removed and
    /// has come back is behind new nodes.
    fn live_link(&self) -> Result<Arc<Link>, BoardError> {
        self.keep_if_live(self.link()?).or_else(|_| self.keep_if_live(self.link()?))
    }

    /// Closes the nodes of a card that does not answer. Its operator will have to remove it from the bus,
    /// and XDMA's driver then frees what open nodes still point to, which crashes the kernel.
    fn keep_if_live(&self, link: Arc<Link>) -> Result<Arc<Link>, BoardError> {
        if (Hwicap { bar: &link.bar, base: self.map.hwicap }).is_there() {
            return Ok(link);
        }
        *self.link.lock() = None;
        Err(BoardError::Lost)
    }

    /// Runs a transfer. On a card that has dropped off the bus, that only times out, after ten seconds. It
    /// is then reported as a loss, so that it is not tried again.
    fn transfer(
        &self,
        body: impl FnOnce(&Dma) -> Result<(), BoardError>,
    ) -> Result<(), BoardError> {
        let link = self.link()?;
        body(&link.dma).or_else(|failure| self.keep_if_live(link).and(Err(failure)))
    }

    /// Starts to listen for interrupts. The card must be locked, since a read takes an event away from any
    /// other process.
    fn listen(&self, link: &Link) -> Result<(), NodeError> {
        let mut listeners = link.listeners.lock();
        for region in listeners.len()..self.info.regions {
            let path = machine::path(&format!("/dev/xdma{}_events_{region}", link.number));
            let start = |node| Listener::start(node, Masking::Never, self.bell.clone());
            listeners.push(File::open(&path).and_then(start).map_err(NodeError::at(&path))?);
        }
        Ok(())
    }
}

impl RegisterBus for XdmaBoard {
    fn read_window(&self, region: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        self.link()?.bar.read(self.map.windows.locate(region, offset, words.len())?, words)
    }

    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        self.link()?.bar.write(self.map.windows.locate(region, offset, words.len())?, words)
    }
}

impl Board for XdmaBoard {
    fn info(&self) -> &BoardInfo {
        &self.info
    }

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        // SAFETY: a transfer has its bytes to itself, and they are only copied.
        #[expect(unsafe_code)]
        let bytes = unsafe { bytes.as_mut_slice() };
        self.transfer(|dma| dma.read(address, bytes))
    }

    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        // SAFETY: a transfer has its bytes to itself, and they are only copied.
        #[expect(unsafe_code)]
        let bytes = unsafe { bytes.as_slice() };
        self.transfer(|dma| dma.write(address, bytes))
    }

    fn load(&self, region: usize, file: &[u8]) -> Result<Vec<Window>, BoardError> {
        let Bit { words, rest: clearing, .. } = Bit::parse(file).map_err(bad_image)?;
        let clearing_file = ClearingFile::of(&self.pci_address, region);
        if !clearing.is_empty() {
            Bit::parse(clearing).map_err(bad_image)?;
            clearing_file.check_room()?;
        }
        let link = self.live_link()?;
        if self.has_interrupts {
            self.listen(&link)?;
        }
        let hwicap = Hwicap { bar: &link.bar, base: self.map.hwicap };
        let set = |first, value| self.set(region, first, value);

        // After a failure the region stays fenced off.
        set(self.map.decoupler, 1)?;
        if let Some(old) = clearing_file.read()? {
            hwicap.send(Bit::parse(&old).map_err(bad_image)?.words)?;
            clearing_file.discard()?;
        }
        hwicap.send(words)?;
        if !clearing.is_empty() {
            clearing_file.keep(clearing)?;
        }
        if let Some(reset) = self.map.reset {
            set(reset, 1)?;
        }
        set(self.map.decoupler, 0)?;
        if let Some(reset) = self.map.reset {
            set(reset, 0)?;
        }
        Ok(self.map.windows.loaded(self.has_interrupts))
    }

    /// Decouples the region, which also holds it in reset.
    fn blank(&self, region: usize) -> Result<(), BoardError> {
        self.set(region, self.map.decoupler, 1)
    }

    fn on_interrupt(&self, handler: InterruptHandler) {
        let _ = self.bell.set(handler);
    }

    fn lock(&self) -> Option<&CardLock> {
        Some(&self.lock)
    }
}

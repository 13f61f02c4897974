//! Zynq and ZynqMP parts, whose accelerators share the processor's memory.

mod manager;
mod pool;
mod port;

use almacl_host::{VolatileSlice, VolatileSliceMut};
use bitstream_db::formats::bit::Bit;
use bitstream_db::formats::overlay::Overlay;
use manager::Manager;
use parking_lot::Mutex;
use pool::Pool;
use port::Port;

use super::card::Found;
use super::card::interrupts::Bell;
use super::card::windows::Windows;
use super::card::{bad_image, machine};
use super::{
    Board, BoardError, BoardInfo, CardLock, InterruptHandler, Mappable, Options, RegisterBus,
    Sensors, SpecError, Window,
};

/// The default pool's name. Another pool may belong to a camera or a radio, so it is used only if the user
/// names it.
const POOL: &str = "almacl";
const NO_BUILD: &str = "none";
const DECOUPLER_STRIDE: u64 = 0x1_0000;

pub struct SocBoard {
    info: BoardInfo,
    manager: Manager,
    pool: Pool,
    windows: Windows,
    is_partial: bool,
    decoupler: Option<u64>,
    lock: CardLock,
    bell: Bell,
    /// For each region, its registers once this process has loaded it.
    ports: Vec<Mutex<Option<Port>>>,
}

pub(super) fn discover() -> Vec<Found> {
    let found = |card| Found { line: format!("soc,manager={card},shell=NAME"), card };
    Manager::all().iter().map(Manager::name).map(found).collect()
}

impl SocBoard {
    pub fn open(options: &mut Options) -> Result<Self, SpecError> {
        let (shell, shell_build) = (options.text("shell")?, options.text("build")?);
        let (wanted, pool) =
            (options.text("manager")?, options.text("pool")?.unwrap_or(POOL.to_owned()));
        let regions = options.number("regions", 1..=8)?;
        let (windows, decoupler) = (Windows::take_from(options)?, options.address("decoupler")?);
        let shell = SpecError::need("shell", shell)?;
        // A partial bitstream fits only one build of the shell, so the option `regions` needs `build`.
        let is_partial = regions.is_some();
        let shell_build =
            SpecError::need("build", shell_build.or((!is_partial).then(|| NO_BUILD.to_owned())))?;

        let absent = |what: String| SpecError::Unavailable(format!("this machine has no {what}"));
        let manager = Manager::all()
            .into_iter()
            .find(|it| wanted.as_ref().is_none_or(|name| *name == it.name()));
        let manager =
            manager.ok_or_else(|| absent("such FPGA manager of a Zynq or ZynqMP".to_owned()))?;
        let folder = pool::all().into_iter().find(|folder| machine::name_of(folder) == pool);
        let pool =
            Pool::open(folder.ok_or_else(|| absent(format!("u-dma-buf pool named {pool}")))?)?;
        let regions = regions.unwrap_or(1) as usize;
        let info = BoardInfo {
            name: format!("{shell} as {}", manager.name()),
            shell,
            shell_build,
            regions,
            memory: pool.addresses.clone(),
            load_keeps_memory: true,
            address_bits: if manager.is_64_bit { 64 } else { 32 },
            clock_mhz: 100,
        };
        Ok(Self {
            info,
            lock: CardLock::new(&manager.name()),
            // The default is the address of the processor's first AXI port to the programmable logic.
            windows: windows.or_at(if manager.is_64_bit { 0xA000_0000 } else { 0x4000_0000 }),
            manager,
            pool,
            is_partial,
            decoupler,
            bell: Bell::default(),
            ports: (0..regions).map(|_| Mutex::default()).collect(),
        })
    }

    /// Runs `body` on a region's registers, if this process has loaded the region.
    ///
    /// Other logic is never touched: on a Zynq, a read that nothing answers raises SIGBUS or stalls
    /// the processor.
    fn with<T>(
        &self,
        region: usize,
        body: impl FnOnce(&Port) -> Result<T, BoardError>,
    ) -> Result<T, BoardError> {
        body(self.port(region)?.lock().as_ref().ok_or(BoardError::Lost)?)
    }

    fn port(&self, region: usize) -> Result<&Mutex<Option<Port>>, BoardError> {
        self.ports.get(region).ok_or(BoardError::Lost)
    }

    /// Closes a region's port, whose UIO device may belong to its overlay, and removes the overlay.
    fn disconnect(&self, region: usize) -> Result<(), BoardError> {
        *self.port(region)?.lock() = None;
        Ok(self.manager.remove_overlay(region)?)
    }

    fn decouple(&self, region: usize, is_fenced: bool) -> Result<(), BoardError> {
        let Some(first) = self.decoupler else { return Ok(()) };
        let port = Port::open(first + region as u64 * DECOUPLER_STRIDE, 4)?;
        port.registers.write(0, &[is_fenced.into()])?;
        port.registers.status(0).map(drop)
    }
}

impl RegisterBus for SocBoard {
    fn read_window(&self, region: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        self.with(region, |port| port.registers.read(offset, words))
    }

    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        self.with(region, |port| port.registers.write(offset, words))
    }
}

impl Board for SocBoard {
    fn info(&self) -> &BoardInfo {
        &self.info
    }

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        self.pool.read(address, bytes)
    }

    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        self.pool.write(address, bytes)
    }

    fn load(&self, region: usize, file: &[u8]) -> Result<Vec<Window>, BoardError> {
        let (overlay, rest) = Overlay::split(file).map_err(bad_image)?;
        let words = Bit::parse(rest).map_err(bad_image)?.words;
        self.disconnect(region)?;
        if let Some(overlay) = overlay {
            self.manager.apply(region, &overlay, words, self.is_partial || overlay.is_partial)?;
        } else {
            self.decouple(region, true)?;
            self.manager.load(words, self.is_partial)?;
            self.decouple(region, false)?;
        }
        let mut port = Port::open(self.windows.start(region), self.windows.size)?;
        let has_interrupts = port.listen(&self.bell);
        *self.port(region)?.lock() = Some(port);
        Ok(self.windows.loaded(has_interrupts))
    }

    /// Cuts a region off from memory, if it has a decoupler or its overlay has bridges.
    fn blank(&self, region: usize) -> Result<(), BoardError> {
        self.disconnect(region)?;
        self.decouple(region, true)
    }

    fn on_interrupt(&self, handler: InterruptHandler) {
        let _ = self.bell.set(handler);
    }

    fn lock(&self) -> Option<&CardLock> {
        Some(&self.lock)
    }

    fn mappable(&self) -> Option<&dyn Mappable> {
        Some(&self.pool)
    }

    fn sensors(&self) -> Sensors {
        // The channels' names differ between the families, and between kernels.
        let celsius = machine::list(&machine::path("/sys/bus/iio/devices"), "iio:")
            .iter()
            .find_map(|device| {
                let name = machine::read(&device.join("name")).ok()?;
                let raw = machine::list(device, "in_temp")
                    .iter()
                    .find_map(|file| Some(machine::name_of(file).strip_suffix("_raw")?.to_owned()));
                let channel = raw.filter(|_| name.contains("xadc") || name.contains("ams"))?;
                let read = |part| machine::read_measure(&device.join(format!("{channel}_{part}")));
                Some((read("raw")? + read("offset")?) * read("scale")? / 1e3)
            });
        Sensors { celsius, watts: None }
    }
}

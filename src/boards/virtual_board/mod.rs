//! The virtual board: AlmaIF accelerators on threads, reached only as hardware would be.
//!
//! It is strict. What would corrupt or hang a real board is refused here and logged as an error.

mod bus;
mod card;
mod compiled;
mod datapath;
pub mod image;
mod processor;
mod region;
mod settings;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Once, OnceLock, Weak};
use std::thread;
use std::time::Instant;

use almacl_host::sync::{Mutex, MutexGuard};
use almacl_host::{HostSpan, SharedMemory};
use almacl_host::{VolatileSlice, VolatileSliceMut};
use bitstream_db::BitstreamEntry;
use card::Card;
use region::{Region, refuse};
use semver::Version;
pub use settings::MAX_REGIONS;
use settings::{Dialect, Settings};

use super::{
    Board, BoardError, BoardInfo, Emulator, InterruptHandler, Mappable, Options, RegisterBus,
    SpecError, Window,
};
use crate::cpu::FunctionTable;

/// Timestamps count nanoseconds.
const CLOCK_MHZ: u32 = 1000;

pub(crate) struct VirtualBoard {
    info: BoardInfo,
    card: Arc<Card>,
    sockets: Vec<Mutex<Socket>>,
    loads_begun: AtomicU64,
    loads_under_way: AtomicUsize,
    returned: Once,
    /// The programs that images have been made for, by the numbers in those images.
    programs: Mutex<HashMap<u64, Weak<FunctionTable>>>,
    next_program: AtomicU64,
}

#[derive(Default)]
struct Socket {
    region: Option<Region>,
    is_loading: bool,
    stamp: u128,
}

impl Socket {
    fn clear(&mut self) {
        self.region = None;
        self.stamp += 1;
    }
}

impl VirtualBoard {
    pub fn open(options: &mut Options) -> Result<Self, SpecError> {
        let settings = Settings::take_from(options)?;
        let size = settings.memory.end - settings.memory.start;
        let memory =
            SharedMemory::zeroed(size).map_err(|cause| SpecError::no_memory(size, cause))?;
        let info = BoardInfo {
            name: "almacl virtual board".to_owned(),
            shell: image::SHELL.to_owned(),
            shell_build: image::SHELL_BUILD.to_owned(),
            regions: settings.regions,
            memory: settings.memory.clone(),
            load_keeps_memory: !settings.wipe,
            address_bits: 8 * settings.pointer_size,
            clock_mhz: CLOCK_MHZ,
        };
        Ok(Self {
            sockets: (0..info.regions).map(|_| Mutex::default()).collect(),
            info,
            card: Arc::new(Card {
                settings,
                memory,
                interrupt: OnceLock::new(),
                powered_on: Instant::now(),
                fault_time: OnceLock::new(),
                items_begun: AtomicU64::new(0),
            }),
            loads_begun: AtomicU64::new(0),
            loads_under_way: AtomicUsize::new(0),
            returned: Once::new(),
            programs: Mutex::default(),
            next_program: AtomicU64::new(0),
        })
    }

    /// Fails while the board has vanished. It comes back after a while, with its regions blank.
    fn check_present(&self) -> Result<(), BoardError> {
        match self.card.vanished_at() {
            Some(at) if at.elapsed() < self.card.settings.vanish_time => {
                return Err(BoardError::Lost);
            }
            Some(_) => self.returned.call_once(|| {
                self.sockets.iter().for_each(|socket| socket.lock().clear());
                self.card.memory.scramble();
            }),
            None => {}
        }
        Ok(())
    }

    fn socket(&self, region: usize) -> Result<MutexGuard<'_, Socket>, BoardError> {
        self.check_present()?;
        match self.sockets.get(region).map(Mutex::lock) {
            None => Err(refuse(format!("an access to region {region}, which it does not have"))),
            Some(socket) if socket.is_loading => {
                Err(refuse(format!("an access to region {region} during its load")))
            }
            Some(socket) => Ok(socket),
        }
    }

    /// Runs an access on a region. If the region is empty, the access does nothing, as on a bus with no
    /// device.
    fn with_region(
        &self,
        region: usize,
        access: impl FnOnce(&mut Region) -> Result<(), BoardError>,
    ) -> Result<(), BoardError> {
        match self.socket(region) {
            Ok(mut socket) => socket.region.as_mut().map_or(Ok(()), access),
            Err(BoardError::Lost) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn with_memory(
        &self,
        address: u64,
        length: usize,
        access: impl FnOnce(&SharedMemory, u64) -> Option<()>,
    ) -> Result<(), BoardError> {
        self.check_present()?;
        if self.card.settings.wipe && self.loads_under_way.load(SeqCst) > 0 {
            return Err(refuse("an access to memory during a load that wipes it".to_owned()));
        }
        let end = self
            .card
            .settings
            .link_rate
            .map(|rate| Instant::now() + card::time_for(length as u64, rate));
        (address.checked_sub(self.card.settings.memory.start))
            .and_then(|offset| access(&self.card.memory, offset))
            .map(|()| end.into_iter().for_each(card::wait_until))
            .ok_or_else(|| {
                refuse(format!("an access to {length} bytes at {address:#x}, outside its memory"))
            })
    }

    /// The slow part of a load, during which the region is fenced off.
    fn configure(&self) -> Result<(), BoardError> {
        let settings = &self.card.settings;
        let number = self.loads_begun.fetch_add(1, SeqCst) + 1;
        if settings.wipe {
            self.card.memory.scramble();
        }
        while settings.load_hangs == Some(number) {
            thread::park();
        }
        if settings.load_fails.is_some_and(|every| number.is_multiple_of(every)) {
            thread::sleep(settings.load_time / 2);
            return Err(BoardError::Failed("the configuration port timed out halfway".to_owned()));
        }
        thread::sleep(settings.load_time);
        Ok(())
    }
}

impl RegisterBus for VirtualBoard {
    fn read_window(&self, region: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        words.fill(u32::MAX);
        self.with_region(region, |region| region.read(offset, words))
    }

    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        self.write_runs(region, offset, &[(0, words)])
    }

    fn write_runs(
        &self,
        region: usize,
        origin: u64,
        runs: &[(u64, &[u32])],
    ) -> Result<(), BoardError> {
        self.with_region(region, |region| {
            let outcome =
                runs.iter().try_for_each(|(offset, words)| region.write(origin + offset, words));
            region.wake();
            outcome
        })
    }
}

impl Board for VirtualBoard {
    fn info(&self) -> &BoardInfo {
        &self.info
    }

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        self.with_memory(address, bytes.len(), |memory, offset| memory.read(offset, bytes))
    }

    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        self.with_memory(address, bytes.len(), |memory, offset| memory.write(offset, bytes))
    }

    fn load(&self, region: usize, file: &[u8]) -> Result<Vec<Window>, BoardError> {
        drop(self.socket(region)?);
        let contents = image::contents_of(file, region, |number| {
            self.programs.lock().get(&number)?.upgrade()
        })?;
        let mut disturbed = self
            .sockets
            .iter()
            .enumerate()
            .filter(|&(index, _)| index == region || self.card.settings.wipe);
        if disturbed.any(|(_, socket)| socket.lock().region.as_ref().is_some_and(Region::is_busy)) {
            return Err(refuse(format!("a load of region {region} under a running kernel")));
        }
        let mut socket = self.socket(region)?;
        socket.clear();
        socket.is_loading = true;
        self.loads_under_way.fetch_add(1, SeqCst);
        let configured = MutexGuard::unlocked(&mut socket, || self.configure());
        self.loads_under_way.fetch_sub(1, SeqCst);
        socket.is_loading = false;
        configured?;
        socket.region = Some(Region::new(&self.card, region, contents)?);
        let (settings, addresses) = (&self.card.settings, self.card.settings.window(region));
        Ok(vec![Window {
            base: Some(addresses.start),
            has_interrupts: settings.dialect == Dialect::Almacl,
            ..Window::new(addresses.end - addresses.start)
        }])
    }

    fn blank(&self, region: usize) -> Result<(), BoardError> {
        self.socket(region).map(|mut socket| socket.clear())
    }

    fn stamp(&self, region: usize) -> Result<u128, BoardError> {
        Ok(self.socket(region)?.stamp)
    }

    fn on_interrupt(&self, handler: InterruptHandler) {
        let _ = self.card.interrupt.set(handler);
    }

    fn mappable(&self) -> Option<&dyn Mappable> {
        (self.card.settings.is_shared && self.info.load_keeps_memory).then_some(self)
    }

    fn plain_memory(&self) -> Option<HostSpan> {
        self.mappable().filter(|_| self.card.settings.link_rate.is_none()).map(Mappable::mapping)
    }

    fn built_in_images(&self) -> Vec<BitstreamEntry<Vec<u8>>> {
        let mut images = image::starters(&Version::new(1, 0, 0), self.info.regions);
        for served in images.iter_mut().flat_map(|image| &mut image.kernels) {
            served.items_per_second = self.card.settings.kernel_rate;
        }
        images
    }

    fn emulator(&self) -> Option<&dyn Emulator> {
        Some(self)
    }
}

impl Emulator for VirtualBoard {
    fn synthesize(&self, table: &Arc<FunctionTable>) -> Result<BitstreamEntry<Vec<u8>>, String> {
        let settings = &self.card.settings;
        if settings.dialect != Dialect::Almacl || !settings.bus_master {
            return Err("compiled kernels need dialect=almacl and addressing=absolute".to_owned());
        }
        thread::sleep(settings.synthesis_time);
        let number = self.next_program.fetch_add(1, SeqCst);
        let mut programs = self.programs.lock();
        if programs.len() == programs.capacity() {
            programs.retain(|_, table| table.strong_count() > 0);
        }
        programs.insert(number, Arc::downgrade(table));
        Ok(image::of_program(number, settings.kernel_rate))
    }
}

impl Mappable for VirtualBoard {
    fn mapping(&self) -> HostSpan {
        self.card.memory.mapping()
    }

    fn give_to_host(&self, _: Range<u64>) -> Result<(), BoardError> {
        self.check_present()
    }

    fn give_to_board(&self, _: Range<u64>) -> Result<(), BoardError> {
        self.check_present()
    }
}

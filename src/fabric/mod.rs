//! One board as a device: its images, regions, memory and recovery. `docs/architecture.md` has the
//! rules by which it schedules.

mod catalog;
mod choice;
mod desk;
mod faults;
mod flight;
mod floor;
mod free_space;
mod jobs;
mod lanes;
mod loader;
mod manager;
mod memory;
mod message;
mod operands;
mod region;
mod ring;
mod route;
mod shelf;
mod site;
mod swap;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

pub use catalog::{Catalog, ImageId};
use desk::Desk;
use message::{Errand, Message, Parcel};
use site::Site;

use crate::almaif::Accelerator;
use crate::boards::{self, BoardInfo, CardLock, Sensors, Spec, SpecError};
use crate::device::{
    ALIGNMENT, Caller, Command, Device, DeviceInfo, Fault, FaultKind, Launch, MemoryId, View,
};
use crate::guest;
use crate::kernels::{Kernel, Plan};
use crate::library::Library;

const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
/// The manager may be in a long transfer, or in the very callback that asks.
const VIEW_PATIENCE: Duration = Duration::from_secs(2);

pub struct Fabric {
    site: Arc<Site>,
    library: Arc<Library>,
    info: DeviceInfo,
    desk: OnceLock<Result<Arc<Desk>, Fault>>,
    next_memory: AtomicU64,
}

impl Fabric {
    /// Opens the board that a spec names, as the platform's `number`th. It starts no thread and does not
    /// touch the database.
    pub fn open(spec: &Spec, number: usize, library: &Arc<Library>) -> Result<Self, SpecError> {
        let mut options = spec.options();
        // A mistyped option is named first, whether or not the card is there.
        let board = match boards::open(&spec.kind, &mut options) {
            later @ (Ok(_) | Err(SpecError::Unavailable(_) | SpecError::Missing(_))) => later,
            Err(error) => return Err(error),
        };
        let load_timeout = options.milliseconds("load-timeout-ms")?;
        let run_timeout = options.milliseconds("run-timeout-ms")?;
        let lock_timeout = options.milliseconds("wait-ms")?.unwrap_or(LOCK_TIMEOUT);
        let slice_items =
            options.number("slice-items", 1..=u32::MAX.into())?.map(|items| items as u32);
        options.finish()?;
        let board = board?;
        Ok(Self {
            info: describe(board.info()),
            site: Arc::new(Site {
                load_timeout: load_timeout.unwrap_or(board.timeouts().load),
                run_timeout: run_timeout.unwrap_or(board.timeouts().run),
                board,
                number,
                lock_timeout,
                has_claimed: AtomicBool::new(false),
                slice_items,
                catalog: OnceLock::new(),
            }),
            library: library.clone(),
            desk: OnceLock::new(),
            next_memory: AtomicU64::new(0),
        })
    }

    pub fn board(&self) -> &BoardInfo {
        self.site.board.info()
    }

    /// What tells this card from the machine's others, if it is one.
    pub fn card(&self) -> Option<&str> {
        self.site.board.lock().map(CardLock::card)
    }

    pub fn sensors(&self) -> Sensors {
        self.site.board.sensors()
    }

    /// Loads an image and hands over its first accelerator, for a check of the board. The fabric must
    /// never be started.
    pub fn load_alone(&self, image: ImageId) -> Result<Accelerator, Fault> {
        let catalog = self.catalog()?;
        let entry = &catalog.images()[image];
        let mut places = (0..self.board().regions)
            .filter_map(|region| Some((region, entry.bitstream.for_region(region)?)));
        let (region, &bitstream) =
            places.next().ok_or_else(|| Fault::new(FaultKind::NoImage, "it fits no region"))?;
        let files = shelf::fetch(catalog, Parcel { image, bitstream }, self.site.number)?;
        self.site.claim(self.site.lock_timeout)?;
        let windows = loader::load_with_retries(&*self.site.board, region, &files.bitstream)?;
        Ok(loader::start_accelerators(&self.site, region, &windows, (entry, &files.firmware))?
            .swap_remove(0)
            .1)
    }

    pub fn catalog(&self) -> Result<&Catalog, Fault> {
        if let Some(catalog) = self.site.catalog.get() {
            return Ok(catalog);
        }
        let catalog = Catalog::open(&*self.site.board, &self.library)?;
        Ok(self.site.catalog.get_or_init(|| Arc::new(catalog)))
    }

    fn desk(&self) -> Option<&Arc<Desk>> {
        self.desk.get()?.as_ref().ok()
    }

    fn post(&self, message: Message) {
        self.desk().inspect(|desk| desk.mailbox.post(message));
    }
}

impl Drop for Fabric {
    fn drop(&mut self) {
        self.desk().inspect(|desk| desk.mailbox.send(Errand::Close));
    }
}

impl Device for Fabric {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn kernels(&self) -> Result<Vec<Arc<Kernel>>, Fault> {
        Ok(self.catalog()?.kernels().to_vec())
    }

    fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        self.catalog()?.kernel(name)
    }

    fn admit(&self, kernel: Arc<Kernel>, plan: Plan<MemoryId>) -> Result<Launch, Fault> {
        Ok(Launch { images: self.catalog()?.suitable(&kernel, &plan)?, kernel, plan })
    }

    fn expect(&self, kernel: &Arc<Kernel>) {
        self.desk().inspect(|desk| desk.mailbox.send(Errand::Expect(kernel.clone())));
    }

    fn start(&self) -> Result<(), Fault> {
        self.desk
            .get_or_init(|| Desk::start(self.site.clone()))
            .as_ref()
            .map(drop)
            .map_err(Fault::clone)
    }

    fn allocate(&self, size: u64) -> MemoryId {
        let id = MemoryId(self.next_memory.fetch_add(1, Relaxed));
        self.post(Message::Allocate(id, size));
        id
    }

    fn free(&self, memory: MemoryId) {
        self.post(Message::Free(memory));
        self.advance(Caller::Driver);
    }

    fn view(&self, memory: MemoryId) -> Option<View> {
        self.site.board.mappable()?;
        let (desk, (answer, span)) = (self.desk()?.clone(), mpsc::sync_channel(0));
        desk.mailbox.send(Errand::View(memory, answer));
        let span = guest::wait_for_driver(|| span.recv_timeout(VIEW_PATIENCE)).ok()?;
        Some(View { span, lease: Box::new(Lease { desk, memory }) })
    }

    fn submit(&self, command: Command) {
        self.post(Message::Submit(command));
    }

    fn advance(&self, caller: Caller) -> bool {
        self.desk().is_some_and(|desk| desk.advance(caller))
    }

    fn attend(&self) {
        self.desk().inspect(|desk| desk.attend());
    }
}

struct Lease {
    desk: Arc<Desk>,
    memory: MemoryId,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.desk.mailbox.post(Message::EndView(self.memory));
        self.desk.advance(Caller::Driver);
    }
}

fn describe(board: &BoardInfo) -> DeviceInfo {
    let memory_size = board.memory.end - board.memory.start;
    DeviceInfo {
        name: board.name.clone(),
        compute_units: board.regions as u32,
        clock_mhz: board.clock_mhz,
        address_bits: board.address_bits,
        memory_size,
        // A quarter, so that the large buffers of any launch fit on the board together.
        max_allocation: (memory_size / 4)
            .next_multiple_of(ALIGNMENT)
            .min(isize::MAX as u64 / ALIGNMENT * ALIGNMENT),
    }
}

//! One board as a device: its images, regions, memory and recovery. `docs/architecture.md` has the
//! rules by which it schedules.

mod background;
mod cache;
mod catalog;
mod checkpoint;
mod context;
mod cpu;
mod dispatch;
mod engine_lock;
mod health;
mod incidents;
mod jobs;
mod loader;
mod manager;
mod memory;
mod message;
mod operands;
mod placement;
mod policy;
mod reconfigurer;
mod record;
mod region;
mod ring;
mod run_queue;
mod scheduler;
mod split;
mod status;
#[cfg(test)]
mod tests;
mod throughput;
mod transfer;
mod work;
mod workers;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use almacl_device::{
    ALIGNMENT, BuiltInKernels, Caller, CommandId, Device, DeviceInfo, Fault, FaultKind, HostSpan,
    MemoryId, Transfer, View,
};
use almacl_host::guest;
use almacl_kernels::{Kernel, Plan};
use almaif::Accelerator;
pub use catalog::{Catalog, ImageId};
use context::BoardContext;
use engine_lock::EngineLock;
use message::{BitstreamKey, ManagerRequest, Message};
use policy::Policy;
pub use status::{RegionSurvey, Survey};
pub use work::{Command, Launch, Work};

use crate::boards::{self, BoardInfo, CardLock, Sensors, Spec, SpecError};
use crate::library::Library;

/// The manager may be in a long transfer, or in the very callback that asks.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Fabric {
    spec: Spec,
    site: Arc<BoardContext>,
    library: Arc<Library>,
    info: DeviceInfo,
    desk: OnceLock<Result<Arc<EngineLock>, Fault>>,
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
        let policy = Policy::take_from(&mut options)?;
        options.finish()?;
        let (board, (has_claimed, is_contested, is_shared, catalog)) = (board?, Default::default());
        Ok(Self {
            spec: spec.clone(),
            info: describe(board.info()),
            site: Arc::new(BoardContext {
                board,
                number,
                policy,
                has_claimed,
                is_contested,
                is_shared,
                catalog,
            }),
            library: library.clone(),
            desk: OnceLock::new(),
            next_memory: AtomicU64::new(0),
        })
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn number(&self) -> usize {
        self.site.number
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
        let files = cache::fetch(catalog, BitstreamKey { image, bitstream }, self.site.number)?;
        self.site.claim(self.site.policy.lock_timeout)?;
        let windows = loader::load_with_retries(&*self.site.board, region, &files.bitstream)?;
        Ok(loader::start_accelerators(&self.site, region, &windows, (entry, &files.firmware))?
            .swap_remove(0)
            .1)
    }

    pub fn catalog(&self) -> Result<&Catalog, Fault> {
        if let Some(catalog) = self.site.catalog.get() {
            return Ok(catalog);
        }
        let catalog = Catalog::open(&*self.site.board, &self.library, &self.site.policy)?;
        Ok(self.site.catalog.get_or_init(|| Arc::new(catalog)))
    }

    pub fn new_memory(&self, size: u64) -> MemoryId {
        let id = MemoryId(self.next_memory.fetch_add(1, Relaxed));
        self.post(Message::Allocate(id, size));
        id
    }

    /// Readies it for users who do not trust each other. That must precede `start`.
    pub fn isolate_users(&self) {
        self.site.is_shared.store(true, Relaxed);
        self.expect_priorities();
    }

    /// The best size for a piece of a client's transfer. A DMA has none: the fewer pieces, the better.
    pub fn best_piece(&self) -> Option<u64> {
        self.site.board.mappable().map(|_| context::CACHED_PIECE)
    }

    /// Fails a command as soon as it can be stopped. Like `submit`, it waits for an `advance`.
    pub fn cancel(&self, ticket: CommandId, why: Fault) {
        self.post(Message::Cancel(ticket, why.into()));
    }

    /// `None` if the manager is too busy to say.
    pub fn survey(&self) -> Option<Survey> {
        let (answer, survey) = mpsc::sync_channel(1);
        self.desk()?.mailbox.send(ManagerRequest::Survey(answer));
        survey.recv_timeout(PATIENCE).ok()
    }

    /// Refuses a launch that nothing could run.
    pub fn launch_of(&self, kernel: Arc<Kernel>, plan: Plan<MemoryId>) -> Result<Launch, Fault> {
        let (images, misfit) = match self.catalog()?.suitable(&kernel, &plan) {
            Ok(images) => (images, None),
            Err(fault)
                if fault.kind != FaultKind::NoImage && self.site.policy.may_use_cpu(&kernel) =>
            {
                (Arc::default(), Some(fault.into()))
            }
            Err(fault) => return Err(fault),
        };
        Ok(Launch { kernel, plan, images, misfit })
    }

    pub fn submit(&self, command: Command) {
        self.post(Message::Submit(command));
    }

    fn desk(&self) -> Option<&Arc<EngineLock>> {
        self.desk.get()?.as_ref().ok()
    }

    fn post(&self, message: Message) {
        self.desk().inspect(|desk| desk.mailbox.post(message));
    }
}

impl Drop for Fabric {
    fn drop(&mut self) {
        self.desk().inspect(|desk| desk.mailbox.send(ManagerRequest::Close));
    }
}

impl Device for Fabric {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn built_in_kernels(&self) -> Option<&dyn BuiltInKernels> {
        Some(self)
    }

    fn expect_priorities(&self) {
        self.site.is_contested.store(true, Relaxed);
    }

    fn start(&self) -> Result<(), Fault> {
        self.desk
            .get_or_init(|| EngineLock::start(self.site.clone()))
            .as_ref()
            .map(drop)
            .map_err(Fault::clone)
    }

    fn allocate(&self, size: u64, _: &dyn Fn() -> Result<HostSpan, Fault>) -> MemoryId {
        self.new_memory(size)
    }

    fn free(&self, memory: MemoryId) {
        self.post(Message::Free(memory));
        self.advance(Caller::Driver);
    }

    fn view(&self, memory: MemoryId) -> Option<View> {
        self.site.board.mappable().filter(|_| !self.site.policy.keeps_copies())?;
        let (desk, (answer, span)) = (self.desk()?.clone(), mpsc::sync_channel(0));
        desk.mailbox.send(ManagerRequest::View(memory, answer));
        let span = guest::wait_for_driver(|| span.recv_timeout(PATIENCE)).ok()?;
        Some(View { span, lease: Box::new(Lease { desk, memory }) })
    }

    fn transfer(&self, command: almacl_device::Command<Arc<Transfer>>) {
        self.submit(command.map_work(Work::Transfer));
    }

    fn advance(&self, caller: Caller) -> bool {
        self.desk().is_some_and(|desk| desk.advance(caller))
    }

    fn request_wakeup(&self) {
        self.desk().inspect(|desk| desk.request_wakeup());
    }
}

impl BuiltInKernels for Fabric {
    fn list(&self) -> Result<Vec<Arc<Kernel>>, Fault> {
        Ok(self.catalog()?.kernels().to_vec())
    }

    fn find(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        self.catalog()?.kernel(name)
    }

    fn prefetch(&self, kernel: &Arc<Kernel>) {
        self.desk().inspect(|desk| desk.mailbox.send(ManagerRequest::Expect(kernel.clone())));
    }

    fn admit(
        &self,
        kernel: Arc<Kernel>,
        plan: Plan<MemoryId>,
    ) -> Result<Arc<dyn almacl_device::Launch>, Fault> {
        let desk = self.desk().ok_or_else(|| Fault::bug("the board has not started".to_owned()))?;
        let launch = Arc::new(self.launch_of(kernel, plan)?);
        Ok(Arc::new(PreparedLaunch { desk: desk.clone(), launch }))
    }
}

struct PreparedLaunch {
    desk: Arc<EngineLock>,
    launch: Arc<Launch>,
}

impl almacl_device::Launch for PreparedLaunch {
    fn submit(&self, command: almacl_device::Command<()>) {
        let command = command.map_work(|()| Work::Launch(self.launch.clone()));
        self.desk.mailbox.post(Message::Submit(command));
    }

    fn preload(&self, is_first: bool) {
        self.desk.mailbox.send(ManagerRequest::Preload { launch: self.launch.clone(), is_first });
    }
}

struct Lease {
    desk: Arc<EngineLock>,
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

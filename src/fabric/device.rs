//! A board as the runtime and the daemon see it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use almacl_device::{
    ALIGNMENT, BoardState, BuiltInKernels, Caller, Capabilities, Command, CommandId, Compiler,
    Device, DeviceInfo, Fault, FaultKind, HostSpan, Launch, MemoryId, SvmSupport, Transfer, View,
};
use almacl_host::guest;
use almacl_kernels::{Kernel, Plan};
use almaif::Accelerator;
use bitstream_db::Digest;

use super::catalog::Catalog;
use super::context::BoardContext;
use super::engine_lock::EngineLock;
use super::kernel::built_in;
use super::manager_queue::{ManagerRequest, ViewRequest};
use super::message::Message;
use super::policy::Policy;
use super::prepared::prepare;
use super::programs::{ProgramHost, Tenant};
use super::reconfig::loader;
use super::sched::job::Work;
use super::services::Services;
use super::tenants::{TenantKernels, TenantProgram};
use crate::board_compiler::BoardCompiler;
use crate::boards::{self, Board, BoardInfo, CardLock, Sensors, SetupProblem, Spec, SpecError};
use crate::library::{Library, Selection};

/// How long to wait for the manager's answer. It may be in a long eviction, or in the sink that asks.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Fabric {
    spec: Spec,
    info: DeviceInfo,
    context: Arc<BoardContext>,
    services: Arc<Services>,
    compiler: BoardCompiler,
    tenant_kernels: Arc<TenantKernels>,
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
        Ok(Self::new(spec.clone(), board?, number, policy, library.clone()))
    }

    pub(super) fn new(
        spec: Spec,
        board: Arc<dyn Board>,
        number: usize,
        policy: Policy,
        library: Arc<Library>,
    ) -> Self {
        let info = describe(board.info());
        let context = Arc::new(BoardContext::new(board, number, policy));
        let services = Arc::new(Services::new(context.clone(), library));
        let runner = Arc::new(ProgramHost(services.clone()));
        let compiler = BoardCompiler::new(runner, &info, services.library.cache());
        Self {
            spec,
            info,
            context,
            services,
            compiler,
            tenant_kernels: Arc::default(),
            next_memory: AtomicU64::new(0),
        }
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn number(&self) -> usize {
        self.context.number
    }

    pub fn board(&self) -> &BoardInfo {
        self.context.board.info()
    }

    /// What tells this card from the machine's others, if the board is a card.
    pub fn card(&self) -> Option<&str> {
        self.context.board.lock().map(CardLock::card)
    }

    pub fn sensors(&self) -> Sensors {
        self.context.board.sensors()
    }

    pub fn setup_problems(&self) -> Vec<SetupProblem> {
        self.context.board.setup_problems()
    }

    /// The kernels and images that the board has now. The first call may read a database.
    pub fn catalog(&self) -> Result<Arc<Catalog>, Fault> {
        self.services.catalog()
    }

    /// The images that the board would get from `library`. It changes nothing, and may read a database.
    pub fn select(&self, library: &Library) -> Result<Selection, Fault> {
        self.services.select(library)
    }

    /// Adopts what [`Self::select`] has given. From then on no slice starts on an image that is no longer
    /// selected. Returns the catalog that the board had before, if it had one.
    pub fn replace_selection(&self, selection: Selection) -> Option<Arc<Catalog>> {
        let previous = self.services.replace_catalog(selection);
        self.tenant_kernels.follow_catalog();
        self.services.send(Message::CatalogChanged);
        previous
    }

    /// Begins a program whose kernels come from one of a shared board's users.
    pub fn add_program(&self, tenant: Arc<Tenant>) -> TenantProgram {
        self.tenant_kernels.add_program(self.services.clone(), tenant)
    }

    /// Like [`BuiltInKernels::admit`], but the launch may only ever run on the images with these digests,
    /// or on the CPU. It is refused if the catalog has none of them for the kernel.
    pub fn admit_pinned(
        &self,
        kernel: Arc<Kernel>,
        plan: Plan<MemoryId>,
        allowed: Arc<[Digest]>,
    ) -> Result<Arc<dyn Launch>, Fault> {
        self.admit_built_in(kernel, plan, Some(allowed))
    }

    /// Loads an image and hands over its first accelerator, for a check of the board. The fabric must
    /// never be started.
    pub fn load_alone(&self, image: usize) -> Result<Accelerator, Fault> {
        let context = &self.context;
        let bitstream = self.catalog()?.bitstream(image).clone();
        let mut regions = 0..self.board().regions;
        let placement = regions.find_map(|region| Some((region, bitstream.key_for(region)?)));
        let (region, key) =
            placement.ok_or_else(|| Fault::new(FaultKind::NoBitstream, "it fits no region"))?;
        let files = key.fetch(context.number)?;
        context.claim(context.policy.lock_timeout)?;
        let windows = loader::load(&*context.board, region, &files.configuration)?;
        let mut started =
            loader::start_accelerators(context, region, &windows, &bitstream, &files.firmware)?;
        Ok(started.swap_remove(0).1)
    }

    pub fn new_memory(&self, size: u64) -> MemoryId {
        self.add_memory(size, None)
    }

    /// Readies the board for users who do not trust each other. It must precede `start`.
    pub fn isolate_users(&self) {
        self.context.set_shared();
        self.context.set_contested();
    }

    /// The best size for a piece of a client's transfer, if a smaller one than the largest is.
    pub fn best_piece(&self) -> Option<u64> {
        self.context.best_piece()
    }

    /// Fails a command as soon as it can be stopped. Like a submission, this waits for an `advance`.
    pub fn cancel(&self, command: CommandId, why: Fault) {
        self.post(Message::Cancel(command, Box::new(why)));
    }

    /// What the board is doing, or `None` if its manager is too busy to say.
    pub fn state(&self) -> Option<BoardState> {
        let (answer, state) = mpsc::sync_channel(1);
        self.engine().ok()?.ask_manager(ManagerRequest::State(answer));
        state.recv_timeout(ANSWER_TIMEOUT).ok()
    }

    #[inline(always)]
    fn admit_built_in(
        &self,
        kernel: Arc<Kernel>,
        plan: Plan<MemoryId>,
        allowed: Option<Arc<[Digest]>>,
    ) -> Result<Arc<dyn Launch>, Fault> {
        let board_kernel = self.services.with_catalog(|it| it.board_kernel(&kernel).cloned())??;
        let timeout = self.context.kernel_timeout();
        let plan = built_in::plan_launch(timeout, board_kernel, kernel, plan, allowed)?;
        prepare(self.engine()?, plan)
    }

    fn add_memory(&self, size: u64, contents: Option<HostSpan>) -> MemoryId {
        let memory = MemoryId(self.next_memory.fetch_add(1, Relaxed));
        self.post(Message::Allocate { memory, size, contents });
        memory
    }

    fn engine(&self) -> Result<&Arc<EngineLock>, Fault> {
        self.services.engine()
    }

    fn post(&self, message: Message) {
        if let Ok(engine) = self.engine() {
            engine.post(message);
        }
    }
}

impl Drop for Fabric {
    fn drop(&mut self) {
        if let Ok(engine) = self.engine() {
            engine.ask_manager(ManagerRequest::Close);
        }
    }
}

impl Device for Fabric {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn capabilities(&self) -> &Capabilities {
        self.compiler.capabilities()
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        Some(&self.compiler)
    }

    fn built_in_kernels(&self) -> Option<&dyn BuiltInKernels> {
        Some(self)
    }

    /// A kernel's pointers have 64 bits, and the host's must match them.
    fn svm_support(&self) -> Option<SvmSupport> {
        cfg!(target_pointer_width = "64").then_some(SvmSupport::Translated)
    }

    fn expect_priorities(&self) {
        self.context.set_contested();
    }

    fn start(&self) -> Result<(), Fault> {
        self.services.start_engine()
    }

    fn allocate(&self, size: u64, _: &dyn Fn() -> Result<HostSpan, Fault>) -> MemoryId {
        self.new_memory(size)
    }

    fn allocate_with(&self, on_host: &HostSpan) -> Option<MemoryId> {
        let copy = almacl_device::copy_if_small(on_host)?;
        Some(self.add_memory(copy.size(), Some(copy)))
    }

    fn free(&self, memory: MemoryId) {
        self.services.send(Message::Free(memory));
    }

    fn view(&self, memory: MemoryId) -> Option<View> {
        if self.context.board.mappable().is_none() || self.context.policy.keeps_copies() {
            return None;
        }
        let engine = self.engine().ok()?;
        let (sender, view) = mpsc::sync_channel(1);
        let owner = engine.clone();
        // If this thread has given up, dropping the view ends it.
        let answer = move |span| {
            let lease = Box::new(ViewLease { engine: owner, memory });
            drop(sender.send(View { span, lease }));
        };
        self.services.send(Message::View(ViewRequest { memory, answer: Box::new(answer) }));
        guest::wait_for_driver(|| view.recv_timeout(ANSWER_TIMEOUT)).ok()
    }

    fn transfer(&self, command: Command<Arc<Transfer>>) {
        self.post(Message::Submit(command.map_work(Work::Transfer)));
    }

    fn advance(&self, caller: Caller) -> bool {
        self.engine().is_ok_and(|engine| engine.advance(caller))
    }

    fn request_wakeup(&self) {
        if let Ok(engine) = self.engine() {
            engine.request_wakeup();
        }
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
        if let Ok(engine) = self.engine()
            && let Ok(catalog) = self.catalog()
            && let Ok(kernel) = catalog.board_kernel(kernel)
        {
            engine.ask_manager(ManagerRequest::Prefetch(kernel.clone()));
        }
    }

    fn admit(&self, kernel: Arc<Kernel>, plan: Plan<MemoryId>) -> Result<Arc<dyn Launch>, Fault> {
        self.admit_built_in(kernel, plan, None)
    }
}

/// Keeps a memory where its view is, until it is dropped.
struct ViewLease {
    engine: Arc<EngineLock>,
    memory: MemoryId,
}

impl Drop for ViewLease {
    fn drop(&mut self) {
        self.engine.post(Message::EndView(self.memory));
        self.engine.advance(Caller::Driver);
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

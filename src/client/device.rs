//! The device that the runtime sees for one of a daemon's boards.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use almacl_device::{
    BuiltInKernels, Caller, Capabilities, Command, Compiler, Device, DeviceInfo, Fault, FaultKind,
    HostSpan, Lookahead, MemoryId, Transfer,
};
use almacl_kernels::{Kernel, Plan};
use parking_lot::Mutex;

use super::address::{Address, Endpoint};
use super::link::Link;
use super::offers::{Offers, target_of};
use super::programs::RemoteRunner;
use super::tracker::Message;
use super::work::{Launch, Work};
use crate::board_compiler::BoardCompiler;
use crate::boards::{Spec, SpecError, regions};
use crate::library::Library;

const MAX_BOARDS: usize = 32;
const DEFAULT_RESTART_TIMEOUT: Duration = Duration::from_mins(1);
const DEFAULT_SILENCE_TIMEOUT: Duration = Duration::from_hours(1);
const MIN_SILENCE_TIMEOUT_MS: u64 = 2_000;
const MAX_TIMEOUT_MS: u64 = 86_400_000;

pub struct Client {
    /// The board's number on the platform.
    number: usize,
    endpoint: Arc<Endpoint>,
    info: DeviceInfo,
    offers: Arc<Offers>,
    compiler: BoardCompiler,
    link: Arc<OnceLock<Arc<Link>>>,
    /// Held while `link` is being made. An attempt that fails leaves it unset, for the next to try again.
    starting: Mutex<()>,
    next_memory: AtomicU64,
}

impl Client {
    pub const KIND: &str = "daemon";

    /// Asks a daemon about all its boards, or about the one that the spec names. They get the platform's
    /// numbers from `first_number` on. This starts no thread and no session.
    pub fn open(
        spec: &Spec,
        first_number: usize,
        library: &Arc<Library>,
    ) -> Result<Vec<Self>, SpecError> {
        let mut options = spec.options();
        let address = Arc::new(Address::take_from(&mut options)?);
        let only_board = options.number("board", 0..=MAX_BOARDS as u64 - 1)?;
        let restart_timeout = options
            .number("restart-timeout-ms", 0..=MAX_TIMEOUT_MS)?
            .map_or(DEFAULT_RESTART_TIMEOUT, Duration::from_millis);
        let silence_timeout = options
            .number("silence-timeout-ms", MIN_SILENCE_TIMEOUT_MS..=MAX_TIMEOUT_MS)?
            .map_or(DEFAULT_SILENCE_TIMEOUT, Duration::from_millis);
        options.finish()?;

        let mut clients = Vec::new();
        for board in only_board.unwrap_or(0) as usize..MAX_BOARDS {
            let welcome = address
                .describe(board)
                .map_err(|error| SpecError::Unavailable(error.to_string()))?;
            let offers = Arc::new(Offers::new(&welcome, address.name(), library.lock()));
            let link = Arc::new(OnceLock::new());
            let target = regions::target_of(&welcome.shell, &welcome.shell_build);
            let runner = Arc::new(RemoteRunner {
                link: link.clone(),
                offers: offers.clone(),
                target,
                library: library.clone(),
                board: target_of(&welcome),
                programs: OnceLock::new(),
            });
            let endpoint = Endpoint {
                address: address.clone(),
                board,
                pins: offers.pins.clone(),
                needs_kernels: offers.list().is_ok(),
                restart_timeout,
                silence_timeout,
            };
            clients.push(Self {
                number: first_number + clients.len(),
                endpoint: Arc::new(endpoint),
                compiler: BoardCompiler::new(runner, &welcome.info, library.cache()),
                info: welcome.info,
                offers,
                link,
                starting: Mutex::new(()),
                next_memory: AtomicU64::new(0),
            });
            if only_board.is_some() || board + 1 >= welcome.boards {
                break;
            }
        }
        Ok(clients)
    }

    pub fn number(&self) -> usize {
        self.number
    }

    /// The daemon's socket, or its host and port.
    pub fn address(&self) -> String {
        self.endpoint.name()
    }

    /// For each image that the lock file pins and that the daemon does not have, a sentence that says so.
    pub fn broken_pins(&self) -> &BTreeSet<String> {
        &self.offers.broken_pins
    }

    fn add_memory(&self, size: u64, contents: Option<HostSpan>) -> MemoryId {
        let id = MemoryId(self.next_memory.fetch_add(1, Relaxed));
        self.post(Message::Allocate(id, size, contents));
        id
    }

    fn post(&self, message: Message) {
        if let Some(link) = self.link.get() {
            link.post(message);
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(link) = self.link.get() {
            link.close();
        }
    }
}

impl Device for Client {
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

    fn lookahead(&self) -> Lookahead {
        Lookahead::AcrossQueues
    }

    fn start(&self) -> Result<(), Fault> {
        let _starting = self.starting.lock();
        if self.link.get().is_some() {
            return Ok(());
        }
        let attachment = match self.endpoint.attach() {
            Ok(attachment) => Some(attachment),
            // The daemon answered when the device was opened, so it is probably restarting.
            Err(error) if error.is_temporary() => None,
            Err(error) => {
                let why = format!("cannot use the daemon at {}: {error}", self.address());
                return Err(Fault::new(FaultKind::BoardLost, why));
            }
        };
        let link = Link::start(self.endpoint.clone(), self.number, attachment)
            .map_err(Fault::no_thread)?;
        self.link.get_or_init(|| link);
        Ok(())
    }

    fn allocate(&self, size: u64, _: &dyn Fn() -> Result<HostSpan, Fault>) -> MemoryId {
        self.add_memory(size, None)
    }

    fn allocate_with(&self, on_host: &HostSpan) -> Option<MemoryId> {
        let copy = almacl_device::copy_if_small(on_host)?;
        Some(self.add_memory(copy.size(), Some(copy)))
    }

    fn free(&self, memory: MemoryId) {
        self.post(Message::Free(memory));
        self.advance(Caller::Driver);
    }

    fn transfer(&self, command: Command<Arc<Transfer>>) {
        self.post(Message::Submit(command.map_work(Work::Transfer)));
    }

    fn advance(&self, caller: Caller) -> bool {
        self.link.get().is_some_and(|link| link.advance(caller))
    }

    fn request_wakeup(&self) {
        self.advance(Caller::Driver);
    }
}

impl BuiltInKernels for Client {
    fn list(&self) -> Result<Vec<Arc<Kernel>>, Fault> {
        Ok(self.offers.list()?.to_vec())
    }

    fn find(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        self.offers.find(name)
    }

    fn prefetch(&self, kernel: &Arc<Kernel>) {
        self.post(Message::Prefetch(kernel.clone()));
        self.advance(Caller::Driver);
    }

    /// Only the daemon knows the limits of its images, so a launch past them fails later, as a command.
    fn admit(
        &self,
        kernel: Arc<Kernel>,
        plan: Plan<MemoryId>,
    ) -> Result<Arc<dyn almacl_device::Launch>, Fault> {
        self.offers.check(&kernel)?;
        let Some(link) = self.link.get() else {
            return Err(Fault::bug("the device has not been started".to_owned()));
        };
        Ok(Arc::new(PreparedLaunch {
            link: link.clone(),
            launch: Arc::new(Launch { kernel, plan }),
        }))
    }
}

struct PreparedLaunch {
    link: Arc<Link>,
    launch: Arc<Launch>,
}

impl almacl_device::Launch for PreparedLaunch {
    fn submit(&self, command: Command<()>) {
        self.link.post(Message::Submit(command.map_work(|()| Work::Launch(self.launch.clone()))));
    }
}

//! A daemon's board as a device.

mod actions;
mod address;
mod clock;
mod link;
mod pieces;
mod tracker;
mod work;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use address::Address;
use almacl_device::{
    BuiltInKernels, Caller, Device, DeviceInfo, Fault, FaultKind, HostSpan, MemoryId, Transfer,
};
use almacl_host::guest;
use almacl_kernels::{Kernel, Plan};
use bitstream_db::Served;
use link::Link;
use serde_json::Value;
use tracker::{Message, RequestTracker};

use super::channel::Channel;
use super::protocol::{self, Reply};
use crate::boards::{Spec, SpecError};
use crate::library::kernel_of;
use crate::share::client::work::{Launch, Work};

const MAX_BOARDS: u64 = 32;

pub struct Client {
    number: usize,
    address: Arc<Address>,
    /// Its number among the daemon's boards.
    board: usize,
    info: DeviceInfo,
    kernels: Result<Vec<Arc<Kernel>>, Fault>,
    link: OnceLock<Result<Arc<Link>, Fault>>,
    next_memory: AtomicU64,
}

impl Client {
    pub const KIND: &str = "daemon";

    /// Asks a daemon about its boards, or the one named, which become the platform's from its `first`th.
    /// It starts no thread and no session.
    pub fn open(spec: &Spec, first: usize) -> Result<Vec<Self>, SpecError> {
        let mut options = spec.options();
        let (address, only) = (
            Arc::new(Address::take_from(&mut options)?),
            options.number("board", 0..=MAX_BOARDS - 1)?,
        );
        options.finish()?;
        let (mut clients, mut boards) = (Vec::new(), only.map_or(0..1, |only| only..only + 1));
        while let Some(board) = boards.next() {
            let welcome = address
                .ask_about(board as usize)
                .map_err(|error| SpecError::Unavailable(error.to_string()))?;
            boards.end = only.map_or((welcome.boards as u64).min(MAX_BOARDS), |only| only + 1);
            clients.push(Self {
                number: first + clients.len(),
                address: address.clone(),
                board: board as usize,
                info: welcome.info,
                kernels: welcome.kernels.map(|all| all.into_iter().filter_map(described).collect()),
                link: OnceLock::new(),
                next_memory: AtomicU64::new(0),
            });
        }
        Ok(clients)
    }

    pub fn number(&self) -> usize {
        self.number
    }

    /// The daemon's socket, or its host and port.
    pub fn address(&self) -> String {
        self.address.name()
    }

    fn connect(&self) -> std::io::Result<Arc<Link>> {
        let (welcome, channel, relay) = self.address.attach(self.board)?;
        let kernels = welcome.kernels.unwrap_or_default().into_iter().map(described).collect();
        let tracker = RequestTracker::new(self.number, kernels, welcome.piece_size);
        let link = Arc::new(Link::new(self.address(), channel, tracker)?);
        if let Some(relay) = relay {
            let explain = |channel: &Channel, why| {
                drop(channel.send(&Reply::Farewell(protocol::clip(why)), 0..0))
            };
            guest::spawn("relay", move || relay.run(explain))?;
        }
        let listener = link.clone();
        guest::spawn("daemon", move || listener.listen()).map(|_| link)
    }

    fn link(&self) -> Option<&Arc<Link>> {
        self.link.get()?.as_ref().ok()
    }

    fn post(&self, message: Message) {
        self.link().inspect(|link| link.post(message));
    }
}

/// The registry's kernel if the daemon's is the same, else the one that it describes.
fn described(description: Value) -> Option<Arc<Kernel>> {
    let served = Served::new(description["name"].as_str()?);
    let known = almacl_kernels::by_name(&served.name).cloned();
    let theirs = serde_json::from_value(description.clone())
        .ok()
        .map(|description| Kernel { description, cpu: None });
    known
        .filter(|known| theirs.is_some_and(|theirs| known.is_same_as(&theirs)))
        .or_else(|| kernel_of(&Served { description: Some(description), ..served }).ok()?)
}

impl Drop for Client {
    fn drop(&mut self) {
        self.link().inspect(|link| link.hang_up());
    }
}

impl Device for Client {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn built_in_kernels(&self) -> Option<&dyn BuiltInKernels> {
        Some(self)
    }

    fn start(&self) -> Result<(), Fault> {
        let unreachable = |error| {
            Fault::new(
                FaultKind::BoardLost,
                format!("cannot use the daemon at {}: {error}", self.address()),
            )
        };
        self.link
            .get_or_init(|| self.connect().map_err(unreachable))
            .as_ref()
            .map(drop)
            .map_err(Fault::clone)
    }

    fn allocate(&self, size: u64, _: &dyn Fn() -> Result<HostSpan, Fault>) -> MemoryId {
        let id = MemoryId(self.next_memory.fetch_add(1, Relaxed));
        self.post(Message::Allocate(id, size));
        id
    }

    fn free(&self, memory: MemoryId) {
        self.post(Message::Free(memory));
        self.advance(Caller::Driver);
    }

    fn transfer(&self, command: almacl_device::Command<Arc<Transfer>>) {
        self.post(Message::Submit(command.map_work(Work::Transfer)));
    }

    fn advance(&self, caller: Caller) -> bool {
        self.link().is_some_and(|link| link.advance(caller))
    }

    fn request_wakeup(&self) {
        self.advance(Caller::Driver);
    }
}

impl BuiltInKernels for Client {
    fn list(&self) -> Result<Vec<Arc<Kernel>>, Fault> {
        self.kernels.clone()
    }

    fn find(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        let found = self.list()?.into_iter().find(|kernel| kernel.description.answers_to(name));
        let absent = || {
            format!(
                "the daemon at {} offers no kernel named {name:?}; `almacl kernels` lists them",
                self.address()
            )
        };
        found.ok_or_else(|| Fault::new(FaultKind::NoImage, absent()))
    }

    /// Only the daemon knows its images' limits.
    fn admit(
        &self,
        kernel: Arc<Kernel>,
        plan: Plan<MemoryId>,
    ) -> Result<Arc<dyn almacl_device::Launch>, Fault> {
        if !self.kernels.iter().flatten().any(|own| own.is_same_as(&kernel)) {
            return Err(Fault::new(
                FaultKind::NoImage,
                format!(
                    "the daemon at {} does not offer {}",
                    self.address(),
                    kernel.description.name
                ),
            ));
        }
        let link = self.link().ok_or_else(|| Fault::bug("there is no session".to_owned()))?;
        Ok(Arc::new(PreparedLaunch {
            link: link.clone(),
            launch: Arc::new(Launch { kernel, plan }),
        }))
    }

    fn prefetch(&self, kernel: &Arc<Kernel>) {
        self.post(Message::Expect(kernel.clone()));
        self.advance(Caller::Driver);
    }
}

struct PreparedLaunch {
    link: Arc<Link>,
    launch: Arc<Launch>,
}

impl almacl_device::Launch for PreparedLaunch {
    fn submit(&self, command: almacl_device::Command<()>) {
        self.link.post(Message::Submit(command.map_work(|()| Work::Launch(self.launch.clone()))));
    }
}

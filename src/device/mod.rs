//! The one trait through which the runtime sees a device, and the commands that it takes.

mod block;
mod fault;
mod host_memory;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

pub use block::{Extent, Placement};
pub use fault::{Fault, FaultKind};
pub use host_memory::{ALIGNMENT, HostMemory, HostSpan};

use crate::kernels::{Kernel, Plan};

pub trait Device: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// The kernels on offer. The first call may read a database, but no call fetches an image.
    fn kernels(&self) -> Result<Vec<Arc<Kernel>>, Fault>;

    /// The kernel of this name or alias, or why it is not on offer.
    fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Fault>;

    /// Refuses a launch that is past the limits of every image.
    fn admit(&self, launch: &Launch) -> Result<(), Fault>;

    /// Makes the device ready for the calls below. Until then it has no thread.
    fn start(&self) -> Result<(), Fault>;

    /// Memory that reads as zeros. It takes up room only once a command needs it to.
    fn allocate(&self, size: u64) -> MemoryId;

    /// No command that names the memory may be pending.
    fn free(&self, memory: MemoryId);

    /// Lets the host use the memory in place for as long as the view lives, if the device can do that
    /// now. Its bytes are the host's only between a [`Transfer::Map`] and a [`Transfer::Unmap`].
    fn view(&self, _memory: MemoryId) -> Option<View> {
        None
    }

    /// Returns at once, and never calls the watcher itself. Commands that do not follow one another
    /// may run in any order.
    fn submit(&self, command: Command);
}

#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub name: String,
    pub compute_units: u32,
    pub clock_mhz: u32,
    pub address_bits: u32,
    pub memory_size: u64,
    pub max_allocation: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryId(pub u64);

pub struct Command {
    pub ticket: Ticket,
    /// A command submitted earlier. This one takes effect after it, ends after it, and fails if it does.
    pub after: Option<Ticket>,
    pub work: Work,
    pub watcher: Box<dyn Watcher>,
}

/// Hears of a command's progress, on a thread of the device's that holds no lock.
pub trait Watcher: Send {
    fn started(&self) {}
    /// Called exactly once, with the time during which the command ran.
    fn ended(self: Box<Self>, outcome: Result<Range<Instant>, Fault>);
}

pub enum Work {
    Transfer(Transfer),
    Launch(Launch),
}

pub enum Transfer {
    Write {
        from: (HostSpan, Placement),
        to: (MemoryId, Placement),
        extent: Extent,
    },
    Read {
        from: (MemoryId, Placement),
        to: (HostSpan, Placement),
        extent: Extent,
    },
    Copy {
        from: (MemoryId, Placement),
        to: (MemoryId, Placement),
        extent: Extent,
    },
    Fill {
        memory: MemoryId,
        range: Range<u64>,
        pattern: Vec<u8>,
    },
    /// With `discards`, the host will write all of the range.
    Map {
        memory: MemoryId,
        range: Range<u64>,
        discards: bool,
    },
    /// `written` may be empty.
    Unmap {
        memory: MemoryId,
        written: Range<u64>,
        view: View,
    },
}

/// All of a memory, at an address of the host's.
pub struct View {
    pub span: HostSpan,
    /// Tells the device when it is dropped.
    pub lease: Box<dyn Send + Sync>,
}

pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub plan: Plan<MemoryId>,
}

/// Names a command. It remembers a failure, since a follower may arrive after the command has ended.
#[derive(Clone)]
pub struct Ticket(Arc<(u64, AtomicBool)>);

impl Ticket {
    pub fn issue() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new((NEXT.fetch_add(1, Relaxed), AtomicBool::new(false))))
    }

    /// Later tickets have higher numbers.
    pub fn number(&self) -> u64 {
        self.0.0
    }

    pub fn has_failed(&self) -> bool {
        self.0.1.load(Relaxed)
    }

    pub fn mark_failed(&self) {
        self.0.1.store(true, Relaxed);
    }
}

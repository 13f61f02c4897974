//! The one trait through which the runtime sees a device, and the commands that it takes.

mod block;
mod failures;
mod fault;
mod free_space;
mod host_memory;
mod notice;
mod share;
mod ticket;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub use block::{Extent, Placement};
pub(crate) use failures::RecentFailures;
pub use fault::{Fault, FaultKind};
pub(crate) use free_space::FreeSpace;
pub use host_memory::{ALIGNMENT, HostMemory};
pub use notice::{Notice, RanOn};
use serde::{Deserialize, Serialize};
pub use share::{Priority, Share};
pub use ticket::{CommandId, CommandIdMap};

pub use crate::cpu::HostSpan;
use crate::kernels::{Kernel, Plan};

pub trait Device: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// The kernels on offer. The first call may read a database, but no call fetches an image.
    fn kernels(&self) -> Result<Vec<Arc<Kernel>>, Fault>;

    /// The kernel of this name or alias, or why it is not on offer.
    fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Fault>;

    /// Refuses a launch that nothing could run.
    fn admit(&self, kernel: Arc<Kernel>, plan: Plan<MemoryId>) -> Result<Launch, Fault>;

    /// A hint that a kernel will be launched.
    fn expect(&self, _kernel: &Arc<Kernel>) {}

    /// A hint that these will be launched, in this order, and perhaps again and again.
    fn prepare(&self, _launches: Vec<Arc<Launch>>) {}

    /// From now on commands may differ in priority, so none should hold the device for long.
    fn expect_priorities(&self) {}

    /// Makes the device ready for the calls below. Until then it has no thread.
    fn start(&self) -> Result<(), Fault>;

    /// Memory that reads as zeros. It takes up room only once a command needs it to. A device may make it over
    /// the buffer's copy `on_host`, which outlives it.
    fn allocate(&self, size: u64, on_host: &dyn Fn() -> Result<HostSpan, Fault>) -> MemoryId;

    /// No command that names the memory may be pending.
    fn free(&self, memory: MemoryId);

    /// Lets the host use the memory in place for as long as the view lives, if the device can do that
    /// now. Its bytes are the host's only between a [`Transfer::Map`] and a [`Transfer::Unmap`].
    fn view(&self, _memory: MemoryId) -> Option<View> {
        None
    }

    /// Returns at once, and never calls the sink itself. Commands that do not follow one another
    /// may run in any order. The command may lie unseen until the next `advance`.
    fn submit(&self, command: Command);

    /// Lends the device this thread for a moment, on which it may call watchers. The caller holds none
    /// of the locks that those take. Returns whether a command has ended.
    fn advance(&self, caller: Caller) -> bool;

    /// From now on a command's end is to be reported promptly, even without an `advance`.
    fn request_wakeup(&self);

    /// Blocks until a command has ended, if the device has a better way to than `advance` and `request_wakeup`.
    fn wait_for(&self, _ticket: CommandId) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// An application's thread, which is likely to be back soon.
    Enqueues,
    /// The same, wanting to know what has ended.
    Looks,
    /// The same again, and it will call once more, or call `request_wakeup`.
    Waits,
    Driver,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    pub ticket: CommandId,
    /// A command whose sink has yet to return from `ended`. This one takes effect after it, ends after it, and fails if it does.
    pub after: Option<CommandId>,
    pub work: Work,
    /// Whether the sink needs to know when it ran.
    pub is_timed: bool,
    pub priority: Priority,
    /// On a device that several users share.
    pub share: Option<Arc<Share>>,
    pub sink: Box<dyn CompletionSink>,
}

/// The time during which a command ran, if that is known.
pub type Outcome = Result<Option<Range<Instant>>, Fault>;

/// Hears of a command's progress. Until it returns, the device may stand still.
pub trait CompletionSink: Send {
    fn started(&self) {}
    fn notice(&self, _notice: Notice) {}
    /// Called exactly once.
    fn ended(self: Box<Self>, outcome: Outcome);
}

pub enum Work {
    Transfer(Box<Transfer>),
    Launch(Arc<Launch>),
    /// A launch of a kernel that the device has compiled, in a form of its own.
    Compiled(Box<dyn Any + Send + Sync>),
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

impl Transfer {
    pub fn extent(&self) -> Extent {
        match self {
            Self::Write { extent, .. } | Self::Read { extent, .. } | Self::Copy { extent, .. } => {
                *extent
            }
            Self::Fill { range, .. }
            | Self::Map { range, .. }
            | Self::Unmap { written: range, .. } => [range.end - range.start, 1, 1],
        }
    }

    /// Its name in traces, and the number of its bytes.
    pub fn describe(&self) -> (&'static str, u64) {
        let name = match self {
            Self::Write { .. } => "write",
            Self::Read { .. } => "read",
            Self::Copy { .. } => "copy",
            Self::Fill { .. } => "fill",
            Self::Map { .. } => "map",
            Self::Unmap { .. } => "unmap",
        };
        (name, self.extent().iter().product())
    }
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
    /// Those of the device's images that can take it. With none, it is for the CPU.
    pub images: Arc<[usize]>,
    /// Why there is none.
    pub misfit: Option<Box<Fault>>,
}

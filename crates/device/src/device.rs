//! The trait that every device implements: a board, a daemon's board, or another driver's device.

use std::sync::Arc;

use almacl_host::HostSpan;
use serde::{Deserialize, Serialize};

use crate::built_in::BuiltInKernels;
use crate::capabilities::Capabilities;
use crate::command::Command;
use crate::command_id::CommandId;
use crate::fault::Fault;
use crate::image::Images;
use crate::memory_id::MemoryId;
use crate::program::Compiler;
use crate::svm::SvmSupport;
use crate::transfer::{Transfer, View};

/// The largest buffer whose bytes are copied as [`Device::allocate_with`] makes its memory. A larger one is
/// uploaded by commands, which block no caller and move only the bytes that are needed.
pub const MAX_COPIED_AT_ONCE: u64 = 64 << 10;

/// A copy of a buffer's bytes for [`Device::allocate_with`], unless they are too many.
pub fn copy_if_small(bytes: &HostSpan) -> Option<HostSpan> {
    (bytes.size() <= MAX_COPIED_AT_ONCE).then(|| bytes.try_copy().ok())?
}

/// A device owns memory, accepts commands, and completes them asynchronously.
pub trait Device: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    fn capabilities(&self) -> &Capabilities {
        Capabilities::of_board()
    }

    /// The device's own answer to a query of `clGetDeviceInfo`. Without one, the runtime answers from
    /// `info` and `capabilities`, as it does for a board.
    fn answer_query(&self, _query: u32) -> Option<Vec<u8>> {
        None
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        None
    }

    fn built_in_kernels(&self) -> Option<&dyn BuiltInKernels> {
        None
    }

    fn images(&self) -> Option<&dyn Images> {
        None
    }

    fn svm_support(&self) -> Option<SvmSupport> {
        None
    }

    fn lookahead(&self) -> Lookahead {
        Lookahead::InOrder
    }

    /// Says that commands may differ in priority from now on, so none should hold the device for long.
    fn expect_priorities(&self) {}

    /// Makes the device ready for the calls below. Until then it has no thread.
    fn start(&self) -> Result<(), Fault>;

    /// New memory that reads as zeros. It takes up room only once a command needs it. A device may make
    /// it over the buffer's copy on the host, which `on_host` gives.
    fn allocate(&self, size: u64, on_host: &dyn Fn() -> Result<HostSpan, Fault>) -> MemoryId;

    /// New memory that starts with the bytes of the buffer's copy on the host, if the device can make it
    /// at once and at little cost. The first command on it then waits for no upload.
    fn allocate_with(&self, _on_host: &HostSpan) -> Option<MemoryId> {
        None
    }

    /// Host memory that the device's kernels can use in place, with any contents. The host may use it at
    /// any time. Only a device with [`SvmSupport::InPlace`] is asked.
    fn allocate_shared(&self, _size: u64) -> Result<HostSpan, Fault> {
        Err(Fault::bug("the device has no shared memory of its own".to_owned()))
    }

    /// Frees memory that no pending command names.
    fn free(&self, memory: MemoryId);

    /// Lets the host use the memory in place for as long as the view lives, if the device can do that
    /// now. The bytes are the host's only between a [`Transfer::Map`] and a [`Transfer::Unmap`].
    fn view(&self, _memory: MemoryId) -> Option<View> {
        None
    }

    /// Submits a transfer. It returns at once, and never calls the sink itself. The device need not look
    /// at the command until the next `advance`. Commands that do not follow one another may run in any
    /// order.
    fn transfer(&self, command: Command<Arc<Transfer>>);

    /// Does the device's pending work on this thread, as far as that needs no waiting. It may call sinks,
    /// so the caller holds none of the locks that those take. Returns whether a command, or a part of one,
    /// has ended.
    fn advance(&self, caller: Caller) -> bool;

    /// Asks the device to report completions promptly from its own threads, because the caller is about
    /// to sleep or to rely on a callback, and will not call `advance`.
    fn request_wakeup(&self);

    /// Blocks until a command has ended, if the device has a better way to wait than `advance` and
    /// `request_wakeup`. Otherwise it returns at once.
    fn wait_for(&self, _command: CommandId) {}
}

/// Which commands a device is given before the one that they wait for has ended. More pays where hearing of
/// that end takes a round trip to another process, or to another driver's threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookahead {
    /// Only the next command of an in-order queue.
    InOrder,
    /// Also one that waits for events or markers of its own queue. Those of other queues are left out for a
    /// device that runs a command's followers one after another, which would undo the queues' overlap.
    WithinQueue,
    /// Also one that waits for the device's other queues.
    AcrossQueues,
}

/// The kind of thread that calls [`Device::advance`], which tells the device whether its own threads are
/// needed to notice completions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// An application thread that has just enqueued a command, and is likely to call again soon.
    Enqueuing,
    /// An application thread that wants to know which commands have ended.
    Polling,
    /// An application thread that is blocked in a wait. It must call `advance` again, or
    /// `request_wakeup` before it sleeps.
    Waiting,
    /// One of the driver's threads, or a sink. It makes no promise to call again.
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

//! Requests that only a board's manager thread handles, because they may take long.

use std::mem;
use std::sync::{Arc, mpsc};

use almacl_device::{BoardState, Fault, HostSpan, MemoryId};
use almacl_host::sync::{Bell, Mutex};
use almaif::Window;

use super::bitstream::{BitstreamKey, Files};
use super::kernel::board_kernel::BoardKernel;
use super::kernel::plan::LaunchPlan;

pub enum ManagerRequest {
    View(ViewRequest),
    State(mpsc::SyncSender<BoardState>),
    /// A kernel is likely to be launched.
    Prefetch(Arc<BoardKernel>),
    /// A launch is sure to come. `is_first` starts a new sequence of them.
    Preload {
        launch: Arc<LaunchPlan>,
        is_first: bool,
    },
    Fetched(BitstreamKey, Result<Files, Fault>),
    Loaded {
        region: usize,
        outcome: Result<Vec<Window>, Fault>,
    },
    /// An attempt to take the board from other processes has ended.
    Claimed(Result<(), Fault>),
    /// The device has been dropped.
    Close,
}

/// Asks for a view of a memory.
pub struct ViewRequest {
    pub memory: MemoryId,
    /// It is called with the view if there is one, and must see to it that the view is ended.
    pub answer: Box<dyn FnOnce(HostSpan) + Send>,
}

#[derive(Default)]
pub struct ManagerQueue {
    requests: Mutex<Vec<ManagerRequest>>,
    /// Wakes the manager. While it is armed, the board's interrupts ring it too.
    pub bell: Bell,
}

impl ManagerQueue {
    pub fn send(&self, request: ManagerRequest) {
        self.requests.lock().push(request);
        self.bell.ring();
    }

    pub fn take(&self) -> Vec<ManagerRequest> {
        mem::take(&mut *self.requests.lock())
    }
}

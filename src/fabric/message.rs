//! What other threads leave for a board.

use std::sync::{Arc, mpsc};

use almacl_device::{CommandId, Fault, HostSpan, MemoryId};
use almacl_host::sync::{Bell, Mutex};
use almacl_kernels::Kernel;

use super::background::BackgroundTask;
use super::catalog::ImageId;
use super::status::Survey;
use crate::boards::Window;
use crate::fabric::work::{Command, Launch};

#[derive(Default)]
pub(super) struct Mailbox {
    pub messages: Mutex<Vec<Message>>,
    pub errands: Mutex<Vec<ManagerRequest>>,
    /// The manager's. While it is armed, interrupts ring it.
    pub bell: Bell,
}

/// For whichever thread next works on the board.
pub(super) enum Message {
    Allocate(MemoryId, u64),
    Free(MemoryId),
    EndView(MemoryId),
    Submit(Command),
    Cancel(CommandId, Box<Fault>),
    Travelled(Box<BackgroundTask>),
}

/// For the manager alone.
pub(super) enum ManagerRequest {
    /// The answer goes to a channel without a buffer, so that it is known whether it arrived.
    View(MemoryId, mpsc::SyncSender<HostSpan>),
    Survey(mpsc::SyncSender<Survey>),
    Expect(Arc<Kernel>),
    Preload {
        launch: Arc<Launch>,
        is_first: bool,
    },
    Fetched(BitstreamKey, Result<Files, Fault>),
    Loaded {
        region: usize,
        outcome: Result<Vec<Window>, Fault>,
    },
    Claimed(Result<(), Fault>),
    /// The device has been dropped.
    Close,
}

impl Mailbox {
    /// It wakes nobody, so the caller must go on to advance the board.
    pub(super) fn post(&self, message: Message) {
        self.messages.lock().push(message);
    }

    pub(super) fn has_messages(&self) -> bool {
        !self.messages.lock().is_empty()
    }

    pub(super) fn send(&self, errand: ManagerRequest) {
        self.errands.lock().push(errand);
        self.bell.ring();
    }
}

/// Names the files that put an image in a region. Regions that share a file share a parcel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct BitstreamKey {
    pub image: ImageId,
    pub bitstream: bitstream_db::Blob,
}

/// A parcel's verified content.
pub(super) struct Files {
    pub bitstream: Vec<u8>,
    pub firmware: Vec<u8>,
}

//! All that can wake a board's manager.

use std::sync::mpsc;

use super::catalog::ImageId;
use crate::boards::Window;
use crate::device::{Command, Fault, HostSpan, MemoryId};

pub(super) type Mailbox = mpsc::Sender<Message>;

pub(super) enum Message {
    Allocate(MemoryId, u64),
    Free(MemoryId),
    /// The answer goes to a channel without a buffer, so that it is known whether it arrived.
    View(MemoryId, mpsc::SyncSender<HostSpan>),
    EndView(MemoryId),
    Submit(Command),
    Fetched(Parcel, Result<Files, Fault>),
    Loaded {
        region: usize,
        outcome: Result<Vec<Window>, Fault>,
    },
    Claimed(Result<(), Fault>),
    Interrupt,
}

/// Names the files that put an image in a region. Regions that share a file share a parcel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Parcel {
    pub image: ImageId,
    pub bitstream: bitstream_db::Blob,
}

/// A parcel's verified content.
pub(super) struct Files {
    pub bitstream: Vec<u8>,
    pub firmware: Vec<u8>,
}

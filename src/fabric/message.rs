//! All that can wake a board's manager.

use std::sync::mpsc;

use super::catalog::ImageId;
use crate::boards::Window;
use crate::device::{Command, Fault, MemoryId};

pub(super) type Mailbox = mpsc::Sender<Message>;

pub(super) enum Message {
    Allocate(MemoryId, u64),
    Free(MemoryId),
    Submit(Command),
    Fetched(Parcel, Result<Files, Fault>),
    Loaded { region: usize, outcome: Result<Window, Fault> },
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

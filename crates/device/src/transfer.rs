//! The commands that move bytes.

use std::ops::Range;

use almacl_host::HostSpan;

use crate::block::{Extent, Placement};
use crate::memory_id::MemoryId;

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
    /// Gives a range of a view to the host. With `discards`, the host will write all of it.
    Map {
        memory: MemoryId,
        range: Range<u64>,
        discards: bool,
    },
    /// Gives a view back to the device. `written` is what the host may have changed, and may be empty.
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

    /// The same transfer on other memories. A map or an unmap has none, since the application has been
    /// given an address in its memory.
    pub fn with_memories(&self, replace: impl Fn(MemoryId) -> MemoryId) -> Option<Self> {
        let moved = |(memory, placement): (MemoryId, Placement)| (replace(memory), placement);
        match *self {
            Self::Write { ref from, to, extent } => {
                Some(Self::Write { from: from.clone(), to: moved(to), extent })
            }
            Self::Read { from, ref to, extent } => {
                Some(Self::Read { from: moved(from), to: to.clone(), extent })
            }
            Self::Copy { from, to, extent } => {
                Some(Self::Copy { from: moved(from), to: moved(to), extent })
            }
            Self::Fill { memory, ref range, ref pattern } => Some(Self::Fill {
                memory: replace(memory),
                range: range.clone(),
                pattern: pattern.clone(),
            }),
            Self::Map { .. } | Self::Unmap { .. } => None,
        }
    }

    /// The transfer's name in traces, and the number of its bytes.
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

/// A whole device memory, mapped into the host's address space.
pub struct View {
    pub span: HostSpan,
    /// Dropping this tells the device that the view has ended.
    pub lease: Box<dyn Send + Sync>,
}

//! The contents of memory for one launch of a check.

use std::ops::Range;

use almacl_device::ALIGNMENT;
use almacl_kernels::{Description, Extent, Kind};

/// The byte that fills the space around the buffers, so that a stray write shows.
const GUARD_BYTE: u8 = 0x5A;

/// A launch's arguments side by side, with guard bytes between them.
pub struct MemoryLayout {
    pub bytes: Vec<u8>,
    /// Where each argument lies in `bytes`. Scalars are there too, though no accelerator reads them there.
    pub ranges: Vec<Range<usize>>,
}

impl MemoryLayout {
    /// `offset` is the launch's global offset, in items. It moves the start of each per-item buffer.
    pub fn new(description: &Description, arguments: &[Vec<u8>], offset: usize) -> Self {
        let mut bytes = Vec::new();
        let mut ranges = Vec::new();
        let add_guard = |bytes: &mut Vec<u8>| {
            bytes.resize((bytes.len() + 1).next_multiple_of(ALIGNMENT as usize), GUARD_BYTE);
        };
        for (argument, content) in description.arguments.iter().zip(arguments) {
            add_guard(&mut bytes);
            if let Kind::Buffer { extent: Extent::PerItem, .. } = argument.kind {
                bytes.resize(bytes.len() + offset * argument.element.size(), GUARD_BYTE);
            }
            ranges.push(bytes.len()..bytes.len() + content.len());
            bytes.extend(content);
        }
        add_guard(&mut bytes);
        Self { bytes, ranges }
    }
}

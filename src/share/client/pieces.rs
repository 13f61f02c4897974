//! Cutting a transfer into pieces, which pass through the arena and take turns with other clients'.

use almacl_device::{Extent, HostSpan, Placement};

use crate::share::protocol::MAX_ROWS;

/// A part of one row, or whole rows of one slice.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    origin: [u64; 3],
    pub extent: Extent,
}

impl Piece {
    /// The piece of at most `most` bytes that starts after `done` bytes of a block.
    pub(super) fn after(done: u64, [width, height, _]: Extent, most: u64) -> Self {
        let [x, y, z] = [done % width, done / width % height, done / width / height];
        let extent = if width > most {
            [most.min(width - x), 1, 1]
        } else {
            [width, (most / width).min(height - y).min(MAX_ROWS), 1]
        };
        Self { origin: [x, y, z], extent }
    }

    pub(super) fn size(self) -> u64 {
        self.extent.iter().product()
    }

    /// Where it is, within a block that lies at `whole`.
    pub(super) fn within(self, whole: Placement) -> Placement {
        let [x, y, z] = self.origin;
        Placement {
            offset: whole.offset + x + y * whole.row_pitch + z * whole.slice_pitch,
            ..whole
        }
    }

    pub(super) fn pack(self, (host, whole): &(HostSpan, Placement), packed: &mut [u8]) {
        for (row, bytes) in
            self.within(*whole).rows(self.extent).zip(packed.chunks_mut(self.extent[0] as usize))
        {
            bytes.copy_from_slice(host.bytes(row));
        }
    }

    pub(super) fn unpack(self, packed: &[u8], (host, whole): &(HostSpan, Placement)) {
        for (row, bytes) in
            self.within(*whole).rows(self.extent).zip(packed.chunks(self.extent[0] as usize))
        {
            host.bytes_mut(row).copy_from_slice(bytes);
        }
    }
}

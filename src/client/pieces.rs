//! Cuts a transfer into pieces, which fit in the arena and take turns with other clients' pieces.

use almacl_device::{Extent, HostSpan, Placement};
use almacl_host::{VolatileSlice, VolatileSliceMut};
use almacl_protocol::MAX_ROWS;

/// A part of a block of bytes: either a part of one row, or whole rows of one slice.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    /// Its first byte's column, row and slice within the block.
    origin: [u64; 3],
    pub extent: Extent,
}

impl Piece {
    /// The piece of at most `max_size` bytes that comes after the first `done` bytes of a block.
    pub(super) fn after(done: u64, [width, height, _]: Extent, max_size: u64) -> Self {
        let [x, y, z] = [done % width, done / width % height, done / width / height];
        let extent = if width > max_size {
            [max_size.min(width - x), 1, 1]
        } else {
            [width, (max_size / width).min(height - y).min(MAX_ROWS), 1]
        };
        Self { origin: [x, y, z], extent }
    }

    pub(super) fn size(self) -> u64 {
        self.extent.iter().product()
    }

    /// Where the piece lies, if its block lies at `block`.
    pub(super) fn within(self, block: Placement) -> Placement {
        let [x, y, z] = self.origin;
        let offset = block.offset + x + y * block.row_pitch + z * block.slice_pitch;
        Placement { offset, ..block }
    }

    /// Copies the piece out of a block in host memory, and lays its rows end to end in `packed`.
    pub(super) fn pack(self, host: &HostSpan, block: Placement, packed: VolatileSliceMut) {
        let width = self.extent[0];
        for (row, index) in self.within(block).rows(self.extent).zip(0..) {
            packed.part(index * width..(index + 1) * width).copy_from(host.view(row));
        }
    }

    /// The reverse of `pack`.
    pub(super) fn unpack(self, packed: VolatileSlice, host: &HostSpan, block: Placement) {
        let width = self.extent[0];
        for (row, index) in self.within(block).rows(self.extent).zip(0..) {
            host.view_mut(row).copy_from(packed.part(index * width..(index + 1) * width));
        }
    }
}
